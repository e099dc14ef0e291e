//! Adds up the attempts of runs, and of each point of a study.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::{Hours, State};
use serde::Serialize;

use super::next_request::NextRequest;
use super::task::{AttemptCost, TaskCost};
use crate::params::Params;
use crate::usage::BusyTime;

/// The cost of some tasks. Scripts rely on these fields: add to them, and remove none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Cost {
    /// All that the attempts have held.
    #[serde(flatten)]
    pub used: Hours,
    /// What they would have held up to their time limits. It is `None` if one has no limit.
    pub requested: Option<Hours>,
    pub idle: Idle,
    /// The work that later attempts had to do again.
    pub lost_to_restarts: Hours,
    /// The rest of the work of the tasks that have ended without success.
    pub unsuccessful: Hours,
    /// The record lacks the end or the allocation of an attempt, so `used` may be too low.
    pub is_lower_bound: bool,
}

/// The time in which cores and GPUs were held and did nothing. It is `None` if none was sampled, and
/// a share is that of the hours that were sampled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Idle {
    pub core_hours: Option<f64>,
    pub core_share: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub gpu_share: Option<f64>,
}

/// The tasks of one run that have the same parameters, apart from their seeds.
#[derive(Debug, Clone, Serialize)]
pub struct PointCost {
    pub run: String,
    pub params: Params,
    /// The number of its tasks that have started.
    pub tasks: usize,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Debug, Clone, Serialize)]
pub struct CostReport {
    #[serde(flatten)]
    pub total: Cost,
    pub points: Vec<PointCost>,
    /// This is empty for several runs, which may be different jobs.
    pub next_request: NextRequest,
}

impl CostReport {
    /// Takes each run's name and its tasks.
    pub(crate) fn of(runs: &[(&str, &[TaskCost])]) -> Self {
        let next_request = match runs {
            [(_, only)] => NextRequest::of(only),
            _ => NextRequest::default(),
        };
        Self {
            total: Cost::of(runs.iter().flat_map(|&(_, tasks)| tasks)),
            points: runs.iter().flat_map(|&(name, tasks)| points(name, tasks)).collect(),
            next_request,
        }
    }
}

fn points(run: &str, tasks: &[TaskCost]) -> impl Iterator<Item = PointCost> {
    let mut by_params = IndexMap::<_, Vec<_>>::new();
    for task in tasks.iter().filter(|task| !task.attempts.is_empty()) {
        by_params.entry(task.params.without_seeds()).or_default().push(task);
    }
    by_params.into_iter().map(|(params, tasks)| PointCost {
        run: run.to_owned(),
        params,
        tasks: tasks.len(),
        cost: Cost::of(tasks.into_iter()),
    })
}

impl Cost {
    pub fn of<'a>(tasks: impl Iterator<Item = &'a TaskCost> + Clone) -> Self {
        let attempts = tasks.clone().flat_map(|task| &task.attempts);
        let unsuccessful = tasks.filter(|it| it.state.is_final() && it.state != State::Succeeded);
        let up_to_limit = |it: &AttemptCost| Some(it.footprint.held_for(it.limit_s? as f64));
        let not_lost = |it: &AttemptCost| it.footprint.held_for(it.seconds - it.lost_seconds);
        let (core_hours, core_share) =
            idle(attempts.clone(), |it| (it.held().core_hours, it.usage.cores)).unzip();
        let (gpu_hours, gpu_share) =
            idle(attempts.clone(), |it| (it.held().gpu_hours, it.usage.gpus)).unzip();
        Self {
            used: attempts.clone().map(AttemptCost::held).sum(),
            requested: attempts.clone().map(up_to_limit).sum1().flatten(),
            idle: Idle { core_hours, core_share, gpu_hours, gpu_share },
            lost_to_restarts: attempts
                .clone()
                .map(|it| it.footprint.held_for(it.lost_seconds))
                .sum(),
            unsuccessful: unsuccessful.flat_map(|task| &task.attempts).map(not_lost).sum(),
            is_lower_bound: attempts.clone().any(|attempt| attempt.is_lower_bound),
        }
    }
}

impl AttemptCost {
    fn held(&self) -> Hours {
        self.footprint.held_for(self.seconds)
    }
}

/// Returns the idle hours of one kind of resource, and their share. A node without samples counts as
/// neither idle nor busy, since a launcher of the user's own may have started ranks there.
fn idle<'a>(
    attempts: impl Iterator<Item = &'a AttemptCost>,
    held_and_busy: fn(&AttemptCost) -> (f64, BusyTime),
) -> Option<(f64, f64)> {
    let (mut sampled_hours, mut idle_hours) = (0.0, 0.0);
    for attempt in attempts {
        let (held, busy) = held_and_busy(attempt);
        let nodes = attempt.footprint.nodes.max(1);
        let sampled = held * f64::from(busy.hosts.min(nodes)) / f64::from(nodes);
        sampled_hours += sampled;
        // Two threads of a core can each count a second of CPU time in the same second.
        idle_hours += (sampled - busy.seconds / 3600.0).max(0.0);
    }
    (sampled_hours > 0.0).then(|| (idle_hours, idle_hours / sampled_hours))
}
