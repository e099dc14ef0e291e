//! Says in words where a group of ranks is.

use rankwise_model::finding::Entity;
use rankwise_model::hardware::HostList;
use rankwise_model::stacks::{Blocker, RankState, StackGroup, ThreadStack};
use rankwise_model::telemetry::GpuActivity;

/// Writes `rank 2 on n2`, or `ranks 0-1,3 on n[1-2]`.
pub fn name_ranks(group: &StackGroup) -> String {
    format!("{} on {}", Entity::Ranks(group.ranks.clone()), HostList::from_iter(&group.hosts))
}

/// Writes `at ddp.py:25 (time.sleep)`, or as much of that as is known.
pub fn place_and_call(stack: &ThreadStack) -> String {
    let preposition = if stack.place().is_some() { "at" } else { "in" };
    let position = stack.position().map(|position| format!("{preposition} {position}"));
    position.unwrap_or_else(|| "at an unknown place".to_owned())
}

/// Writes `45 s`, `12 min` or `3.5 h`.
pub fn rounded_duration(seconds: f64) -> String {
    rankwise_model::duration_text(seconds, 0)
}

/// Writes what the ranks do, to follow their names. Ranks that `wait_for_others` are no culprits.
pub(crate) fn describe_activity(group: &StackGroup, wait_for_others: bool) -> String {
    let for_count = |one, several| if group.ranks.len() == 1 { one } else { several };
    let is = for_count("is", "are");
    let waits = for_count("waits", "wait");
    let at = place_and_call(&group.threads.lead);
    let blocker = match group.state {
        RankState::Silent => return format!("{} not answer", for_count("does", "do")),
        RankState::Exited => return format!("{} exited", for_count("has", "have")),
        RankState::Running | RankState::Launching => return format!("{is} {at}"),
        RankState::Stalled { blocker, .. } => blocker,
    };
    let idle_gpu = match group.gpu {
        Some(GpuActivity::Idle) => for_count(" and holds an idle GPU", " and hold idle GPUs"),
        _ => "",
    };
    match (blocker, &group.threads.loader) {
        _ if wait_for_others => format!("{waits} {at}"),
        (Blocker::Loader, Some(worker)) => {
            let line = group.threads.lead.place().map(|it| format!(" at {}", it.location()));
            let worker = place_and_call(worker);
            format!("{waits}{} for a data-loader worker that is {worker}", line.unwrap_or_default())
        }
        (Blocker::Loader, None) => format!("{waits} for the data loader {at}"),
        (Blocker::Storage, _) => format!("{is} blocked in a file system {at}"),
        (Blocker::Stopped, _) => format!("{is} stopped by a signal {at}"),
        (Blocker::Gpu, _) if group.gpu == Some(GpuActivity::Spinning) => {
            format!("{waits} {at} for a kernel that spins without computing")
        }
        (Blocker::Gpu, _) => format!("{waits} {at} for a GPU that is idle"),
        (Blocker::Lock, _) => format!("{waits} for a lock {at}{idle_gpu}"),
        (Blocker::Sleep, _) => format!("{is} {at}{idle_gpu}"),
        _ => format!("{is} {at}"),
    }
}
