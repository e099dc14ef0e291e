//! Reads the overview of many runs. One that has ended is read once, and then comes from its cache.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use rankwise_analysis::load::Overview;
use rankwise_model::finding::Finding;
use rankwise_model::job::{State, TaskStatus};
use rankwise_model::run::Header;
use rankwise_record::{Activity, JobRecord, SummaryCache};
use rayon::prelude::*;

use super::liveness::{Liveness, LivenessProbe};
use super::name::{name_of_launch, name_of_run};
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::status::job_status::JobStatus;
use crate::status::many::query_all;

/// For this long after a task was stopped, the scheduler may still requeue it, and a network file
/// system may still hide its last lines.
const SETTLING_TIME: SignedDuration = SignedDuration::from_mins(10);

pub struct Listing {
    pub runs: Vec<ListedRun>,
    /// A warning for each scheduler that did not answer.
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Clone)]
pub struct ListedRun {
    pub directory: PathBuf,
    /// The run, or why it cannot be read.
    pub content: std::result::Result<RunContent, String>,
}

#[derive(Debug, Clone)]
pub struct RunContent {
    pub name: String,
    pub header: Header,
    pub is_job: bool,
    pub overview: Overview,
    /// Whether the run is going cannot be told, as when the scheduler is silent.
    pub is_uncertain: bool,
    pub(super) cache: SummaryCache,
}

impl RunContent {
    /// Returns `None` if the state is not known.
    pub fn state(&self) -> Option<State> {
        (!self.is_uncertain).then(|| self.overview.state())
    }

    pub fn has_ended(&self) -> bool {
        self.state().is_some_and(State::is_final)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    CacheOrRecord,
    Record,
}

/// A run of which only the header has been read.
struct OpenedRun {
    header: Header,
    is_job: bool,
    cache: SummaryCache,
}

enum FirstLook {
    Complete(Box<RunContent>),
    /// The states of its tasks are still to be read, together with those of the other jobs.
    Job(Box<(OpenedRun, JobRun)>),
}

/// Reads the runs in `directories`. It asks each cluster's scheduler at most once.
pub fn list_runs(directories: &[PathBuf], source: Source) -> Listing {
    let probe = LivenessProbe::default();
    let looks: Vec<_> = directories.par_iter().map(|it| first_look(it, source, &probe)).collect();

    let jobs = looks.iter().filter_map(|look| match look {
        Ok(FirstLook::Job(job)) => Some((&job.0, &job.1)),
        _ => None,
    });
    let (opened, jobs): (Vec<_>, Vec<_>) = jobs.unzip();
    let statuses = query_all(&jobs);
    let warnings = statuses.iter().flatten().filter_map(|it| it.scheduler_warning.clone());
    let warnings = warnings.unique().collect();
    let of_jobs =
        statuses.into_par_iter().zip(opened).map(|(status, run)| run.with_status(&status?));
    let mut of_jobs = of_jobs.collect::<Vec<_>>().into_iter();

    let runs = directories.iter().zip(looks).map(|(directory, look)| {
        let content = look.and_then(|look| match look {
            FirstLook::Complete(content) => Ok(*content),
            FirstLook::Job(_) => of_jobs.next().expect("each job has a status"),
        });
        ListedRun { directory: directory.clone(), content: content.map_err(|it| it.to_string()) }
    });
    Listing { runs: runs.collect(), warnings }
}

/// Stores the overview of a job if all its tasks have ended, so that even the first list is quick.
pub fn summarize_if_ended(JobRun { record, job }: &JobRun) {
    let summarize = || -> Result<()> {
        // Tasks mostly end in order, so this seldom reads more than one before the job's end.
        let has_ended = |task| {
            let latest = record.attempt_folders(task).last().and_then(|it| it.read().ok());
            latest.is_some_and(|attempt| attempt.end.is_some() && !attempt.is_continued)
        };
        if !(0..job.task_count()).rev().all(has_ended) {
            return Ok(());
        }
        let opened = OpenedRun::open(record.directory())?;
        // This process may have run an earlier revision of the job.
        let run = JobRun::open(record.clone())?;
        if let Some(status) = JobStatus::if_settled_on_record(&run)? {
            opened.with_status(&status)?;
        }
        Ok(())
    };
    if let Err(error) = summarize() {
        log::debug!("the run was not summarized: {error}");
    }
}

fn first_look(directory: &Path, source: Source, probe: &LivenessProbe) -> Result<FirstLook> {
    let opened = OpenedRun::open(directory)?;
    let complete = |content| Ok(FirstLook::Complete(Box::new(content)));
    if source == Source::CacheOrRecord
        && let Some(overview) = opened.cache.read()
        && let Some(name) = name_of_run(directory)
    {
        return complete(opened.content(name, overview));
    }
    if opened.is_job {
        let run = JobRun::open(JobRecord::open(directory)?)?;
        return Ok(FirstLook::Job(Box::new((opened, run))));
    }
    complete(opened.read_launch(directory, probe))
}

impl OpenedRun {
    fn open(directory: &Path) -> Result<Self> {
        let header = rankwise_record::header(directory)?;
        let is_job = JobRecord::is_in(directory);
        if !is_job && matches!(header.subcommand(), Some("run" | "submit")) {
            return Err(Error::Failed(format!("{}: its job.json is missing", directory.display())));
        }
        Ok(Self { header, is_job, cache: SummaryCache::open(directory, is_job)? })
    }

