//! Errors that the driver reports, and intruders.

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::telemetry::Quantity::{self, EccCorrected, EccUncorrected};

use super::{Patience, Rule, Scene, Test};

const FAULTY_CARD: &str =
    "Do not trust this run's results. Tell the cluster's staff, and exclude the node.";

pub(super) const RULES: &[Rule] = &[
    Rule {
        code: Code::EccErrors,
        severity: Severity::Error,
        test: |scene| new_errors(scene, EccUncorrected, "could not be corrected"),
        patience: Patience::Samples(1),
        advice: FAULTY_CARD,
    },
    Rule {
        code: Code::EccErrors,
        severity: Severity::Warning,
        test: |scene| new_errors(scene, EccCorrected, "were corrected"),
        patience: Patience::Samples(1),
        advice: "Results are right. If they keep coming, tell the cluster's staff.",
    },
    Rule {
        code: Code::ForeignProcess,
        severity: Severity::Warning,
        test: stranger,
        // A process of the user's own can end between two looks.
        patience: Patience::Sustained(2.0),
        advice: "It takes time and memory from your job. Ask for the GPU for yourself, or tell the cluster's staff.",
    },
];

fn new_errors(scene: &Scene, counter: Quantity, outcome: &str) -> Option<Test> {
    let new = scene.growth(counter)?;
    Test::of(new > 0.0, || format!("new memory errors that {outcome}: {new}"))
}

fn stranger(scene: &Scene) -> Option<Test> {
    let pids = &scene.moment.strangers;
    Test::of(!pids.is_empty(), || {
        format!("another user's process was on it (pid {})", pids.iter().join(", "))
    })
}

pub(super) fn xid_finding(subject: &str, xid: u64) -> Finding {
    let (severity, meaning, advice) = match xid {
        13 | 31 | 43 => (
            Severity::Error,
            ", a fault in a kernel",
            "This is usually the program's bug: run it under compute-sanitizer.",
        ),
        45 => (
            Severity::Warning,
            ", the clean-up after a killed process",
            "Look for the error that came before it.",
        ),
        48 | 64 | 94 | 95 => (Severity::Error, ", a memory error", FAULTY_CARD),
        63 | 92 => (Severity::Warning, ", a sign of ageing memory", "Tell the cluster's staff."),
        74 => (Severity::Error, ", an NVLink error", FAULTY_CARD),
        79 => (Severity::Error, ": the GPU has fallen off the bus", FAULTY_CARD),
        _ => (
            Severity::Error,
            "",
            "Look it up in NVIDIA's Xid catalog, and tell the cluster's staff.",
        ),
    };
    Finding::new(
        severity,
        Code::XidError,
        subject,
        format!("the driver reported Xid {xid}{meaning}"),
        advice,
    )
}
