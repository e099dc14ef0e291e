//! Looks after one node's scratch directory for one attempt.
//!
//! It is started before the ranks, because Slurm starts nothing once a job is cancelled or out of
//! time. It takes orders on standard input and reports on standard output, but needs neither: when
//! the process that started it is gone, it waits for the ranks to end, and saves their output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::{Stage, shell};
use rankwise_linux::{host_name, process_env, signals};
use rankwise_model::job::{ControlRequest, Scratch, ScratchEvent};
use rankwise_record::{AttemptFolder, DEFAULT_FOLDER};
use rankwise_staging::{Baseline, Destinations, Inputs, Interrupt, Mirror, ScratchDir, Visibility};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::batch::attempt::ranks::processes_of;
use crate::error::{Error, Result};
use crate::job_run::JobRun;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// The line on standard input that makes a keeper stop copying and leave scratch as it is.
pub(crate) const ABANDON: &str = "abandon";
/// In the attempt's folder, for what the program has created or changed under a staged `{input}`.
const CHANGED_INPUT_FOLDER: &str = "changed-input";
/// How fast scratch is taken to be read, in bytes a second, when time is kept for the last copy.
const READ_RATE: f64 = 1e9;

/// Where a keeper gets its orders.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    Input,
    /// For launchers that give standard input to one process only.
    Record,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// The keeper is alive, and expects its last copy to take this long.
    Alive(Duration),
    Ready(PathBuf),
    Done(Done),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Done {
    /// Why the inputs are not there, or what the program wrote is not safe.
    pub failure: Option<String>,
    /// The file that lists the names which can be settled only when all nodes are done.
    pub manifest: Option<PathBuf>,
    pub changed_inputs: Option<ChangedInputs>,
}

/// The files that the program has created or changed under `{input}`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangedInputs {
    pub count: usize,
    pub saved_in: PathBuf,
}

enum Event {
    Order(ControlRequest),
    /// Slurm has sent a signal, which the ranks have had too.
    Signal,
    Orphaned,
}

#[derive(Default)]
struct Interrupts {
    /// Every event ends the copying of inputs, since the ranks will not start after it.
    stage_in: Interrupt,
    /// A signal is the very reason to save the output, so only [`ABANDON`] ends that.
    copy_back: Interrupt,
}

/// What is known about the time that the last copy will take.
#[derive(Default)]
struct Effort {
    longest_pass: Duration,
    /// The start of the pass that is under way.
    pass_started: Option<Instant>,
    bytes_to_verify: u64,
}

impl Effort {
    fn end_pass(&mut self, bytes_to_verify: u64) {
        *self = Self { longest_pass: self.longest_so_far(), pass_started: None, bytes_to_verify };
    }

    fn longest_so_far(&self) -> Duration {
        self.longest_pass.max(self.pass_started.map_or(Duration::ZERO, |start| start.elapsed()))
    }

    fn last_copy(&self) -> Duration {
        self.longest_so_far() + Duration::from_secs_f64(self.bytes_to_verify as f64 / READ_RATE)
    }
}

fn lock(effort: &Mutex<Effort>) -> MutexGuard<'_, Effort> {
    effort.lock().unwrap_or_else(PoisonError::into_inner)
}

fn report(report: &Report) {
    let line = serde_json::to_string(&(host_name(), report)).unwrap_or_default() + "\n";
    // Nobody may be listening any more.
    let _ = io::stdout().lock().write_all(line.as_bytes());
}

