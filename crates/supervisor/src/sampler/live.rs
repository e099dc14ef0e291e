//! Tells `rankwise top`, or an [`Exporter`], what the node's ranks and GPUs are doing.
//!
//! Each sampler keeps its latest reading in memory. The node's leading sampler looks for a request
//! once a second, and only then gathers the readings and writes them. It also writes unasked now and
//! then, for users who may only read the record.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::live::{NodeReading, RankReading, UNASKED_INTERVAL};
use rankwise_process::channel::Received;
use rankwise_process::signals::SIGXFSZ;
use rankwise_record::{Error, LiveFiles};

use crate::lock::lock;
use crate::node_leader::{FollowerLink, TAKEOVER_DELAY, follow_until_leader};

/// A command that ends sooner leaves no files.
const START_DELAY: Duration = Duration::from_millis(900);
/// Each look for a request is one call to the file system.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Ranks change most while they start, so the first unasked readings are only this far apart.
const FIRST_UNASKED_INTERVAL: Duration = Duration::from_secs(4);
/// A sampler that has not answered by then is silent, and must not silence its whole node.
const FOLLOWER_TIMEOUT: Duration = Duration::from_millis(800);
/// The end of the command waits this long for a leader to remove its file.
const EXIT_TIMEOUT: Duration = Duration::from_millis(300);
/// An exporter's file would stay for good, so the end waits longer for its removal.
const EXPORT_EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Takes a whole node's readings to some place outside the record.
pub trait Exporter: Send + 'static {
    fn export(&mut self, reading: &NodeReading);
    /// Removes what was exported. If other ranks still run, one of them then takes over.
    fn withdraw(&mut self);
}

pub struct LiveService {
    shared: Arc<Shared>,
    /// Dropping this tells the service's thread that the command has ended.
    running: mpsc::Sender<()>,
    exit_timeout: Duration,
}

/// Gives a [`LiveService`] its readings from another thread.
pub struct LiveFeed(Arc<Shared>);

struct Shared {
    /// This sampler's latest reading, and when its samples were taken.
    latest: Mutex<(NodeReading, Instant)>,
    /// The channel closes when the leader has removed its file.
    leader_exit: Mutex<Option<mpsc::Receiver<()>>>,
}

impl LiveService {
    /// Starts to serve in the directory of a watched run, or of an attempt.
    pub(super) fn start(directory: PathBuf) -> io::Result<Self> {
        let files = LiveFiles::of(&directory);
        Self::spawn(directory, "live".to_owned(), EXIT_TIMEOUT, move |leader, has_ended_within| {
            if let Err(error) = leader.answer_requests(&files, has_ended_within) {
                log::debug!("no live readings are served: {error}");
            }
            files.leave(&host_name());
        })
    }

    /// Starts to export the merged readings of all of the user's watches on this node that give the
    /// same `directory` and `name`. Only the `exporter` of the leading one is called.
    pub fn export(
        directory: PathBuf,
        name: String,
        mut exporter: impl Exporter,
    ) -> io::Result<Self> {
        let work = format!("export {name}");
        Self::spawn(directory, work, EXPORT_EXIT_TIMEOUT, move |leader, has_ended_within| {
            // A limit on the size of files is then an error for the exporter to report.
            rankwise_linux::signals::block(&[SIGXFSZ]);
            loop {
                leader.accept_followers();
                exporter.export(&leader.gather());
                if has_ended_within(POLL_INTERVAL) {
                    return exporter.withdraw();
                }
            }
        })
    }

