//! Keeps two attempts of one task from running at once, which would mix their checkpoints.
//!
//! When rankwise is killed, its task is `lost` at once, but the command still has its grace time.

use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::hardware::is_same_host;
use rankwise_model::job::Attempt;

use super::deadline::GRACE;
use super::monitor::TICK;
use super::ranks::{kill_processes_of, processes_of};
use crate::batch::context::Context;
use crate::error::{Error, Result};

/// The guard of a dead rankwise's ranks has killed them by then.
const TIME_TO_END: Duration = GRACE.saturating_add(Duration::from_secs(2));

/// Returns when nothing is left of the task's `earlier` attempts, or when the run is stopped.
pub(crate) fn wait_for_earlier_attempts(
    context: &Context,
    task: u32,
    earlier: &[Attempt],
) -> Result<()> {
    let record = &context.run.record;
    for (number, attempt) in (1..).zip(earlier) {
        if attempt.invocation.is_none() || attempt.seconds().is_some() {
            continue;
        }
        // Other hosts' processes cannot be seen. They were orphans already when this batch was opened.
        let mut hosts = attempt.start.iter().flat_map(|start| &start.hosts);
        let mut wait_for_other_hosts = Duration::ZERO;
        if hosts.any(|host| !is_same_host(host, &host_name()))
            && let Some(batch) = record.batch(context.batch)?
        {
            let since_opening = Timestamp::now().duration_since(batch.header.at);
            wait_for_other_hosts =
                TIME_TO_END.saturating_sub(since_opening.try_into().unwrap_or_default());
        }
        let folder = record.attempt(task, number);
        let start = Instant::now();
        while context.control.stopped().is_none() {
            if start.elapsed() >= wait_for_other_hosts
                && processes_of(folder.path()).next().is_none()
            {
                break;
            }
            if start.elapsed() > TIME_TO_END * 2 {
                return Err(Error::Failed(format!(
                    "a process of attempt {number} still runs, and cannot be killed"
                )));
            }
            if start.elapsed() > TIME_TO_END {
                kill_processes_of(folder.path());
            }
            thread::sleep(TICK);
        }
    }
    Ok(())
}
