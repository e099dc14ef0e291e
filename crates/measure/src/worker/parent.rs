//! Starts a worker, records what it sends, and explains a worker that dies or hangs.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rankwise_benchmarks::{Benchmark, Event};
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::run::Entry;
use rankwise_process::channel::Received;
use rankwise_process::signals::SIGKILL;
use rankwise_process::stop::{self, Stop};
use rankwise_process::{Helper, OnDrop, WORKER_COMMAND, helper_command};
use rankwise_record::Recorder;
use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::janitor::Janitor;
use super::protocol::{Message, WorkerRequest};

/// The interval at which the parent checks for a request to stop.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A killed worker gets this long to release its device, before the next one starts.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
/// The signals with which a process dies inside a driver's library. Others come from outside.
const CRASHES: [Signal; 4] = [Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE];

pub(crate) fn is_crash(status: ExitStatus) -> bool {
    CRASHES.iter().any(|signal| status.signal() == Some(signal.as_raw()))
}

/// How workers are started, and when they are given up.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerConfig {
    env: Vec<(OsString, OsString)>,
    /// A worker that sends nothing for this long counts as hung.
    pub timeout: Duration,
    /// The severity for a worker that was killed, has exited with an error, or could not start.
    loss_severity: Severity,
}

impl WorkerConfig {
    /// Captures the environment. Call this before any driver is loaded: Khronos's OpenCL loader
    /// truncates `OCL_ICD_FILENAMES` in place, and a worker would see other devices than its parent.
    pub fn new(timeout: Duration) -> Self {
        Self { env: std::env::vars_os().collect(), timeout, loss_severity: Severity::Error }
    }

    /// Only warns of a worker that was killed or could not start. A job's limits on memory or
    /// processes cause that, so it must not fail a device.
    #[must_use]
    pub fn blaming_only_crashes(self) -> Self {
        Self { loss_severity: Severity::Warning, ..self }
    }

    /// Returns the configuration of a worker to which CUDA shows only the GPU with this UUID.
    pub(crate) fn showing_only(&self, uuid: &str) -> Self {
        let mut config = self.clone();
        config.env.push(("CUDA_VISIBLE_DEVICES".into(), uuid.into()));
        config
    }

    pub(crate) fn start<Request: Serialize, Message: DeserializeOwned>(
        &self,
        subcommand: &str,
    ) -> io::Result<Helper<Request, Message>> {
        let mut command = helper_command(subcommand);
        // The user should see what a driver or an MPI prints, but not among the results.
        command.stdout(io::stderr()).stderr(io::stderr());
        command.env_clear().envs(self.env.iter().cloned());
        Helper::start(command, OnDrop::Kill)
    }
}

#[derive(Debug)]
enum WorkerEnd {
    Exited(ExitStatus),
    Hung,
    /// The parent was asked to stop, and killed the worker.
    Stopped,
}

/// What a worker is doing.
#[derive(strum::Display)]
enum Activity {
    #[strum(to_string = "starting")]
    Starting,
    #[strum(to_string = "{benchmark} {part}")]
    Measuring { benchmark: String, part: String },
    #[strum(to_string = "waiting for the other ranks")]
    Waiting,
}

/// Runs the request's benchmarks in a worker. After a crash, a new worker takes the benchmarks that
/// were not begun, except under MPI, where all ranks are ended. `on_progress` gets the number of
/// finished benchmarks and the current activity.
pub(crate) fn measure_device(
    request: WorkerRequest,
    config: &WorkerConfig,
    recorder: &mut Recorder,
    stop: &Stop,
    on_progress: &dyn Fn(usize, &str),
) {
    // Without a shell there is no janitor, and only a worker that is killed leaves its folder.
    let storage = request.assignment.settings.storage.as_ref();
    let janitor = storage.and_then(|storage| Janitor::start(storage.folder()).ok());
    let mpi_rank = request.mpi.as_ref().map(|mpi| mpi.rank.clone());
    let ending = run_workers(request, config, recorder, stop, on_progress);
    if let Some(warning) = janitor.and_then(Janitor::finish) {
        recorder.add(Entry::Finding(warning));
    }
    if let (Err(RankLost), Some(rank)) = (ending, mpi_rank) {
        rank.abort_all(1);
    }
}

/// A worker has failed that the other ranks' workers would wait for.
struct RankLost;

fn run_workers(
    mut request: WorkerRequest,
    config: &WorkerConfig,
    recorder: &mut Recorder,
    stop: &Stop,
    on_progress: &dyn Fn(usize, &str),
) -> Result<(), RankLost> {
    // Under MPI, a finding that does not go through rank 0 must name its own rank.
    let own_rank: Subject = match &request.mpi {
        Some(mpi) => {
            [Entity::Host(recorder.host.clone()), Entity::Ranks(vec![mpi.rank.rank()])].into()
        }
        None => Subject::default(),
    };
    let mut done_before = 0;
    while !request.assignment.benchmarks.is_empty() && stop.signal().is_none() {
        let mut begun = 0;
        let mut activity = Activity::Starting;
        let mut has_reported_failure = false;
        on_progress(done_before, &activity.to_string());
        let end = run_worker(config, &request, stop, |message| match message {
            Message::Bound(binding) if done_before == 0 => recorder.add(Entry::Binding(binding)),
            Message::Bound(_) => {}
            Message::RunDirectory(directory) => recorder.fallback_directory = Some(directory),
            Message::Gathered(entry) => recorder.add(entry),
            Message::Event(Event::Began) => begun += 1,
            Message::Event(Event::Working { benchmark, part }) => {
                activity = Activity::Measuring { benchmark, part };
                on_progress(done_before + begun - 1, &activity.to_string());
            }
            Message::Event(Event::Waiting) => activity = Activity::Waiting,
            Message::Event(Event::PassesBegin | Event::PassesEnd | Event::Ended) => {}
            Message::Event(Event::Result(result)) => recorder.add(Entry::Result(result)),
            Message::Event(Event::Finding(finding)) => recorder.add(Entry::Finding(finding)),
            Message::Event(Event::Fatal(finding)) => {
                recorder.add(Entry::Finding(finding.within(own_rank.clone())));
                has_reported_failure = true;
            }
        });
        log::debug!(
            "the worker of {} ended at '{activity}': {end:?}",
            request.assignment.device.id
        );
        // Ctrl-C and schedulers signal every process, and the worker may be the first.
        if let Ok(WorkerEnd::Exited(status)) = &end
            && let Some(signal) = status.signal()
            && stop::SIGNALS.contains(&signal)
        {
            stop.request(signal);
            break;
        }
        let Some(failure) = failure(&end, activity, &request, config) else { break };
        if !has_reported_failure {
            recorder.add(Entry::Finding(failure.within(own_rank.clone())));
        }
        if request.mpi.is_some() {
            return Err(RankLost);
        }
        if matches!(end, Ok(WorkerEnd::Hung)) || begun == 0 {
            break;
        }
        request.assignment.benchmarks.drain(..begun);
        done_before += begun;
    }
    Ok(())
}

