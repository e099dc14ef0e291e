//! Checks that each part is fast enough.
//!
//! The user's expectation and a part's siblings can fail it. A peak that is derived from clocks and
//! widths only warns, unless the miss is gross, since some healthy models stay far below theirs.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::bench::Better;
use rankwise_model::check::{CheckMetric, CheckMode, Part, PartKind, Rating, Shares, Stage};
use rankwise_model::finding::{Code, Entity, Finding, Severity};

use super::node::{NodeVerdict, PartModel, PartVerdict, all_parts};
use crate::format::{percent_rounded_down, rate};
use crate::statistics::Peers;

/// A quick check is over before the clocks have settled, so its rates must only reach this much of
/// what a full check requires.
const QUICK_TOLERANCE: f64 = 0.75;
/// Below this much of the usual fraction of its peak, a rate is too low for any healthy model.
const GROSS_MISS: f64 = 0.5;
/// However busy its cores are, a healthy CPU is taken to reach this much of its rate.
const LEAST_SHARE_OF_A_BUSY_CPU: f64 = 0.1;

/// A value that a part must reach a fraction of.
struct Requirement {
    reference: f64,
    fraction: f64,
    /// The name of the reference in the finding.
    name: &'static str,
    severity: Severity,
}

/// Returns the fraction of its siblings' median that a value must reach. Other jobs share the
/// network and the storage, and a node's place in the fabric changes its latency.
pub(super) fn fraction_of_siblings(metric: CheckMetric, shares: Shares) -> f64 {
    use CheckMetric::*;
    let tolerance = match metric {
        HostBandwidth | GpuBandwidth | SequentialWrite | SequentialRead => 0.75,
        Latency | RandomWrite | RandomRead | FileCreation => 0.5,
        Bandwidth | FmaF32 | FmaF64 | Download | Readback | Peer | Burn | Hpl | AllReduce => 1.0,
    };
    tolerance * shares.siblings
}

/// Checks that a part is a CPU of which the job had only some cores.
pub(super) fn is_part_of_a_cpu(node: &NodeVerdict, part: &Part) -> bool {
    let cores = node.inventory.as_ref().map_or(0, |inventory| inventory.cores);
    part.kind == PartKind::Cpu && part.units < cores
}

/// What the rates of parts must have in common to be compared.
#[derive(PartialEq, Eq, Hash)]
struct SiblingGroup(PartModel, CheckMetric, String);

impl SiblingGroup {
    fn of(part: &Part, metric: CheckMetric, rating: &Rating) -> Self {
        Self(PartModel::of(part), metric, rating.metric.clone())
    }
}

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let values = all_parts(nodes).filter(|part| !part.is_shared).flat_map(|part| {
        let ratings = part.ratings.iter();
        ratings.map(|(&metric, rating)| (SiblingGroup::of(part, metric, rating), rating.value))
    });
    let median = |(group, values): (SiblingGroup, Vec<f64>)| {
        let peers = Peers::of(&values, group.1.unit().better())?;
        Some((group, peers.median))
    };
    let medians: HashMap<_, _> = values.into_group_map().into_iter().filter_map(median).collect();

    for node in nodes {
        let judged = node.parts.iter().map(|PartVerdict { part, .. }| {
            let SlowRates { findings, untested_reason } = slow_rates(node, part, &medians);
            (findings, why_not_comparable(node, part).or(untested_reason))
        });
        for ((findings, untested), it) in judged.collect_vec().into_iter().zip(&mut node.parts) {
            it.part.findings.extend(findings);
            it.part.untested = it.part.untested.take().or(untested);
        }
    }
}

#[derive(Default)]
struct SlowRates {
    findings: Vec<Finding>,
    /// The reason why a low rate says nothing about the part.
    untested_reason: Option<String>,
}

