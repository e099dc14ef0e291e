//! Hands tasks to a scheduler.

use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::Job;
use rankwise_jobs::scheduler::{self, Array, Cluster, Scheduler, Script, Signal, Slots};
use rankwise_linux::{process_env, umask};
use rankwise_model::hardware::HostList;
use rankwise_model::job::{BatchEvent, QueuedJob, TaskList};
use rankwise_process::own_program;
use rankwise_record::JobRecord;

use crate::error::{Error, Result};
use crate::job_run::{JobRun, write_file};
use crate::login::submission::{Share, Submission};
use crate::status::owner::{self, Heartbeat};
use crate::subcommands::TASK_COMMAND;

/// Tasks in arrays, one for each batch.
pub struct Submitter {
    scheduler: &'static dyn Scheduler,
    cluster: Cluster,
    pub arrays: Vec<Array>,
    used_attempts: u32,
}

pub(crate) fn cluster_for(scheduler: &dyn Scheduler) -> Result<Cluster> {
    scheduler.cluster().map_err(|error| match error {
        scheduler::Error::Missing(_) => {
            Error::Refused(format!("{error}; rankwise run runs a job here"))
        }
        other => other.into(),
    })
}

impl Submitter {
    /// Settles in a new job what it leaves to the size of the cluster's nodes, and refuses a job whose
    /// tasks share a metric's file.
    pub fn fit(job: &mut Job) -> Result<()> {
        job.check_metric_files_differ().map_err(Error::Refused)?;
        if !job.takes_all_gpus() {
            return Ok(());
        }
        let cluster = scheduler::choose(job.scheduler).cluster().unwrap_or_default();
        let gpus = cluster.gpus_of_whole_node(&job.task(0).resources()).map_err(|counts| {
            let counts = counts.iter().join(" or ");
            Error::Refused(format!("the nodes have {counts} GPUs; choose with gpus-per-node"))
        })?;
        job.give_all_gpus(0, gpus);
        Ok(())
    }

    /// It works without a scheduler too.
    pub fn preview(job: &Job, tasks: &TaskList) -> Self {
        let scheduler = scheduler::choose(job.scheduler);
        let mut cluster = scheduler.cluster().unwrap_or_default();
        cluster.nodes =
            job.names_nodes().then(|| scheduler.nodes().ok()).flatten().unwrap_or_default();
        Self::on(scheduler, cluster, job, tasks)
    }

    /// Refuses what the scheduler would, before any of it is queued.
    pub fn check(job: &Job, tasks: &TaskList) -> Result<Self> {
        let scheduler = scheduler::choose(job.scheduler);
        let mut cluster = cluster_for(scheduler)?;
        if job.names_nodes() {
            cluster.nodes = scheduler.nodes()?;
            let names = tasks.iter().filter_map(|index| job.task(index).resources().node_name);
            let unknown: HostList = names
                .filter(|name| !cluster.nodes.is_empty() && !cluster.nodes.contains_key(name))
                .collect();
            if !unknown.0.is_empty() {
                return Err(Error::Refused(format!(
                    "{} knows no node {unknown}",
                    scheduler.kind()
                )));
            }
        }
        let (submission, variables) = (Self::on(scheduler, cluster, job, tasks), process_env());
        let in_service =
            submission.arrays.iter().filter(|array| submission.trouble(array).is_none());
        // Of a task for each node, one shows whether the job can run at all.
        let tried = in_service.unique_by(|array| &array.resources).take(if job.names_nodes() {
            1
        } else {
            usize::MAX
        });
        for array in tried {
            let (name, first) = (scheduler.kind(), array.tasks.iter().next().unwrap_or(0));
            let margins = array.resources.time.map_or(Ok(()), |time| job.check_margins(time));
            margins.map_err(|why| Error::Refused(format!("in task {first}, {why}")))?;
            let refused = |why| {
                Error::Refused(format!(
                    "{name} would refuse task {first}, so nothing was submitted: {why}"
                ))
            };
            scheduler
                .try_out(&script(job, array, Path::new("/"), 0, &[]), &variables)
                .map_err(refused)?;
        }
        Ok(submission)
    }

