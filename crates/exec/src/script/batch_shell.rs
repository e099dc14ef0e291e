//! The process that takes the place of a job's batch shell, and runs the user's script as its child.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rankwise_jobs::sbatch::wrapper;
use rankwise_linux::process_env;
use rankwise_model::job::AttemptEvent;
use rankwise_model::run::Termination;
use rankwise_process::signals::SIGTERM;
use rankwise_record::JobRecord;
use rankwise_supervisor::script::{ScriptPart, ScriptSpec, ScriptSupervisor};

use super::here::stop_group_with_parent;
use super::log_copy::LogCopy;
use super::observer::ObserverStarter;
use super::shim::ShimFolder;
use super::step_task::failed_start;
use super::submit::wrapper_file;
use crate::batch::attempt::ScriptAttempt;
use crate::batch::grant;
use crate::error::{Error, Result, at_path};
use crate::job_run::JobRun;
use crate::runs::listing::summarize_if_ended;

/// Runs `file`, which is the user's script or its wrapper, for a batch of the run in `directory`.
/// Returns how the script has ended.
pub fn run_script(
    directory: &Path,
    batch: u32,
    file: &Path,
    arguments: &[OsString],
) -> Result<Termination> {
    let run = JobRecord::open(directory)
        .map_err(Error::from)
        .and_then(|record| JobRun::open_batch(record, batch));
    let script = match (restore_script(file), &run) {
        (Ok(()), _) => file.to_owned(),
        (Err(_), Ok(run)) => run.record.user_script(),
        (Err(error), Err(_)) => return Err(at_path(file)(error)),
    };
    let mut command = Command::new(&script);
    command.args(arguments);

    let found = run.and_then(|run| find_task(run, batch, &mut command));
    let (run, task) = match found {
        Ok((run, task)) if run.record.is_task_cancelled(batch, task) => {
            return Ok(Termination { signal: Some(SIGTERM), ..Termination::exited(0) });
        }
        Ok(found) => found,
        Err(error) => return run_unrecorded(command, &error),
    };
    // The scheduler's answer must not count towards the script's own time.
    let grant = grant::of_script(&run.record, batch);
    match ScriptAttempt::begin(&run, batch, task) {
        Ok(attempt) => {
            if let (Some(grant), Ok(events)) = (grant, attempt.folder.reopen_events()) {
                let _ = events.append(&AttemptEvent::Granted(grant));
            }
            supervise(&run, batch, attempt, command)
        }
        Err(error) => run_unrecorded(command, &error),
    }
}

/// Turns Slurm's copy of the wrapper back into the user's script. The script then finds itself under
/// `$0`, for `cat "$0"` and `sbatch "$0"`, and the shell's messages name its own lines.
fn restore_script(file: &Path) -> io::Result<()> {
    let text = fs::read(file)?;
    let Some(script) = wrapper::unwrap(&text) else { return Ok(()) };
    // Some releases of Slurm give the user the file, but no right to write it.
    let permissions = file.metadata()?.permissions();
    fs::set_permissions(file, Permissions::from_mode(permissions.mode() | 0o200))?;
    // The script is shorter than its wrapper, so it fits even on a full disk.
    let mut restored = File::options().write(true).open(file)?;
    restored.write_all(script)?;
    restored.set_len(script.len() as u64)?;
    fs::set_permissions(file, permissions)
}

/// Finds out which task this job is, and gives `command` that task's variables.
fn find_task(mut run: JobRun, batch: u32, command: &mut Command) -> Result<(JobRun, u32)> {
    let env = process_env();
    let no_task = || Error::Failed(format!("this job is no task of batch {batch}"));
    let header = run.record.batch(batch)?.ok_or_else(no_task)?.header;
    run.apply_overrides(header.overrides)?;
    // A job that is no array inherits the index of an array that has submitted it.
    let index = run.job.array_index(0).and(env.parse("SLURM_ARRAY_TASK_ID"));
    let task = run.job.task_with_array_index(index).ok_or_else(no_task)?;
    if header.shape.is_none() || header.tasks.len() < run.job.task_count() as usize {
        command
            .envs(run.job.array_variables().into_iter().map(|(name, it)| (name, it.to_string())));
    }
    let variables = run.job.task(task).env(&run.dirs());
    command.envs(variables.iter().filter_map(|(name, it)| Some((name, it.as_literal()?))));
    Ok((run, task))
}

fn run_unrecorded(mut command: Command, cause: &Error) -> Result<Termination> {
    log::debug!("the script runs without a record: {cause}");
    let error = rankwise_process::exec(&mut command);
    Err(at_path(Path::new(command.get_program()))(error))
}

fn supervise(
    run: &JobRun,
    batch: u32,
    mut attempt: ScriptAttempt,
    mut command: Command,
) -> Result<Termination> {
    let job = &run.job;
    let spec = job.watch.then(|| ScriptSpec {
        attempt: attempt.folder.path().to_owned(),
        is_profiled: job.is_profiled(),
    });
    let paths = job.script.as_ref().map(|it| (wrapper_file(run, it, batch), it.file.clone()));
    let _shims = ShimFolder::install(spec.clone(), paths, &mut command)
        .inspect_err(|error| log::debug!("there are no shims: {error}"));
    let log_copy = LogCopy::open(run, &attempt.folder)
        .inspect_err(|error| log::debug!("the output is not copied: {error}"));

    let program = PathBuf::from(command.get_program());
    let supervisor = match ScriptSupervisor::start_script(command) {
        Ok(supervisor) => supervisor,
        Err(error) => {
            attempt.abort(format!("the script's interpreter cannot be started: {error}"));
            return Ok(failed_start(&program, &error));
        }
    };
    if !attempt.is_batch_job {
        stop_group_with_parent();
    }
    let copying = log_copy.ok().and_then(|copy| copy.start().ok());
    let script_pid = supervisor.command_pid();
    let observers = spec.clone().and_then(|spec| ObserverStarter::start(script_pid, spec).ok());

    let watched = spec.as_ref().map(|spec| (spec, ScriptPart::Script));
    let end = attempt.metrics.follow_during(|| supervisor.wait(watched))?;
    let ended = attempt.note_end(end);
    if let Some(observers) = observers {
        observers.finish();
    }
    if let Some(copying) = copying {
        copying.finish();
    }
    ended.finish(&program);
    summarize_if_ended(run);
    Ok(end.termination)
}
