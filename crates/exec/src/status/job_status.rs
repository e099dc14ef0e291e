//! Reads the states of a job's tasks. The scheduler is asked only about those that the record leaves
//! unsettled.

use std::borrow::Cow;
use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, Queue};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::HostList;
use rankwise_model::job::{Batch, Cause, JobOverrides, QueuedJob, State, TaskList, TaskStatus};

use super::owner::{self, FinishedJobs};
use super::readers::for_each_task;
use super::task_reader::TaskReader;
use super::task_state::Holder;
use crate::error::Result;
use crate::job_run::JobRun;

pub struct JobStatus<'a> {
    pub run: &'a JobRun,
    pub tasks: Vec<TaskStatus>,
    /// A warning if the scheduler did not answer, so that the states are uncertain.
    pub scheduler_warning: Option<Finding>,
    /// The number for a new batch.
    pub next_batch: u32,
    batches: Vec<Batch>,
    /// Each task's entry in the latest batch that has it.
    entries: Vec<Option<BatchEntry>>,
}

#[derive(Clone, Copy)]
struct BatchEntry {
    /// The index into [`JobStatus::batches`].
    batch: usize,
    /// The task's index in its job array.
    array_index: u32,
}

/// The tasks whose states the record alone does not tell.
pub(super) struct Unsettled {
    /// For each task of the job, whether it is one of them.
    tasks: Vec<bool>,
    entries: Vec<BatchEntry>,
    /// For each batch, whether a process is still running or submitting it.
    has_live_owner: Vec<bool>,
}

impl<'a> JobStatus<'a> {
    pub fn query(run: &'a JobRun) -> Result<Self> {
        let mut status = Self::unread(run);
        status.refresh()?;
        Ok(status)
    }

    fn unread(run: &'a JobRun) -> Self {
        let pending = |index| TaskStatus {
            index,
            outcome: State::Pending.into(),
            attempts: 0,
            job: None,
            latest: None,
            kept_scratch: Vec::new(),
        };
        let tasks = (0..run.job.task_count()).map(pending).collect();
        let (batches, entries) = Default::default();
        Self { run, tasks, scheduler_warning: None, next_batch: 0, batches, entries }
    }

    /// Reads the tasks again, except for those that have succeeded.
    pub fn refresh(&mut self) -> Result<()> {
        loop {
            let known_batches = self.next_batch;
            self.read_batches()?;
            if self.next_batch != known_batches {
                // The new batch may run a task again that has succeeded.
                for task in &mut self.tasks {
                    task.outcome = State::Pending.into();
                }
            }
            self.update_tasks()?;
            // A task whose job was found finished may have submitted its next attempt meanwhile.
            if !self.run.job.may_continue_tasks()
                || self.run.record.batch_numbers()?.last() < Some(&self.next_batch)
            {
                return Ok(());
            }
        }
    }

    /// Reads again only the tasks that run, have begun an attempt or were resumed, and asks no
    /// scheduler. So a task that has been killed outright still runs until the next [`Self::refresh`].
    pub fn refresh_from_record(&mut self) -> Result<()> {
        let first_new_batch = self.batches.last().map_or(0, |batch| batch.number + 1);
        if self.run.record.batch_numbers()?.last() >= Some(&first_new_batch) {
            self.read_batches()?;
        }
        let attempt_counts = self.run.record.attempt_counts(self.tasks.len() as u32)?;
        let may_have_changed = |(task, entry): (&TaskStatus, &Option<BatchEntry>)| {
            task.outcome.state == State::Running && task.latest.is_some()
                // An attempt has its folder a moment before its first event.
                || task.outcome == State::Pending.into() && task.attempts > 0
                || task.attempts != attempt_counts[task.index as usize]
                || entry.is_some_and(|it| self.batches[it.batch].number >= first_new_batch)
        };
        let mut due = self.tasks.iter().zip(&self.entries).map(may_have_changed).collect_vec();
        self.read_tasks(&mut due, &|_, _| Holder::Unknown)
    }

