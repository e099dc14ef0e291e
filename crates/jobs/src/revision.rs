//! Lets an edited job take the place of the one that a run was started with.
//!
//! A task is recognized by its parameters and its repeat, and keeps its index. New tasks get the next
//! indices. A task that the edited job lacks keeps its results, and is not run again.

use std::collections::{BTreeSet, HashMap, VecDeque};

use itertools::Itertools;
use rankwise_model::job::{JobEdits, JobOverrides, TaskList};
use serde_json::{Map, Value};

use crate::job::Revision;
use crate::sweep::too_many_tasks;
use crate::{Job, MAX_TASKS, Task};

/// The keys of a stored job that the job file does not set.
const BOOKKEEPING: [&str; 7] =
    ["name", "expanded", "found-gpus", "frozen-files", "started-in", "after", "revision"];
/// A task gives the same results whatever these are.
const WITHOUT_EFFECT_ON_RESULTS: [&str; 22] = [
    // The tasks' recorded versions tell whether the code differs.
    "snapshot",
    "sweep",
    "on-off-flags",
    "metrics",
    "scaling",
    "output-dir",
    "at-once",
    "array-size",
    "scheduler",
    "scheduler-options",
    "node-choice",
    "watch",
    "profile",
    "sample-interval",
    "notice",
    "hang-timeout",
    "preflight",
    "background",
    "resources.time",
    "resources.memory",
    "resources.account",
    "resources.qos",
];

/// How an edited job differs from the one before.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobChanges {
    /// The keys that differ, such as `command` or `resources.time`.
    pub keys: BTreeSet<String>,
    /// The variables of `[env]` that have a new value.
    pub variables: BTreeSet<String>,
    pub added_tasks: TaskList,
    pub dropped_tasks: TaskList,
}

impl JobChanges {
    pub fn affect_results(&self) -> bool {
        self.keys_with_effect().next().is_some()
    }

    fn keys_with_effect(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().filter(|key| !WITHOUT_EFFECT_ON_RESULTS.contains(&key.as_str()))
    }

    /// Takes back what earlier resumes have set for the keys that were edited since.
    pub fn supersede(&self, earlier: JobOverrides) -> JobOverrides {
        let stays = |key: &str| !self.keys.contains(key);
        JobOverrides {
            account: earlier.account.filter(|_| stays("resources.account")),
            memory: earlier.memory.filter(|_| stays("resources.memory")),
            partition: earlier.partition.filter(|_| stays("resources.partition")),
            time: earlier.time.filter(|_| stays("resources.time")),
            qos: earlier.qos.filter(|_| stays("resources.qos")),
            constraint: earlier.constraint.filter(|_| stays("resources.constraint")),
            exclude: earlier.exclude.filter(|_| stays("node-choice")),
            nodelist: earlier.nodelist.filter(|_| stays("node-choice")),
            reservation: earlier.reservation.filter(|_| stays("node-choice")),
            env_file: earlier.env_file,
        }
    }
}

impl Job {
    /// Returns `edited` as the next revision of this job, and what it changes.
    pub fn revised_by(&self, mut edited: Self) -> Result<(Self, JobChanges), String> {
        if let Some(found) = self.found_gpus.filter(|_| edited.takes_all_gpus()) {
            let nodes = self.resources.nodes.filter(|_| found.with_nodes).map(u32::from);
            edited.set_gpus_per_node(self.resources.gpus_per_node.unwrap_or(0), nodes);
        }
        if let (Some(own), Some(new)) = (&self.snapshot, &mut edited.snapshot) {
            // It is up to the caller to reserve another.
            new.number = own.number;
        }
        let positions = self.positions_in(&edited);
        if positions.len() > MAX_TASKS as usize {
            return Err(too_many_tasks(positions.len()));
        }
        let indices = || 0..positions.len() as u32;
        let is_kept = |index: u32| positions[index as usize].is_some();
        let had = |index: u32| index < self.task_count() && !self.has_dropped(index);
        let changes = JobChanges {
            keys: self.keys_that_differ(&edited),
            variables: edited
                .env
                .iter()
                .filter(|&(name, value)| self.env.get(name) != Some(value))
                .map(|(name, _)| name.clone())
                .collect(),
            added_tasks: (self.task_count()..positions.len() as u32).collect(),
            dropped_tasks: indices().filter(|&index| had(index) && !is_kept(index)).collect(),
        };
        let number = self.revision_number() + 1;
        let mut edits = self.edits().cloned();
        if changes.affect_results() {
            let earlier_keys = edits.into_iter().flat_map(|edits| edits.keys);
            edits = Some(JobEdits {
                revision: number,
                keys: earlier_keys.chain(changes.keys_with_effect().cloned()).collect(),
            });
        }
        let previous = Some(Box::new(self.clone()));
        let revision = Some(Revision { number, positions, edits, previous, ran_under: Vec::new() });
        let Self { name, started_in, after, .. } = self.clone();
        Ok((Self { name, started_in, after, revision, ..edited }, changes))
    }

