//! Hands tasks to a scheduler, as job arrays.

use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::scheduler::{
    self, BatchScript, CancelMode, Cluster, JobArray, Scheduler, Throttle,
};
use rankwise_jobs::{Job, launcher};
use rankwise_linux::umask;
use rankwise_model::hardware::HostList;
use rankwise_model::job::{BatchEvent, QueuedJob, TaskList};
use rankwise_process::own_program;
use rankwise_record::JobRecord;

use crate::error::{Error, Result};
use crate::job_run::{JobRun, write_file};
use crate::login::submission::{NewBatch, Submission};
use crate::status::owner::{self, Heartbeat};
use crate::subcommands::TASK_COMMAND;

/// Tasks that are ready to be submitted. Each of their arrays becomes one batch of the record.
pub struct Submitter {
    scheduler: &'static dyn Scheduler,
    cluster: Cluster,
    arrays: Vec<JobArray>,
    used_attempts: u32,
}

pub(crate) fn read_cluster(scheduler: &dyn Scheduler) -> Result<Cluster> {
    scheduler.cluster().map_err(|error| match error {
        scheduler::Error::Missing(_) => {
            Error::Refused(format!("{error}. To run a job on this machine, use rankwise run."))
        }
        other => other.into(),
    })
}

impl Submitter {
    /// Completes a new job with the GPUs of the cluster's nodes, if it takes them all. Also refuses a
    /// job whose tasks share a metric's file.
    pub fn fit(job: &mut Job) -> Result<()> {
        job.check_metric_files_differ().map_err(Error::Refused)?;
        if !job.takes_all_gpus() {
            return Ok(());
        }
        let cluster = scheduler::choose(job.scheduler).cluster().unwrap_or_default();
        let gpus = cluster.gpus_of_whole_node(&job.task(0).resources()).map_err(|counts| {
            Error::Refused(format!(
                "the job takes all GPUs of its nodes, but those may have {} GPUs. Choose with \
                 gpus-per-node.",
                counts.iter().join(" or ")
            ))
        })?;
        job.set_gpus_per_node(gpus, None);
        Ok(())
    }

    /// Prepares the tasks for a dry run, which works on a machine without a scheduler too.
    pub fn preview(job: &Job, tasks: &TaskList) -> Self {
        let scheduler = scheduler::choose(job.scheduler);
        let mut cluster = scheduler.cluster().unwrap_or_default();
        if job.names_nodes() {
            cluster.nodes = scheduler.nodes().unwrap_or_default();
        }
        Self::new(scheduler, cluster, job, tasks)
    }

    /// Prepares the tasks, and fails if the scheduler would refuse any, so that none is queued then.
    pub fn check(job: &Job, tasks: &TaskList) -> Result<Self> {
        let scheduler = scheduler::choose(job.scheduler);
        let mut cluster = read_cluster(scheduler)?;
        if job.names_nodes() {
            cluster.nodes = scheduler.nodes()?;
        }
        let submitter = Self::new(scheduler, cluster, job, tasks);
        submitter.check_node_names()?;
        let runnable = submitter.arrays.iter().filter(|it| submitter.check_node_state(it).is_ok());
        // With a task for each node, one task shows whether the job can run at all.
        let limit = if job.names_nodes() { 1 } else { usize::MAX };
        for array in runnable.unique_by(|array| &array.resources).take(limit) {
            submitter.check_array(job, array)?;
        }
        Ok(submitter)
    }

    fn new(
        scheduler: &'static dyn Scheduler,
        cluster: Cluster,
        job: &Job,
        tasks: &TaskList,
    ) -> Self {
        let arrays = scheduler::arrays(job, tasks, &cluster);
        Self { scheduler, cluster, arrays, used_attempts: 0 }
    }

    fn check_node_names(&self) -> Result<()> {
        let nodes = &self.cluster.nodes;
        let names = self.arrays.iter().filter_map(|array| array.resources.node_name.clone());
        let unknown: HostList = names.filter(|name| !nodes.contains_key(name)).collect();
        // A site may hide all of its nodes.
        if nodes.is_empty() || unknown.0.is_empty() {
            return Ok(());
        }
        let kind = self.scheduler.info().kind;
        Err(Error::Refused(format!("{kind} has no node named {unknown}, so nothing was submitted")))
    }

    /// Fails if the array names a node for which its job would wait forever.
    fn check_node_state(&self, array: &JobArray) -> Result<()> {
        if let Some(name) = &array.resources.node_name
            && let Some(node) = self.cluster.nodes.get(name)
            && let Some(state) = &node.unavailable_state
        {
            return Err(Error::Failed(format!("{name} is {state}")));
        }
        Ok(())
    }

