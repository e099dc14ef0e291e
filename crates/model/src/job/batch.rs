//! A batch is a list of tasks that one process or one scheduler's job has taken on.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One line of a batch's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BatchEvent {
    Opened(BatchHeader),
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
    pub owner: Owner,
    /// What the scheduler is asked for, for each task.
    pub shape: Option<Shape>,
    pub limit_s: Option<u64>,
    /// How many of its `attempts` a task had used, if this batch only continues it.
    #[serde(default)]
    pub used_attempts: u32,
    #[serde(default)]
    pub amendments: JobOverrides,
}

/// The resources that a `resume` has changed, by name.
pub type JobOverrides = BTreeMap<String, String>;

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
pub struct Owner {
    pub host: String,
    pub pid: u32,
    /// With the id, this names a process for good.
    pub born: String,
    /// The allocation that it runs in.
    pub job: Option<String>,
    #[serde(default)]
    pub scheduler: SchedulerKind,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuedJob {
    #[serde(default)]
    pub scheduler: SchedulerKind,
    pub id: String,
    pub is_array: bool,
    /// The cluster's name, and whether commands must be sent there.
    pub cluster: Option<String>,
    pub is_remote: bool,
}

impl QueuedJob {
    /// What the scheduler calls the task at this position.
    pub fn name_of(&self, position: u32) -> String {
        match self.scheduler {
            _ if !self.is_array => self.id.clone(),
            SchedulerKind::Slurm => format!("{}_{position}", self.id),
            SchedulerKind::Pbs => self.id.replacen("[]", &format!("[{position}]"), 1),
        }
    }
}

/// How a task's ranks lie on nodes. A share that is `None` is all that there is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub ranks: u32,
    pub nodes: u32,
    /// On the fullest node.
    pub ranks_per_node: u32,
    pub cores_per_rank: Option<u32>,
    pub gpus_per_rank: Option<u32>,
    pub gpus_per_node: Option<u32>,
}

/// Tasks in rising order, kept as the first and last of each run.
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
        tasks.into_iter().for_each(|task| list.push(task));
        list
    }
}

/// All that is recorded of one batch.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub number: u32,
    pub opening: BatchHeader,
    pub is_set_up: bool,
    pub job: Option<QueuedJob>,
    pub closed: Option<String>,
    pub is_cancelled: bool,
    /// When its owner last showed that it lives.
    pub heartbeat: Timestamp,
}

impl Batch {
    pub fn add(&mut self, event: BatchEvent) {
        match event {
            BatchEvent::Opened(opening) => self.opening = opening,
            BatchEvent::SetUp => self.is_set_up = true,
            BatchEvent::Queued(job) => self.job = Some(job),
            BatchEvent::Closed(reason) => self.closed = Some(reason),
        }
    }
}
