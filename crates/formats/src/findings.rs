//! The failures that a benchmark's own output shows. `hpl` and `report` raise the same findings.

use rankwise_model::bench::HplResult;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};

/// Reports that the benchmark has left out a result, for the given reason.
pub fn missing_result(subject: impl Into<Subject>, reason: String) -> Finding {
    let advice = "Read the benchmark's output for the cause.";
    Finding::new(Severity::Error, Code::MissingResult, subject, reason, advice)
}

/// Reports a line in which the benchmark says that its check has failed.
pub fn wrong_result(subject: impl Into<Subject>, line: &str) -> Finding {
    let message = format!("the benchmark's own check failed with {line:?}");
    Finding::new(Severity::Error, Code::WrongResult, subject, message, "Do not trust its results.")
}

/// Returns one finding for the results that failed HPL's residual check, and one for those without it.
pub fn residual_findings(results: &[HplResult]) -> Vec<Finding> {
    let describe = |passed: Option<bool>, outcome: &str| {
        let mut matching = results.iter().filter(|result| result.passed == passed);
        let first = matching.next()?.size();
        let count = 1 + matching.count();
        Some(format!("{count} of {} results {outcome}; the first is {first}", results.len()))
    };
    let hpl = || Entity::Software("HPL".to_owned());
    let mut findings = Vec::new();
    if let Some(message) = describe(Some(false), "FAILED the residual check") {
        let advice =
            "Do not trust these nodes. Run rankwise check on them to find the faulty part.";
        findings.push(Finding::new(Severity::Error, Code::WrongResult, hpl(), message, advice));
    }
    if let Some(message) = describe(None, "had no residual check") {
        let advice = "A rate counts only with that check. Let the run finish, and set the \
                      threshold in HPL.dat above 0.";
        findings.push(Finding::new(
            Severity::Warning,
            Code::UncheckedResult,
            hpl(),
            message,
            advice,
        ));
    }
    findings
}
