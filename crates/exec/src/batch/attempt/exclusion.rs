//! Keeps two attempts of one task from running at once, which would mix their checkpoints.
//!
//! When rankwise is killed, its task is `lost` at once, but the command still has time to save.

use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::hardware::is_same_host;
use rankwise_model::job::Attempt;

use super::deadline::KILL_DELAY;
use super::ranks::POLL_INTERVAL;
use crate::batch::context::Context;
use crate::error::{Error, Result};
use crate::node::processes::{has_processes, kill_processes};

/// This long after rankwise has died, the guard of its ranks has killed them.
const ORPHAN_LIFETIME: Duration = KILL_DELAY.saturating_add(Duration::from_secs(2));

/// Returns when no process of the task's `earlier` attempts is left, or when the run is stopped.
pub(super) fn wait_for_earlier_attempts(
    context: &Context,
    task: u32,
    earlier: &[Attempt],
) -> Result<()> {
    for (number, attempt) in (1..).zip(earlier) {
        if attempt.invocation.is_none() || attempt.seconds().is_some() {
            continue;
        }
        log::debug!("waiting for the processes of attempt {number} of task {task} to end");
        let least_wait = remote_orphan_lifetime(context, attempt)?;
        let folder = context.run.record.attempt(task, number);
        let start = Instant::now();
        while context.control.stop_cause().is_none()
            && (start.elapsed() < least_wait || has_processes(&folder))
        {
            if start.elapsed() > ORPHAN_LIFETIME * 2 {
                return Err(Error::Failed(format!(
                    "a process of attempt {number} is still running and cannot be killed"
                )));
            }
            if start.elapsed() > ORPHAN_LIFETIME {
                kill_processes(&folder);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
    Ok(())
}

/// Returns how long the attempt's processes on other hosts may still live. They cannot be seen
/// from here, but they were orphans already when this batch was opened.
fn remote_orphan_lifetime(context: &Context, attempt: &Attempt) -> Result<Duration> {
    let mut hosts = attempt.start.iter().flat_map(|start| &start.hosts);
    if hosts.any(|host| !is_same_host(host, &host_name()))
        && let Some(batch) = context.run.record.batch(context.batch)?
    {
        let batch_age = Timestamp::now().duration_since(batch.header.at);
        return Ok(ORPHAN_LIFETIME.saturating_sub(batch_age.try_into().unwrap_or_default()));
    }
    Ok(Duration::ZERO)
}