fn slow_rates(node: &NodeVerdict, part: &Part, medians: &HashMap<SiblingGroup, f64>) -> SlowRates {
    let is_quick = node.mode() == CheckMode::Quick;
    // A quick check runs beside other jobs, which may be using the same cores.
    if is_quick && part.kind == PartKind::Cpu {
        return SlowRates::default();
    }
    let tolerance = if is_quick { QUICK_TOLERANCE } else { 1.0 };
    let is_shared = is_part_of_a_cpu(node, part);
    let shares = node.expected.shares;
    let expected_rates = node.expected.rates(part.kind).filter(|_| !is_shared);
    let mut slow = SlowRates::default();
    for (&metric, rating) in &part.ratings {
        let of_siblings = medians.get(&SiblingGroup::of(part, metric, rating)).map(|&reference| {
            Requirement {
                reference,
                fraction: fraction_of_siblings(metric, shares),
                name: sibling_median_name(part.kind),
                // Other jobs on the node may have slowed it down.
                severity: if is_shared { Severity::Warning } else { Severity::Error },
            }
        });
        // A quick check multiplies smaller matrices than the check that gave the expectation.
        let is_different_burn =
            metric == CheckMetric::Burn && (is_quick || why_burn_differs(node, part).is_some());
        let expected = expected_rates.filter(|_| !is_different_burn).and_then(|it| it.get(&metric));
        let of_user = expected.map(|&reference| Requirement {
            reference,
            fraction: 1.0,
            name: "the value in --expect",
            severity: Severity::Error,
        });
        let mut of_peak = of_peak(part, metric, rating, shares);
        // The user knows better than the formula what is normal for this model.
        of_peak.retain(|it| it.severity == Severity::Error || expected.is_none());
        let requirements =
            [of_siblings, of_user].into_iter().flatten().chain(of_peak).collect_vec();
        let first_missed = |tolerance: f64| {
            let achieved = |it: &Requirement| achieved(metric, rating.value, it.reference);
            requirements.iter().find(|it| achieved(it) < tolerance * it.fraction)
        };
        if let Some(missed) = first_missed(tolerance * share_left_by_other_work(part, metric)) {
            slow.findings.push(too_slow(metric, rating.value, missed));
        } else if first_missed(tolerance).is_some() {
            slow.untested_reason =
                Some(format!("its {metric} was low, but other work was using its cores"));
        }
    }
    slow
}

/// Returns the fraction of its rate that a healthy CPU reaches despite the waits that were measured.
/// A pass ends with its slowest thread, and one thread may have had all the waits.
fn share_left_by_other_work(part: &Part, metric: CheckMetric) -> f64 {
    let wait_of_all_threads = part.core_waits.get(&metric).unwrap_or(&0.0) * f64::from(part.units);
    (1.0 - wait_of_all_threads).max(LEAST_SHARE_OF_A_BUSY_CPU)
}

/// Returns how much of `reference` a value achieves. A time achieves half by being twice as long.
fn achieved(metric: CheckMetric, value: f64, reference: f64) -> f64 {
    match metric.unit().better() {
        Better::Higher => value / reference,
        Better::Lower => reference / value,
    }
}

/// Returns why a part cannot be held to the rates in `--expect`, if it should have been.
fn why_not_comparable(node: &NodeVerdict, part: &Part) -> Option<String> {
    let is_planned = |metric: &&CheckMetric| match (&node.plan, metric.stage()) {
        (Some(plan), Some(stage)) => plan.stages.contains(&stage),
        (Some(plan), None) => plan.mode == CheckMode::Full,
        (None, _) => true,
    };
    let mut expected = node.expected.rates(part.kind)?.keys().filter(is_planned).peekable();
    // A quick check judges no CPU's rates, and does not load the GPUs of other jobs.
    let is_exempt = part.kind == PartKind::Cpu || part.ratings.is_empty();
    if expected.peek().is_none() || node.mode() == CheckMode::Quick && is_exempt {
        return None;
    }
    if is_part_of_a_cpu(node, part) {
        let cores = part.units;
        return Some(format!("--expect has rates for all cores, but this job has only {cores}"));
    }
    match expected.find(|metric| !part.ratings.contains_key(metric)) {
        Some(metric) => Some(format!("--expect has a rate for {metric}, but none was measured")),
        None if node.mode() == CheckMode::Quick => None,
        None => why_burn_differs(node, part),
    }
}

