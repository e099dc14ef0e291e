//! The staging agent copies an attempt's inputs to one node's scratch directory, and the output back.
//!
//! It starts before the ranks, because Slurm starts no step once a job is cancelled or out of time.
//! If the process that started it dies, it waits for the ranks to end and still saves their output.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rankwise_jobs::{Stage, scheduler, shell};
use rankwise_linux::{host_name, process_env};
use rankwise_model::job::{Scratch, ScratchEvent};
use rankwise_process::Parent;
use rankwise_process::channel::Sender;
use rankwise_process::signals::{self, SIGUSR1, SIGUSR2, SIGXFSZ};
use rankwise_record::{AttemptFolder, DEFAULT_FOLDER};
use rankwise_staging::{Baseline, Destinations, Inputs, Mirror, ScratchDir, Visibility};

use super::processes::has_processes;
use super::protocol::{ChangedInputs, CopyResult, Message, Report, RequestChannel};
use super::requests::{Event, Interrupts, RequestSource, listen};
use crate::error::{Error, Result, at_path};
use crate::job_run::JobRun;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// The estimate of the last copy assumes that scratch is read at this many bytes a second.
const READ_RATE: f64 = 1e9;

/// Runs the agent, whose scratch directory gets the name `name`. An error in opening the `run` is
/// reported to the parent like any other.
pub fn run_staging_agent(
    run: Result<JobRun>,
    task: u32,
    attempt: u32,
    name: &str,
    channel: RequestChannel,
) -> io::Result<()> {
    for signal in [SIGUSR1, SIGUSR2, SIGXFSZ] {
        signals::survive(signal)?;
    }
    let Parent { requests, messages } = Parent::connect_through_launcher()?;
    let source = match (channel, &run) {
        (RequestChannel::Record, Ok(run)) => {
            RequestSource::Record(run.record.attempt(task, attempt))
        }
        _ => RequestSource::Parent(requests),
    };
    let interrupts = Arc::new(Interrupts::default());
    let events = listen(source, Arc::clone(&interrupts))?;
    let reporter = Arc::new(Reporter { messages, timing: Mutex::default() });
    let heartbeat = Arc::clone(&reporter);
    thread::spawn(move || heartbeat.send_heartbeats());

    let result = run.and_then(|run| {
        let folder = run.record.attempt(task, attempt);
        StagingAgent { run, task, attempt, folder, events, interrupts, reporter: &reporter }
            .run(name)
    });
    let failed =
        |error: Error| CopyResult { error: Some(error.to_string()), ..CopyResult::default() };
    let result = result.unwrap_or_else(failed);
    log::debug!("the agent is done: {result:?}");
    reporter.send(Report::Done(result));
    Ok(())
}

struct Reporter {
    messages: Sender<Message>,
    timing: Mutex<CopyTiming>,
}

impl Reporter {
    fn send(&self, report: Report) {
        // The parent may have died.
        let _ = self.messages.send(&Message { host: host_name(), report });
    }

    fn send_heartbeats(&self) {
        loop {
            thread::sleep(HEARTBEAT_INTERVAL);
            let last_copy = self.timing().estimate_last_copy();
            self.send(Report::Heartbeat { last_copy });
        }
    }

    fn timing(&self) -> MutexGuard<'_, CopyTiming> {
        self.timing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The measurements from which the time of the last copy is estimated.
#[derive(Default)]
struct CopyTiming {
    longest_pass: Duration,
    /// The start of the pass that is under way.
    pass_started: Option<Instant>,
    bytes_to_verify: u64,
}

impl CopyTiming {
    fn end_pass(&mut self, bytes_to_verify: u64) {
        *self = Self { longest_pass: self.longest_so_far(), pass_started: None, bytes_to_verify };
    }

    fn longest_so_far(&self) -> Duration {
        self.longest_pass.max(self.pass_started.map_or(Duration::ZERO, |start| start.elapsed()))
    }

    fn estimate_last_copy(&self) -> Duration {
        self.longest_so_far() + Duration::from_secs_f64(self.bytes_to_verify as f64 / READ_RATE)
    }
}

struct StagingAgent<'a> {
    run: JobRun,
    task: u32,
    attempt: u32,
    folder: AttemptFolder,
    events: Receiver<Event>,
    interrupts: Arc<Interrupts>,
    reporter: &'a Reporter,
}

/// The nodes on which the agent knows that no rank is left.
#[derive(PartialEq)]
enum RanksEnded {
    OnAllNodes,
    OnThisNode,
}

