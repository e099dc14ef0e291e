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
use crate::reduction::{Reducer, Terms};
use crate::sizing::format_count;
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

/// The plans with decoupled look-back. A look-back takes as long for any tile size, so large tiles
/// hide it.
const CHAINED: [Plan; 3] = [Plan::chained(128, 16), Plan::chained(256, 24), Plan::chained(512, 8)];
/// The plan for a device without warps, where only a group of one warp can look back.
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
    /// The sum of the earlier ranks' arrays, as the host computes it.
    earlier_ranks: f64,
    /// The same sum, as the devices computed it in the last run.
    start: T,
    partners: Partners,
}

impl<T: Real> Problem for Sums<T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.sums
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let Self { terms, earlier_ranks, .. } = *self;
        let mut starts = terms.block_sums(checker.cpu);
        let mut sum = earlier_ranks;
        for start in &mut starts {
            let block_sum = *start;
            *start = sum;
            sum += block_sum;
        }
        checker.rows(&self.sums, Terms::BLOCK, |block| {
            (block * Terms::BLOCK..).scan(starts[block], move |sum, index| {
                *sum += terms.random.at::<f64>(index);
                Some(Terms::near::<T>(*sum, earlier_ranks))
            })
        })
    }

    fn partners(&self) -> Partners {
        self.partners
    }
}

fn run(harness: &Harness<Accelerator>) {
    harness.run_local_then_global(|harness| {
        harness.run_precision(Precision::F32, measure::<f32>);
        harness.run_precision(Precision::F64, measure::<f64>);
    });
}

fn sum_of_earlier_ranks(world: &World, own: f64) -> f64 {
    let mut all = vec![0.0; world.size as usize];
    all[world.rank as usize] = own;
    world.allreduce_sum(&all)[..world.rank as usize].iter().sum()
}

fn measure<T: Real>(harness: &Harness<Accelerator>) -> Result<()> {
    let device = harness.device;
    let world = harness.collective_team().map(|team| team.world);
    let len = harness.array_len::<T>(2, [1, 8, 32, 64])?;
    let terms = Terms::for_rank(harness, len);
    let bytes = len * size_of::<T>();
    let method = |plan| {
        let scanner = Scanner::new(device, plan, len)?;
        let method = Method::new(plan, move |Sums { values, sums, start, .. }: &mut Sums<T>| {
            scanner.scan(values, sums, *start)
        });
        let Some(world) = world else { return Ok(method) };
        let reducer = Reducer::new(device, Plan::SAFE.tiles, len)?;
        Ok(method.preceded_by(move |Sums { values, total, start, .. }| {
            reducer.total(values, total)?;
            *start = T::from_f64(sum_of_earlier_ranks(world, total.read(0..1)?[0].to_f64()));
            Ok(())
        }))
    };
    let plans = harness.chained_or_safe(&CHAINED, &[Plan::SAFE], ONE_WARP);
    let set_up = || {
        Ok((
            device.alloc_random(len, terms.random)?,
            device.alloc(len)?,
            device.alloc(1)?,
            harness.methods(&plans, method)?,
        ))
    };
    let (values, sums, total, methods) = harness.fail_together(set_up())?;

    // SHOC counts only the bytes that are read.
    let atts = format!("{len}items");
    let ranks = world.map_or(1, |world| world.size as usize);
    let metric = |name| {
        Metric::new(
            format!("{name}-{}", T::PRECISION),
            format_count(len),
            Work::Memory(2 * bytes * ranks),
        )
    };
    let (metric, partners) = match world {
        Some(_) => (
            metric("global-scan").with_shoc_row(
                format!("TPScan-{}-Overall", T::SHOC_PRECISION),
                atts,
                "GB/s",
                0.5,
            ),
            Partners::All,
        ),
        None => (
            metric("scan")
                .with_shoc_row(T::shoc_name("Scan"), atts, "GB/s", 0.5)
                .with_pcie_row([bytes; 2]),
            Partners::None,
        ),
    };
    let earlier_ranks =
        world.map_or(0.0, |world| sum_of_earlier_ranks(world, terms.total(device.host())));
    let mut problem =
        Sums { terms, values, sums, total, earlier_ranks, start: T::zeroed(), partners };
    harness.measure(&[metric], &mut problem, &methods).map(drop)
}
