//! What runs have to say for or against single nodes.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{CheckMetric, NODE_NAME, NodeCheck, Part, PartKind, Rating};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::State;

use super::{RunData, TaskSummary};
use crate::Acceptance;

pub(super) fn acceptance(runs: &[RunData]) -> Option<Acceptance> {
    let mut all = HashMap::<_, Vec<NodeCheck>>::new();
    for run_data in runs.iter().sorted_by_key(|run_data| run_data.started) {
        for (host, later) in run_data
            .tasks
            .iter()
            .flat_map(node_checks)
            .into_group_map_by(|checkup| checkup.host.clone())
        {
            let known = all.entry(host).or_default();
            known.iter_mut().for_each(|earlier| forget_retested(earlier, &later));
            known.extend(later);
        }
    }
    (!all.is_empty()).then(|| Acceptance::judge(all.into_values().flatten()))
}

/// Only a whole test of the same part replaces what an earlier run has said of it.
fn forget_retested(earlier: &mut NodeCheck, later: &[NodeCheck]) {
    let tested =
        || later.iter().flat_map(|checkup| &checkup.parts).filter(|part| part.untested.is_none());
    earlier.parts.retain(|old| !tested().any(|new| (new.kind, &new.name) == (old.kind, &old.name)));
    earlier.fittings.take_if(|_| later.iter().any(|checkup| checkup.fittings.is_some()));
}

/// A task that was given one node speaks of it, whatever it ran.
fn node_checks(trial: &TaskSummary) -> Vec<NodeCheck> {
    let Some(host) = trial.params.get(NODE_NAME) else { return trial.node_checks.clone() };
    let mut all = trial.node_checks.clone();
    let task = as_part(trial);
    let is_said = !all.is_empty()
        && task.ratings.is_empty()
        && (task.findings.is_empty() || !Acceptance::judge(all.clone()).is_passed());
    all.extend((!is_said).then(|| NodeCheck { parts: vec![task], ..NodeCheck::default() }));
    all.into_iter().map(|checkup| NodeCheck { host: host.to_owned(), ..checkup }).collect()
}

fn as_part(trial: &TaskSummary) -> Part {
    let mut part = Part { kind: PartKind::Task, name: "task".to_owned(), ..Part::default() };
    let outcome = trial.outcome.to_string();
    // Bad input and a missing program are not the node's faults. Dying under the task is.
    let has_died = trial.outcome.state == State::Lost && trial.folder.is_some();
    match (if has_died { State::Failed } else { trial.outcome.state }, trial.outcome.exit_code) {
        (State::Succeeded, _) => {
            let of_hpl =
                trial.values.iter().filter(|value| value.key.benchmark.as_deref() == Some("hpl"));
            let rating = |value: &super::MetricValue| {
                Some(Rating { value: value.median?, metric: value.size.clone()?, limit: None })
            };
            let best = of_hpl.filter_map(rating).max_by(|a, b| a.value.total_cmp(&b.value));
            part.ratings.extend(best.map(|best| (CheckMetric::Hpl, best)));
        }
        (State::Failed | State::TimedOut, None | Some(..=1 | 3..=125 | 128..)) => {
            part.findings.push(Finding::new(
                Severity::Error,
                Code::FailedTask,
                "",
                outcome,
                format!("rankwise status --task {} --log shows why.", trial.index.unwrap_or(0)),
            ));
        }
        _ => part.untested = Some(outcome),
    }
    part
}
