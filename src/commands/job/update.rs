//! A revision of a run's job that `resume` has made, and has yet to store.

use std::collections::BTreeMap;

use rankwise_exec::{JobRun, Submission};
use rankwise_jobs::{JobChanges, JobError, ResolvedJob, Text};
use rankwise_model::hardware::ranges;
use rankwise_model::job::TaskList;

use super::edited_job::EditedJob;
use crate::exit::BadInput;
use crate::flags::{resolve, run_argument};
use crate::output;

pub struct Update<'a> {
    pub changes: JobChanges,
    /// The revision's own `[env]`, without the variables that a resume adds.
    env: BTreeMap<String, Text>,
    resolved: Option<ResolvedJob<'a>>,
}

impl<'a> Update<'a> {
    /// Gives the run its edited job, for this process only. Returns `None` if nothing has changed,
    /// and there is no snapshot to take again.
    pub fn of_edits(
        edited: &'a EditedJob,
        run: &mut JobRun,
        unfinished: &TaskList,
    ) -> anyhow::Result<Option<Self>> {
        let (resolved, changes) = edited.revise(run, resolve)?;
        let job = &resolved.job;
        if !run.record.is_as_private_as(&job.read_from)? {
            let message = "the job now has a file that fewer users may read than this run, so its record would \
                           show that file to them. Start a new run.";
            return Err(BadInput(message.to_owned()).into());
        }
        if changes.keys.is_empty() {
            output::note(format_args!("{} has not changed.", edited.file.display()));
            if job.snapshot.is_none() {
                return Ok(None);
            }
        } else {
            output::note(format_args!("{}.", edited.describe(&changes)));
        }
        let stay_as_they_are =
            unfinished.iter().filter(|&task| changes.affect_results() || job.has_dropped(task));
        let outdated = ranges(stay_as_they_are);
        if !outdated.is_empty() {
            output::note(format_args!(
                "warning: the tasks that are queued or running still have the job as it was. To stop them, run: \
                 rankwise cancel {} --task {outdated}",
                run_argument(run.record.directory())
            ));
        }
        run.job = job.clone();
        Ok(Some(Self { env: job.env.clone(), resolved: Some(resolved), changes }))
    }

    /// Makes a revision that differs only in what this process goes on to find out.
    pub fn without_edits(run: &mut JobRun) -> Result<Self, BadInput> {
        let changes;
        (run.job, changes) = run.job.revised_unchanged().map_err(BadInput)?;
        Ok(Self { env: run.job.env.clone(), resolved: None, changes })
    }

    /// Checks that the files exist which the job's `setup` was to make.
    pub fn check_files(&self) -> Result<(), JobError> {
        self.resolved.as_ref().map_or(Ok(()), ResolvedJob::check_files)
    }

    /// Stores the revision, once a batch of this process keeps other resumes from doing the same.
    pub fn store(&self, run: &JobRun, submission: &mut Submission) -> anyhow::Result<()> {
        Ok(run.store_revision(&self.env).map_err(|error| submission.abort(error))?)
    }
}