/// Explains the end of a worker, unless it succeeded or was stopped.
fn failure(
    end: &io::Result<WorkerEnd>,
    activity: Activity,
    request: &WorkerRequest,
    config: &WorkerConfig,
) -> Option<Finding> {
    let timeout = config.timeout;
    let is_in_storage = matches!(&activity, Activity::Measuring { benchmark, .. } if benchmark == Benchmark::STORAGE.name);
    let storage = request.assignment.settings.storage.as_ref().filter(|_| is_in_storage);
    let mut entities = vec![match storage {
        Some(storage) => {
            Entity::File { path: storage.directory().display().to_string(), line: None }
        }
        None => Entity::Device(request.assignment.device.id),
    }];
    let mut when = String::new();
    match activity {
        Activity::Measuring { benchmark, part } => {
            entities.push(Entity::Benchmark(benchmark));
            if !part.is_empty() {
                entities.push(Entity::Metric(part));
            }
        }
        other => when = format!(" while {other}"),
    }
    let silence = format!("the device did not respond for {} s{when}", timeout.as_secs());
    let (code, message, advice) = match end {
        Ok(WorkerEnd::Stopped) => return None,
        Ok(WorkerEnd::Exited(status)) if status.success() => return None,
        Ok(WorkerEnd::Exited(status)) => (
            Code::DeviceFailed,
            format!("the process that measured this device died{when} ({status})"),
            "After SIGKILL, give the job more memory. After another signal, look for driver errors in dmesg.",
        ),
        Ok(WorkerEnd::Hung) if storage.is_some() => (
            Code::StorageFailed,
            format!("the file system did not respond for {} s", timeout.as_secs()),
            "If it can be that slow, raise --timeout. Otherwise, look for errors of the disk or the file system's client with dmesg.",
        ),
        Ok(WorkerEnd::Hung) if request.mpi.is_some() => (
            Code::DeviceHung,
            format!("{silence}, or another rank hangs"),
            "If one pass can take that long, raise --timeout. Otherwise, run with --no-mpi to see which rank hangs.",
        ),
        Ok(WorkerEnd::Hung) => (
            Code::DeviceHung,
            format!("{silence}, so its remaining benchmarks were skipped"),
            "If one pass can take that long, raise --timeout. Otherwise, do not trust this device.",
        ),
        Err(error) => (
            Code::DeviceFailed,
            format!("cannot run the process that measures this device: {error}"),
            "Check your limits on processes and open files with ulimit -u -n.",
        ),
    };
    let severity = match end {
        Ok(WorkerEnd::Hung) => Severity::Error,
        Ok(WorkerEnd::Exited(status)) if is_crash(*status) => Severity::Error,
        _ => config.loss_severity,
    };
    Some(Finding::new(severity, code, Subject::from_iter(entities), message, advice))
}

/// Runs one worker to its end, and passes on its messages, including those that it sent just before
/// it was stopped.
fn run_worker(
    config: &WorkerConfig,
    request: &WorkerRequest,
    stop: &Stop,
    mut on_message: impl FnMut(Message),
) -> io::Result<WorkerEnd> {
    let mut worker = config.start(WORKER_COMMAND)?;
    worker.requests.send(request)?;
    // This counts polls and not the clock, so that a suspended job is not taken for a hung one.
    let mut time_left = config.timeout;
    let end = loop {
        let is_stopping = stop.signal().is_some();
        if is_stopping {
            worker.process.signal(SIGKILL);
        }
        match worker.messages.receive(POLL_INTERVAL) {
            Received::Message(message) => {
                time_left = match message {
                    // A rank that hangs should time out before the ranks that wait for it.
                    Message::Event(Event::Waiting) => config.timeout.saturating_mul(2),
                    _ => config.timeout,
                };
                on_message(message);
            }
            _ if is_stopping => break WorkerEnd::Stopped,
            Received::TimedOut if time_left <= POLL_INTERVAL => break WorkerEnd::Hung,
            Received::TimedOut => time_left -= POLL_INTERVAL,
            Received::Closed => {
                let status = worker.process.wait_timeout(config.timeout)?;
                break status.map_or(WorkerEnd::Hung, WorkerEnd::Exited);
            }
        }
    };
    worker.process.signal(SIGKILL);
    let _ = worker.process.wait_timeout(KILL_TIMEOUT);
    Ok(end)
}
