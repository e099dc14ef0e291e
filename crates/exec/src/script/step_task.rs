//! Puts a supervisor before the program in a script's call of srun, and runs it for each task.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use rankwise_jobs::launcher::srun_call::{SrunCall, task_program};
use rankwise_linux::process_env;
use rankwise_model::run::Termination;
use rankwise_process::own_program;
use rankwise_supervisor::script::{ScriptPart, ScriptSpec, ScriptSupervisor};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use crate::subcommands::STEP_TASK_COMMAND;

const JOB_NAME_VARIABLE: &str = "SLURM_JOB_NAME";

/// What the supervisors of one step are told.
#[derive(Serialize, Deserialize)]
struct StepSpec {
    script: ScriptSpec,
    /// The job's name, if srun has been given a name for the step that would replace it in the tasks.
    job_name: Option<String>,
}

/// Inserts the supervisor into srun's `arguments`. Returns `None` if that would not be safe.
pub(super) fn add_supervisor(script: ScriptSpec, arguments: &mut Vec<OsString>) -> Option<()> {
    let env = process_env();
    let words = arguments.iter().map(|it| it.to_string_lossy().into_owned()).collect_vec();
    let call = SrunCall::read(&words.iter().map(String::as_str).collect_vec(), &env)?;
    let program = &words[call.program_position];
    // A script can call `rankwise run`, whose ranks have supervisors and a record of their own.
    if starts_own_step(&words) {
        return None;
    }
    let workdir = std::env::current_dir().ok()?.join(call.workdir.unwrap_or_default());
    // Slurm is to report a missing program in its own words.
    let file = workdir.join(task_program(program, &workdir, &env));
    if !file.is_file() || access(&file, Access::EXEC_OK).is_err() || !script.takes_more_steps() {
        return None;
    }
    // The step keeps the name that sacct would show, which is that of its program.
    let step_name = program.rsplit('/').next().filter(|_| !call.has_name);
    let job_name = step_name.and(env.get(JOB_NAME_VARIABLE)).map(str::to_owned);
    let spec = serde_json::to_string(&StepSpec { script, job_name }).ok()?;
    let supervisor = [own_program(), STEP_TASK_COMMAND, &spec, "--"].map(OsString::from);
    arguments.splice(call.program_position..call.program_position, supervisor);
    arguments.splice(..0, step_name.map(|name| format!("--job-name={name}").into()));
    Some(())
}

/// Returns whether srun's `arguments` come from rankwise, and so name one of its hidden subcommands.
pub(super) fn starts_own_step(arguments: &[String]) -> bool {
    let mut pairs = arguments.iter().tuple_windows();
    pairs.any(|(program, subcommand)| program == own_program() && subcommand.starts_with("job-"))
}

/// Runs one task of a job step under its supervisor, as slurmstepd would have run it alone. `spec` is
/// the text that [`add_supervisor`] has put on srun's command line.
pub fn run_step_task(
    spec: &str,
    program: &OsStr,
    arguments: &[OsString],
) -> io::Result<Termination> {
    let env = process_env();
    let file = match (program.to_str(), std::env::current_dir()) {
        (Some(name), Ok(workdir)) => task_program(name, &workdir, &env),
        _ => program.into(),
    };
    // A bare name that is not on the PATH means a file in the working directory.
    let mut command = Command::new(Path::new(".").join(&file));
    command.arg0(&file).args(arguments);
    // A later release of rankwise may have replaced the one that wrote the spec.
    let spec: Option<StepSpec> = serde_json::from_str(spec).ok();
    if let Some(StepSpec { job_name: Some(name), .. }) = &spec {
        command.env(JOB_NAME_VARIABLE, name);
    }
    let part = ScriptPart::of_task(&file.to_string_lossy(), &env);
    let watched = spec.as_ref().map(|spec| &spec.script).zip(part);
    match ScriptSupervisor::start_task(command) {
        Ok(supervisor) => Ok(supervisor.wait(watched)?.termination),
        Err(error) => Ok(failed_start(&file, &error)),
    }
}

/// Reports a program that cannot be started as slurmstepd does, whose exit status is the errno.
pub(super) fn failed_start(program: &Path, error: &io::Error) -> Termination {
    let _ = writeln!(io::stderr(), "error: execve(): {}: {error}", program.display());
    Termination::exited(error.raw_os_error().unwrap_or(1))
}
