//! Hands tasks to a scheduler, as job arrays.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::Job;
use rankwise_jobs::scheduler::{
    self, Accepted, BatchScript, CancelMode, Cluster, JobArray, RequestKind, Throttle, UnknownGpus,
};
use rankwise_model::job::{BatchEvent, QueuedJob, TaskList};
use rankwise_record::JobRecord;

use super::layout::{Layout, read_cluster};
use super::most_cost::MostCost;
use super::script::batch_script;
use super::submission::{Continuation, NewBatch, Submission};
use super::trial::Trial;
use crate::error::{Error, Result};
use crate::job_run::{JobRun, write_file};
use crate::status::owner::{self, Heartbeat};

/// Tasks that are ready to be submitted. Each of their arrays becomes one batch of the record.
pub struct Submitter {
    layout: Layout,
    continuation: Continuation,
    /// The ids of jobs that must end before any of these tasks starts.
    earlier_jobs: Vec<String>,
}

pub enum SubmitEvent<'a> {
    Queued(&'a JobArray, &'a QueuedJob),
    /// The task for one named node was not submitted, for this reason.
    Skipped(&'a str),
    /// The scheduler has printed this line for the first time.
    Message(&'a str),
}

/// Completes a new job with the GPUs of the cluster's nodes, if it takes them all.
pub(super) fn take_all_gpus(job: &mut Job, cluster: &Cluster) -> Result<()> {
    if !job.takes_all_gpus() {
        return Ok(());
    }
    let gpus = cluster.gpus_of_whole_node(&job.task(0).resources()).map_err(|unknown| {
        let problem = match unknown {
            UnknownGpus::HiddenNodes => {
                "the scheduler does not show how many those have".to_owned()
            }
            UnknownGpus::OneOf(counts) => {
                format!("those may have {} GPUs", counts.iter().join(" or "))
            }
        };
        Error::Refused(format!(
            "the job takes all GPUs of its nodes, but {problem}. Choose with gpus-per-node."
        ))
    })?;
    job.set_gpus_per_node(gpus, None);
    Ok(())
}

fn check_new_job(job: &Job) -> Result<()> {
    job.check_metric_files_differ().map_err(Error::Refused)?;
    job.check_gpus_are_whole().map_err(Error::Refused)?;
    job.check_swept_launcher_options().map_err(Error::Refused)
}

impl Submitter {
    fn of(layout: Layout) -> Self {
        Self { layout, continuation: Continuation::default(), earlier_jobs: Vec::new() }
    }

    /// Prepares a new job for a dry run, which works on a machine without a scheduler too.
    pub fn preview(job: &mut Job, tasks: &TaskList) -> Result<Self> {
        check_new_job(job)?;
        let Ok(cluster) = scheduler::choose(job.scheduler).cluster(job, RequestKind::Batch) else {
            let layout = Layout::new(job, tasks, Cluster::unreachable(job));
            return Ok(Self::of(layout));
        };
        take_all_gpus(job, &cluster)?;
        let mut layout = Layout::new(job, tasks, cluster);
        if layout.guesses_node_size() {
            layout.note_unknown_node_size();
        }
        Ok(Self::of(layout))
    }

    /// Completes a new job, and prepares its tasks as [`Self::check`] does.
    pub fn check_new(job: &mut Job, tasks: &TaskList, run_dir: &Path) -> Result<Self> {
        check_new_job(job)?;
        let cluster = read_cluster(job, RequestKind::Batch)?;
        take_all_gpus(job, &cluster)?;
        Self::check_on(cluster, Trial { job, tasks, run_dir })
    }

    /// Prepares the tasks, and fails if the scheduler would refuse any, so that none is queued then.
    pub fn check(JobRun { job, record }: &JobRun, tasks: &TaskList) -> Result<Self> {
        let trial = Trial { job, tasks, run_dir: record.directory() };
        Self::check_on(read_cluster(job, RequestKind::Batch)?, trial)
    }

    fn check_on(cluster: Cluster, trial: Trial) -> Result<Self> {
        let mut layout = Layout::new(trial.job, trial.tasks, cluster);
        trial.check(&mut layout)?;
        Ok(Self::of(layout))
    }

    /// Returns sentences for the user about what had to be assumed or found out.
    pub fn notes(&self) -> &[String] {
        &self.layout.notes
    }

    pub fn most_cost(&self, job: &Job) -> MostCost {
        MostCost::of_arrays(job, &self.layout.arrays, &self.layout.cluster)
    }

    /// Tells whether the scheduler has found nodes for all tasks in its trials.
    pub(crate) fn has_found_nodes(&self) -> bool {
        !self.layout.may_wait_long
    }

    pub(crate) fn continuing(self, continuation: Continuation) -> Self {
        Self { continuation, ..self }
    }

    pub(crate) fn after_jobs(self, earlier_jobs: Vec<String>) -> Self {
        Self { earlier_jobs, ..self }
    }

    /// Renders the batch scripts as they would be for a run in `run_dir`, with made-up job ids.
    pub fn scripts(&self, job: &Job, run_dir: &Path) -> Vec<String> {
        let mut throttle = Throttle::new(job.at_once);
        let mut scripts = Vec::new();
        for (batch, array) in (0..).zip(&self.layout.arrays) {
            let dependencies = throttle.dependencies(array.tasks.len());
            throttle.add(array.tasks.len(), &format!("JOB{batch}"));
            scripts.push(self.layout.scheduler.render(&batch_script(
                job,
                array,
                run_dir,
                batch,
                &dependencies,
            )));
        }
        scripts
    }

    /// Claims the tasks in the record, as batches that are numbered from `first_batch`.
    pub fn open<'a>(&self, run: &'a JobRun, first_batch: u32) -> Result<Submission<'a>> {
        let batches = self.layout.arrays.iter().map(|array| NewBatch {
            tasks: array.tasks.clone(),
            shape: Some(array.shape),
            limit_s: array.resources.time.map(|time| time.duration().as_secs()),
            continuation: self.continuation,
        });
        Submission::open(run, first_batch, batches)
    }

    /// Queues the arrays in order.
    ///
    /// If the scheduler refuses an array, as at a limit on queued jobs, the earlier ones stay queued and
    /// `resume` submits the rest. But an array for one named node is only skipped.
    pub fn submit(&self, submission: Submission, on_event: impl FnMut(SubmitEvent)) -> Result<()> {
        let run = submission.run;
        let queued = self.queue_arrays(submission, on_event);
        // The runs that this one waits for may have succeeded meanwhile.
        queued.and(run.release_if_ready().map(drop))
    }

    fn queue_arrays(
        &self,
        mut submission: Submission,
        mut on_event: impl FnMut(SubmitEvent),
    ) -> Result<()> {
        let mut seen_messages = HashSet::new();
        let JobRun { record, job } = submission.run;
        let mut throttle = Throttle::new(job.at_once);
        for array in &self.layout.arrays {
            let batch = submission.batches.start;
            let mut dependencies = throttle.dependencies(array.tasks.len());
            dependencies.extend_from_slice(&self.earlier_jobs);
            let script = batch_script(job, array, record.directory(), batch, &dependencies);
            match self.queue(record, batch, &script).map_err(|error| error.to_string()) {
                Ok(Accepted { job: queued, messages }) => {
                    for message in messages.iter().filter(|&it| seen_messages.insert(it.clone())) {
                        on_event(SubmitEvent::Message(message));
                    }
                    submission.batches.start += 1;
                    throttle.add(array.tasks.len(), &queued.id);
                    on_event(SubmitEvent::Queued(array, &queued));
                }
                Err(why) if array.resources.node_name.is_some() && !record.is_cancelled(batch) => {
                    submission.close_next(&why);
                    on_event(SubmitEvent::Skipped(&why));
                }
                Err(why) => return Err(submission.abort(Error::Failed(why))),
            }
        }
        Ok(())
    }

    /// Queues one batch, and records its job.
    fn queue(&self, record: &JobRecord, batch: u32, script: &BatchScript) -> Result<Accepted> {
        if record.is_cancelled(batch) {
            return Err(Error::Failed("the run was cancelled".to_owned()));
        }
        if let Some(reason) = self.layout.unavailable_node(script.array) {
            return Err(Error::Failed(reason));
        }
        let file = record.script(batch);
        write_file(&file, record.mode()?, self.layout.scheduler.render(script))?;
        // A job that starts before its id is recorded waits for as long as it sees this heartbeat.
        let _heartbeat =
            Heartbeat::start(record, batch..batch + 1, owner::SUBMIT_HEARTBEAT_INTERVAL)?;
        let accepted =
            self.layout.scheduler.submit(script, &file, &self.layout.cluster).map_err(|error| {
                let kind = self.layout.scheduler.info().kind;
                Error::Failed(format!("{kind} did not accept the job: {error}"))
            })?;
        let queued = &accepted.job;
        log::debug!("batch {batch} is queued as {queued:?}");
        if let Err(error) = record.append_batch_event(batch, &BatchEvent::Queued(queued.clone())) {
            // Later commands could neither follow nor cancel a job that is not recorded.
            let _ = self.layout.scheduler.cancel(&[queued], CancelMode::Immediate);
            return Err(error.into());
        }
        Ok(accepted)
    }
}