/// `name` is that of the directory.
pub fn keep(
    run: Result<JobRun>,
    task: u32,
    attempt: u32,
    name: &str,
    channel: Channel,
) -> io::Result<()> {
    for signal in [SIGUSR1, SIGUSR2, SIGXFSZ] {
        signals::ignore(signal);
    }
    let interrupts = Arc::new(Interrupts::default());
    let folder = run.as_ref().ok().map(|run| run.record.attempt(task, attempt));
    let events = listen(channel, folder, Arc::clone(&interrupts))?;
    let effort = Arc::new(Mutex::default());
    let shown = Arc::clone(&effort);
    thread::spawn(move || {
        loop {
            thread::sleep(HEARTBEAT);
            let last_copy = lock(&shown).last_copy();
            report(&Report::Alive(last_copy));
        }
    });

    let done = run.and_then(|run| {
        let folder = run.record.attempt(task, attempt);
        StagingAgent {
            run: &run,
            task,
            attempt,
            folder,
            events,
            interrupts: &interrupts,
            effort: &effort,
        }
        .keep(name)
    });
    report(&Report::Done(
        done.unwrap_or_else(|error| Done { failure: Some(error.to_string()), ..Done::default() }),
    ));
    Ok(())
}

/// Starts the threads that wait for signals and for orders.
fn listen(
    channel: Channel,
    folder: Option<AttemptFolder>,
    interrupts: Arc<Interrupts>,
) -> io::Result<Receiver<Event>> {
    let (sender, events) = mpsc::channel();
    let tell = {
        let interrupts = Arc::clone(&interrupts);
        move |event| {
            interrupts.stage_in.raise();
            let _ = sender.send(event);
        }
    };
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let tell_of_signal = tell.clone();
    thread::spawn(move || {
        for _ in &mut signals {
            tell_of_signal(Event::Signal);
        }
    });
    thread::spawn(move || match (channel, folder) {
        (Channel::Record, Some(folder)) => {
            for order in orders_in(&folder).filter(|&order| order != ControlRequest::Notice) {
                tell(Event::Order(order));
            }
        }
        _ => {
            for line in io::stdin().lines().map_while(io::Result::ok) {
                if line == ABANDON {
                    interrupts.copy_back.raise();
                } else if let Ok(order) = serde_json::from_str(&line) {
                    tell(Event::Order(order));
                }
            }
            tell(Event::Orphaned);
        }
    });
    Ok(events)
}

/// Waits for each order in turn, without end.
fn orders_in(folder: &AttemptFolder) -> impl Iterator<Item = ControlRequest> {
    let start = Instant::now();
    (0..).map(move |next| {
        loop {
            match folder.control_requests().get(next) {
                Some(&order) => return order,
                None => thread::sleep((start.elapsed() / 20).clamp(HEARTBEAT / 40, HEARTBEAT)),
            }
        }
    })
}

struct StagingAgent<'a> {
    run: &'a JobRun,
    task: u32,
    attempt: u32,
    folder: AttemptFolder,
    events: Receiver<Event>,
    interrupts: &'a Interrupts,
    effort: &'a Mutex<Effort>,
}

/// How a keeper has learnt that the ranks have ended.
#[derive(PartialEq)]
enum End {
    /// The attempt has said so, for all nodes.
    Ordered,
    /// Its own node has none left.
    Observed,
}

