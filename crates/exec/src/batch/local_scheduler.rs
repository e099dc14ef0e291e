//! Runs tasks on this machine or in this allocation, as many at once as can have cores and GPUs of
//! their own.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::{Job, Resources};
use rankwise_model::finding::Finding;
use rankwise_model::job::TaskList;
use rankwise_model::stacks::Hang;

use super::attempt::{FinishedAttempt, run_attempt};
use super::backend::Backend;
use super::context::{Context, PendingTask};
use super::resource_request::ResourceRequest;
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::login::submission::{NewBatch, Submission};
use crate::runs::listing::summarize_if_ended;
use crate::script::here::run_here;

/// The record is checked this often for a request from `rankwise cancel`.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub enum RunEvent {
    Finished(Box<FinishedAttempt>),
    /// The running tasks are being stopped, and their output is being saved.
    Stopping,
    /// The ranks of a user's batch script hang. They print nothing about that themselves.
    Hung(Box<Hang>),
}

pub struct LocalScheduler {
    backend: Backend,
    requests: HashMap<Resources, ResourceRequest>,
    /// Warnings about what the job asks for and this machine lacks.
    pub shortages: Vec<Finding>,
}

impl LocalScheduler {
    /// Fits the job's tasks to the resources here. A job that takes all GPUs gets their number.
    pub fn new(job: &mut Job) -> Result<Self> {
        if job.names_nodes() {
            return Err(Error::Refused(
                "the job has a node-name, and only a scheduler can place a task on a named node. \
                 Use rankwise submit."
                    .to_owned(),
            ));
        }
        if job.takes_all_gpus() {
            let backend = Backend::find(job, 1)?;
            job.set_gpus_per_node(backend.min_capacity().gpus, Some(backend.nodes().len() as u32));
        }
        let kinds = job.representatives().map(|task| task.resources()).unique().collect_vec();
        let max_ranks = kinds.iter().map(Resources::rank_count).max().unwrap_or(1);
        let backend = Backend::find(job, max_ranks)?;
        if backend.allocation().is_some() {
            job.check_gpus_are_whole().map_err(Error::Refused)?;
            job.check_swept_launcher_options().map_err(Error::Refused)?;
        }
        let mut shapes = HashMap::new();
        for resources in &kinds {
            shapes.insert(resources, backend.shape(resources)?);
        }
        let fullest_node = job.fullest_node_of_rank_sweep(|resources| shapes[resources]);
        let mut requests = HashMap::new();
        let mut shortages = Vec::new();
        for resources in &kinds {
            let request = backend.request(job, resources, shapes[resources], fullest_node);
            shortages.extend(backend.shortage(request.shape));
            requests.insert(resources.clone(), backend.trim(request));
        }
        let shortages = shortages.into_iter().unique_by(|finding| finding.code).collect();
        Ok(Self { backend, requests, shortages })
    }

    /// Refuses a new job whose tasks would run side by side here and share a metric's file.
    pub fn check(&self, job: &Job) -> Result<()> {
        if self.requests.values().all(|request| request.runs_alone()) {
            return Ok(());
        }
        job.check_metric_files_differ().map_err(Error::Refused)
    }

    /// Claims the tasks in the record, as the batch with this number.
    pub fn open<'a>(run: &'a JobRun, batch: u32, tasks: &TaskList) -> Result<Submission<'a>> {
        Submission::open(run, batch, [NewBatch { tasks: tasks.clone(), ..NewBatch::default() }])
    }

    /// Runs the tasks, and returns the signal that stopped the run, if one did.
    pub fn run(
        &self,
        mut submission: Submission,
        tasks: &TaskList,
        echoes_output: bool,
        on_event: &mut dyn FnMut(RunEvent),
    ) -> Result<Option<i32>> {
        let run = submission.run;
        if let Some(script) = &run.job.script {
            return run_here(submission, script, tasks, echoes_output, on_event);
        }
        let context = Context::new(run, submission.batches.start, &self.backend)?;
        let context = Context { echoes_output, ..context };
        let pending = tasks.iter().map(|index| {
            let resources = run.job.task(index).resources();
            let limit = resources.time.map(|time| time.duration());
            PendingTask { index, request: self.requests[&resources], limit, used_attempts: 0 }
        });
        let result = run_tasks(&context, pending, on_event);
        let cause = context.control.drain_cause();
        submission.close(&cause.map_or("the run ended".to_owned(), |cause| cause.to_string()));
        summarize_if_ended(run);
        result.map(|()| context.control.terminating_signal())
    }
}

/// Runs each attempt on a thread of its own, as soon as it gets its slots.
pub(crate) fn run_tasks(
    context: &Context,
    tasks: impl Iterator<Item = PendingTask>,
    on_event: &mut dyn FnMut(RunEvent),
) -> Result<()> {
    let Context { run, batch, backend, control, .. } = context;
    let max_running = run.job.at_once.map_or(usize::MAX, |at_once| at_once.get() as usize);
    let (sender, results) = mpsc::channel();
    let mut new_tasks = tasks.peekable();
    let mut continued_tasks = VecDeque::new();
    let mut slots = backend.slots();
    let mut running = 0;
    let mut record_error = None;
    let mut is_stopping = false;
    thread::scope(|scope| {
        loop {
            control.read_cancel_requests(&run.record, *batch);
            continued_tasks.retain(|task: &PendingTask| !control.is_cancelled(task.index));
            while running < max_running && control.drain_cause().is_none() && record_error.is_none()
            {
                while new_tasks.next_if(|task| control.is_cancelled(task.index)).is_some() {}
                let Some(&task) = continued_tasks.front().or(new_tasks.peek()) else { break };
                let Some(taken) = slots.take(task.request) else { break };
                if continued_tasks.pop_front().is_none() {
                    new_tasks.next();
                }
                let sender = sender.clone();
                scope.spawn(move || {
                    let result = run_attempt(context, task, &backend.assign(task.request, &taken));
                    sender.send((result, task, taken)).expect("the receiver outlives the threads");
                });
                running += 1;
            }
            if running == 0 {
                return record_error.map_or(Ok(()), Err);
            }
            if control.stop_cause().is_some() && !is_stopping {
                is_stopping = true;
                on_event(RunEvent::Stopping);
            }
            let Ok((result, task, taken)) = results.recv_timeout(CANCEL_POLL_INTERVAL) else {
                continue;
            };
            running -= 1;
            slots.release(&taken);
            match result {
                Ok(finished) => {
                    let failed = finished.failed_nodes().into_iter().flat_map(|nodes| &nodes.0);
                    for node in failed.filter_map(|name| backend.position_of(name)) {
                        slots.avoid(node);
                    }
                    if finished.is_continued && !context.is_batch_job {
                        let used_attempts = task.used_attempts + 1;
                        continued_tasks.push_back(PendingTask { used_attempts, ..task });
                    }
                    on_event(RunEvent::Finished(Box::new(finished)));
                }
                // The running attempts can still end well, but a new one could not be recorded.
                Err(error) => record_error = Some(error),
            }
        }
    })
}
