//! The stacks of a task's ranks at one moment, and the hangs that were found in them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::profile::{Frame, Origin, innermost_user_frame};
use crate::telemetry::GpuActivity;

/// The stacks of all ranks of a task, or of one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stacks {
    /// The number of ranks on all nodes, if the launcher tells it.
    pub size: Option<u32>,
    /// The groups, with the smallest first.
    pub groups: Vec<StackGroup>,
}

/// Ranks that are at the same place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StackGroup {
    /// The ranks in ascending order.
    pub ranks: Vec<u32>,
    pub hosts: BTreeSet<String>,
    pub state: RankState,
    /// The threads of the group's first rank. Ranks that are silent or have exited have none.
    pub threads: Threads,
    /// What the ranks' GPUs do, if the ranks hold any.
    pub gpu: Option<GpuActivity>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RankState {
    /// The rank makes progress, or may do so where rankwise cannot see it.
    Running,
    /// The rank has started a launcher, whose ranks cannot be seen from here.
    Launching,
    Stalled {
        blocker: Blocker,
        seconds: f64,
    },
    /// The rank, or its whole node, has not answered.
    Silent,
    Exited,
}

/// What a rank that makes no progress waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Blocker {
    /// One call of MPI, or one collective, has not returned.
    Communication,
    /// `MPI_Init` or `init_process_group` waits for the other ranks to start.
    Rendezvous,
    /// One call to a GPU has not returned.
    Gpu,
    Loader,
    Storage,
    Lock,
    Sleep,
    /// The rank has been stopped by a signal.
    Stopped,
    /// A socket, a pipe or a child process, or a loop that polls for something.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Threads {
    /// The main thread, or the thread that it waits for.
    pub lead: ThreadStack,
    /// The data-loader worker that a stalled rank waits for.
    pub loader: Option<ThreadStack>,
    /// The other threads of a stalled rank that are in the user's code.
    pub others: Vec<ThreadStack>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStack {
    /// The Python and native frames, with the outermost first.
    pub frames: Vec<Frame>,
    /// The function in which the thread waits, such as `MPI_Recv` or `time.sleep`.
    pub call: Option<String>,
}

/// What a profiler knows of one rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RankStack {
    /// The group of this one rank. It does not say yet what the rank's GPUs do.
    pub group: StackGroup,
    pub pids: BTreeSet<u32>,
    pub has_used_gpu: bool,
}

/// A time in which no rank of a task made progress.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hang {
    pub since: Timestamp,
    /// The length of the hang when it was last confirmed, or when it ended.
    pub seconds: f64,
    pub has_resumed: bool,
    /// When the log was last written before the hang was reported in it.
    pub last_output: Option<Timestamp>,
    pub stacks: Stacks,
}

impl StackGroup {
    /// Returns the group of one rank, without any stack.
    pub fn of_rank(rank: u32, host: &str, state: RankState) -> Self {
        Self {
            ranks: vec![rank],
            hosts: BTreeSet::from([host.to_owned()]),
            state,
            threads: Threads::default(),
            gpu: None,
        }
    }

    /// Returns the same ranks in a state in which they have no stack.
    #[must_use]
    pub fn without_stack(self, state: RankState) -> Self {
        Self { state, threads: Threads::default(), gpu: None, ..self }
    }

    pub fn has_answered(&self) -> bool {
        !matches!(self.state, RankState::Silent | RankState::Exited)
    }
}

impl RankState {
    pub fn blocker(self) -> Option<Blocker> {
        match self {
            Self::Stalled { blocker, .. } => Some(blocker),
            _ => None,
        }
    }

    pub fn stalled_seconds(self) -> Option<f64> {
        match self {
            Self::Stalled { seconds, .. } => Some(seconds),
            _ => None,
        }
    }
}

impl Threads {
    /// Returns the line that the rank is stuck at, which is in its data loader if it waits for that.
    pub fn place(&self) -> Option<&Frame> {
        self.loader.as_ref().and_then(ThreadStack::place).or_else(|| self.lead.place())
    }
}

impl ThreadStack {
    pub fn place(&self) -> Option<&Frame> {
        innermost_user_frame(&self.frames)
    }

    /// Returns the call without PyTorch's modules, as `all_reduce` for `torch.distributed.all_reduce`.
    pub fn short_call(&self) -> Option<&str> {
        self.call.as_deref().map(|call| match call.strip_prefix("torch.") {
            Some(in_torch) => in_torch.rsplit('.').next().unwrap_or(call),
            None => call,
        })
    }

    /// Writes `ddp.py:25 (time.sleep)`, or as much of that as is known.
    pub fn position(&self) -> Option<String> {
        match (self.place().map(Frame::location), self.short_call()) {
            (Some(place), Some(call)) => Some(format!("{place} ({call})")),
            (place, call) => place.or(call.map(str::to_owned)),
        }
    }

    pub fn user_frames(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        self.frames.iter().filter(|frame| frame.origin != Origin::Library)
    }
}
