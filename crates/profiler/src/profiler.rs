//! Starts and ends the profiling of a command.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rankwise_linux::Process;
use rankwise_model::live::RankActivity;
use rankwise_model::profile::{Category, Profile, Step};
use rankwise_model::stacks::{RankStack, RankState};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::rank::RankSampler;
use crate::recording::Recording;
use crate::schedule::SamplingRate;
use crate::session::{CommandKind, NestedLaunch, RankLabel, Session, Subject};

/// The end of the command waits this long for the last byte counts.
const STOP_TIMEOUT: Duration = Duration::from_millis(5);
/// The stacks of a launch are still saved if a signal has ended its ranks just before the command.
const LAUNCH_END_DELAY: Duration = Duration::from_secs(3);

/// Profiles a command, and each rank that the command starts on this node. A sampling thread that
/// panics, crashes or hangs costs only its later samples.
pub struct Profiler {
    session: Arc<Session>,
    thread: JoinHandle<()>,
}

impl Profiler {
    /// Starts to sample the process `pid` as `rank` of `launch_size`. `label_of` reads the rank of a descendant.
    pub fn start(
        pid: u32,
        kind: CommandKind,
        rank: u32,
        launch_size: Option<u32>,
        rate: Option<SamplingRate>,
        label_of: fn(&Process) -> Option<RankLabel>,
    ) -> io::Result<Self> {
        let root = Process::with_id(pid).ok_or(io::ErrorKind::NotFound)?;
        // Reading a library faults if someone has truncated its file.
        rankwise_linux::signals::park_crashing_threads(&[libc::SIGBUS]);
        // A command that starts a rank on every core takes more descriptors than the usual 1024.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let session = Arc::new(Session {
            kind,
            launch_size,
            rate,
            label_of,
            binaries: Arc::default(),
            is_over: false.into(),
            finished_gpu_calls: 0.into(),
            recordings: Mutex::default(),
            nested_launch: Mutex::default(),
            script_launches: Mutex::default(),
        });
        let thread = RankSampler::spawn(&session, Subject::Command(rank), root)?;
        Ok(Self { session, thread })
    }

    /// Returns a number that grows for as long as calls to a GPU are seen to end.
    pub fn finished_gpu_calls(&self) -> u64 {
        self.session.finished_gpu_calls.load(Ordering::Relaxed)
    }

    /// Returns the profiles so far. A launcher gets none, since it only waits for its ranks.
    pub fn profiles(&self) -> Vec<Profile> {
        let recordings = self.session.recordings();
        let mut profiles = Vec::new();
        for (&subject, recording) in recordings.iter() {
            let is_launcher = match subject {
                // A script's recording has only the time in which it did not wait for a launch.
                Subject::Command(_) if self.session.kind == CommandKind::Script => false,
                Subject::Command(rank) if recordings.len() > 1 => {
                    let shares = recording.profile.total().shares();
                    recordings.contains_key(&Subject::NestedRank { launch: None, rank })
                        || shares.sum_of(&[Category::OtherWait, Category::Startup]) > 0.5
                }
                _ => false,
            };
            if !is_launcher && recording.profile.total().total() > 0.0 {
                let step = subject.launch().map(Step::Launch);
                profiles.push(Profile { step, ..recording.snapshot() });
            }
        }
        profiles
    }

    /// Returns the number of ranks on all nodes, if it is known.
    pub fn size(&self) -> Option<u32> {
        match self.nested_launch() {
            Some(nested) if nested.is_command_a_launcher => nested.size,
            nested => nested.and_then(|it| it.size).or(self.session.launch_size),
        }
    }

    /// Returns each rank's state. This never waits for a rank.
    pub fn states(&self) -> Vec<RankState> {
        self.for_each_rank(|recording| recording.state(Duration::ZERO))
    }

    /// Returns where each rank is, or last was. A rank counts as exited only `grace` after its end.
    pub fn stacks(&self, grace: Duration) -> Vec<RankStack> {
        self.for_each_rank(|recording| recording.stack(grace))
    }

    /// Returns what each running rank has done in its last seconds.
    pub fn activities(&self) -> Vec<RankActivity> {
        self.for_each_rank(|recording| recording.activity()).into_iter().flatten().collect()
    }

    fn for_each_rank<T>(&self, read: impl Fn(&mut Recording) -> T) -> Vec<T> {
        let nested = self.nested_launch();
        let is_rank = |subject| match subject {
            Subject::Command(_) => nested.is_none_or(|it| !it.is_command_a_launcher),
            Subject::NestedRank { .. } => nested.is_some(),
        };
        let mut recordings = self.session.recordings();
        let ranks = recordings.iter_mut().filter(|(subject, _)| is_rank(**subject));
        ranks.map(|(_, recording)| read(recording)).collect()
    }

    /// Returns `None` once a script has gone on after its launch. With one launcher on each node, the
    /// launch is not over when this node's ranks have exited.
    fn nested_launch(&self) -> Option<NestedLaunch> {
        let launch = *self.session.nested_launch.lock().unwrap_or_else(PoisonError::into_inner);
        let recordings = self.session.recordings();
        let nested = recordings.iter().filter(|(subject, _)| subject.is_nested());
        let mut ends = nested.map(|(_, rank)| rank.ended_at);
        let is_over = launch.is_command_a_launcher
            && self.session.launch_size.is_none_or(|size| size == 1)
            && ends.all(|end| end.is_some_and(|at| at.elapsed() > LAUNCH_END_DELAY));
        (!is_over).then_some(launch)
    }

    /// Takes no more samples. Call this before the command is reaped.
    pub fn stop(&self) {
        self.session.is_over.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
        let start = Instant::now();
        while !self.thread.is_finished() && start.elapsed() < STOP_TIMEOUT {
            thread::sleep(Duration::from_micros(100));
        }
    }
}
