//! A stable sort of random 32-bit keys, each with a 32-bit value, counted in pairs.

mod sorter;

use std::fmt;

use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};
use sorter::{Plan, Sorter};

use crate::check::{Checker, Expectation, Mismatches, bands};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::split_mix;
use crate::sizing::count;
use crate::{Benchmark, Scope, scan};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "sort",
    summary: "a radix sort of 32-bit keys with their values",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.attempt("", measure),
    programs,
};

const CHAINED: [Plan; 2] = [Plan::chained(256, 32), Plan::chained(512, 16)];
/// A link has 30 bits for its count.
const MOST_PAIRS: usize = 1 << 29;

fn programs() -> Vec<Program> {
    let of_counts = [scan::Plan::SAFE.program::<u32>(), scan::Plan::SAFE.tiles.program::<u32>()];
    CHAINED.into_iter().chain([Plan::SAFE]).map(Plan::program).chain(of_counts).collect()
}

struct Pairs {
    keys: Buffer<u32>,
    values: Buffer<u32>,
}

struct Sorting {
    seed: u64,
    input: Pairs,
    spare: Pairs,
    sorted: Pairs,
}

/// A value is the index that its key had. So pairs that all rise, and that are each one of the
/// input's, are the sorted input.
struct InOrder {
    seed: u64,
    len: usize,
    key: u32,
    previous: Option<(u32, u32)>,
}

impl Expectation<u32> for InOrder {
    #[inline(always)]
    fn admits(&self, value: u32) -> bool {
        let is_input = (value as usize) < self.len
            && (split_mix(self.seed, value.into()) >> 32) as u32 == self.key;
        is_input && self.previous < Some((self.key, value))
    }
}

impl fmt::Display for InOrder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a value of the key {} that comes next", self.key)
    }
}

impl Problem for Sorting {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.sorted.values
    }

    fn check(&self, checker: Checker) -> Result<()> {
        const ROW: usize = 4096;
        let (seed, len, mut wrong) = (self.seed, self.sorted.keys.len(), Mismatches::default());
        for rows in bands(len.div_ceil(ROW), ROW) {
            // With the pair before the band.
            let (start, overlap) = ((rows.start * ROW).saturating_sub(1), rows.start.min(1));
            let range = start..len.min(rows.end * ROW);
            let (keys, values) =
                (self.sorted.keys.read(range.clone())?, self.sorted.values.read(range)?);
            let expect = |at: usize| InOrder {
                seed,
                len,
                key: keys[at],
                previous: at.checked_sub(1).map(|at| (keys[at], values[at])),
            };
            checker.band(&mut wrong, rows.start, &values[overlap..], ROW, |row| {
                (row * ROW - start..keys.len()).map(expect)
            });
        }
        wrong.verdict(len)
    }
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let (device, seed) = (harness.device, split_mix(harness.settings.seed, 1));
    let usual = harness.array_len::<u32>(6, [1, 8, 48, 96])?;
    let len = harness.settings.elements.unwrap_or(usual.min(MOST_PAIRS / 2));
    if len > MOST_PAIRS {
        return Err(Failure::unsupported("it sorts at most 2^29 pairs"));
    }
    let plans = harness.by_progress(&CHAINED, &[Plan::SAFE], Plan::chained(256, 8));
    let methods = harness.methods(&plans, |plan| {
        let sorter = Sorter::new(device, plan, len)?;
        Ok(Method::new(plan, move |Sorting { input, spare, sorted, .. }: &mut Sorting| {
            sorter.sort(input, spare, sorted)
        }))
    })?;
    let pairs = || Result::<_>::Ok(Pairs { keys: device.alloc(len)?, values: device.alloc(len)? });
    let mut problem = Sorting { seed, input: pairs()?, spare: pairs()?, sorted: pairs()? };
    let args =
        [problem.input.keys.arg(), problem.input.values.arg(), (len as u32).into(), seed.into()];
    device.compile(&plans[0].program())?.kernel("make_pairs")?.launch_threads(len, &args)?;
    let metric = Metric::new("pairs-u32", count(len), Work::Items(len as f64));
    let metric =
        metric.in_shoc("Sort-Rate", format!("{len}items"), "GB/s", 8.0).moving([8 * len; 2]);
    harness.measure(&[metric], &mut problem, &methods).map(drop)
}
