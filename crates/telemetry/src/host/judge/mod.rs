//! Judges what was read, without a file or a clock.
//!
//! An error drains a node, so it is kept for faults that are this node's own and that would
//! harm the next job on it. All else is a warning.

pub(super) mod file_systems;
pub(super) mod kernel_log;
pub(super) mod ports;
pub(super) mod processes;

use rankwise_model::finding::{Code, Finding, Severity, Subject};

fn finding(is_error: bool, code: Code, message: String, advice: &str) -> Finding {
    let severity = if is_error { Severity::Error } else { Severity::Warning };
    Finding::new(severity, code, Subject::default(), message, advice)
}

/// Returns all that a part has to say, without the advice.
#[cfg(test)]
fn lines(part: &rankwise_model::check::Part) -> Vec<String> {
    let findings =
        part.findings.iter().map(|it| format!("{}[{}] {}", it.severity, it.code, it.message));
    let checks = part.untested_checks.iter().map(|it| format!("no {}: {}", it.name, it.reason));
    findings.chain(checks).chain(part.untested.iter().map(|it| format!("untested: {it}"))).collect()
}
