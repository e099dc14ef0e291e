//! Answers requests for the ranks' stacks, and watches for hangs.
//!
//! One supervisor on each node leads. Only it looks into the record for requests (`leader`), and only
//! it watches for hangs (`hangs`). The others sleep on a socket until the leader asks them (`node`),
//! and one of them takes over when the leader exits.

mod gpus;
mod hangs;
mod leader;
mod node;

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) use gpus::GpuHistory;
use rankwise_model::run::Termination;
use rankwise_model::stacks::{Hang, Stacks};
use rankwise_profiler::Profiler;
use rankwise_record::StackFiles;
use rankwise_stacks::merge;

use self::gpus::with_gpus;
use self::leader::Leader;
use self::node::Report;
use crate::lock::lock;
use crate::node_leader::follow_until_leader;

/// A command that ends sooner leaves no files for its stacks.
const START_DELAY: Duration = Duration::from_millis(700);
/// The end of the command waits this long for a leader to record that its ranks have exited.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
/// For this long after a signal to stop, what the ranks do is neither progress nor a new hang.
const STOPPING_TIME: Duration = Duration::from_secs(60);
/// A signal can end a rank this long before its supervisor gets the same signal.
const SIMULTANEOUS_EXIT: Duration = Duration::from_secs(2);

/// Prints the finding for a hang that has begun or ended, in the directory of a run or an attempt.
pub type HangPrinter = fn(&Hang, &Path);

pub(crate) struct StackService {
    shared: Arc<Shared>,
    /// A message tells the leader that the command has ended.
    wake_leader: mpsc::Sender<()>,
}

/// What the service's threads share.
struct Shared {
    profiler: Arc<Profiler>,
    gpus: Arc<GpuHistory>,
    print: HangPrinter,
    told_to_stop_at: Mutex<Option<Instant>>,
    termination: Mutex<Option<Termination>>,
    /// The channel closes when the leader's threads have written their last.
    leader_exit: Mutex<Option<mpsc::Receiver<()>>>,
}

impl StackService {
    /// Starts to serve once `files` has told where the record is.
    pub(crate) fn start(
        profiler: Arc<Profiler>,
        gpus: Arc<GpuHistory>,
        files: mpsc::Receiver<StackFiles>,
        print: HangPrinter,
    ) -> std::io::Result<Self> {
        let shared = Arc::new(Shared {
            profiler,
            gpus,
            print,
            told_to_stop_at: Mutex::default(),
            termination: Mutex::default(),
            leader_exit: Mutex::default(),
        });
        let (wake_leader, woken) = mpsc::channel();
        let served = Arc::clone(&shared);
        thread::Builder::new().name("stacks".to_owned()).spawn(move || {
            thread::sleep(START_DELAY);
            if let Ok(files) = files.recv() {
                serve(&served, &files, &woken);
            }
        })?;
        Ok(Self { shared, wake_leader })
    }

    /// Notes a signal to stop, and returns the ranks' stacks unless another came within [`STOPPING_TIME`].
    pub(crate) fn note_stop(&self) -> Option<Stacks> {
        let is_first = !self.shared.is_stopping();
        *lock(&self.shared.told_to_stop_at) = Some(Instant::now());
        is_first.then(|| {
            let Shared { profiler, gpus, .. } = &*self.shared;
            let gpus = gpus.now();
            let ranks = profiler.stacks(SIMULTANEOUS_EXIT).into_iter();
            let groups = ranks.map(|rank| with_gpus(rank, &gpus)).collect();
            merge([Stacks { size: profiler.size(), groups }])
        })
    }

    pub(crate) fn finish(&self, termination: Termination) {
        *lock(&self.shared.termination) = Some(termination);
        let _ = self.wake_leader.send(());
        let leader_exit = lock(&self.shared.leader_exit).take();
        if let Some(exit) = leader_exit {
            let _ = exit.recv_timeout(EXIT_TIMEOUT);
        }
    }
}

impl Shared {
    fn termination(&self) -> Option<Termination> {
        *lock(&self.termination)
    }

    fn is_stopping(&self) -> bool {
        lock(&self.told_to_stop_at).is_some_and(|at| at.elapsed() < STOPPING_TIME)
    }

    fn report(&self) -> Report {
        Report {
            size: self.profiler.size(),
            ranks: self.profiler.stacks(Duration::ZERO),
            gpus: self.gpus.now(),
        }
    }
}

fn serve(shared: &Arc<Shared>, files: &StackFiles, woken: &mpsc::Receiver<()>) {
    let has_ended = || shared.termination().is_some();
    match follow_until_leader(files.directory(), "stacks", has_ended, || shared.report()) {
        Ok(Some(listener)) => {
            let (_running, exit) = mpsc::channel();
            *lock(&shared.leader_exit) = Some(exit);
            let led = Leader::new(shared, files, listener).map(|leader| leader.run(woken));
            led.unwrap_or_else(|error| log::debug!("no stacks are served: {error}"));
        }
        Ok(None) => {}
        Err(error) => log::debug!("no stacks are served: {error}"),
    }
}
