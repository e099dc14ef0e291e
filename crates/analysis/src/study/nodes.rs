//! Collects what runs have found out about single nodes, for their acceptance.

use itertools::Itertools;
use rankwise_model::bench::Role;
use rankwise_model::check::{CheckMetric, NODE_NAME, NodeCheck, Part, PartKind, Rating};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::job::State;

use super::run::RunData;
use super::slow_nodes::NodeStandings;
use crate::acceptance::{Acceptance, RunChecks};
use crate::task::{MetricValue, TaskSummary};

/// The exit codes for bad input, and for a program that cannot be run or found. They are not the
/// node's fault.
const USER_ERRORS: [i32; 3] = [2, 126, 127];

/// Judges all nodes that the runs have tested. Returns `None` if there are none.
pub(super) fn judge_nodes(runs: impl IntoIterator<Item = RunChecks>) -> Option<Acceptance> {
    let runs = runs.into_iter().filter(|run| !run.checks.is_empty()).collect_vec();
    (!runs.is_empty()).then(|| Acceptance::judge_runs(runs))
}

pub(super) fn checks_of_run(run: &RunData) -> RunChecks {
    let standings = NodeStandings::of(run);
    RunChecks {
        // A directory that also holds later runs does not name its first.
        name: run.argument.as_ref().map_or_else(|| run.name.clone(), ToString::to_string),
        version: run.version.clone(),
        started: run.started,
        checks: run.tasks.iter().flat_map(|task| node_checks(task, &standings)).collect(),
    }
}

/// Like [`checks_of_run`], but frees the run's own copy. A history has thousands of checks.
pub(super) fn take_checks(run: &mut RunData) -> RunChecks {
    let checks = checks_of_run(run);
    for task in &mut run.tasks {
        task.node_checks = Vec::new();
    }
    checks
}

/// Returns a task's checks. A task that was given one node is a test of that node, whatever it ran.
fn node_checks(task: &TaskSummary, standings: &NodeStandings) -> Vec<NodeCheck> {
    let mut checks = task.node_checks.clone();
    let Some(host) = task.params.get(NODE_NAME) else { return checks };
    let mut part = as_part(task);
    if task.outcome.state == State::Succeeded {
        standings.add_to(&mut part, host);
    }
    // The task's own outcome adds nothing if its checks already say the same.
    let is_redundant = !checks.is_empty()
        && part.ratings.is_empty()
        && (part.findings.is_empty()
            || task.has_failed() && !Acceptance::judge(checks.clone()).is_passed());
    if !is_redundant {
        checks.push(NodeCheck { parts: vec![part], ..NodeCheck::default() });
    }
    checks.into_iter().map(|check| NodeCheck { host: host.to_owned(), ..check }).collect()
}

fn as_part(task: &TaskSummary) -> Part {
    let mut part = Part { kind: PartKind::Task, name: "task".to_owned(), ..Part::default() };
    let has_failed = match task.outcome.state {
        State::Failed | State::TimedOut => true,
        // A task that was lost after it had started has died with its node.
        State::Lost => task.folder.is_some(),
        _ => false,
    };
    let is_user_error = task.outcome.exit_code.is_some_and(|code| USER_ERRORS.contains(&code));
    if task.outcome.state == State::Succeeded {
        part.ratings.extend(best_hpl(&task.values).map(|best| (CheckMetric::Hpl, best)));
    } else if has_failed && !is_user_error {
        let message = task.outcome.to_string();
        let advice = task.log_advice().unwrap_or_default();
        part.findings.push(Finding::new(
            Severity::Error,
            Code::FailedTask,
            Subject::default(),
            message,
            advice,
        ));
    } else {
        // The program's own error says what to correct, which its exit status does not.
        let error =
            task.failure.as_ref().map(|failure| format!("{}: {failure}", task.outcome.state));
        part.untested = error.or(Some(task.outcome.to_string()));
    }
    part
}

fn best_hpl(values: &[MetricValue]) -> Option<Rating> {
    let of_hpl = values.iter().filter(|value| value.role == Role::Hpl);
    let ratings = of_hpl
        .filter_map(|it| Some(Rating { value: it.median?, metric: it.size.clone()?, limit: None }));
    ratings.max_by(|a, b| a.value.total_cmp(&b.value))
}
