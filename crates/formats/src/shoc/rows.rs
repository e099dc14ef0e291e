//! Results under SHOC's names and in its counting.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::bench::{Measurement, ShocRow, median};

/// A row's test, atts and unit, which is also the order of the rows.
pub(super) type Name = (String, String, String);

/// For each row, the passes of each rank. A wrong result has none.
pub(super) fn rows<'a>(
    results: impl IntoIterator<Item = &'a Measurement>,
) -> BTreeMap<Name, BTreeMap<u32, Vec<f64>>> {
    let mut rows = BTreeMap::<_, BTreeMap<_, Vec<f64>>>::new();
    // Of several methods, the fastest comes last and stays, unless one was wrong.
    let speed =
        |result: &Measurement| result.rate.as_ref().map_or(f64::INFINITY, |rate| rate.median);
    for result in results.into_iter().sorted_by(|one, other| speed(one).total_cmp(&speed(other))) {
        let (median, passes) =
            result.rate.as_ref().map_or((0.0, &[][..]), |rate| (rate.median, &rate.passes));
        for &ShocRow { ref test, ref atts, ref unit, factor, is_reciprocal, parity } in &result.shoc
        {
            let mut add = |ending: &str, unit: &str, value: &dyn Fn(f64) -> f64| {
                let row = rows
                    .entry((format!("{test}{ending}"), atts.clone(), unit.to_owned()))
                    .or_default();
                row.insert(result.rank.unwrap_or(0), passes.iter().copied().map(value).collect());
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
    /// SHOC's deviation divides by the count.
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let (all, count) = (|| values.iter().copied(), values.len() as f64);
        let ((min, max), mean) = (all().minmax().into_option()?, all().sum::<f64>() / count);
        let stddev = (all().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        Some(Self { median: median(all())?, mean, stddev, min, max })
    }
}
