//! Runs a job's `setup` command, once for all of its tasks.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};

use itertools::Itertools;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::{Job, TaskDirs, shell};
use rankwise_model::env::Env;
use rankwise_model::job::{Batch, BatchEvent};
use rankwise_process::{Child, OnDrop};
use rankwise_supervisor::spec::DEFAULT_VARIABLES;

use crate::batch::output::{Echo, LogWriter, OutputCapture, Stream, Writer};
use crate::error::{Error, Result, at_path};
use crate::job_run::JobRun;
use crate::snapshot;

/// Runs the setup for `batch`, unless it has succeeded for an earlier batch. Its output goes to
/// standard error and to the record.
pub(super) fn run_setup(run: &JobRun, batch: u32) -> Result<()> {
    let JobRun { record, job } = run;
    if job.setup.is_empty() || is_set_up(run, batch) && !snapshot::is_due(run) {
        return Ok(());
    }
    // The setup builds among the user's own files, from which a snapshot is then taken.
    let dirs = TaskDirs { snapshot: None, ..run.dirs() };
    let is_cancelled = || record.is_cancelled(batch);
    let mut command = setup_command(job, &dirs, &is_cancelled)?;

    // The log is private, since a `set -x` or a verbose make would print the job's variables.
    let path = record.setup_log();
    let log = File::options().create(true).append(true).mode(0o600).open(&path);
    let capture =
        OutputCapture::new(LogWriter::new(log.map_err(at_path(&path))?, None), Echo::Bytes)?;
    let pipe = capture.pipe(Writer::Rank(0), Stream::Stderr)?;
    command.stdin(Stdio::null()).stdout(pipe.try_clone()?).stderr(pipe);
    let status = Child::spawn(&mut command, OnDrop::Kill)
        .and_then(|mut child| child.wait_unless(&is_cancelled));
    capture.finish(is_cancelled);

    // The record gets the error, so it must not show expanded variables, which may hold a token.
    let shown = shell::join(job.setup.iter().filter_map(|text| job.render_for_all(text, &dirs)));
    match status {
        Ok(status) if status.success() => Ok(record.append_batch_event(batch, &BatchEvent::SetUp)?),
        Ok(status) => Err(Error::Failed(format!("the setup command `{shown}` failed ({status})"))),
        Err(error) => {
            Err(Error::Failed(format!("the setup command `{shown}` cannot run: {error}")))
        }
    }
}

/// Returns whether the job's setup has succeeded before this batch, and no other has been tried since.
fn is_set_up(JobRun { record, job }: &JobRun, batch: u32) -> bool {
    let earlier = (0..batch).rev().filter_map(|number| record.batch(number).ok()?);
    let has_same_setup = |batch: &Batch| job.revision(batch.header.revision).setup == job.setup;
    earlier.take_while(has_same_setup).any(|batch| batch.is_set_up)
}

/// Builds the command with the modules, variables and working directory that all tasks share.
fn setup_command(job: &Job, dirs: &TaskDirs, is_cancelled: &dyn Fn() -> bool) -> Result<Command> {
    let render = |text| job.render_for_all(text, dirs);
    let modules = job.modules.iter().filter_map(render).collect_vec();
    let shell_env = ShellEnv::load(job, dirs, &modules, is_cancelled).map_err(|failure| {
        let _ = io::stderr().write_all(&failure.shell_output);
        Error::Failed(failure.reason)
    })?;
    let _ = io::stderr().write_all(&shell_env.messages());
    let inherited = shell_env.to_env();
    let mut env: Env = DEFAULT_VARIABLES.into_iter().chain(inherited.pairs()).collect();
    for (name, text) in job.env_for_all(dirs) {
        // A variable that refers to a rank's own variables has no value here.
        if let Ok(value) = text.expand(&inherited) {
            env.set(name, value);
        }
    }
    let argv = job.setup_argv(dirs).into_iter().map(|argument| argument.expand(&env));
    let argv: Vec<_> = argv.try_collect().map_err(|unset| {
        Error::Failed(format!("setup refers to the variable {}, which is not set", unset.0))
    })?;
    let mut command = shell_env.command(&argv);
    command.envs(env.pairs().filter(|&(name, value)| inherited.get(name) != Some(value)));
    let workdir = render(&job.workdir).map(|dir| job.here.join(dir)).filter(|dir| dir.is_dir());
    command.current_dir(workdir.as_ref().unwrap_or(&job.here));
    Ok(command)
}
