//! How a run stands. The record is read first, and the scheduler asked only about what is open.

use std::ops::RangeBounds;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, Queue};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{Batch, Cause, JobOverrides, State, TaskList, TaskStatus};

use super::task_state::{Holder, is_settled, task_state};
use super::{history, owner};
use crate::error::Result;
use crate::job_run::JobRun;

/// The scheduler's manual asks not to be called in a loop, so the pauses grow up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// Enough to hide a network file system's latency.
const READERS: usize = 8;

pub struct JobStatus<'a> {
    pub run: &'a JobRun,
    pub tasks: Vec<TaskStatus>,
    /// Empty if the states are certain.
    pub findings: Vec<Finding>,
    /// The number for a new batch.
    pub next_batch: u32,
    batches: Vec<Batch>,
    /// For each task, the latest batch that has it, by its place in `batches`, and its position there.
    seats: Vec<Option<(u32, u32)>>,
}

impl<'a> JobStatus<'a> {
    pub fn take(run: &'a JobRun) -> Result<Self> {
        Self::after(run, Vec::new())
    }

    /// Tasks that had succeeded in `earlier` are not read again.
    fn after(run: &'a JobRun, mut earlier: Vec<TaskStatus>) -> Result<Self> {
        loop {
            let survey = Self::once(run, earlier)?;
            // A task whose job was found over may have handed itself to a new one meanwhile.
            if run.job.attempts() == 1
                || run.record.batch_numbers()?.last() < Some(&survey.next_batch)
            {
                return Ok(survey);
            }
            earlier = survey.tasks;
        }
    }

    fn once(run: &'a JobRun, earlier: Vec<TaskStatus>) -> Result<Self> {
        let count = run.job.task_count();
        let numbers = run.record.batch_numbers()?;
        let batches: Vec<_> = numbers
            .iter()
            .filter_map(|&number| run.record.batch(number).transpose())
            .try_collect()?;
        let mut seats = vec![None; count as usize];
        for (place, batch) in (0..).zip(&batches) {
            let tasks = (0..).zip(batch.header.tasks.iter().take_while(|&task| task < count));
            tasks.for_each(|(position, task)| seats[task as usize] = Some((place, position)));
        }
        let blank = |index| TaskStatus {
            index,
            outcome: State::Pending.into(),
            attempts: 0,
            job: None,
            latest: None,
            kept_scratch: Vec::new(),
        };
        let tasks = if earlier.is_empty() { (0..count).map(blank).collect() } else { earlier };
        let next_batch = numbers.last().map_or(0, |last| last + 1);
        let mut survey = Self { run, tasks, findings: Vec::new(), next_batch, batches, seats };

        let mut open =
            survey.tasks.iter().map(|task| task.outcome.state != State::Succeeded).collect_vec();
        survey.read(&mut open, &|_, _| Holder::Unknown)?;
        if open.contains(&true) {
            let (queue, owners_live) = survey.ask(&open);
            let batches = survey.batches.clone();
            // Read again, since a task may have ended before its job or process was found gone.
            survey.read(&mut open, &|place, position| match (&batches[place].job, &queue) {
                (Some(job), Some(queue)) => {
                    queue.state(job, position).map_or(Holder::ForgottenJob, Holder::Job)
                }
                (Some(_), None) => Holder::Unknown,
                (None, _) if owners_live[place] => Holder::LiveProcess,
                (None, _) => Holder::DeadProcess,
            })?;
        }
        Ok(survey)
    }

    /// The scheduler's answer, and for each batch whether a process still works on it.
    fn ask(&mut self, open: &[bool]) -> (Option<Queue>, Vec<bool>) {
        let seats =
            || self.seats.iter().zip(open).filter_map(|(seat, &is_open)| seat.filter(|_| is_open));
        let mut owners_live = vec![false; self.batches.len()];
        for place in seats().map(|(place, _)| place as usize).unique() {
            let batch = &self.batches[place];
            // A submit that has just ended did hand the batch on.
            let has_changed = || {
                self.run
                    .record
                    .batch(batch.number)
                    .is_ok_and(|now| now.is_some_and(|now| now.job.is_some()))
            };
            owners_live[place] = batch.job.is_none()
                && batch.closed.is_none()
                && (owner::lives(batch) || has_changed());
        }
        let wanted = seats().filter_map(|(place, position)| {
            Some((self.batches[place as usize].job.as_ref()?, position))
        });
        let queue = scheduler::query_jobs(&wanted.collect_vec()).inspect_err(|error| {
            let advice = "The states are the record's; a task that it has as running or pending may be over.";
            self.findings.push(Finding::new(Severity::Warning, Code::SchedulerSilent, "the scheduler", error, advice));
        });
        (queue.ok(), owners_live)
    }