    /// Starts the thread that follows the node's leader in `work`, and calls `lead` if it takes over.
    fn spawn(
        directory: PathBuf,
        work: String,
        exit_timeout: Duration,
        lead: impl FnOnce(&mut Leader, &dyn Fn(Duration) -> bool) + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            latest: Mutex::new((NodeReading::default(), Instant::now())),
            leader_exit: Mutex::default(),
        });
        let (running, ended) = mpsc::channel();
        let served = Arc::clone(&shared);
        thread::Builder::new().name("live".to_owned()).spawn(move || {
            let has_ended_within =
                |time| ended.recv_timeout(time) != Err(RecvTimeoutError::Timeout);
            if has_ended_within(START_DELAY) {
                return;
            }
            let has_ended = || has_ended_within(Duration::ZERO);
            let listener = follow_until_leader(&directory, &work, has_ended, || served.reading());
            let Ok(Some(listener)) = listener else { return };
            let (_leading, exit) = mpsc::channel();
            *lock(&served.leader_exit) = Some(exit);
            if has_ended_within(TAKEOVER_DELAY) {
                return;
            }
            let mut leader = Leader { shared: &served, listener, followers: Vec::new(), round: 0 };
            lead(&mut leader, &has_ended_within);
        })?;
        Ok(Self { shared, running, exit_timeout })
    }

    pub fn feed(&self) -> LiveFeed {
        LiveFeed(Arc::clone(&self.shared))
    }

    pub fn finish(self) {
        drop(self.running);
        let leader_exit = lock(&self.shared.leader_exit).take();
        if let Some(exit) = leader_exit {
            let _ = exit.recv_timeout(self.exit_timeout);
        }
    }
}

impl LiveFeed {
    pub fn update(&self, reading: NodeReading, sampled_at: Instant) {
        *lock(&self.0.latest) = (reading, sampled_at);
    }
}

impl Shared {
    fn reading(&self) -> NodeReading {
        let (reading, sampled_at) = lock(&self.latest).clone();
        let sample_age_seconds = sampled_at.elapsed().as_secs_f64();
        NodeReading { at: Timestamp::now(), sample_age_seconds, ..reading }
    }
}

struct Leader<'a> {
    shared: &'a Shared,
    listener: UnixListener,
    followers: Vec<Follower>,
    round: u64,
}

struct Follower {
    link: FollowerLink<NodeReading>,
    /// The ranks of its last answer.
    ranks: Vec<RankReading>,
}

impl Leader<'_> {
    fn answer_requests(
        &mut self,
        files: &LiveFiles,
        has_ended_within: impl Fn(Duration) -> bool,
    ) -> Result<(), Error> {
        let started = Instant::now();
        let mut requests = files.watch_requests()?;
        let mut answered = None;
        let mut next_unasked = started;
        loop {
            let request = requests.latest().ok();
            if request.is_none() {
                // A node that has left took itself for the last, and has removed the folder.
                requests = files.watch_requests()?;
            }
            if self.accept_followers() || request != answered || Instant::now() >= next_unasked {
                if let Err(error) = files.write(&host_name(), &self.gather()) {
                    log::debug!("the live reading was not written: {error}");
                }
                answered = request;
                next_unasked = Instant::now()
                    + started.elapsed().clamp(FIRST_UNASKED_INTERVAL, UNASKED_INTERVAL);
            }
            if has_ended_within(POLL_INTERVAL) {
                return Ok(());
            }
        }
    }

    /// Takes in the samplers that have started, and returns whether there were any.
    fn accept_followers(&mut self) -> bool {
        let before = self.followers.len();
        let links = FollowerLink::accept(&self.listener);
        self.followers.extend(links.map(|link| Follower { link, ranks: Vec::new() }));
        self.followers.len() > before
    }

    fn gather(&mut self) -> NodeReading {
        self.round += 1;
        for follower in &self.followers {
            follower.link.ask(self.round);
        }
        let deadline = Instant::now() + FOLLOWER_TIMEOUT;
        let mut node = self.shared.reading();
        self.followers.retain_mut(|follower| {
            match follower.link.receive(self.round, deadline) {
                Received::Message(reading) => {
                    follower.ranks.clone_from(&reading.ranks);
                    node.include(reading);
                }
                Received::TimedOut => {
                    let silent = |rank: RankReading| RankReading { is_silent: true, ..rank };
                    node.ranks.extend(follower.ranks.iter().cloned().map(silent));
                }
                Received::Closed => return false,
            }
            true
        });
        node
    }
}
