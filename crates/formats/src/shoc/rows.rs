//! Converts results to SHOC's names, and to its way of counting bytes and operations.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::bench::{Measurement, ShocRow, median};

pub(super) const HEADINGS: [&str; 8] =
    ["test", "atts", "units", "median", "mean", "stddev", "min", "max"];

/// The first three cells of a row, by which SHOC sorts its table.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub test: String,
    pub atts: String,
    pub unit: String,
}

/// The value of each pass, by rank. A wrong result has no passes.
pub(super) type PassesByRank = BTreeMap<u32, Vec<f64>>;

pub(super) fn rows<'a>(
    results: impl IntoIterator<Item = &'a Measurement>,
) -> BTreeMap<Name, PassesByRank> {
    let mut rows = BTreeMap::<Name, PassesByRank>::new();
    // Of several methods, the fastest comes last and stays, unless one was wrong.
    let speed =
        |result: &Measurement| result.rate.as_ref().map_or(f64::INFINITY, |rate| rate.median);
    for result in results.into_iter().sorted_by(|one, other| speed(one).total_cmp(&speed(other))) {
        let (median, passes) =
            result.rate.as_ref().map_or((0.0, &[][..]), |rate| (rate.median, &rate.passes));
        for &ShocRow { ref test, ref atts, ref unit, factor, is_reciprocal, parity } in &result.shoc
        {
            let mut add = |suffix: &str, unit: &str, value: &dyn Fn(f64) -> f64| {
                let name =
                    Name { test: format!("{test}{suffix}"), atts: atts.clone(), unit: unit.into() };
                let values = passes.iter().copied().map(value).collect();
                rows.entry(name).or_default().insert(result.rank.unwrap_or(0), values);
            };
            add("", unit, &|pass| if is_reciprocal { factor / pass } else { factor * pass });
            if let Some(parity) = parity {
                add("_PCIe", unit, &|pass| factor / (1.0 / pass + parity / median));
                if !test.starts_with("CSR") && !test.ends_with("Bandwidth") {
                    add("_Parity", "N", &|pass| parity * pass / median);
                }
            }
        }
    }
    rows
}

#[derive(Clone, Copy)]
pub(super) struct Statistics {
    pub median: f64,
    pub mean: f64,
    pub stddev: f64,
    pub min: f64,
    pub max: f64,
}

impl Statistics {
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let all = || values.iter().copied();
        let count = values.len() as f64;
        let (min, max) = all().minmax().into_option()?;
        let mean = all().sum::<f64>() / count;
        // SHOC divides by the count, not by one less.
        let stddev = (all().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        Some(Self { median: median(all())?, mean, stddev, min, max })
    }
}
