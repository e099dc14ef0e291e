//! What the srun launcher needs from the rest of Slurm: its plugins, and signals for its job steps.

use rankwise_model::env::Env;
use rankwise_model::hardware::is_same_host;

use super::cluster::config;
use super::env::command;
use crate::Signal;
use crate::scheduler::client::{all_output, run};
use crate::scheduler::{Error, Result, retry};

/// Signals the ranks that the srun process `pid` on `host` has started, in the job that `env` names.
pub fn signal_step(env: &Env, host: &str, pid: u32, signal: Signal) -> Result<()> {
    let job_id = env.get("SLURM_JOB_ID").unwrap_or_default();
    let steps = retry(|| run(command("scontrol").args(["--oneliner", "show", "step", job_id])))?;
    let step_id = steps.lines().find_map(|line| {
        let field = |name| line.split(' ').find_map(|field| field.strip_prefix(name));
        let (srun_host, srun_pid) = field("SrunHost:Pid=")?.rsplit_once(':')?;
        let is_wanted = is_same_host(srun_host, host) && srun_pid.parse() == Ok(pid);
        if is_wanted { field("StepId=") } else { None }
    });
    let no_step = || Error::Refused(format!("the srun process {pid} has no job step"));
    scancel(step_id.ok_or_else(no_step)?, &signal.to_string())
}

/// Sends SIGTERM to the ranks of the step with this name. If srun got that signal, it would kill them
/// without warning.
pub fn stop_step(job_id: &str, name: &str) -> Result<()> {
    let jobs = format!("--jobs={job_id}");
    let steps = run(command("squeue").args(["--noheader", "--steps", "--format=%i|%j", &jobs]))?;
    let step_id = steps.lines().find_map(|line| line.trim().strip_suffix(name)?.strip_suffix('|'));
    let no_step = || Error::Refused(format!("job {job_id} has no step named {name}"));
    scancel(step_id.ok_or_else(no_step)?, "TERM")
}

/// Sends SIGTERM to all ranks of the step that `env` names, if it names one.
pub fn stop_own_step(env: &Env) -> Result<()> {
    match env.get("SLURM_JOB_ID").zip(env.get("SLURM_STEP_ID")) {
        Some((job_id, step)) => scancel(&format!("{job_id}.{step}"), "TERM"),
        None => Ok(()),
    }
}

fn scancel(step_id: &str, signal: &str) -> Result<()> {
    run(command("scancel").args([&format!("--signal={signal}"), step_id])).map(drop)
}

/// Tells whether the site has chosen an MPI plugin for an srun without `--mpi`.
pub(crate) fn has_default_mpi_plugin() -> Result<bool> {
    let plugin = config()?.remove("MpiDefault");
    Ok(plugin.is_some_and(|plugin| plugin != "none" && plugin != "(null)"))
}

/// Tells whether `srun OPTION` prints `word`. Some releases print on standard error.
pub(crate) fn srun_prints(option: &str, word: &str) -> bool {
    let text = all_output(command("srun").arg(option)).unwrap_or_default();
    text.split(|c: char| c.is_whitespace() || c == '=').any(|printed| printed == word)
}

/// Returns the option that gives a step this many GPUs on each node.
pub(crate) fn gres_option(gpus: Option<u32>) -> String {
    match gpus {
        None | Some(0) => "--gres=none".to_owned(),
        Some(gpus) => format!("--gres=gpu:{gpus}"),
    }
}
