//! Reads the little of a run that a list of runs shows.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::Job;
use rankwise_model::finding::Severity;
use rankwise_model::job::{Hours, State, TaskStatus};
use rankwise_model::run::Header;
use rankwise_record::{Error, JobRecord, Samples};
use serde::{Deserialize, Serialize};

use super::cost::{self, CostReader};
use super::entries;
use crate::cost::{Cost, TaskCost};
use crate::params::Params;
use crate::study::Ranking;
use crate::task::{MetricKey, MetricValue, TaskSummary};
use crate::usage::Usage;

/// A run in one line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    /// The number of tasks in each state. A run that is no job counts as one task.
    pub tasks: BTreeMap<State, usize>,
    pub best: Option<BestResult>,
    pub cost: Hours,
    /// How long the longest attempt has run.
    pub longest_seconds: f64,
}

/// A sweep's best combination, or the only result of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BestResult {
    pub params: Params,
    pub metric: String,
    pub value: f64,
    pub unit: String,
}

impl BestResult {
    fn new(params: Params, key: &MetricKey, value: f64) -> Self {
        Self { params, metric: key.to_string(), value, unit: key.unit.clone() }
    }

    fn of_value(value: &MetricValue) -> Option<Self> {
        let median = value.median.filter(|median| median.is_finite())?;
        Some(Self::new(Params::default(), &value.key, median))
    }
}

/// SIGHUP, SIGINT and SIGTERM ask a program to stop. Any other signal is a crash.
const STOP_SIGNALS: [i32; 3] = [1, 2, 15];

impl Overview {
    /// Reads the attempts' events, and none of the ranks' entries.
    pub fn of_job(record: &JobRecord, job: &Job, tasks: &[TaskStatus]) -> Result<Self, Error> {
        let reader = CostReader::new(record, job);
        let costs: Vec<_> =
            tasks.iter().map(|task| reader.read(task, |_| Usage::default())).try_collect()?;
        let states = tasks
            .iter()
            .filter(|task| {
                !job.has_dropped(task.index)
                    || !task.is_done()
                    || task.outcome.state == State::Succeeded
            })
            .counts_by(|task| task.outcome.state);
        Ok(Self::new(states.into_iter().collect(), best_of_job(job, tasks), &costs))
    }

    /// Reads a run that is no job. If its record has no end, it counts as running.
    pub fn of_launch(directory: &Path, header: &Header) -> Self {
        let data = entries::read(directory, Samples::None);
        let cost = cost::of_launch(directory, header, &data);
        let is_watched_command = data.termination.is_some_and(|end| end.status.is_some());
        let has_error = data.findings.iter().any(|finding| finding.severity == Severity::Error);
        let state = match data.termination {
            None => State::Running,
            Some(end) if end.signal.is_some_and(|it| STOP_SIGNALS.contains(&it)) => {
                State::Cancelled
            }
            Some(end) if !end.is_clean() || has_error && !is_watched_command => State::Failed,
            Some(_) => State::Succeeded,
        };
        let values = TaskSummary::new(data).values;
        let is_one_benchmark = values.iter().map(|value| &value.key.benchmark).all_equal();
        let best = values.first().filter(|_| is_one_benchmark).and_then(BestResult::of_value);
        Self::new([(state, 1)].into(), best, &[cost])
    }

    fn new(tasks: BTreeMap<State, usize>, best: Option<BestResult>, costs: &[TaskCost]) -> Self {
        let longest_seconds = costs.iter().map(TaskCost::longest_seconds).fold(0.0, f64::max);
        Self { tasks, best, cost: Cost::of(costs.iter()).used, longest_seconds }
    }

    /// Returns the state of the run as a whole. It has succeeded only if every task has.
    pub fn state(&self) -> State {
        use State::*;
        let by_urgency = [Running, Pending, Failed, TimedOut, Lost, Cancelled];
        by_urgency.into_iter().find(|state| self.tasks.contains_key(state)).unwrap_or(Succeeded)
    }
}

fn best_of_job(job: &Job, tasks: &[TaskStatus]) -> Option<BestResult> {
    // A single task's metric is its result even if the job does not say which direction is better.
    if let [only] = tasks
        && let Some(attempt) =
            only.latest.as_ref().filter(|_| only.outcome.state == State::Succeeded)
        && let Some(value) =
            MetricValue::of_metrics(job, &attempt.metrics).min_by_key(|it| it.better.is_none())
    {
        return BestResult::of_value(&value);
    }
    let ranking = Ranking::of_job(job, tasks)?;
    let first = ranking.combinations.first()?;
    Some(BestResult::new(first.params.clone(), &ranking.key, first.mean))
}
