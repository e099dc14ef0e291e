//! A batch is a list of tasks that one process or one scheduler's job has taken on.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::SerializeDisplay;

use super::{Memory, TimeLimit};
use crate::hardware::HostList;

/// One line of a batch's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BatchEvent {
    Opened(Box<BatchHeader>),
    /// The job's `setup` has succeeded.
    SetUp,
    Queued(QueuedJob),
    /// The owner starts none of the remaining tasks, for this reason.
    Closed(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BatchHeader {
    pub at: Timestamp,
    /// A task's position here is its index in the job array.
    pub tasks: TaskList,
    pub owner: BatchOwner,
    /// The resources that the scheduler is asked for, for each task.
    pub shape: Option<TaskShape>,
    /// Each task's time limit in seconds.
    pub limit_s: Option<u64>,
    /// The number of attempts that the task has used, if this batch only continues it.
    #[serde(default)]
    pub used_attempts: u32,
    /// The number of preflight checks in a row that the task has failed, if this batch only moves it
    /// to other nodes.
    #[serde(default)]
    pub failed_preflights: u32,
    #[serde(default, rename = "amendments")]
    pub overrides: JobOverrides,
    /// The thread counts in the user's environment, which a site's prolog may overwrite in a batch job.
    /// `None` stands for a variable that was not set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub thread_counts: BTreeMap<String, Option<String>>,
    /// The revision of the job that the tasks run.
    #[serde(default)]
    pub revision: u32,
    /// The scheduler holds the job until these runs have succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_for: Vec<EarlierRun>,
}

impl BatchHeader {
    /// Returns whether a task has queued itself as this batch, and no user has.
    pub fn is_continuation(&self) -> bool {
        self.used_attempts > 0 || self.failed_preflights > 0
    }
}

/// A run that must succeed before any task of another starts.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EarlierRun {
    pub name: String,
    pub directory: PathBuf,
}

/// What a `resume` has changed for all of its tasks. An empty name or list takes back the job's own.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobOverrides {
    pub account: Option<String>,
    pub memory: Option<Memory>,
    pub partition: Option<String>,
    pub time: Option<TimeLimit>,
    pub qos: Option<String>,
    pub constraint: Option<String>,
    pub exclude: Option<HostList>,
    pub nodelist: Option<HostList>,
    pub reservation: Option<String>,
    /// The name of a private file beside the batches, which holds more variables for `[env]`.
    pub env_file: Option<String>,
}

impl JobOverrides {
    /// Returns these overrides, with the `earlier` ones where these have none.
    #[must_use]
    pub fn over(self, earlier: Self) -> Self {
        Self {
            account: self.account.or(earlier.account),
            memory: self.memory.or(earlier.memory),
            partition: self.partition.or(earlier.partition),
            time: self.time.or(earlier.time),
            qos: self.qos.or(earlier.qos),
            constraint: self.constraint.or(earlier.constraint),
            exclude: self.exclude.or(earlier.exclude),
            nodelist: self.nodelist.or(earlier.nodelist),
            reservation: self.reservation.or(earlier.reservation),
            env_file: self.env_file.or(earlier.env_file),
        }
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum SchedulerKind {
    #[default]
    Slurm,
    #[strum(to_string = "PBS")]
    Pbs,
}

/// The process that runs the tasks, or that hands them to the scheduler.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchOwner {
    pub host: String,
    pub pid: u32,
    /// The start of the process, which tells it from a later one with the same id.
    #[serde(rename = "born", deserialize_with = "none_if_malformed")]
    pub start: Option<ProcessStart>,
    /// The id of the allocation that the process runs in.
    pub job: Option<String>,
    #[serde(default)]
    pub scheduler: SchedulerKind,
}

/// When and where a process started. It is stored as its three values, joined by spaces.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay)]
pub struct ProcessStart {
    pub boot_id: String,
    pub pid_namespace: String,
    /// The time since the boot, in clock ticks.
    pub ticks: u64,
}

impl fmt::Display for ProcessStart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", self.boot_id, self.pid_namespace, self.ticks)
    }
}

/// A start that cannot be parsed must not make the whole batch unreadable.
fn none_if_malformed<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ProcessStart>, D::Error> {
    let text = String::deserialize(from)?;
    let Some((boot_id, pid_namespace, ticks)) = text.split(' ').next_tuple() else {
        return Ok(None);
    };
    let start = |ticks| ProcessStart {
        boot_id: boot_id.into(),
        pid_namespace: pid_namespace.into(),
        ticks,
    };
    Ok(ticks.parse().ok().map(start))
}

/// A job or a job array that a scheduler has accepted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuedJob {
    #[serde(default)]
    pub scheduler: SchedulerKind,
    pub id: String,
    pub is_array: bool,
    pub cluster: Option<String>,
    /// Whether the scheduler's commands must be sent to `cluster`, since it is not the local one.
    pub is_remote: bool,
    /// The job's owner, by whom a query can be narrowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<u32>,
}

/// The ranks and nodes of a task, and their resources. `None` stands for all cores or all GPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskShape {
    pub ranks: u32,
    pub nodes: u32,
    /// The number of ranks on the fullest node.
    pub ranks_per_node: u32,
    pub cores_per_rank: Option<u32>,
    pub gpus_per_rank: Option<u32>,
    pub gpus_per_node: Option<u32>,
}

/// Task indices in rising order, stored as inclusive ranges.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskList(Vec<(u32, u32)>);

impl TaskList {
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone + '_ {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|&(first, last)| (first..=last).size_hint().0).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, task: u32) -> bool {
        let range = self.0.partition_point(|&(_, last)| last < task);
        self.0.get(range).is_some_and(|&(first, _)| first <= task)
    }

    pub fn push(&mut self, task: u32) {
        match self.0.last_mut() {
            Some((_, last)) if *last + 1 == task => *last = task,
            _ => self.0.push((task, task)),
        }
    }
}

impl FromIterator<u32> for TaskList {
    fn from_iter<I: IntoIterator<Item = u32>>(tasks: I) -> Self {
        let mut list = Self::default();
        for task in tasks {
            list.push(task);
        }
        list
    }
}

/// All that is recorded of one batch.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub number: u32,
    pub header: BatchHeader,
    pub is_set_up: bool,
    pub job: Option<QueuedJob>,
    /// The reason why the owner starts no more tasks.
    pub closed: Option<String>,
    /// `cancel` has stopped the whole batch.
    pub is_cancelled: bool,
    /// For each `cancel`, the tasks that it has found unfinished and has stopped.
    pub cancelled_tasks: Vec<TaskList>,
    /// The job was held, and has been released.
    pub is_released: bool,
    /// The time of the owner's last heartbeat.
    pub heartbeat: Timestamp,
}

impl Batch {
    /// Returns whether `cancel` has stopped this task. Release 0.1.0 did not list the tasks.
    pub fn has_cancelled(&self, task: u32) -> bool {
        match &self.cancelled_tasks[..] {
            [] => self.is_cancelled,
            lists => lists.iter().any(|tasks| tasks.contains(task)),
        }
    }

    pub fn is_held(&self) -> bool {
        !self.header.held_for.is_empty() && !self.is_released && !self.is_cancelled
    }

    pub fn add(&mut self, event: BatchEvent) {
        match event {
            BatchEvent::Opened(header) => self.header = *header,
            BatchEvent::SetUp => self.is_set_up = true,
            BatchEvent::Queued(job) => self.job = Some(job),
            BatchEvent::Closed(reason) => self.closed = Some(reason),
        }
    }
}