/// Without cuBLAS, a healthy GPU burns in f32, far below its rate in bf16.
fn why_burn_differs(node: &NodeVerdict, part: &Part) -> Option<String> {
    let has_rate = node.expected.gpu.contains_key(&CheckMetric::Burn);
    let expected = node.expected.burn_format.as_deref().filter(|_| has_rate)?;
    let own = part.gpu_burn_format()?;
    (!own.eq_ignore_ascii_case(expected)).then(|| {
        format!(
            "--expect has a rate for a burn in {expected}, but this one was in {own}, which depends \
             on whether cuBLAS is on the library path"
        )
    })
}

fn sibling_median_name(kind: PartKind) -> &'static str {
    match kind {
        PartKind::Gpu => "the median of the other GPUs of this model",
        PartKind::Cpu => "the median of the other nodes with this CPU",
        _ => "the median of the other nodes",
    }
}

/// Returns what a rate must reach of the hardware's peak, the most severe requirement first.
fn of_peak(part: &Part, metric: CheckMetric, rating: &Rating, shares: Shares) -> Vec<Requirement> {
    let (chosen, usual, name) = match metric {
        // With ECC, healthy GDDR6 cards reach about 70%.
        CheckMetric::Bandwidth if part.has_inline_ecc => {
            (shares.memory_bus, 0.6, "the peak of its memory bus")
        }
        CheckMetric::Bandwidth => (shares.memory_bus, 0.75, "the peak of its memory bus"),
        // A card with a low power limit stays far below its highest clock.
        CheckMetric::FmaF32 => (shares.fma_units, 0.5, "the peak of its FMA units"),
        // A link of half the width or speed cannot reach half of the whole one.
        CheckMetric::Download | CheckMetric::Readback => {
            (shares.link, 0.5, "the peak of its PCIe link")
        }
        // The f64 units are among these: models such as the H20 have most of them turned off.
        _ => return Vec::new(),
    };
    let Some(reference) = rating.limit else { return Vec::new() };
    let requirement = |fraction, severity| Requirement { reference, fraction, name, severity };
    match chosen {
        Some(fraction) => vec![requirement(fraction, Severity::Error)],
        None => vec![
            requirement(GROSS_MISS * usual, Severity::Error),
            requirement(usual, Severity::Warning),
        ],
    }
}

fn too_slow(metric: CheckMetric, value: f64, missed: &Requirement) -> Finding {
    let unit = metric.unit();
    let comparison = match unit.better() {
        Better::Higher => format!("only {} of", percent_rounded_down(value / missed.reference)),
        Better::Lower => format!("{:.2} times", value / missed.reference),
    };
    let Requirement { name, reference, severity, .. } = *missed;
    let message =
        format!("{} {unit} is {comparison} {name} ({} {unit})", rate(value), rate(reference));
    let mut advice = advice(metric).to_owned();
    if severity == Severity::Warning {
        advice +=
            " This may be normal here; to settle it, compare with a good node through --expect.";
    }
    let is_link = matches!(metric.stage(), Some(Stage::Peer | Stage::AllReduce | Stage::Network));
    let code = if is_link { Code::SlowLink } else { Code::SlowDevice };
    Finding::new(severity, code, Entity::Metric(metric.to_string()), message, advice)
}

fn advice(metric: CheckMetric) -> &'static str {
    use CheckMetric::*;
    match metric {
        Bandwidth => "Check the memory's clock and temperature, and look for a missing module.",
        FmaF32 | FmaF64 | Burn | Hpl => {
            "Check its cooling and its power limit, and whether anything else ran on it."
        }
        Download | Readback => {
            "Check the PCIe link's width and generation; the card may need reseating."
        }
        Peer | AllReduce => {
            "Check the links between the GPUs with nvidia-smi topo -m and nvidia-smi nvlink -s."
        }
        HostBandwidth | Latency => {
            "Check the port's rate and errors with ibstat or ethtool, and then its cable and its switch port."
        }
        GpuBandwidth => {
            "Check the ports' rates with ibstat. If host-bandwidth is normal, check GPUDirect RDMA and PCIe ACS."
        }
        SequentialWrite | SequentialRead | RandomWrite | RandomRead | FileCreation => {
            "Check the drive's health and its RAID's state, and whether anything else was using it."
        }
    }
}

#[cfg(test)]
mod tests;
