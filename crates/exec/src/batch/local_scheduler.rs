//! Runs tasks here and now, as many at once as can have cores and GPUs of their own.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rankwise_jobs::{Job, Resources};
use rankwise_model::finding::Finding;
use rankwise_model::job::{Cause, TaskList};

use super::attempt::lifecycle::{Finished, attempt};
use super::backend::Backend;
use super::context::{Context, PendingTask};
use super::resource_request::ResourceRequest;
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::login::submission::{Share, Submission};

/// How often the record is asked whether the batch has been cancelled.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub enum Event<'a> {
    Finished(&'a Finished),
    /// Running tasks are being stopped, and their output saved.
    Stopping,
}

/// How a job's tasks fit on what there is here.
pub struct Plan {
    backend: Backend,
    demands: HashMap<Resources, ResourceRequest>,
    /// What the job asks for and this machine lacks.
    pub shortages: Vec<Finding>,
}

impl Plan {
    /// It settles in `job` what that leaves to the place.
    pub fn new(job: &mut Job) -> Result<Self> {
        if job.names_nodes() {
            return Err(Error::Refused(
                "only a scheduler can give a task its node-name; use submit".to_owned(),
            ));
        }
        if job.takes_all_gpus() {
            let backend = Backend::find(job, 1)?;
            job.give_all_gpus(backend.nodes().len() as u32, backend.min_capacity().gpus);
        }
        let mut shapes: HashMap<_, _> =
            job.representatives().map(|task| (task.resources(), None)).collect();
        let backend =
            Backend::find(job, shapes.keys().map(Resources::rank_count).max().unwrap_or(1))?;
        for (wanted, shape) in &mut shapes {
            *shape = Some(backend.shape(wanted)?);
        }
        let fullest = job
            .fullest_node_of_rank_sweep(|wanted| shapes[wanted].expect("each has been given one"));
        let (mut demands, mut shortages) = (HashMap::new(), Vec::<Finding>::new());
        for (wanted, shape) in
            shapes.into_iter().filter_map(|(wanted, shape)| Some((wanted, shape?)))
        {
            let demand = backend.request(job, &wanted, shape, fullest);
            shortages.extend(
                backend
                    .shortage(demand.shape)
                    .filter(|new| shortages.iter().all(|old| old.code != new.code)),
            );
            demands.insert(wanted, backend.trim(demand));
        }
        Ok(Self { backend, demands, shortages })
    }

    /// Refuses a new job whose tasks would run side by side here and share a metric's file.
    pub fn check(&self, job: &Job) -> Result<()> {
        if self.demands.values().all(|demand| demand.runs_alone()) {
            return Ok(());
        }
        job.check_metric_files_differ().map_err(Error::Refused)
    }

    /// Takes the tasks on, as the batch of this number.
    pub fn open<'a>(
        &self,
        run: &'a JobRun,
        batch: u32,
        tasks: &TaskList,
    ) -> Result<Submission<'a>> {
        Submission::open(run, batch, [Share { tasks: tasks.clone(), ..Share::default() }])
    }

    /// Gives the signal that stopped it, if one did.
    pub fn drive(
        &self,
        mut round: Submission,
        tasks: &TaskList,
        echoes_output: bool,
        on: &mut dyn FnMut(Event),
    ) -> Result<Option<i32>> {
        let (run, batch) = (round.run, round.batches.start);
        let context = Context { echoes_output, ..Context::new(run, batch, &self.backend)? };
        let assignments = tasks.iter().map(|index| {
            let wanted = run.job.task(index).resources();
            PendingTask {
                index,
                request: self.demands[&wanted],
                limit: wanted.time.map(|time| time.duration()),
                used_attempts: 0,
            }
        });
        let driven = drive(&context, assignments, on);
        round.close(
            &context.control.closed().map_or("the run ended".to_owned(), |cause| cause.to_string()),
        );
        driven.map(|()| context.control.signal())
    }
}

pub(crate) fn drive(
    context: &Context,
    assignments: impl Iterator<Item = PendingTask>,
    on: &mut dyn FnMut(Event),
) -> Result<()> {
    let Context { run, batch, backend, control, .. } = context;
    let (mut fresh, mut again, mut seats) =
        (assignments.peekable(), VecDeque::new(), backend.slots());
    let most = run.job.at_once.map_or(usize::MAX, |most| most.get() as usize);
    let ((sender, results), mut running) = (mpsc::channel(), 0);
    let (mut failure, mut is_stopping) = (None, false);
    thread::scope(|scope| {
        loop {
            if run.record.is_cancelled(*batch) {
                control.stop(Cause::CancelCommand);
            }
            while running < most
                && control.closed().is_none()
                && failure.is_none()
                && let Some(&next) = again.front().or(fresh.peek())
                && let Some(taken) = seats.take(next.request)
            {
                let sender = sender.clone();
                scope.spawn(move || {
                    let result = attempt(context, next, &backend.assign(next.request, &taken));
                    sender.send((result, next, taken)).expect("the results are waited for");
                });
                running += 1;
                again.pop_front().or_else(|| fresh.next());
            }
            if running == 0 {
                return failure.map_or(Ok(()), Err);
            }
            if control.stopped().is_some() && !std::mem::replace(&mut is_stopping, true) {
                on(Event::Stopping);
            }
            let Ok((result, done, taken)) = results.recv_timeout(LOOK_EVERY) else { continue };
            running -= 1;
            seats.release(&taken);
            match result {
                Ok(finished) => {
                    let goes_on_here = finished.is_continued && !context.is_batch_job;
                    again.extend(
                        goes_on_here.then_some(PendingTask {
                            used_attempts: done.used_attempts + 1,
                            ..done
                        }),
                    );
                    on(Event::Finished(&finished));
                }
                // Those that are running can still end well, but no other could be recorded.
                Err(error) => failure = Some(error),
            }
        }
    })
}
