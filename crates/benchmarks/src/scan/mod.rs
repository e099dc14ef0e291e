//! The inclusive sums of an array, counted as the bytes read and written. With several ranks, also
//! those of all their arrays in a row.

mod scanner;

use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};
use rankwise_model::bench::Precision;
use rankwise_mpi::World;
pub(crate) use scanner::{Plan, Scanner};

use crate::check::Checker;
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::random::Generate;
use crate::reduction::{Summer, Terms};
use crate::sizing::count;
use crate::team::Partners;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "scan",
    summary: "the running sums of an array; also across ranks",
    scope: Scope::Divisible,
    on_cpu: None,
    on_accelerator: run,
    programs,
};

/// A look-back takes as long whatever the tile's size, so large tiles hide it.
const CHAINED: [Plan; 3] = [Plan::chained(128, 16), Plan::chained(256, 24), Plan::chained(512, 8)];
/// Without warps, only a group of one can look back.
const ONE_WARP: Plan = Plan::chained(32, 2);

fn programs() -> Vec<Program> {
    CHAINED
        .iter()
        .chain([&Plan::SAFE])
        .flat_map(|plan| [plan.program::<f32>(), plan.program::<f64>()])
        .collect()
}

struct Sums<T> {
    terms: Terms,
    values: Buffer<T>,
    sums: Buffer<T>,
    total: Buffer<T>,
    /// Of the ranks before this one: what the host has added up, and what the run has.
    of_others: f64,
    start: T,
    partners: Partners,
}

impl<T: Real> Problem for Sums<T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.sums
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let Self { terms, of_others, .. } = *self;
        let mut starts = terms.block_sums(checker.cpu);
        starts.iter_mut().fold(of_others, |sum, block| sum + std::mem::replace(block, sum));
        checker.rows(&self.sums, Terms::BLOCK, |block| {
            (block * Terms::BLOCK..).scan(starts[block], move |sum, index| {
                *sum += terms.random.at::<f64>(index);
                Some(Terms::near::<T>(*sum, of_others))
            })
        })
    }

    fn partners(&self) -> Partners {
        self.partners
    }
}

fn run(harness: &Harness<Accelerator>) {
    harness.apart_then_together(|harness| {
        harness.in_precision(Precision::F32, measure::<f32>);
        harness.in_precision(Precision::F64, measure::<f64>);
    });
}

fn sum_of_earlier_ranks(world: &World, own: f64) -> f64 {
    let mut all = vec![0.0; world.size as usize];
    all[world.rank as usize] = own;
    world.allreduce_sum(&all)[..world.rank as usize].iter().sum()
}

fn measure<T: Real>(harness: &Harness<Accelerator>) -> Result<()> {
    let (device, world) = (harness.device, harness.joint_team().map(|team| team.world));
    let len = harness.array_len::<T>(2, [1, 8, 32, 64])?;
    let (terms, bytes) = (Terms::of_rank(harness, len), len * size_of::<T>());
    let method = |plan| {
        let scanner = Scanner::new(device, plan, len)?;
        let method = Method::new(plan, move |Sums { values, sums, start, .. }: &mut Sums<T>| {
            scanner.scan(values, sums, *start)
        });
        let Some(world) = world else { return Ok(method) };
        let summer = Summer::new(device, Plan::SAFE.tiles, len)?;
        Ok(method.after(move |Sums { values, total, start, .. }| {
            summer.total(values, total)?;
            *start = T::from_f64(sum_of_earlier_ranks(world, total.read(0..1)?[0].to_f64()));
            Ok(())
        }))
    };
    let plans = harness.by_progress(&CHAINED, &[Plan::SAFE], ONE_WARP);
    let set_up = || {
        Ok((
            device.alloc_random(len, terms.random)?,
            device.alloc(len)?,
            device.alloc(1)?,
            harness.methods(&plans, method)?,
        ))
    };
    let (values, sums, total, methods) = harness.agree(set_up())?;

    // SHOC counts only the bytes that are read.
    let (atts, ranks) = (format!("{len}items"), world.map_or(1, |world| world.size as usize));
    let metric = |name| {
        Metric::new(format!("{name}-{}", T::PRECISION), count(len), Work::Memory(2 * bytes * ranks))
    };
    let (metric, partners) = match world {
        Some(_) => (
            metric("global-scan").in_shoc(
                format!("TPScan-{}-Overall", T::IN_SHOC),
                atts,
                "GB/s",
                0.5,
            ),
            Partners::All,
        ),
        None => (
            metric("scan").in_shoc(T::shoc_name("Scan"), atts, "GB/s", 0.5).moving([bytes; 2]),
            Partners::None,
        ),
    };
    let of_others =
        world.map_or(0.0, |world| sum_of_earlier_ranks(world, terms.total(device.host())));
    let mut problem = Sums { terms, values, sums, total, of_others, start: T::zeroed(), partners };
    harness.measure(&[metric], &mut problem, &methods).map(drop)
}
