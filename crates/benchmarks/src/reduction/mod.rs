//! The sum of an array, counted as its bytes. With several ranks, also that of all their arrays.

mod terms;
mod tiles;

use rankwise_compute::{Accelerator, Cpu, Device, Memory, vectorized};
use rankwise_model::bench::Precision;
pub(crate) use terms::Terms;
pub(crate) use tiles::{Reducer, Tiles};

use crate::check::{Checker, Near};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::{Real, elements_per_page};
use crate::random::Generate;
use crate::sizing::format_count;
use crate::team::Partners;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "reduction",
    summary: "the sum of an array; also across ranks",
    scope: Scope::Divisible,
    on_cpu: Some(run),
    on_accelerator: run,
    programs: || {
        TILES.iter().flat_map(|tiles| [tiles.program::<f32>(), tiles.program::<f64>()]).collect()
    },
};

const TILES: [Tiles; 3] = [Tiles::new(256, 32), Tiles::new(512, 8), Tiles::new(1024, 8)];

struct Sum<D: Device, T: Real> {
    values: D::Buffer<T>,
    total: D::Buffer<T>,
    expected: Near,
    partners: Partners,
}

impl<D: Device, T: Real> Problem for Sum<D, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.total
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let expected = self.expected;
        checker.elements(&self.total, move |_| expected)
    }

    fn partners(&self) -> Partners {
        self.partners
    }
}

trait Reduce: Generate + Sized {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        len: usize,
    ) -> Result<Vec<Method<'a, Sum<Self, T>>>>;
}

fn run<D: Reduce>(harness: &Harness<D>) {
    harness.run_local_then_global(|harness| {
        harness.run_precision(Precision::F32, measure::<D, f32>);
        harness.run_precision(Precision::F64, measure::<D, f64>);
    });
}

fn measure<D: Reduce, T: Real>(harness: &Harness<D>) -> Result<()> {
    let device = harness.device;
    let world = harness.collective_team().map(|team| team.world);
    let len = harness.array_len::<T>(1, [1, 8, 32, 64])?;
    let terms = Terms::for_rank(harness, len);
    let bytes = len * size_of::<T>();
    let set_up = || {
        Ok((device.alloc_random(len, terms.random)?, device.alloc(1)?, D::methods(harness, len)?))
    };
    let (values, total, mut methods) = harness.fail_together(set_up())?;
    let atts = format!("{len}_items");
    let mut value = terms.total(device.host());
    let (metric, partners) = if let Some(world) = world {
        value = world.allreduce_sum(&[value])[0];
        let allreduce = move |Sum { total, .. }: &mut Sum<D, T>| {
            let own = total.read(0..1)?[0].to_f64();
            total.write(0, &[T::from_f64(world.allreduce_sum(&[own])[0])])
        };
        methods = methods.into_iter().map(|method| method.followed_by(allreduce)).collect();
        let metric = Metric::new(
            format!("global-sum-{}", T::PRECISION),
            format_count(len),
            Work::Memory(bytes * world.size as usize),
        );
        (
            metric.with_shoc_row(
                format!("AllReduce-{}-Overall", T::SHOC_PRECISION),
                atts,
                "GB/s",
                1.0,
            ),
            Partners::All,
        )
    } else {
        let metric =
            Metric::new(format!("sum-{}", T::PRECISION), format_count(len), Work::Memory(bytes));
        (
            metric
                .with_shoc_row(T::shoc_name("Reduction"), atts, "GB/s", 1.0)
                .with_pcie_row([bytes, size_of::<T>()]),
            Partners::None,
        )
    };
    let expected = Terms::near::<T>(value, 0.0);
    harness.measure(&[metric], &mut Sum { values, total, expected, partners }, &methods).map(drop)
}

impl Reduce for Accelerator {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        len: usize,
    ) -> Result<Vec<Method<'a, Sum<Self, T>>>> {
        harness.methods(&TILES, |tiles| {
            let reducer = Reducer::new(harness.device, tiles, len)?;
            Ok(Method::new(tiles, move |Sum { values, total, .. }: &mut Sum<Self, T>| {
                reducer.total(values, total)
            }))
        })
    }
}

impl Reduce for Cpu {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        _: usize,
    ) -> Result<Vec<Method<'a, Sum<Self, T>>>> {
        let cpu = harness.device;
        Ok(vec![Method::new("vector sums", move |Sum { values, total, .. }: &mut Sum<Self, T>| {
            total[0] = T::from_f64(
                cpu.map_chunks(values, elements_per_page::<T>(), |_, share| sum(share))
                    .iter()
                    .sum(),
            );
            Ok(())
        })])
    }
}

fn sum<T: Real>(values: &[T]) -> f64 {
    const LANES: usize = 64;
    let (rows, tail) = values.as_chunks::<LANES>();
    let sums = vectorized(
        #[inline(always)]
        || {
            let mut sums = [T::zeroed(); LANES];
            for row in rows {
                for (sum, &value) in sums.iter_mut().zip(row) {
                    *sum = *sum + value;
                }
            }
            sums
        },
    );
    sums.iter().chain(tail).map(|sum| sum.to_f64()).sum()
}