    fn check_array(&self, job: &Job, array: &JobArray) -> Result<()> {
        let task = array.tasks.iter().next().unwrap_or(0);
        if let Some(time) = array.resources.time {
            job.check_margins(time)
                .map_err(|why| Error::Refused(format!("in task {task}, {why}")))?;
        }
        let info = self.scheduler.info();
        launcher::check_supported(job, info).map_err(|error| Error::Refused(error.to_string()))?;
        let script = batch_script(job, array, Path::new("/"), 0, &[]);
        self.scheduler.validate(&script).map_err(|error| {
            let kind = info.kind;
            Error::Refused(format!(
                "{kind} would refuse task {task}, so nothing was submitted: {error}"
            ))
        })
    }

    /// Marks the tasks as having used this many of their attempts already.
    pub(crate) fn continuing(self, used_attempts: u32) -> Self {
        Self { used_attempts, ..self }
    }

    /// Renders the batch scripts as they would be for a run in `run_dir`, with made-up job ids.
    pub fn scripts(&self, job: &Job, run_dir: &Path) -> Vec<String> {
        let mut throttle = Throttle::new(job.at_once);
        let mut scripts = Vec::new();
        for (batch, array) in (0..).zip(&self.arrays) {
            let dependencies = throttle.dependencies(array.tasks.len());
            throttle.add(array.tasks.len(), &format!("JOB{batch}"));
            scripts.push(self.scheduler.render(&batch_script(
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
        let batches = self.arrays.iter().map(|array| NewBatch {
            tasks: array.tasks.clone(),
            shape: Some(array.shape),
            limit_s: array.resources.time.map(|time| time.duration().as_secs()),
            used_attempts: self.used_attempts,
        });
        Submission::open(run, first_batch, batches)
    }

    /// Queues the arrays in order, and calls `on_result` with each one's job.
    ///
    /// If the scheduler refuses an array, as at a limit on queued jobs, the earlier ones stay queued and
    /// `resume` submits the rest. But an array for one named node is only skipped, and `on_result` gets
    /// the reason.
    pub fn submit(
        &self,
        mut submission: Submission,
        mut on_result: impl FnMut(&JobArray, std::result::Result<&QueuedJob, &str>),
    ) -> Result<()> {
        let JobRun { record, job } = submission.run;
        let mut throttle = Throttle::new(job.at_once);
        for array in &self.arrays {
            let batch = submission.batches.start;
            let dependencies = throttle.dependencies(array.tasks.len());
            let script = batch_script(job, array, record.directory(), batch, &dependencies);
            match self.queue(record, batch, &script).map_err(|error| error.to_string()) {
                Ok(queued) => {
                    submission.batches.start += 1;
                    throttle.add(array.tasks.len(), &queued.id);
                    on_result(array, Ok(&queued));
                }
                Err(why) if array.resources.node_name.is_some() && !record.is_cancelled(batch) => {
                    submission.close_next(&why);
                    on_result(array, Err(&why));
                }
                Err(why) => return Err(submission.abort(Error::Failed(why))),
            }
        }
        Ok(())
    }

    /// Queues one batch, and records its job.
    fn queue(&self, record: &JobRecord, batch: u32, script: &BatchScript) -> Result<QueuedJob> {
        if record.is_cancelled(batch) {
            return Err(Error::Failed("the run was cancelled".to_owned()));
        }
        self.check_node_state(script.array)?;
        let file = record.script(batch);
        write_file(&file, record.mode()?, &self.scheduler.render(script))?;
        // A job that starts before its id is recorded waits for as long as it sees this heartbeat.
        let _heartbeat =
            Heartbeat::start(record, batch..batch + 1, owner::SUBMIT_HEARTBEAT_INTERVAL)?;
        let queued = self.scheduler.submit(script, &file, &self.cluster).map_err(|error| {
            let kind = self.scheduler.info().kind;
            Error::Failed(format!("{kind} did not accept the job: {error}"))
        })?;
        log::debug!("batch {batch} is queued as {queued:?}");
        if let Err(error) = record.append_batch_event(batch, &BatchEvent::Queued(queued.clone())) {
            // Later commands could neither follow nor cancel a job that is not recorded.
            let _ = self.scheduler.cancel(&[&queued], CancelMode::Immediate);
            return Err(error.into());
        }
        Ok(queued)
    }
}

fn batch_script<'a>(
    job: &'a Job,
    array: &'a JobArray,
    run_dir: &'a Path,
    batch: u32,
    dependencies: &'a [String],
) -> BatchScript<'a> {
    let task_argv = [own_program(), TASK_COMMAND, &run_dir.to_string_lossy(), &batch.to_string()]
        .map(str::to_owned)
        .into();
    let log_path = JobRecord::scheduler_log;
    BatchScript { job, array, run_dir, log_path, task_argv, dependencies, umask: umask() }
}
