//! What the profiler's threads share.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use rankwise_linux::Process;

use crate::native::Binaries;
use crate::recording::Recording;
use crate::schedule::SamplingRate;

/// Of the launches that a script has finished, only the longest keep their profiles.
const MAX_ENDED_LAUNCHES: usize = 8;

/// Which rank a process belongs to.
#[derive(Debug, Clone)]
pub struct RankLabel {
    /// Tells the ranks of a nested launch from the rank that has started it.
    pub launch: String,
    pub rank: u32,
    /// The number of ranks on all nodes.
    pub size: Option<u32>,
    /// The same for all ranks that one mpirun or torchrun has started, and for no others.
    pub launch_number: u64,
    /// This rank shows that the process that has started it is no rank itself, as it is under
    /// Lightning. Of PyTorch's ranks, only the first on each node can show that.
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
    /// A rank that the command has started, as mpirun and torchrun do. Only a batch script's launches
    /// are kept apart, by their [`RankLabel::launch_number`].
    NestedRank { launch: Option<u64>, rank: u32 },
}

impl Subject {
    pub(crate) fn is_nested(self) -> bool {
        matches!(self, Self::NestedRank { .. })
    }

    pub(crate) fn launch(self) -> Option<u64> {
        match self {
            Self::Command(_) => None,
            Self::NestedRank { launch, .. } => launch,
        }
    }
}

/// What the profiled command is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandKind {
    /// One rank, or the launcher of one program.
    Program,
    /// A batch script, or a launcher's daemon. It may start several programs, one after another.
    Script,
}

pub(crate) struct Session {
    pub kind: CommandKind,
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
    /// The numbers of a script's launches that have a launcher.
    pub script_launches: Mutex<HashSet<u64>>,
}

/// The launch that the command has started, as the labels of its ranks describe it.
#[derive(Clone, Copy, Default)]
pub(crate) struct NestedLaunch {
    pub size: Option<u32>,
    pub is_command_a_launcher: bool,
}

impl Session {
    /// Notes that the command has started a rank, and returns whose recording that rank adds to. The
    /// first rank of a launch must be added first.
    pub(crate) fn add_nested_rank(&self, label: &RankLabel) -> Subject {
        let script_launch = self.script_launch_of(label);
        let mut launch = self.nested_launch.lock().unwrap_or_else(PoisonError::into_inner);
        launch.size = label.size;
        launch.is_command_a_launcher = match self.kind {
            CommandKind::Program => launch.is_command_a_launcher || label.has_launcher,
            CommandKind::Script => script_launch.is_some(),
        };
        Subject::NestedRank { launch: script_launch, rank: label.rank }
    }

    /// Returns the number of a rank's launch, unless the rank belongs together with the command itself.
    fn script_launch_of(&self, label: &RankLabel) -> Option<u64> {
        let mut known = self.script_launches.lock().unwrap_or_else(PoisonError::into_inner);
        let is_launch = self.kind == CommandKind::Script && label.has_launcher;
        if is_launch && known.insert(label.launch_number) {
            self.forget_short_launches();
        }
        known.get(&label.launch_number).copied()
    }

    /// Keeps the memory bounded for a script that calls mpirun in a loop.
    fn forget_short_launches(&self) {
        let mut recordings = self.recordings();
        let by_launch = recordings.iter().filter_map(|(subject, it)| Some((subject.launch()?, it)));
        let ended = by_launch.into_group_map().into_iter().filter_map(|(launch, ranks)| {
            let samples: u64 = ranks.iter().map(|rank| rank.profile.samples).sum();
            ranks.iter().all(|rank| rank.ended_at.is_some()).then_some((samples, launch))
        });
        let short = ended.sorted().rev().skip(MAX_ENDED_LAUNCHES).map(|(_, launch)| Some(launch));
        let short = short.collect_vec();
        recordings.retain(|subject, _| !short.contains(&subject.launch()));
    }

    pub(crate) fn is_command_a_launcher(&self) -> bool {
        self.nested_launch.lock().unwrap_or_else(PoisonError::into_inner).is_command_a_launcher
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub(crate) fn record(&self, subject: Subject, change: impl FnOnce(&mut Recording)) {
        let (Subject::Command(rank) | Subject::NestedRank { rank, .. }) = subject;
        change(self.recordings().entry(subject).or_insert_with(|| Recording::new(rank)));
    }

    pub(crate) fn recordings(&self) -> MutexGuard<'_, BTreeMap<Subject, Recording>> {
        self.recordings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
