//! Decides which runs may be deleted, and deletes them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_jobs::scheduler::{JobState, query_jobs};
use rankwise_model::job::State;
use rankwise_record::{JobParts, JobRecord, RecordFiles, SummaryCache, runs_in};

use super::listing::{ListedRun, RunContent, Source, list_runs};
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::snapshot::note_on_written_files;
use crate::status::many::cluster_of;
use crate::status::unfinished::unfinished_jobs;

/// A job that ran for longer may have results in its log, or in files of which rankwise knows nothing.
const MAX_FALSE_START_SECONDS: f64 = 600.0;

/// Why a run is never deleted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Protection {
    #[error("it is still {0}")]
    Going(State),
    #[error("it cannot be told whether it is still going")]
    Uncertain,
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("it is behind a link")]
    Linked,
    #[error("a run that has not ended comes after it")]
    Awaited,
}

/// A run that had ended when it was last looked at.
pub struct Deletion {
    pub directory: PathBuf,
    pub content: RunContent,
    /// The folder of its outputs under `output-dir`, which is the user's and stays.
    pub outputs_elsewhere: Option<PathBuf>,
    files: RecordFiles,
}

/// Returns whether the run is a job that failed or was cancelled early, and has left nothing but logs.
pub fn is_false_start(run: &ListedRun) -> bool {
    let Ok(RunContent { is_job: true, overview, .. }) = &run.content else { return false };
    let has_only_failed =
        overview.tasks.keys().all(|it| matches!(it, State::Failed | State::Cancelled));
    has_only_failed
        && overview.longest_seconds < MAX_FALSE_START_SECONDS
        && open_job(&run.directory)
            .is_ok_and(|run| has_saved_nothing(&run) && note_on_written_files(&run).is_none())
}

fn has_saved_nothing(JobRun { record, job }: &JobRun) -> bool {
    let is_empty = |folder: PathBuf| match folder.read_dir() {
        Ok(mut files) => files.next().is_none(),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    };
    (0..job.task_count()).all(|task| {
        is_empty(record.checkpoint(task))
            && record.attempt_folders(task).all(|attempt| {
                [attempt.output(), attempt.reports(), attempt.changed_input()]
                    .into_iter()
                    .all(is_empty)
                    && attempt.leftover_scratch().is_ok_and(|kept| kept.is_empty())
            })
    })
}

/// Returns when the run was started, or last resumed.
pub fn last_start(directory: &Path) -> Option<Timestamp> {
    let started = rankwise_record::header(directory).ok()?.started;
    let batches =
        JobRecord::open(directory).and_then(|record| record.batches()).unwrap_or_default();
    batches.iter().map(|batch| batch.header.at).chain([started]).max()
}

/// Looks at each run afresh. `folder` is the project's folder of runs.
pub fn plan_deletions(
    directories: &[PathBuf],
    folder: &Path,
) -> Vec<std::result::Result<Deletion, Protection>> {
    let requeued = requeued_runs(directories);
    let awaited = awaited_runs(directories, folder);
    let plan = |ListedRun { directory, content }| {
        let content = content.map_err(Protection::Unreadable)?;
        match content.state() {
            _ if is_behind_link(&directory, folder) => return Err(Protection::Linked),
            None => return Err(Protection::Uncertain),
            Some(state) if !state.is_final() => return Err(Protection::Going(state)),
            _ if requeued.contains(&directory) => return Err(Protection::Going(State::Pending)),
            _ if directory.canonicalize().is_ok_and(|it| awaited.contains(&it)) => {
                return Err(Protection::Awaited);
            }
            _ => {}
        }
        Deletion::new(directory, content).map_err(|error| Protection::Unreadable(error.to_string()))
    };
    list_runs(directories, Source::Record).runs.into_iter().map(plan).collect()
}

