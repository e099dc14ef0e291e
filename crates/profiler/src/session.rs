//! What the profiler's threads share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwise_linux::Process;

use crate::native::Binaries;
use crate::recording::Recording;
use crate::schedule::SamplingRate;

/// Which rank a process belongs to.
#[derive(Debug, Clone)]
pub struct RankLabel {
    /// Tells the ranks of a nested launch from the rank that has started it.
    pub launch: String,
    pub rank: u32,
    /// The number of ranks on all nodes.
    pub size: Option<u32>,
    /// The process that has started this rank is no rank itself. Under Lightning it is one.
    pub has_launcher: bool,
}

impl RankLabel {
    pub(crate) fn is_same_rank(&self, other: &Self) -> bool {
        self.rank == other.rank && self.launch == other.launch
    }
}

/// Whose recording a thread adds to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// The command itself, with its own rank's number.
    Command(u32),
    /// A rank that the command has started, as mpirun and torchrun do.
    NestedRank(u32),
}

pub(crate) struct Session {
    /// The number of ranks in the launch of the command itself.
    pub launch_size: Option<u32>,
    pub rate: Option<SamplingRate>,
    pub label_of: fn(&Process) -> Option<RankLabel>,
    pub binaries: Arc<Binaries>,
    pub is_over: AtomicBool,
    /// Counts the calls to a GPU that were seen to have ended.
    pub finished_gpu_calls: AtomicU64,
    /// The lock is held only while a recording changes, never while a process is read.
    pub recordings: Mutex<BTreeMap<Subject, Recording>>,
    pub nested_launch: Mutex<NestedLaunch>,
}

/// The launch that the command has started, as the labels of its ranks describe it.
#[derive(Clone, Copy, Default)]
pub(crate) struct NestedLaunch {
    pub size: Option<u32>,
    pub is_command_a_launcher: bool,
}

impl Session {
    pub(crate) fn note_nested_rank(&self, label: &RankLabel) {
        let mut launch = self.nested_launch.lock().unwrap_or_else(PoisonError::into_inner);
        launch.size = label.size;
        launch.is_command_a_launcher |= label.has_launcher;
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub(crate) fn record(&self, subject: Subject, change: impl FnOnce(&mut Recording)) {
        let (Subject::Command(rank) | Subject::NestedRank(rank)) = subject;
        change(self.recordings().entry(subject).or_insert_with(|| Recording::new(rank)));
    }

    pub(crate) fn recordings(&self) -> MutexGuard<'_, BTreeMap<Subject, Recording>> {
        self.recordings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
