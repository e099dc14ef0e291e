//! Errors that the driver reports, and other users' processes.

use itertools::Itertools;
use rankwise_model::finding::{Code, Severity};
use rankwise_model::telemetry::Quantity::{self, EccCorrected, EccUncorrected};

use super::persistence::{Outcome, Persistence};
use super::rule::{Rule, RuleInput};

pub(super) const RULES: &[Rule] = &[
    Rule {
        code: Code::EccErrors,
        severity: Severity::Error,
        test: |input| new_errors(input, EccUncorrected, "could not be corrected"),
        persistence: Persistence::Samples(1),
        advice: "Do not trust this run's results. Exclude the node from your jobs, and report it.",
    },
    Rule {
        code: Code::EccErrors,
        severity: Severity::Warning,
        test: |input| new_errors(input, EccCorrected, "were corrected"),
        persistence: Persistence::Samples(1),
        advice: "The results are not affected. If the errors keep coming, report the node.",
    },
    Rule {
        code: Code::ForeignProcess,
        severity: Severity::Warning,
        test: foreign_process,
        // A process of the user's own can end between two looks.
        persistence: Persistence::Sustained(2.0),
        advice: "That process takes time and memory from your job. Request the GPU exclusively, or report the node.",
    },
];

fn new_errors(input: &RuleInput, counter: Quantity, outcome: &str) -> Option<Outcome> {
    let new = input.growth(counter)?;
    Outcome::of(new > 0.0, || format!("the GPU had new memory errors that {outcome}: {new}"))
}

fn foreign_process(input: &RuleInput) -> Option<Outcome> {
    let pids = &input.observation.foreign_pids;
    Outcome::of(!pids.is_empty(), || {
        format!("another user's process was on the GPU (pid {})", pids.iter().join(", "))
    })
}