    /// Judges the tasks that are `open`, and leaves open those that the record alone cannot settle.
    fn read<'h>(
        &mut self,
        open: &mut [bool],
        holder: &(dyn Fn(usize, u32) -> Holder<'h> + Sync),
    ) -> Result<()> {
        let Self { run, tasks, batches, seats, .. } = self;
        let (run, batches, seats) = (*run, &*batches, &*seats);
        let counts = &run.record.attempt_counts(tasks.len() as u32)?;
        let versions = history::SharedVersions::default();
        let read = |task: &mut TaskStatus| {
            let index = task.index as usize;
            let Some((place, position)) = seats[index] else {
                task.outcome = Cause::NeverAssigned.into();
                return Ok(false);
            };
            let batch = &batches[place as usize];
            let attempts = run.record.attempts(task.index, counts[index])?;
            let latest = attempts.last().filter(|attempt| {
                attempt.start.as_ref().is_some_and(|start| start.batch >= batch.number)
            });
            let outcome = task_state(batch, latest, holder(place as usize, position));
            let is_open = !is_settled(batch, latest);
            let has_begun = latest.is_some() && outcome.state != State::Pending;
            let over = counts[index]
                - u32::from(
                    outcome.state == State::Running
                        && latest.is_some_and(|attempt| attempt.end.is_none()),
                );
            let staged = (1..=over).filter(|_| run.job.stage.is_some());
            *task = TaskStatus {
                index: task.index,
                attempts: counts[index],
                job: batch.job.as_ref().map(|job| scheduler::task_id(job, position)),
                latest: has_begun
                    .then(|| history::progress(&run.job, attempts, &versions))
                    .flatten()
                    .map(Box::new),
                kept_scratch: staged
                    .map(|number| run.record.attempt(task.index, number).leftover_scratch())
                    .flatten_ok()
                    .try_collect()?,
                outcome,
            };
            Result::Ok(is_open)
        };
        let share = tasks.len().div_ceil(READERS).max(64);
        thread::scope(|scope| {
            let reader = |(tasks, open): (&mut [TaskStatus], &mut [bool])| {
                let mut pairs = tasks.iter_mut().zip(open).filter(|(_, is_open)| **is_open);
                pairs.try_for_each(|(task, is_open)| read(task).map(|still| *is_open = still))
            };
            let parts = tasks.chunks_mut(share).zip(open.chunks_mut(share));
            let readers = parts.map(|part| scope.spawn(move || reader(part))).collect_vec();
            readers
                .into_iter()
                .try_for_each(|reader| reader.join().expect("a reader does not panic"))
        })
    }

    /// Those of them that are pending or running.
    fn unfinished(
        &self,
        wanted: &impl RangeBounds<u32>,
    ) -> impl DoubleEndedIterator<Item = &TaskStatus> {
        self.tasks
            .iter()
            .filter(|task| wanted.contains(&task.index) && !task.outcome.state.is_final())
    }

    /// What the last `resume` changed.
    pub fn amendments(&self) -> JobOverrides {
        let is_resume = |batch: &&Batch| batch.header.used_attempts == 0;
        self.batches
            .iter()
            .rfind(is_resume)
            .map(|batch| batch.header.overrides.clone())
            .unwrap_or_default()
    }

    /// Those that are over and did not succeed.
    pub fn to_resume(&self) -> TaskList {
        let is_due = |state: State| state.is_final() && state != State::Succeeded;
        self.tasks.iter().filter(|task| is_due(task.outcome.state)).map(|task| task.index).collect()
    }

    pub fn was_submitted(&self) -> bool {
        self.batches.last().is_some_and(|batch| batch.header.shape.is_some())
    }

    pub(crate) fn active_batches(&self) -> Vec<&Batch> {
        let active =
            self.tasks.iter().zip(&self.seats).filter(|(task, _)| !task.outcome.state.is_final());
        let places = active.filter_map(|(_, seat)| Some(seat.as_ref()?.0)).unique().sorted();
        places.map(|place| &self.batches[place as usize]).collect()
    }

    /// Until none of the `wanted` tasks is pending or running. `on_waiting` hears of each survey before the last.
    pub fn wait(
        run: &'a JobRun,
        wanted: impl RangeBounds<u32>,
        mut on_waiting: impl FnMut(&Self),
    ) -> Result<Self> {
        let (mut survey, mut pause) = (Self::take(run)?, SHORTEST_PAUSE);
        let mut is_confirmed = false;
        loop {
            // A network file system may show a task's last lines later than Slurm shows its end.
            let is_doubtful =
                |task: &TaskStatus| task.outcome.state == State::Lost && task.job.is_some();
            if survey.unfinished(&wanted).next().is_none()
                && (std::mem::replace(&mut is_confirmed, true)
                    || !survey.tasks.iter().any(is_doubtful))
            {
                return Ok(survey);
            }
            on_waiting(&survey);
            let (start, had_all_ended) = (Instant::now(), survey.have_all_ended(&wanted));
            pause = loop {
                thread::sleep(
                    (pause / 8).clamp(Duration::from_millis(100), Duration::from_secs(2)),
                );
                if !had_all_ended && survey.have_all_ended(&wanted) {
                    break SHORTEST_PAUSE;
                } else if start.elapsed() >= pause {
                    break (pause * 3 / 2).min(LONGEST_PAUSE);
                }
            };
            survey = Self::after(run, survey.tasks)?;
        }
    }

    /// Whether the record has an end for every task that was pending or running. It mostly reads
    /// one file, and costs the scheduler nothing.
    fn have_all_ended(&self, wanted: &impl RangeBounds<u32>) -> bool {
        self.unfinished(wanted).rev().all(|task| {
            self.run
                .record
                .attempt(task.index, task.attempt())
                .read()
                .is_ok_and(|attempt| attempt.end.is_some())
        })
    }
}