    fn content(&self, name: String, overview: Overview) -> RunContent {
        let Self { header, is_job, cache } = self;
        let (header, cache) = (header.clone(), cache.clone());
        RunContent { name, header, is_job: *is_job, overview, is_uncertain: false, cache }
    }

    fn with_status(&self, status: &JobStatus) -> Result<RunContent> {
        let JobRun { record, job } = status.run;
        let overview = Overview::of_job(record, job, &status.tasks)?;
        let mut content = self.content(job.name.clone(), overview);
        // Between the creation of a record and its first batch, nothing names the run's owner.
        let is_starting = status.next_batch == 0 && !is_long_ago(self.header.started);
        content.is_uncertain = is_starting || status.scheduler_warning.is_some();
        let stays = |task| stays_as_it_is(record, task, self.header.started);
        if content.has_ended() && status.tasks.iter().all(stays) {
            self.cache.write(&content.overview);
        }
        Ok(content)
    }

    fn read_launch(&self, directory: &Path, probe: &LivenessProbe) -> RunContent {
        // A run that ends in between is then found to have ended, and not to have died.
        let mut overview = Overview::of_launch(directory, &self.header);
        let mut liveness = Liveness::Alive;
        if !overview.state().is_final() {
            liveness = probe.of(directory);
            overview = Overview::of_launch(directory, &self.header);
        }
        let has_ended = overview.state().is_final();
        if has_ended {
            self.cache.write(&overview);
        } else if liveness == Liveness::Dead {
            overview.tasks = [(State::Lost, 1)].into();
        }
        let content = self.content(name_of_launch(&self.header), overview);
        RunContent { is_uncertain: !has_ended && liveness == Liveness::Unknown, ..content }
    }
}

/// Returns whether a task that has ended can change only through a new batch or a new attempt.
fn stays_as_it_is(record: &JobRecord, task: &TaskStatus, run_start: Timestamp) -> bool {
    let folder = record.attempt(task.index, task.attempt());
    match task.outcome.state {
        State::Succeeded => true,
        state if task.latest.is_none() => state == State::Cancelled || is_long_ago(run_start),
        state => match folder.read().ok().and_then(|attempt| attempt.end) {
            Some(end) => state == State::Failed || task.job.is_none() || is_long_ago(end.at),
            None => Activity::in_directory(folder.path()).is_some_and(|it| is_long_ago(it.last)),
        },
    }
}

fn is_long_ago(moment: Timestamp) -> bool {
    Timestamp::now().duration_since(moment) > SETTLING_TIME
}