    fn on(
        scheduler: &'static dyn Scheduler,
        cluster: Cluster,
        job: &Job,
        tasks: &TaskList,
    ) -> Self {
        Self {
            scheduler,
            arrays: scheduler::arrays(job, tasks, &cluster),
            cluster,
            used_attempts: 0,
        }
    }

    /// Why the one node that an array needs cannot take it.
    fn trouble(&self, array: &Array) -> Option<String> {
        let name = array.resources.node_name.as_ref()?;
        Some(format!("{name} is {}", self.cluster.nodes.get(name)?.trouble.as_ref()?))
    }

    /// For tasks that have had so many of their attempts.
    pub(crate) fn continuing(self, used_attempts: u32) -> Self {
        Self { used_attempts, ..self }
    }

    /// As they would be for a run in that directory.
    pub fn scripts<'a>(&'a self, job: &'a Job, run: &'a Path) -> impl Iterator<Item = String> + 'a {
        let mut slots = Slots::new(job.at_once);
        let text = move |(batch, array): (u32, &Array)| {
            let after = slots.predecessors(array.tasks.len());
            slots.take(array.tasks.len(), &format!("JOB{batch}"));
            self.scheduler.text(&script(job, array, run, batch, &after))
        };
        (0..).zip(&self.arrays).map(text)
    }

    /// Takes the tasks on, as batches from the number `first`.
    pub fn open<'a>(&self, run: &'a JobRun, first: u32) -> Result<Submission<'a>> {
        let share = |array: &Array| Share {
            tasks: array.tasks.clone(),
            shape: Some(array.shape),
            limit_s: array.resources.time.map(|time| time.duration().as_secs()),
            used_attempts: self.used_attempts,
        };
        Submission::open(run, first, self.arrays.iter().map(share))
    }

    /// If the scheduler refuses an array, as at a limit on queued jobs, the earlier ones stay queued and
    /// `resume` submits the rest. An array for one node is left out alone, and `on_queued` hears why.
    pub fn submit(
        &self,
        mut round: Submission,
        mut on_queued: impl FnMut(&Array, std::result::Result<&QueuedJob, &str>),
    ) -> Result<()> {
        let (JobRun { record, job }, variables) = (round.run, process_env());
        let mut slots = Slots::new(job.at_once);
        for array in &self.arrays {
            let batch = round.batches.start;
            let after = slots.predecessors(array.tasks.len());
            let (script, file) =
                (script(job, array, record.directory(), batch, &after), record.script(batch));
            let queue = || {
                if record.is_cancelled(batch) {
                    return Err(Error::Failed("the run was cancelled".to_owned()));
                }
                self.trouble(array).map(Error::Failed).map_or(Ok(()), Err)?;
                write_file(&file, record.mode()?, &self.scheduler.text(&script))?;
                // A job that starts before its id is on record waits while this shows that it will be.
                let _heartbeat =
                    Heartbeat::start(record, batch..batch + 1, owner::QUICK_HEARTBEAT)?;
                let queued = self.scheduler.submit(&script, &file, &self.cluster, &variables)?;
                // A job that is not on record could be neither followed nor cancelled.
                let noted = record.append_batch_event(batch, &BatchEvent::Queued(queued.clone()));
                noted.inspect_err(|_| drop(self.scheduler.signal(&[&queued], Signal::Cancel)))?;
                Ok(queued)
            };
            match queue().map_err(|error| format!("not submitted: {error}")) {
                Ok(queued) => {
                    round.batches.start += 1;
                    slots.take(array.tasks.len(), &queued.id);
                    on_queued(array, Ok(&queued));
                }
                Err(why) if array.resources.node_name.is_some() && !record.is_cancelled(batch) => {
                    round.close_next(&why);
                    on_queued(array, Err(&why));
                }
                Err(why) => return Err(round.give_up(Error::Failed(why))),
            }
        }
        Ok(())
    }
}

fn script<'a>(
    job: &'a Job,
    array: &'a Array,
    run: &'a Path,
    batch: u32,
    after: &'a [String],
) -> Script<'a> {
    let runner = vec![
        own_program().to_owned(),
        TASK_COMMAND.to_owned(),
        run.display().to_string(),
        batch.to_string(),
    ];
    Script { job, array, run, log: JobRecord::scheduler_log, runner, after, umask: umask() }
}
