//! Hands a user's batch script to sbatch, inside the wrapper that starts rankwise.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use rankwise_jobs::UserScript;
use rankwise_jobs::sbatch::wrapper;
use rankwise_jobs::scheduler::user_script::{RunningSbatch, ScriptRequest, with_cluster_and_owner};
use rankwise_jobs::scheduler::{self, CancelMode};
use rankwise_linux::process_env;
use rankwise_model::job::{BatchEvent, QueuedJob, TaskList, TaskShape};
use rankwise_process::own_program;

use super::inherited::InheritedVariables;
use crate::error::{Error, Result, at_path};
use crate::job_run::{JobRun, write_file};
use crate::login::submission::{NewBatch, Submission};
use crate::subcommands::SCRIPT_COMMAND;

/// To rankwise, a script is one process. Its directives say what Slurm gives it.
const SHAPE: TaskShape = TaskShape {
    ranks: 1,
    nodes: 1,
    ranks_per_node: 1,
    cores_per_rank: None,
    gpus_per_rank: None,
    gpus_per_node: None,
};

/// A script that sbatch has answered for.
pub struct ScriptSubmission(RunningSbatch);

impl ScriptSubmission {
    /// Submits these tasks as the batch with this number, and records their job.
    pub fn new(run: &JobRun, script: &UserScript, batch: u32, tasks: &TaskList) -> Result<Self> {
        let new_batch =
            NewBatch { tasks: tasks.clone(), shape: Some(SHAPE), ..NewBatch::default() };
        let mut submission = Submission::open(run, batch, [new_batch])?;
        let sbatch = queue(run, script, batch, tasks).map_err(|error| submission.abort(error))?;
        if sbatch.job.is_none() {
            submission.close("sbatch has not queued its job");
        }
        // The runs that this one waits for may have succeeded meanwhile.
        run.release_if_ready()?;
        Ok(Self(sbatch))
    }

    /// Returns `None` if sbatch has refused the script, or has only tested it.
    pub fn job(&self) -> Option<&QueuedJob> {
        self.0.job.as_ref()
    }

    /// Returns sbatch's exit status. With `#SBATCH --wait`, that comes when the job has ended.
    pub fn wait(self) -> Result<ExitStatus> {
        Ok(self.0.wait()?)
    }
}

/// Returns the path of a batch's wrapper. It has the script's own name, which is the job's default.
pub(super) fn wrapper_file(run: &JobRun, script: &UserScript, batch: u32) -> PathBuf {
    run.record.batch_folder(batch).join(script.file.file_name().unwrap_or_default())
}

/// Returns the command that runs a batch's script. The script's path and arguments follow it.
pub(super) fn batch_shell_argv(run_directory: &Path, batch: u32) -> Vec<String> {
    [own_program(), SCRIPT_COMMAND, &run_directory.to_string_lossy(), &batch.to_string(), "--"]
        .map(str::to_owned)
        .into()
}

fn queue(run: &JobRun, script: &UserScript, batch: u32, tasks: &TaskList) -> Result<RunningSbatch> {
    let JobRun { record, job } = run;
    let text = run.script_text()?;
    let file = wrapper_file(run, script, batch);
    let folder = record.batch_folder(batch);
    fs::create_dir(&folder).map_err(at_path(&folder))?;
    let argv = batch_shell_argv(record.directory(), batch);
    write_file(&file, record.mode()?, wrapper::wrap(&text, &argv, &process_env()))?;

    let request = ScriptRequest { job, script, text: &text, tasks };
    let inherited = InheritedVariables::of(run)?;
    let sbatch = request.submit(&file, inherited.missing()).map_err(|error| match error {
        scheduler::Error::Missing(_) => {
            Error::Refused(format!("{error}. To run the script on this machine, use rankwise run."))
        }
        other => other.into(),
    })?;
    if let Some(queued) = &sbatch.job {
        // The id is recorded at once, since the questions about the job can take long.
        if let Err(error) = record.append_batch_event(batch, &BatchEvent::Queued(queued.clone())) {
            // Later commands could neither follow nor cancel a job that is not recorded.
            let _ = scheduler::of(queued.scheduler).cancel(&[queued], CancelMode::Immediate);
            return Err(error.into());
        }
        let completed = BatchEvent::Queued(with_cluster_and_owner(queued.clone()));
        let _ = record.append_batch_event(batch, &completed);
    }
    Ok(sbatch)
}