    fn read_batches(&mut self) -> Result<()> {
        let record = &self.run.record;
        let numbers = record.batch_numbers()?;
        self.next_batch = numbers.last().map_or(0, |last| last + 1);
        self.batches =
            numbers.iter().filter_map(|&number| record.batch(number).transpose()).try_collect()?;
        self.entries = vec![None; self.tasks.len()];
        for (index, batch) in self.batches.iter().enumerate() {
            for (position, task) in (0..).zip(batch.header.tasks.iter()) {
                let Some(entry) = self.entries.get_mut(task as usize) else { break };
                let array_index = self.run.job.array_index(task).unwrap_or(position);
                *entry = Some(BatchEntry { batch: index, array_index });
            }
        }
        Ok(())
    }

    fn update_tasks(&mut self) -> Result<()> {
        let unsettled = self.read_record(&FinishedJobs::default())?;
        let queue = scheduler::query_jobs(&self.queued_tasks(&unsettled).collect_vec());
        self.settle(unsettled, &queue)
    }

    /// Reads a job as far as its record tells. [`Self::settle`] completes it.
    pub(super) fn read_without_scheduler(run: &'a JobRun) -> Result<(Self, Unsettled)> {
        let mut status = Self::unread(run);
        status.read_batches()?;
        // The scheduler is not asked about an owner's allocation either, so its heartbeat decides.
        let finished_jobs = FinishedJobs::default();
        for job in status.batches.iter().filter_map(|batch| batch.header.owner.job.clone()) {
            finished_jobs.get_or_compute(job, || false);
        }
        let unsettled = status.read_record(&finished_jobs)?;
        Ok((status, unsettled))
    }

    /// Returns `None` if it would take the scheduler, or a look at a process, to tell a task's state.
    pub(crate) fn if_settled_on_record(run: &'a JobRun) -> Result<Option<Self>> {
        let (status, unsettled) = Self::read_without_scheduler(run)?;
        Ok(unsettled.entries.is_empty().then_some(status))
    }

    fn read_record(&mut self, finished_jobs: &FinishedJobs) -> Result<Unsettled> {
        let mut tasks =
            self.tasks.iter().map(|task| task.outcome.state != State::Succeeded).collect_vec();
        self.read_tasks(&mut tasks, &|_, _| Holder::Unknown)?;
        let entries = self.entries.iter().zip(&tasks).filter(|(_, is_unsettled)| **is_unsettled);
        let entries = entries.filter_map(|(entry, _)| *entry).collect_vec();
        let mut has_live_owner = vec![false; self.batches.len()];
        for index in entries.iter().map(|entry| entry.batch).unique() {
            has_live_owner[index] = self.has_live_owner(&self.batches[index], finished_jobs);
        }
        Ok(Unsettled { tasks, entries, has_live_owner })
    }

    /// Returns the jobs and the array indices that the scheduler must be asked about.
    pub(super) fn queued_tasks(
        &self,
        unsettled: &Unsettled,
    ) -> impl Iterator<Item = (&QueuedJob, u32)> {
        let job_of = |it: &BatchEntry| Some((self.batches[it.batch].job.as_ref()?, it.array_index));
        unsettled.entries.iter().filter_map(job_of)
    }

    pub(super) fn settle(
        &mut self,
        unsettled: Unsettled,
        answer: &scheduler::Result<Queue>,
    ) -> Result<()> {
        let Unsettled { tasks: mut unsettled, entries, has_live_owner } = unsettled;
        self.scheduler_warning = answer.as_ref().err().map(scheduler_silent);
        if entries.is_empty() {
            return Ok(());
        }
        let queue = answer.as_ref().ok();
        // The record is read again, since a task may have ended before its holder was found gone.
        self.read_tasks(&mut unsettled, &|batch, entry| match (&batch.job, &queue) {
            (Some(job), Some(queue)) => {
                queue.state(job, entry.array_index).map_or(Holder::ForgottenJob, Holder::Job)
            }
            (Some(_), None) => Holder::Unknown,
            (None, _) if has_live_owner[entry.batch] => Holder::LiveProcess,
            (None, _) => Holder::DeadProcess,
        })
    }

    /// Returns whether a process is still running or submitting the batch.
    fn has_live_owner(&self, batch: &Batch, finished_jobs: &FinishedJobs) -> bool {
        // A `submit` that has just exited has queued the batch since it was read.
        let is_queued_by_now =
            || matches!(self.run.record.batch(batch.number), Ok(Some(Batch { job: Some(_), .. })));
        batch.job.is_none()
            && batch.closed.is_none()
            && (owner::is_alive(batch, finished_jobs) || is_queued_by_now())
    }

