//! Finds out what an attempt has been given, which is what it costs.

use std::time::Duration;

use jiff::Timestamp;
use rankwise_jobs::Capacity;
use rankwise_jobs::scheduler::{Allocation, OwnJob};
use rankwise_linux::process_env;
use rankwise_model::job::{Footprint, Grant};
use rankwise_placement::LaunchContext;
use rankwise_record::JobRecord;

use super::machine::Machine;

/// Returns all that the scheduler's job around this process holds. `known` is its allocation, if the
/// scheduler was asked for that before. The result is `None` if the scheduler does not answer.
pub(crate) fn of_own_job(known: Option<&Allocation>) -> Option<Grant> {
    let now = Timestamp::now();
    let components = match known {
        Some(allocation) if !allocation.has_more_components => vec![allocation.clone()],
        _ => OwnJob::find(&process_env())?.components()?,
    };
    let terms = components.first()?.terms;
    Some(Grant {
        footprint: footprint(components.iter().flat_map(|it| &it.nodes).map(|&(_, node)| node)),
        since: terms.started.unwrap_or(now).min(now),
        limit_s: terms.limit.as_ref().map(Duration::as_secs),
        memory_mib: terms.memory_mib,
    })
}

/// Returns a grant that starts now, for a task that rankwise itself has placed.
pub(crate) fn of_own_choice(footprint: Footprint, limit: Option<Duration>) -> Grant {
    let limit_s = limit.as_ref().map(Duration::as_secs);
    Grant { footprint, since: Timestamp::now(), limit_s, memory_mib: None }
}

/// Returns what a user's batch script has. Under `rankwise run`, that is the whole allocation around
/// it from now on, or else this machine.
pub(crate) fn of_script(record: &JobRecord, batch: u32) -> Option<Grant> {
    if record.batch(batch).ok()??.header.shape.is_some() {
        return of_own_job(None);
    }
    let of_machine =
        || Some(footprint([Machine::read(LaunchContext::own().ok()?).ok()?.capacity()]));
    let footprint = of_own_job(None).map(|grant| grant.footprint).or_else(of_machine)?;
    Some(of_own_choice(footprint, None))
}

fn footprint(nodes: impl IntoIterator<Item = Capacity>) -> Footprint {
    nodes.into_iter().map(|Capacity { cores, gpus }| Footprint::uniform(1, cores, gpus)).sum()
}
