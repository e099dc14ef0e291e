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
    #[error("its files hold another run that has not ended, {}", .0.display())]
    HoldsRun(PathBuf),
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
/// A batch script has no `{output}`, so its log may be all that it was run for.
pub fn is_false_start(run: &ListedRun) -> bool {
    let Ok(RunContent { is_job: true, overview, .. }) = &run.content else { return false };
    let has_only_failed =
        overview.tasks.keys().all(|it| matches!(it, State::Failed | State::Cancelled));
    has_only_failed
        && overview.best.is_none()
        && overview.longest_seconds < MAX_FALSE_START_SECONDS
        && open_job(&run.directory).is_ok_and(|run| {
            run.job.script.is_none()
                && has_saved_nothing(&run)
                && note_on_written_files(&run).is_none()
        })
}

/// Looks at every attempt, since a task that has succeeded may have been repeated, or dropped from the job.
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
                    && attempt.read().is_ok_and(|events| !events.has_succeeded())
                    && attempt.latest_metrics().is_empty()
                    && attempt.leftover_scratch().is_ok_and(|kept| kept.is_empty())
            })
    })
}

/// Returns whether the run has neither been started or resumed, nor had a task end, since that moment.
pub fn is_idle_since(directory: &Path, moment: Timestamp) -> bool {
    if !rankwise_record::header(directory).is_ok_and(|header| header.started < moment) {
        return false;
    }
    let Ok(JobRun { record, job }) = open_job(directory) else { return true };
    let latest_attempts =
        (0..job.task_count()).filter_map(|task| record.attempt_folders(task).last());
    let ends = latest_attempts.filter_map(|folder| Some(folder.read().ok()?.end?.at));
    let starts = record.batches().unwrap_or_default().into_iter().map(|batch| batch.header.at);
    starts.chain(ends).all(|at| at < moment)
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
        let deletion = Deletion::new(directory, content)
            .map_err(|error| Protection::Unreadable(error.to_string()))?;
        match unfinished_run_among(&deletion.files.runs_inside()) {
            Some(inner) => Err(Protection::HoldsRun(inner)),
            None => Ok(deletion),
        }
    };
    list_runs(directories, Source::Record).runs.into_iter().map(plan).collect()
}

fn unfinished_run_among(directories: &[PathBuf]) -> Option<PathBuf> {
    if directories.is_empty() {
        return None;
    }
    let may_go_on = |content: &RunContent| content.state().is_none_or(|state| !state.is_final());
    let mut runs = list_runs(directories, Source::Record).runs.into_iter();
    runs.find(|run| run.content.as_ref().is_ok_and(may_go_on)).map(|run| run.directory)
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
            has_setup: job.revisions().any(|it| !it.setup.is_empty()),
            is_script: job.script.is_some(),
            has_snapshot: job.revisions().any(|it| it.snapshot.is_some()),
            checkpoints: if job.revisions().any(|it| it.mentions("checkpoint")) {
                job.task_count()
            } else {
                0
            },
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
