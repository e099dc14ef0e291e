//! Finds the requests that are far larger than a job's needs. A smaller one starts sooner.
//!
//! A job that is killed costs more than any that waits. So there is advice only if every task has
//! succeeded, it covers the largest task with a wide margin, and it never raises a request, which the
//! site might refuse.

use itertools::Itertools;
use rankwise_model::job::State;
use serde::Serialize;

use super::task::{AttemptCost, TaskCost};
use crate::usage::{Peaks, combine};

/// The next run may need this many times the time and the memory of this one.
const HEADROOM: f64 = 1.5;

/// A request is worth changing only if it shrinks to this share or less.
const WORTHWHILE_SHARE: f64 = 0.6;

/// A cold file system or a slow prolog can delay any job by this much.
const START_DELAY_SECONDS: f64 = 120.0;

/// The launcher and rankwise need memory too, on each node and beside each rank.
const NODE_OVERHEAD_MIB: f64 = 256.0;
const RANK_OVERHEAD_MIB: f64 = 32.0;

/// Each field is `None` if the request fits, or if the run does not show what it needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct NextRequest {
    pub time_s: Option<Reduction>,
    /// The memory of each node.
    pub memory_mib: Option<Reduction>,
    pub cores_per_rank: Option<Reduction>,
    /// The request is made with `#SBATCH` lines, and not in a job file.
    #[serde(skip)]
    pub is_for_script: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Reduction {
    pub had: u64,
    /// The most that any task has used.
    pub peak: f64,
    pub advised: u64,
}

impl Reduction {
    fn is_worthwhile(&self) -> bool {
        self.advised as f64 <= WORTHWHILE_SHARE * self.had as f64
    }
}

impl NextRequest {
    pub(crate) fn of(tasks: &[TaskCost]) -> Self {
        if tasks.is_empty() || tasks.iter().any(|task| task.state != State::Succeeded) {
            return Self::default();
        }
        let peaks = peaks(tasks);
        let memory = peaks.and_then(|peaks| memory(tasks, peaks));
        // Many sites give memory by the core, so fewer cores are safe only with a request for memory.
        let has_memory_limit = attempts(tasks).any(|attempt| attempt.memory_mib.is_some());
        let cores = peaks.and_then(|peaks| cores(tasks, peaks)).filter(Reduction::is_worthwhile);
        let cores = cores.filter(|_| memory.is_some() || !has_memory_limit);
        Self {
            time_s: time(tasks).filter(Reduction::is_worthwhile),
            memory_mib: memory.filter(|memory| memory.is_worthwhile() || cores.is_some()),
            cores_per_rank: cores,
            is_for_script: tasks[0].request.is_script,
        }
    }
}

fn attempts(tasks: &[TaskCost]) -> impl Iterator<Item = &AttemptCost> + Clone {
    tasks.iter().flat_map(|task| &task.attempts)
}

/// Returns the value with which all tasks have succeeded. One request cannot replace several.
fn common(tasks: &[TaskCost], value: fn(&AttemptCost) -> Option<u64>) -> Option<u64> {
    tasks.iter().map(|task| value(task.attempts.last()?)).all_equal_value().ok()?
}

/// The next run may not be interrupted, so it must have the time for all attempts of a task.
fn time(tasks: &[TaskCost]) -> Option<Reduction> {
    let had = common(tasks, |attempt| attempt.limit_s)?;
    if tasks
        .iter()
        .any(|task| task.attempts.len() > 1 && task.attempts.iter().any(|it| it.is_lower_bound))
    {
        return None;
    }
    let of_task = |task: &TaskCost| task.attempts.iter().map(|attempt| attempt.seconds).sum();
    let peak = tasks.iter().map(of_task).fold(0.0, f64::max);
    let margin = tasks.iter().map(|task| task.request.margin_s).max()?;
    let seconds = (HEADROOM * peak + START_DELAY_SECONDS).ceil() as u64 + margin;
    let step = match seconds {
        ..3600 => 300,
        3600..14_400 => 900,
        _ => 3600,
    };
    Some(Reduction { had, peak, advised: seconds.next_multiple_of(step) })
}

/// Returns the highest use of all attempts, if all their nodes were measured. A job that has whole
/// nodes gains nothing from asking for less of them.
fn peaks(tasks: &[TaskCost]) -> Option<Peaks> {
    if tasks.iter().any(|task| task.request.is_exclusive) {
        return None;
    }
    let of_attempt = |it: &AttemptCost| {
        it.usage.peaks.filter(|_| it.usage.cores.hosts >= it.footprint.nodes && !it.is_lower_bound)
    };
    combine(attempts(tasks).map(of_attempt), f64::max)
}

fn memory(tasks: &[TaskCost], peaks: Peaks) -> Option<Reduction> {
    let had = common(tasks, |attempt| attempt.memory_mib)?;
    if tasks.iter().any(|task| task.request.has_scratch) {
        return None;
    }
    let ranks = attempts(tasks).map(|attempt| attempt.usage.ranks_per_node).max()?;
    let overhead = NODE_OVERHEAD_MIB + RANK_OVERHEAD_MIB * f64::from(ranks);
    let mebibytes = (HEADROOM * peaks.memory_mib + overhead).ceil() as u64;
    let advised = mebibytes.next_multiple_of(if mebibytes <= 512 { 512 } else { 1024 });
    Some(Reduction { had, peak: peaks.memory_mib, advised: advised.min(had) })
}

fn cores(tasks: &[TaskCost], peaks: Peaks) -> Option<Reduction> {
    /// CPU time is counted in ticks, so one busy core can show as a little more.
    const NOISE_CORES: f64 = 0.05;

    let had = tasks.iter().map(|task| task.request.cores_per_rank).all_equal_value().ok()??;
    let advised = (peaks.busy_cores - NOISE_CORES).ceil().max(1.0) as u64;
    let reduction = Reduction { had: had.into(), peak: peaks.busy_cores, advised };
    (!peaks.is_saturated).then_some(reduction)
}