impl StagingAgent<'_> {
    fn run(&self, name: &str) -> Result<CopyResult> {
        let Some(stage) = &self.run.job.stage else { return Ok(CopyResult::default()) };
        let path = scratch_root(stage)?.join(name);
        let Some(scratch) = ScratchDir::claim(&path)? else {
            log::debug!("another node's agent has claimed the shared {}", path.display());
            self.reporter.send(Report::Ready { scratch: path });
            return Ok(CopyResult::default());
        };
        let is_deleted_with_job = scheduler::is_deleted_with_job(&path, &process_env());
        let created = Scratch { host: host_name(), path: path.clone(), is_deleted_with_job };
        let scratch_log = match self.folder.record_scratch(created) {
            Ok(log) => log,
            Err(error) => {
                scratch.remove()?;
                return Err(error.into());
            }
        };
        let result = self.stage_in(stage, &path).map(|baseline| {
            self.reporter.send(Report::Ready { scratch: path });
            self.copy_back(&scratch, stage, baseline)
        });
        let has_unsaved_output = result.as_ref().is_ok_and(|result| result.error.is_some());
        if !has_unsaved_output && scratch.remove().is_ok() {
            let _ = scratch_log.append(&ScratchEvent::Removed).and_then(|()| scratch_log.sync());
        }
        result
    }

    fn stage_in(&self, stage: &Stage, scratch: &Path) -> Result<Baseline> {
        let JobRun { record, job } = &self.run;
        let input = ScratchDir::input_in(scratch);
        let task = job.task(self.task);
        let dirs = self.run.attempt_places(self.task, self.attempt, Some(scratch));
        // An input such as "." may hold the scratch directory itself, and the results of all runs.
        let runs = record.directory().parent().filter(|parent| parent.ends_with(DEFAULT_FOLDER));
        let excluded = [scratch, runs.unwrap_or(record.directory())];
        let inputs = Inputs::new(&input, &excluded, &self.interrupts.stage_in)?
            .with_snapshot(dirs.snapshot.as_ref().map(|it| &*it.folder));
        for text in &stage.inputs {
            let original = task.path(text, &dirs);
            let is_public = record.is_readable_by_all_readers(&original);
            let visibility = if is_public { Visibility::Public } else { Visibility::Private };
            inputs.copy(&original, visibility)?;
        }
        let workdir = task.path(&job.workdir, &dirs);
        if workdir.starts_with(scratch) {
            std::fs::create_dir_all(&workdir).map_err(at_path(&workdir))?;
        }
        self.run.write_templates(self.task, &dirs, &input)?;
        Ok(inputs.finish()?)
    }

    /// Copies what the program writes while the ranks run, and once more when they have ended.
    fn copy_back(&self, scratch: &ScratchDir, stage: &Stage, baseline: Baseline) -> CopyResult {
        let saved_in = self.folder.changed_input();
        let destinations = Destinations {
            output: stage.output.then(|| self.run.output_of(&self.folder)),
            changed_input: saved_in.clone(),
            siblings: self.folder.path().to_owned(),
        };
        let interrupt = &self.interrupts.copy_back;
        let mut mirror =
            Mirror::new(scratch.path(), baseline, destinations, &host_name(), interrupt);
        let ended = self.copy_until_ranks_end(scratch, &mut mirror);
        let mut error = mirror.finish().err().map(|error| error.to_string());
        if ended == RanksEnded::OnThisNode && scratch.is_shared() {
            error.get_or_insert("other nodes may still be writing to the shared directory".into());
        }
        let manifest = mirror.write_manifest(self.folder.path()).unwrap_or_else(|problem| {
            error.get_or_insert(problem.to_string());
            None
        });
        let count = mirror.changed_inputs();
        let changed_inputs = (count > 0).then_some(ChangedInputs { count, saved_in });
        CopyResult { error, manifest, changed_inputs }
    }

    fn copy_until_ranks_end(&self, scratch: &ScratchDir, mirror: &mut Mirror) -> RanksEnded {
        let begun = Instant::now();
        let mut pause = Duration::from_secs(1);
        let mut is_hurried = false;
        let mut is_signalled = false;
        let mut is_orphaned = false;
        loop {
            // All waiting events are handled at once, or each of them would cost a pass.
            for event in self.events.recv_timeout(pause).into_iter().chain(self.events.try_iter()) {
                match event {
                    Event::Finish => return RanksEnded::OnAllNodes,
                    Event::Hurry => is_hurried = true,
                    Event::Signal => is_signalled = true,
                    Event::Orphaned => is_orphaned = true,
                }
            }
            // Only the parent knows whether other nodes still write to a shared directory.
            let acts_alone = is_orphaned || is_signalled && !scratch.is_shared();
            if acts_alone && !has_processes(&self.folder) {
                return RanksEnded::OnThisNode;
            }
            let start = Instant::now();
            self.reporter.timing().pass_started = Some(start);
            // A file that fails now is tried again, so only an error in the last copy counts.
            let _ = mirror.copy_changes();
            let bytes_to_verify = mirror.bytes_to_verify();
            self.reporter.timing().end_pass(bytes_to_verify);
            pause = if is_hurried || is_signalled || is_orphaned {
                Duration::from_millis(100)
            } else {
                // At most a tenth of the time goes into copying.
                (begun.elapsed() / 10)
                    .clamp(Duration::from_secs(1), Duration::from_secs(60))
                    .max(start.elapsed() * 9)
            };
        }
    }
}

fn scratch_root(stage: &Stage) -> Result<PathBuf> {
    let Some(setting) = &stage.scratch else { return Ok(std::env::temp_dir()) };
    let root = shell::expand(setting, &process_env()).map_err(|name| {
        Error::Failed(format!("stage.scratch is {setting}, but {name} is not set on this node"))
    })?;
    if !root.starts_with('/') {
        return Err(Error::Failed(format!(
            "stage.scratch is {root}, but must be an absolute path"
        )));
    }
    Ok(root.into())
}