/// A link in a folder of runs may lead to a colleague's run, or to an archive. The folder of runs may
/// itself be a link, as to a scratch file system.
fn is_behind_link(run: &Path, folder: &Path) -> bool {
    let run = PathBuf::from_iter(run.components());
    run.is_symlink() || run.parent().is_some_and(|parent| parent.is_symlink() && parent != folder)
}

/// Returns the canonical paths of the runs that an unfinished run comes after. That one needs to see
/// their success, and probably reads their outputs.
fn awaited_runs(directories: &[PathBuf], folder: &Path) -> HashSet<PathBuf> {
    let open = |directory: &PathBuf| JobRecord::open(directory).ok();
    let mut others = runs_in(folder, JobRecord::is_in).unwrap_or_default();
    others.extend(directories.iter().filter_map(open).flat_map(|record| record.waiting_runs()));
    let later = others
        .iter()
        .filter_map(open)
        .filter(|record| JobRun::open(record.clone()).is_ok_and(|run| !run.job.after.is_empty()));
    let earlier = unfinished_jobs(later.collect()).into_iter().flat_map(|run| run.job.after);
    earlier.filter_map(|run| run.directory.canonicalize().ok()).collect()
}

/// Returns the runs that have a pending job. `scontrol requeue` can bring back a task that the record
/// shows to have failed for good.
fn requeued_runs(directories: &[PathBuf]) -> HashSet<&PathBuf> {
    let mut tasks = Vec::new();
    for directory in directories {
        let Ok(JobRun { record, job }) = open_job(directory) else { continue };
        for batch in record.batches().unwrap_or_default() {
            let Some(queued) = batch.job else { continue };
            let indices = (0..).zip(batch.header.tasks.iter());
            let indices = indices.map(|(position, task)| job.array_index(task).unwrap_or(position));
            tasks.push((directory, queued, indices.collect_vec()));
        }
    }
    let mut requeued = HashSet::new();
    for batches in tasks.iter().into_group_map_by(|(_, job, _)| cluster_of(job)).into_values() {
        let wanted =
            batches.iter().flat_map(|(_, job, indices)| indices.iter().map(move |&it| (job, it)));
        // If the scheduler is silent, the record decides.
        let Ok(queue) = query_jobs(&wanted.collect_vec()) else { continue };
        for (directory, job, indices) in batches {
            if indices.iter().any(|&it| matches!(queue.state(job, it), Some(JobState::Pending(_))))
            {
                requeued.insert(*directory);
            }
        }
    }
    requeued
}

/// `[env]` may be what names `{checkpoint}`, but only the owner can read it.
fn open_job(directory: &Path) -> Result<JobRun> {
    let record = JobRecord::open(directory)?;
    JobRun::open_with_env(record.clone()).or_else(|_| JobRun::open(record))
}

impl Deletion {
    fn new(directory: PathBuf, content: RunContent) -> Result<Self> {
        let job = content.is_job.then(|| open_job(&directory)).transpose()?;
        let parts = job.as_ref().map(|JobRun { job, .. }| JobParts {
            has_setup: !job.setup.is_empty(),
            is_script: job.script.is_some(),
            has_snapshot: job.snapshot.is_some(),
            checkpoints: if job.mentions("checkpoint") { job.task_count() } else { 0 },
        });
        let outputs = job.and_then(|run| run.job.outputs_of_run(run.record.directory()));
        Ok(Self {
            files: RecordFiles::of(&directory, &content.header, parts),
            outputs_elsewhere: outputs.filter(|folder| folder.exists()),
            directory,
            content,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.files.bytes()
    }

    /// Returns whether nothing has been added to the run since `earlier` was planned.
    pub fn is_same_as(&self, earlier: &Self) -> bool {
        self.content.header == earlier.content.header && self.content.cache == earlier.content.cache
    }

    /// Deletes the run, unless it has been resumed while others were being deleted.
    pub fn carry_out(self) -> Result<()> {
        if SummaryCache::open(&self.directory, self.content.is_job)? != self.content.cache {
            return Err(Error::Failed("it has just been resumed".to_owned()));
        }
        Ok(self.files.remove()?)
    }
}