    /// Returns this job as its own next revision.
    pub fn revised_unchanged(&self) -> Result<(Self, JobChanges), String> {
        self.revised_by(Self { revision: None, ..self.clone() })
    }

    /// Returns the position in `edited` of each of this job's tasks, and then those of the new tasks.
    fn positions_in(&self, edited: &Self) -> Vec<Option<u32>> {
        // A sweep may list the same values twice.
        let mut unmatched = HashMap::<_, VecDeque<u32>>::new();
        for position in 0..edited.task_count() {
            unmatched.entry(identity(&edited.task(position))).or_default().push_back(position);
        }
        let matched = |index| unmatched.get_mut(&identity(&self.task(index)))?.pop_front();
        let mut positions = (0..self.task_count()).map(matched).collect_vec();
        positions.extend(unmatched.into_values().flatten().sorted().map(Some));
        positions
    }

    /// Compares the stored forms, so that a new key of the job file needs no code here.
    fn keys_that_differ(&self, other: &Self) -> BTreeSet<String> {
        let [own, others] = [self, other].map(stored_keys);
        let all =
            own.keys().chain(others.keys()).filter(|key| !BOOKKEEPING.contains(&key.as_str()));
        let differing = all.filter(|&key| own.get(key) != others.get(key)).cloned();
        differing.chain((self.env != other.env).then(|| "env".to_owned())).collect()
    }

    /// Returns 0 for the job with which the run began.
    pub fn revision_number(&self) -> u32 {
        self.revision.as_ref().map_or(0, |revision| revision.number)
    }

    /// Returns the revision with this number, or the latest that is known.
    pub fn revision(&self, number: u32) -> &Self {
        self.revisions().find(|job| job.revision_number() == number).unwrap_or(self)
    }

    pub fn edits(&self) -> Option<&JobEdits> {
        self.revision.as_ref()?.edits.as_ref()
    }

    /// Returns whether only an earlier revision has this task.
    pub fn has_dropped(&self, task: u32) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.positions[task as usize].is_none())
    }

    /// Links a revision that has been read from a record to the one before it.
    pub fn following(mut self, previous: Self) -> Result<Self, String> {
        let sweep_length = self.sweep.len();
        let fits = |(index, position): (usize, &Option<u32>)| match position {
            Some(position) => u64::from(*position) < sweep_length,
            None => index < previous.task_count() as usize,
        };
        match &mut self.revision {
            Some(revision)
                if revision.positions.len() >= previous.task_count() as usize
                    && revision.positions.iter().enumerate().all(fits) =>
            {
                revision.previous = Some(Box::new(previous));
                Ok(self)
            }
            _ => Err("its tasks do not fit those of the revision before it".to_owned()),
        }
    }

    /// Makes [`Self::task`] describe each task as the revision does under which it has last run.
    pub fn describe_tasks_as_run(&mut self, revision_of_task: &[u32]) {
        if let Some(Revision { previous: Some(previous), ran_under, .. }) = &mut self.revision {
            *ran_under = revision_of_task[..previous.task_count() as usize].to_vec();
            previous.describe_tasks_as_run(revision_of_task);
        }
    }
}

/// Returns what a task is recognized by. The order of the sweep's keys does not matter.
fn identity(task: &Task) -> (u32, String) {
    let params = task.params.iter().map(|(name, value)| (*name, value.as_str())).sorted();
    (task.repeat, params.flat_map(|(name, value)| [name, value]).join("\0"))
}

fn stored_keys(job: &Job) -> Map<String, Value> {
    let Ok(Value::Object(mut keys)) = serde_json::to_value(job) else { return Map::new() };
    if let Some(Value::Object(resources)) = keys.remove("resources") {
        keys.extend(resources.into_iter().map(|(key, value)| (format!("resources.{key}"), value)));
    }
    keys
}
