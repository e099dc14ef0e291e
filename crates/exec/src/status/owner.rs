//! Tells whether the process that owns a batch is still alive.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::{SignedDuration, Timestamp};
use rankwise_jobs::Cache;
use rankwise_jobs::scheduler::{self, JobState, OwnJob};
use rankwise_linux::{Process, host_name, process_env, read_text};
use rankwise_model::job::{Batch, BatchOwner, ProcessStart};
use rankwise_record::JobRecord;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::error::Result;

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
/// The heartbeat is this fast while `submit` waits for the scheduler to accept a job.
pub(crate) const SUBMIT_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// This is long enough for a network file system's caches, and for clocks that differ a little.
const HEARTBEAT_TIMEOUT: SignedDuration = SignedDuration::from_secs(300);
/// A `submit` that has shown no heartbeat for this long has been interrupted.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Shows other hosts that the owner of some batches is alive, until it is dropped.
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

pub(crate) fn this_process() -> BatchOwner {
    let pid = std::process::id();
    let ticks = Process::with_id(pid).map_or(0, |process| process.started);
    let start = Some(ProcessStart { boot_id: boot_id(), pid_namespace: pid_namespace(), ticks });
    let (job, scheduler) =
        OwnJob::find(&process_env()).map(|job| (job.id, job.scheduler.info().kind)).unzip();
    BatchOwner { host: host_name(), pid, start, job, scheduler: scheduler.unwrap_or_default() }
}

fn boot_id() -> String {
    read_text("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

fn pid_namespace() -> String {
    std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

/// Whether the jobs in which owners run have finished. One owner may have thousands of batches, and the
/// scheduler is asked only once for all of them.
pub(crate) type FinishedJobs = Cache<String, bool>;

pub(crate) fn is_alive(batch: &Batch, finished_jobs: &FinishedJobs) -> bool {
    let owner = &batch.header.owner;
    let has_finished = |job: &String| {
        finished_jobs.get_or_compute(job.clone(), || {
            matches!(scheduler::of(owner.scheduler).job_state(job), Ok(Some(JobState::Finished(_))))
        })
    };
    let is_alive = is_alive_in_proc(owner).unwrap_or_else(|| {
        Timestamp::now().duration_since(batch.heartbeat) < HEARTBEAT_TIMEOUT
            && !owner.job.as_ref().is_some_and(has_finished)
    });
    log::debug!("the owner of batch {} is alive: {is_alive} ({owner:?})", batch.number);
    is_alive
}

/// Looks the owner up in /proc. Returns `None` if it is on another host, in another container, or
/// hidden from this user.
fn is_alive_in_proc(owner: &BatchOwner) -> Option<bool> {
    let start = owner.start.as_ref()?;
    if owner.host != host_name()
        || start.boot_id != boot_id()
        || start.pid_namespace != pid_namespace()
    {
        return None;
    }
    if let Some(process) = Process::with_id(owner.pid) {
        return Some(process.started == start.ticks && !process.has_ended);
    }
    match test_kill_process(Pid::from_raw(owner.pid.cast_signed())?) {
        Err(Errno::SRCH) => Some(false),
        _ => None,
    }
}

/// Reads the batch. A job can start before `submit` has recorded its id, so this waits for that id
/// for as long as `submit` shows a heartbeat.
pub(crate) fn wait_for_job_id(record: &JobRecord, number: u32) -> Result<Option<Batch>> {
    let finished_jobs = FinishedJobs::default();
    let mut heartbeat = None;
    let mut last_change = Instant::now();
    loop {
        let Some(batch) = record.batch(number)? else { return Ok(None) };
        if batch.job.is_some() || batch.closed.is_some() {
            return Ok(Some(batch));
        }
        if heartbeat != Some(batch.heartbeat) {
            heartbeat = Some(batch.heartbeat);
            last_change = Instant::now();
        }
        if last_change.elapsed() > SUBMIT_TIMEOUT || !is_alive(&batch, &finished_jobs) {
            // A `submit` that has just exited may have recorded the id as its last act.
            return Ok(record.batch(number)?);
        }
        std::thread::sleep(SUBMIT_HEARTBEAT_INTERVAL);
    }
}