    /// Reads the tasks that are marked `unsettled`, and unmarks those that the record settles.
    fn read_tasks<'h>(
        &mut self,
        unsettled: &mut [bool],
        holder_of: &(dyn Fn(&Batch, BatchEntry) -> Holder<'h> + Sync),
    ) -> Result<()> {
        let attempt_counts = self.run.record.attempt_counts(self.tasks.len() as u32)?;
        let reader = TaskReader::new(self.run, &self.batches);
        let mut due = self.tasks.iter_mut().zip(unsettled).filter(|(_, it)| **it).collect_vec();
        for_each_task(&mut due, |(task, is_unsettled)| {
            let Some(entry) = self.entries[task.index as usize] else {
                task.outcome = Cause::NeverAssigned.into();
                **is_unsettled = false;
                return Ok(());
            };
            let batch = &self.batches[entry.batch];
            task.attempts = attempt_counts[task.index as usize];
            task.job = batch.job.as_ref().map(|job| scheduler::task_id(job, entry.array_index));
            let holder = holder_of(batch, entry);
            **is_unsettled = !reader.read(task, batch, holder)?;
            Ok(())
        })
    }

    /// Returns some of the tasks.
    pub fn chosen(&self, tasks: &TaskList) -> Cow<'_, [TaskStatus]> {
        if tasks.len() == self.tasks.len() {
            return Cow::Borrowed(&self.tasks);
        }
        tasks.iter().map(|task| self.tasks[task as usize].clone()).collect()
    }

    /// Returns what the last `resume` has changed.
    pub fn overrides(&self) -> JobOverrides {
        self.latest_batch_of_user().map(|batch| batch.header.overrides.clone()).unwrap_or_default()
    }

    /// Returns the nodes that have failed a preflight check since the last `resume`.
    pub fn failed_nodes(&self) -> HostList {
        let since = self.latest_batch_of_user().map_or(0, |batch| batch.number);
        self.run.record.nodes_failed_since(since)
    }

    fn latest_batch_of_user(&self) -> Option<&Batch> {
        self.batches.iter().rfind(|batch| !batch.header.is_continuation())
    }

    /// Returns the tasks that have ended without success.
    pub fn tasks_without_success(&self) -> TaskList {
        let is_due = |state: State| state.is_final() && state != State::Succeeded;
        self.tasks.iter().filter(|task| is_due(task.outcome.state)).map(|task| task.index).collect()
    }

    /// Returns whether the latest batch was meant for a scheduler.
    pub fn was_submitted(&self) -> bool {
        let latest = self.batches.iter().rfind(|batch| !batch.header.tasks.is_empty());
        latest.is_some_and(|batch| batch.header.shape.is_some())
    }

    /// Returns the batches that have a pending or running task, the oldest first.
    pub(crate) fn active_batches(&self) -> Vec<&Batch> {
        self.active_tasks(|_| true).into_iter().map(|active| active.batch).collect()
    }

    /// Groups the chosen tasks that are pending or running by their batches, the oldest first.
    pub(crate) fn active_tasks(&self, is_chosen: impl Fn(u32) -> bool) -> Vec<ActiveTasks<'_>> {
        let mut groups = BTreeMap::new();
        for task in
            self.tasks.iter().filter(|it| !it.outcome.state.is_final() && is_chosen(it.index))
        {
            let Some(entry) = self.entries[task.index as usize] else { continue };
            let batch = &self.batches[entry.batch];
            let group = groups.entry(entry.batch).or_insert_with(|| ActiveTasks {
                batch,
                tasks: TaskList::default(),
                array_indices: Vec::new(),
            });
            group.tasks.push(task.index);
            group.array_indices.push(entry.array_index);
        }
        groups.into_values().collect()
    }
}

/// Some tasks of one batch that are pending or running.
pub(crate) struct ActiveTasks<'a> {
    pub batch: &'a Batch,
    pub tasks: TaskList,
    pub array_indices: Vec<u32>,
}

fn scheduler_silent(error: &scheduler::Error) -> Finding {
    let advice = "The states come from the record alone, so a task that is shown as running or \
                  pending may have ended. Try again later.";
    Finding::new(Severity::Warning, Code::SchedulerSilent, Entity::Scheduler, error, advice)
}
