//! The metrics of one node's check.

use std::cmp::Reverse;

use itertools::Itertools;
use rankwise_analysis::{NodeVerdict, PartVerdict, Verdict};
use rankwise_model::bench::Unit;
use rankwise_model::check::Part;
use rankwise_model::finding::Severity;

use super::exposition::{Exposition, Label, Metric};
use crate::acceptance::{kind_name, verdict_name};

const VERDICT: Metric = Metric {
    name: "rankwise_check_verdict",
    help: "1 for the verdict that the node has, and 0 for the others.",
};
const START: Metric =
    Metric { name: "rankwise_check_start_timestamp_seconds", help: "When the check started." };
const DURATION: Metric =
    Metric { name: "rankwise_check_duration_seconds", help: "How long the check took." };
const FINDINGS: Metric = Metric {
    name: "rankwise_check_findings",
    help: "The number of errors and warnings with this code.",
};
const UNTESTED: Metric = Metric {
    name: "rankwise_check_untested",
    help: "1 for each check that this node or this user is not offered.",
};
const PART_VERDICT: Metric = Metric {
    name: "rankwise_check_part_verdict",
    help: "1 for the verdict that the part has, and 0 for the others.",
};
const PART_INFO: Metric =
    Metric { name: "rankwise_check_part_info", help: "The part's model, identity and versions." };
const BANDWIDTH: Metric =
    Metric { name: "rankwise_check_bandwidth_bytes_per_second", help: "A measured bandwidth." };
const COMPUTE: Metric = Metric {
    name: "rankwise_check_compute_flops",
    help: "A measured rate of floating-point operations per second.",
};
const LATENCY: Metric =
    Metric { name: "rankwise_check_latency_seconds", help: "A measured latency." };
const OPERATIONS: Metric = Metric {
    name: "rankwise_check_operations_per_second",
    help: "A measured rate of reads, writes or file creations.",
};
const POWER: Metric =
    Metric { name: "rankwise_check_burn_power_watts", help: "The power during the burn test." };
const TEMPERATURE: Metric = Metric {
    name: "rankwise_check_burn_temperature_celsius",
    help: "The temperature during the burn test.",
};
const ERRORS: Metric = Metric {
    name: "rankwise_check_errors_total",
    help: "The value of one of the part's error counters.",
};
const NEW_ERRORS: Metric = Metric {
    name: "rankwise_check_new_errors",
    help: "By how much that counter grew during the check.",
};

pub fn check_metrics(node: &NodeVerdict) -> String {
    let mut metrics = Exposition::new(&[("host", &node.host), ("mode", &node.mode().to_string())]);
    add_verdict(&mut metrics, VERDICT, &[], node.verdict);
    metrics.add(START, &[], node.started.map(|time| time.as_second() as f64));
    metrics.add(DURATION, &[], node.seconds);
    let serious = node.all_findings().filter(|it| it.finding.severity > Severity::Info);
    let counts = serious.counts_by(|it| {
        (it.part.map_or("", |part| part.name.as_str()), it.finding.code, it.finding.severity)
    });
    for ((part, code, severity), count) in counts.into_iter().sorted() {
        let [code, severity] = [code.to_string(), severity.to_string()];
        metrics.add(
            FINDINGS,
            &[("part", part), ("code", &code), ("severity", &severity)],
            count as f64,
        );
    }
    // Of a part that two ranks have tested, the worse result comes first, and so counts.
    for PartVerdict { verdict, part } in node.parts.iter().sorted_by_key(|it| Reverse(it.verdict)) {
        let labels = [("part", part.name.as_str()), ("kind", kind_name(part.kind))];
        add_verdict(&mut metrics, PART_VERDICT, &labels, *verdict);
        add_info(&mut metrics, &labels, part);
        add_measurements(&mut metrics, &labels, part);
        for check in &part.untested_checks {
            metrics.add(UNTESTED, &[("check", &check.name)], 1.0);
        }
    }
    metrics.to_string()
}

fn add_verdict(metrics: &mut Exposition, metric: Metric, labels: &[Label], own: Verdict) {
    for verdict in [Verdict::Pass, Verdict::NotTested, Verdict::Fail] {
        let labels = [labels, &[("verdict", verdict_name(verdict))]].concat();
        metrics.add(metric, &labels, f64::from(verdict == own));
    }
}

fn add_info(metrics: &mut Exposition, labels: &[Label], part: &Part) {
    let known = [
        ("serial", &part.ras.serial),
        ("uuid", &part.uuid),
        ("driver", &part.ras.driver),
        ("vbios", &part.ras.vbios),
        ("firmware", &part.firmware),
    ];
    let known = known.map(|(name, value)| (name, value.as_deref().unwrap_or_default()));
    metrics.add(PART_INFO, &[labels, &[("model", &part.model)], &known].concat(), 1.0);
}

fn add_measurements(metrics: &mut Exposition, labels: &[Label], part: &Part) {
    for (measured, rating) in &part.ratings {
        let (metric, factor) = match measured.unit() {
            Unit::GbPerS => (BANDWIDTH, 1e9),
            Unit::GflopPerS => (COMPUTE, 1e9),
            Unit::Microseconds => (LATENCY, 1e-6),
            Unit::BillionsPerS => (OPERATIONS, 1e9),
            Unit::Iops | Unit::FilesPerS => (OPERATIONS, 1.0),
        };
        let name = measured.to_string();
        metrics.add(metric, &[labels, &[("metric", &name)]].concat(), factor * rating.value);
    }
    if let Some(burn) = &part.during_burn {
        metrics.add(POWER, labels, burn.power_w);
        metrics.add(TEMPERATURE, labels, burn.temperature_c);
    }
    for (name, count) in &part.error_counts {
        let labels = [labels, &[("counter", name)]].concat();
        metrics.add(ERRORS, &labels, count.total as f64);
        metrics.add(NEW_ERRORS, &labels, count.new as f64);
    }
}
