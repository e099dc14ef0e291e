//! Whether the process that took on a batch still lives.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use jiff::Timestamp;
use rankwise_jobs::scheduler::{self, JobState, OwnJob};
use rankwise_linux::{Process, host_name, process_env, read_text};
use rankwise_model::job::{Batch, BatchOwner, ProcessStart};
use rankwise_record::JobRecord;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(30);
/// While the scheduler is taking a job.
pub(crate) const QUICK_HEARTBEAT: Duration = Duration::from_millis(500);
/// Long enough for a network file system's caches, and for clocks that differ a little.
const SILENCE: Duration = Duration::from_secs(300);

/// Shows other hosts that the owner of some batches lives, until it is dropped.
pub(crate) struct Heartbeat {
    _running: Sender<()>,
}

impl Heartbeat {
    pub(crate) fn start(
        record: &JobRecord,
        batches: Range<u32>,
        interval: Duration,
    ) -> io::Result<Self> {
        let (running, stopped) = mpsc::channel();
        let record = record.clone();
        thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                for batch in batches.clone() {
                    let _ = record.heartbeat(batch);
                }
            }
        })?;
        Ok(Self { _running: running })
    }
}

pub(crate) fn own() -> BatchOwner {
    let pid = std::process::id();
    let started = Process::with_id(pid).map_or(0, |process| process.started);
    let (job, scheduler) =
        OwnJob::find(&process_env()).map(|job| (job.id, job.scheduler.info().kind)).unzip();
    let start = Some(ProcessStart { boot_id: boot(), pid_namespace: namespace(), ticks: started });
    BatchOwner { host: host_name(), pid, start, job, scheduler: scheduler.unwrap_or_default() }
}

fn boot() -> String {
    read_text("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

fn namespace() -> String {
    std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

pub(crate) fn lives(batch: &Batch) -> bool {
    let owner = &batch.header.owner;
    let job_is_over = |job: &String| {
        matches!(scheduler::of(owner.scheduler).job_state(job), Ok(Some(JobState::Finished(_))))
    };
    seen_from_here(owner).unwrap_or_else(|| {
        let silence = Timestamp::now().duration_since(batch.heartbeat);
        silence.as_secs_f64() < SILENCE.as_secs_f64()
            && !owner.job.as_ref().is_some_and(job_is_over)
    })
}

/// `None` for a process of another host or container, or one that is hidden.
fn seen_from_here(owner: &BatchOwner) -> Option<bool> {
    let start = owner.start.as_ref()?;
    if owner.host != host_name() || start.boot_id != boot() || start.pid_namespace != namespace() {
        return None;
    }
    match Process::with_id(owner.pid) {
        Some(process) => Some(process.started == start.ticks && !process.has_ended),
        None => (test_kill_process(Pid::from_raw(owner.pid.cast_signed())?) == Err(Errno::SRCH))
            .then_some(false),
    }
}
