//! The threads that read what the view shows.

mod gpu_helper;
mod judgement;
mod log;
mod nodes;
mod tasks;
mod this_node;
mod whole_run;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;
use std::{io, thread};

pub(crate) use gpu_helper::SAMPLE_INTERVAL;
pub use gpu_helper::{GPU_HELPER_COMMAND, serve_gpu_helper};
pub(crate) use judgement::{Judgement, judge_ended_task, judge_running_task};
pub(crate) use log::{LogTail, follow_log};
pub(crate) use nodes::{NodeState, Nodes, Pace, Presence, follow_nodes};
use rankwise_record::AttemptFolder;
pub(crate) use tasks::{Tasks, follow_tasks};
pub(crate) use this_node::{GpuProcessUsage, GpuUsage, NodeUsage, follow_this_node};

/// A task that the user only passes on the way to another is not read.
const CHOICE_DELAY: Duration = Duration::from_millis(120);

/// The view's end of a feed. Dropping it ends the thread, for which nothing ever waits.
pub(crate) struct Feed<T> {
    updates: Receiver<T>,
    _wanted: Sender<()>,
}

/// The thread's end of a feed.
pub(crate) struct Outlet<T> {
    updates: SyncSender<T>,
    wanted: Receiver<()>,
}

impl<T: Send + 'static> Feed<T> {
    pub(crate) fn start(read: impl FnOnce(Outlet<T>) + Send + 'static) -> io::Result<Self> {
        // While the terminal takes no output, the feeds stop too.
        let (sender, updates) = mpsc::sync_channel(1);
        let (_wanted, wanted) = mpsc::channel();
        thread::Builder::new().spawn(move || read(Outlet { updates: sender, wanted }))?;
        Ok(Self { updates, _wanted })
    }

    pub(crate) fn of_task(
        folder: AttemptFolder,
        read: fn(&AttemptFolder, &Outlet<T>),
    ) -> io::Result<Self> {
        Self::start(move |outlet| {
            if outlet.is_wanted_after(CHOICE_DELAY) {
                read(&folder, &outlet);
            }
        })
    }
}

impl<T> Feed<T> {
    pub(crate) fn next_update(&self) -> Option<T> {
        self.updates.try_recv().ok()
    }
}

impl<T> Outlet<T> {
    fn send(&self, update: T) {
        let _ = self.updates.send(update);
    }

    /// Sleeps, and returns whether the view still wants the feed.
    fn is_wanted_after(&self, pause: Duration) -> bool {
        self.wanted.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }
}
