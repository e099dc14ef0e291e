//! Checks that each part is fast enough.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::bench::Better;
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating, Shares};
use rankwise_model::finding::{Code, Entity, Finding, Severity};

use super::node::{NodeVerdict, PartModel, PartVerdict, all_parts};
use crate::format::{percent_rounded_down, rate};
use crate::statistics::Peers;

/// A rate that a part must reach a fraction of.
struct Requirement {
    reference: f64,
    fraction: f64,
    /// The name of the reference in the finding.
    name: &'static str,
}

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let peer_group = |part: &Part, metric: CheckMetric, rating: &Rating| {
        (PartModel::of(part), metric, rating.metric.clone())
    };
    let rates = all_parts(nodes).flat_map(|part| {
        part.ratings
            .iter()
            .map(|(&metric, rating)| (peer_group(part, metric, rating), rating.value))
    });
    let peers: HashMap<_, _> = rates
        .into_group_map()
        .into_iter()
        .filter_map(|(group, rates)| Some((group, Peers::of(&rates, Better::Higher)?)))
        .collect();

    for NodeVerdict { parts, expected, .. } in nodes {
        for PartVerdict { part, .. } in parts {
            let minimums = if part.kind == PartKind::Cpu { &expected.cpu } else { &expected.gpu };
            for (&metric, rating) in &part.ratings {
                let of_peers =
                    peers.get(&peer_group(part, metric, rating)).map(|peers| Requirement {
                        reference: peers.median,
                        fraction: expected.shares.siblings,
                        name: peer_median_name(part.kind),
                    });
                let of_user = minimums.get(&metric).map(|&reference| Requirement {
                    reference,
                    fraction: 1.0,
                    name: "the rate in --expect",
                });
                let requirements =
                    [of_hardware(metric, rating, expected.shares), of_peers, of_user];
                let missed = requirements
                    .iter()
                    .flatten()
                    .find(|it| rating.value < it.fraction * it.reference);
                part.findings.extend(missed.map(|missed| too_slow(metric, rating.value, missed)));
            }
            let unmeasured = minimums.keys().find(|metric| !part.ratings.contains_key(metric));
            if let Some(metric) = unmeasured
                && part.kind != PartKind::Task
            {
                part.untested.get_or_insert(format!(
                    "--expect has a rate for {metric}, but none was measured"
                ));
            }
        }
    }
}

fn peer_median_name(kind: PartKind) -> &'static str {
    match kind {
        PartKind::Gpu => "the median of the other GPUs of this model",
        PartKind::Cpu => "the median of the other nodes with this CPU",
        _ => "the median of the other nodes",
    }
}

fn of_hardware(metric: CheckMetric, rating: &Rating, shares: Shares) -> Option<Requirement> {
    let (fraction, name) = match metric {
        CheckMetric::Bandwidth => (shares.memory_bus.unwrap_or(0.75), "the peak of its memory bus"),
        CheckMetric::FmaF32 | CheckMetric::FmaF64 => {
            (shares.fma_units.unwrap_or(0.5), "the peak of its FMA units")
        }
        CheckMetric::Download | CheckMetric::Readback => {
            (shares.link.unwrap_or(0.5), "the peak of its PCIe link")
        }
        _ => return None,
    };
    Some(Requirement { reference: rating.limit?, fraction, name })
}

fn too_slow(metric: CheckMetric, value: f64, missed: &Requirement) -> Finding {
    let unit = metric.unit();
    let message = format!(
        "{} {unit} is only {} of {} ({} {unit})",
        rate(value),
        percent_rounded_down(value / missed.reference),
        missed.name,
        rate(missed.reference)
    );
    let advice = match metric {
        CheckMetric::Bandwidth => {
            "Check the memory's clock and temperature, and look for a missing module."
        }
        CheckMetric::Download | CheckMetric::Readback => {
            "Check the PCIe link's width and generation; the card may need reseating."
        }
        _ => "Check its cooling and its power limit, and whether anything else ran on it.",
    };
    Finding::new(
        Severity::Error,
        Code::SlowDevice,
        Entity::Metric(metric.to_string()),
        message,
        advice,
    )
}
