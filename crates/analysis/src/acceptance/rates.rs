//! Whether a part is fast enough.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::bench::median;
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating, Shares};
use rankwise_model::finding::{Code, Finding, Severity};

use super::{NodeVerdict, likeness};
use crate::format::{percent, rate};

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let kind = |part: &Part, gauge: CheckMetric, rating: &Rating| {
        (likeness(part), gauge, rating.metric.clone())
    };
    let parts = nodes.iter().flat_map(|node| &node.parts).map(|own| &own.part);
    let rates = parts.flat_map(|part| {
        part.ratings.iter().map(move |(&gauge, rating)| (kind(part, gauge, rating), rating.value))
    });
    // Without the slowest, so that a slow one of two does not pull the median halfway down to itself.
    let of_others = |rates: Vec<f64>| median(rates.into_iter().sorted_by(f64::total_cmp).skip(1));
    let medians: HashMap<_, _> = rates
        .into_group_map()
        .into_iter()
        .filter_map(|(kind, rates)| Some((kind, of_others(rates)?)))
        .collect();

    for NodeVerdict { parts, expected, .. } in nodes {
        for part in parts.iter_mut().map(|own| &mut own.part) {
            let least = if part.kind == PartKind::Cpu { &expected.cpu } else { &expected.gpu };
            let slow = part.ratings.iter().filter_map(|(&gauge, rating)| {
                let own_limit = limit_of(gauge, expected.shares).zip(rating.limit);
                let bars = [
                    own_limit.map(|((share, name), limit)| (share, name, limit)),
                    medians.get(&kind(part, gauge, rating)).map(|&median| {
                        (expected.shares.siblings, "the median of its like", median)
                    }),
                    least.get(&gauge).map(|&least| (1.0, "what is expected", least)),
                ];
                let (_, name, whole) = bars
                    .into_iter()
                    .flatten()
                    .find(|&(share, _, whole)| rating.value < share * whole)?;
                let message = format!(
                    "{} {} is {} of {name} ({})",
                    rate(rating.value),
                    gauge.unit(),
                    percent(rating.value / whole),
                    rate(whole)
                );
                Some(Finding::new(
                    Severity::Error,
                    Code::SlowDevice,
                    gauge.to_string(),
                    message,
                    advice(gauge),
                ))
            });
            let slow = slow.collect_vec();
            part.findings.extend(slow);
            if let Some(gauge) = least
                .keys()
                .find(|gauge| part.kind != PartKind::Task && !part.ratings.contains_key(gauge))
            {
                part.untested
                    .get_or_insert(format!("a rate for {gauge} is expected, and there is none"));
            }
        }
    }
}

fn limit_of(gauge: CheckMetric, shares: Shares) -> Option<(f64, &'static str)> {
    match gauge {
        CheckMetric::Bandwidth => Some((shares.memory_bus, "its memory bus")),
        CheckMetric::FmaF32 | CheckMetric::FmaF64 => {
            Some((shares.fma_units, "its FMA units' limit"))
        }
        CheckMetric::Download | CheckMetric::Readback => Some((shares.link, "its PCIe link")),
        CheckMetric::Burn | CheckMetric::Hpl => None,
    }
}

fn advice(gauge: CheckMetric) -> &'static str {
    match gauge {
        CheckMetric::Bandwidth => {
            "Look at its memory's clock and temperature, and for a missing module."
        }
        CheckMetric::Download | CheckMetric::Readback => {
            "Look at the link's width and generation; the card may need reseating."
        }
        _ => "Look at its cooling, its power limit, and whatever else ran there.",
    }
}