impl StagingAgent<'_> {
    fn keep(&self, name: &str) -> Result<Done> {
        let Some(stage) = &self.run.job.stage else { return Ok(Done::default()) };
        let path = scratch_root(stage)?.join(name);
        let Some(scratch) = ScratchDir::claim(&path)? else {
            report(&Report::Ready(path));
            return Ok(Done::default());
        };
        let notes =
            match self.folder.record_scratch(Scratch { host: host_name(), path: path.clone() }) {
                Ok(notes) => notes,
                Err(error) => return scratch.remove().map_err(Into::into).and(Err(error.into())),
            };
        let done = match self.stage_in(stage, &path) {
            Ok(baseline) => {
                report(&Report::Ready(path));
                let done = self.copy_back(&scratch, stage, baseline);
                if done.failure.is_some() {
                    return Ok(done);
                }
                Ok(done)
            }
            Err(error) => Err(error),
        };
        if scratch.remove().is_ok() {
            let _ = notes.append(&ScratchEvent::Removed).and_then(|()| notes.sync());
        }
        done
    }

    fn stage_in(&self, stage: &Stage, scratch: &Path) -> Result<Baseline> {
        let run = self.run;
        let input = ScratchDir::input_in(scratch);
        let task = run.job.task(self.task);
        let places = run.places_of(self.task, self.attempt, Some(scratch));
        // An input such as "." may hold the copy itself, and the results of all runs.
        let runs =
            run.record.directory().parent().filter(|parent| parent.ends_with(DEFAULT_FOLDER));
        let left_out = [scratch, runs.unwrap_or(run.record.directory())];
        let inputs = Inputs::new(&input, &left_out, &self.interrupts.stage_in)?;
        for text in &stage.inputs {
            let original = task.path(text, &places);
            let is_public = run.record.is_readable_by_all_readers(&original);
            inputs.copy(
                &original,
                if is_public { Visibility::Public } else { Visibility::Private },
            )?;
        }
        let workdir = task.path(&run.job.workdir, &places);
        if workdir.starts_with(scratch) {
            std::fs::create_dir_all(&workdir).map_err(crate::error::about(&workdir))?;
        }
        run.write_templates(self.task, &places, &input)?;
        Ok(inputs.finish()?)
    }

    /// Saves what the program writes, until the ranks have ended and once more then. Unless the
    /// result has a failure, the scratch directory may be removed.
    fn copy_back(&self, scratch: &ScratchDir, stage: &Stage, baseline: Baseline) -> Done {
        let saved_in = self.folder.path().join(CHANGED_INPUT_FOLDER);
        let destinations = Destinations {
            output: stage.output.then(|| self.folder.output()),
            changed_input: saved_in.clone(),
            siblings: self.folder.path().to_owned(),
        };
        let interrupt = &self.interrupts.copy_back;
        let mut mirror =
            Mirror::new(scratch.path(), baseline, destinations, &host_name(), interrupt);
        let end = self.follow(scratch, &mut mirror);
        let mut failure = mirror.finish().err().map(|error| error.to_string());
        if end == End::Observed && scratch.is_shared() {
            failure.get_or_insert("other nodes may still be writing to its scratch".to_owned());
        }
        let manifest = mirror.write_manifest(self.folder.path()).unwrap_or_else(|error| {
            failure.get_or_insert(error.to_string());
            None
        });
        let count = mirror.changed_inputs();
        Done {
            failure,
            manifest,
            changed_inputs: (count > 0).then_some(ChangedInputs { count, saved_in }),
        }
    }

    /// Keeps the mirror up to date until the ranks have ended.
    fn follow(&self, scratch: &ScratchDir, mirror: &mut Mirror) -> End {
        let begun = Instant::now();
        let mut pause = Duration::from_secs(1);
        let mut is_hurried = false;
        let mut is_signalled = false;
        let mut is_orphaned = false;
        loop {
            // All that has come is handled at once, or each event would cost a pass.
            for event in self.events.recv_timeout(pause).into_iter().chain(self.events.try_iter()) {
                match event {
                    Event::Order(ControlRequest::Finish { .. }) => return End::Ordered,
                    Event::Order(_) => is_hurried = true,
                    Event::Signal => is_signalled = true,
                    Event::Orphaned => is_orphaned = true,
                }
            }
            // What other nodes do in a shared directory is known only to the one that gives orders.
            if (is_orphaned || is_signalled && !scratch.is_shared())
                && processes_of(self.folder.path()).next().is_none()
            {
                return End::Observed;
            }
            let start = Instant::now();
            lock(self.effort).pass_started = Some(start);
            // What fails now is tried again, and counts only at the end.
            let _ = mirror.copy_changes();
            let bytes_to_verify = mirror.bytes_to_verify();
            lock(self.effort).end_pass(bytes_to_verify);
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
    let Some(written) = &stage.scratch else { return Ok(std::env::temp_dir()) };
    let root = shell::expand(written, &process_env()).map_err(|name| {
        Error::Failed(format!("stage.scratch is {written}, and {name} is not set"))
    })?;
    if root.starts_with('/') {
        Ok(root.into())
    } else {
        Err(Error::Failed(format!("stage.scratch is {root}, which is not absolute")))
    }
}
