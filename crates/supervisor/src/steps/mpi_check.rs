//! Notices an MPI program that its launcher cannot serve, and that so runs as one-rank programs.
//!
//! A script can start any program at any time, so the supervisor of rank 0 keeps looking at the
//! processes below it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rankwise_linux::{Process, signals};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_mpi::{LibraryFile, Pmi, calls_mpi};
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::signals::SIGTERM;

const MIN_INTERVAL: Duration = Duration::from_millis(1);
/// A script may start a program that runs only for a moment, however long the script has run.
const USUAL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_INTERVAL: Duration = Duration::from_secs(2);
/// The interval is this many times as long as listing the processes takes, so listing costs about 0.2% of a core.
const INTERVAL_PER_LISTING: u32 = 500;

enum Observation {
    Singleton(Finding),
    /// The process uses an MPI that its launcher serves.
    Connected,
    NoMpi,
}

/// Returns the number of ranks that a process with these variables is one of, if there are several.
/// PyTorch's ranks need no MPI to meet, though some of its libraries start one.
fn world_size(env: &Env) -> Option<u32> {
    let context = LaunchContext { env: env.clone(), ..LaunchContext::default() };
    let identity = RankIdentity::detect(&context, RankOverrides::default()).ok()?;
    identity.size(env).filter(|&ranks| ranks > 1 && identity.launcher != DetectedLauncher::Torchrun)
}

/// Judges a program that uses the MPI in `library`, and has these variables.
pub(crate) fn judge(program: &str, library: &Path, env: &Env) -> Option<Finding> {
    let ranks = world_size(env)?;
    let library = LibraryFile::read(library)?;
    if !library.starts_as_singleton(env) {
        return None;
    }
    let mpi = library.family;
    let offered = match Pmi::offered(env) {
        Some(Pmi::Pmix) => "only PMIx",
        Some(Pmi::Classic) => "only PMI-1 or PMI-2",
        None => "neither PMI nor PMIx",
    };
    let message = format!(
        "{program} uses {mpi}, but its launcher offers {offered}, so it would run as {ranks} separate \
         programs of one rank"
    );
    let advice = format!(
        "Start it with the mpirun of its own MPI, or for srun set launcher-options = \"--mpi={}\".",
        mpi.plugin()
    );
    Some(Finding::new(Severity::Error, Code::WrongMpi, Entity::AllRanks, message, advice))
}

/// A thread that stops the command if it finds a program that runs with the wrong MPI.
pub(crate) struct MpiWatcher {
    running: Sender<()>,
    thread: Option<JoinHandle<Option<Finding>>>,
}

impl MpiWatcher {
    pub(crate) fn start(command_pid: u32) -> Self {
        let (running, ended) = mpsc::channel();
        let stop_singletons = move || {
            let finding = watch(&ended)?;
            signals::send(command_pid.cast_signed(), SIGTERM);
            Some(finding)
        };
        Self { running, thread: thread::Builder::new().spawn(stop_singletons).ok() }
    }

    /// Returns why the command was stopped, if it was.
    pub(crate) fn finish(self) -> Option<Finding> {
        drop(self.running);
        self.thread?.join().ok()?
    }
}

/// The checks of one process so far.
#[derive(Clone, Copy)]
struct Tracked {
    first_seen: Instant,
    next_check: Instant,
    is_connected: bool,
}

/// Looks at the processes below this one, until it has a finding or `ended` is closed.
fn watch(ended: &Receiver<()>) -> Option<Finding> {
    let start = Instant::now();
    let own = Process::own()?;
    let mut processes = HashMap::new();
    loop {
        let mut previous = std::mem::take(&mut processes);
        let now = Instant::now();
        let descendants = own.descendants();
        let listing_time = now.elapsed();
        for process in descendants {
            // The name tells a program from the shell that has become it.
            let key = (process.pid, process.started, process.name.clone());
            let new = Tracked { first_seen: now, next_check: now, is_connected: false };
            let mut tracked = previous.remove(&key).unwrap_or(new);
            // Reading a process's maps holds up its own mmap calls, so an old one is read rarely.
            if !tracked.is_connected && tracked.next_check <= now {
                match observe(&process) {
                    Observation::Singleton(finding) => return Some(finding),
                    Observation::Connected => tracked.is_connected = true,
                    Observation::NoMpi => {
                        tracked.next_check = now + tracked.first_seen.elapsed() / 4
                    }
                }
            }
            processes.insert(key, tracked);
        }
        // Each wake-up of rank 0 would delay all ranks of an MPI program.
        let interval = if processes.values().any(|tracked| tracked.is_connected) {
            MAX_INTERVAL
        } else {
            (listing_time * INTERVAL_PER_LISTING).clamp(USUAL_INTERVAL, MAX_INTERVAL)
        };
        let interval = (start.elapsed() / 10).clamp(MIN_INTERVAL, interval);
        if ended.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
            return None;
        }
    }
}

fn observe(process: &Process) -> Observation {
    let env = process.env().filter(|env| world_size(env).is_some());
    let Some(env) = env else { return Observation::NoMpi };
    let files = process.mapped_files();
    // PyTorch and HDF5 may load an MPI that is never started. Importing mpi4py.MPI starts it.
    let is_mpi4py = |file: &Path| file.parent().is_some_and(|folder| folder.ends_with("mpi4py"));
    let starts_mpi =
        || files.iter().any(|file| is_mpi4py(file)) || calls_mpi(&process.program_file());
    match files.iter().find(|file| LibraryFile::is_named_like_mpi(file)) {
        Some(library) if starts_mpi() => judge(&process.name, library, &env)
            .map_or(Observation::Connected, Observation::Singleton),
        _ => Observation::NoMpi,
    }
}
