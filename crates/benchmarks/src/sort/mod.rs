//! A stable sort of random 32-bit keys, each with a 32-bit value, counted in pairs.

mod sorter;

use std::fmt;

use rankwise_compute::{Accelerator, Device, Memory, Program};
use sorter::{Pairs, Plan, Sorter};

use crate::check::{Checker, Expectation, Mismatches, bands};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::split_mix;
use crate::sizing::format_count;
use crate::{Benchmark, Scope, scan};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "sort",
    summary: "a radix sort of 32-bit keys with their values",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", measure),
    programs,
};

const CHAINED: [Plan; 2] = [Plan::chained(256, 32), Plan::chained(512, 16)];
/// The limit that the kernel's 30-bit counts set.
const MAX_PAIRS: usize = 1 << 29;

fn programs() -> Vec<Program> {
    let scans = [scan::Plan::SAFE.program::<u32>(), scan::Plan::SAFE.tiles.program::<u32>()];
    CHAINED.into_iter().chain([Plan::SAFE]).map(Plan::program).chain(scans).collect()
}

struct Sorting {
    seed: u64,
    input: Pairs,
    spare: Pairs,
    sorted: Pairs,
}

/// Expects a pair to be one of the input's, and larger than the pair before. Each value is its
/// key's index in the input, so only the sorted input passes.
struct InOrder {
    seed: u64,
    len: usize,
    key: u32,
    previous: Option<(u32, u32)>,
}

impl Expectation<u32> for InOrder {
    #[inline(always)]
    fn accepts(&self, value: u32) -> bool {
        let is_input = (value as usize) < self.len
            && (split_mix(self.seed, value.into()) >> 32) as u32 == self.key;
        is_input && self.previous < Some((self.key, value))
    }
}

impl fmt::Display for InOrder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the next value with the key {}", self.key)
    }
}

impl Problem for Sorting {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.sorted.values
    }

    fn check(&self, checker: Checker) -> Result<()> {
        const ROW: usize = 4096;
        let seed = self.seed;
        let len = self.sorted.keys.len();
        let mut wrong = Mismatches::default();
        for rows in bands(len.div_ceil(ROW), ROW) {
            // The pair before the band is read too, to check the order across the boundary.
            let start = (rows.start * ROW).saturating_sub(1);
            let overlap = rows.start.min(1);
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
        wrong.into_result(len)
    }
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let device = harness.device;
    let seed = split_mix(harness.settings.seed, 1);
    let default = harness.array_len::<u32>(6, [1, 8, 48, 96])?;
    let len = harness.settings.elements.unwrap_or(default.min(MAX_PAIRS / 2));
    if len > MAX_PAIRS {
        return Err(Failure::unsupported(
            "sort takes at most 2^29 pairs, and --elements asks for more",
        ));
    }
    let plans = harness.chained_or_safe(&CHAINED, &[Plan::SAFE], Plan::chained(256, 8));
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
    let metric = Metric::new("pairs-u32", format_count(len), Work::Items(len as f64));
    let metric = metric
        .with_shoc_row("Sort-Rate", format!("{len}items"), "GB/s", 8.0)
        .with_pcie_row([8 * len; 2]);
    harness.measure(&[metric], &mut problem, &methods).map(drop)
}
