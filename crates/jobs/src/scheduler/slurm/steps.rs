//! What the srun launcher needs from the rest of Slurm: its plugins, and signals for its job steps.

use rankwise_model::env::Env;
use rankwise_model::hardware::is_same_host;

use super::env::{command, command_for_running_job, is_federated};
use super::scontrol::{Config, Entry};
use crate::Signal;
use crate::scheduler::client::{all_output, run};
use crate::scheduler::{Error, Result, retry};

/// Signals the ranks that the srun process `pid` on `host` has started, in the job that `env` names.
pub fn signal_step(env: &Env, host: &str, pid: u32, signal: Signal) -> Result<()> {
    let job_id = env.get("SLURM_JOB_ID").unwrap_or_default();
    let is_wanted = |step: Entry| {
        let srun = step.field("SrunHost:Pid").and_then(|it| it.rsplit_once(':'));
        srun.is_some_and(|(own_host, own_pid)| {
            is_same_host(own_host, host) && own_pid.parse() == Ok(pid)
        })
    };
    let no_step = || Error::Refused(format!("the srun process {pid} has no job step"));
    scancel(&retry(|| find_step(job_id, is_wanted))?.ok_or_else(no_step)?, &signal.to_string())
}

/// Sends SIGTERM to the ranks of the step with this name. If srun got that signal, it would kill them
/// without warning.
pub fn stop_step(job_id: &str, name: &str) -> Result<()> {
    let step_id = find_step(job_id, |step| step.field("Name") == Some(name))?;
    let no_step = || Error::Refused(format!("job {job_id} has no step named {name}"));
    scancel(&step_id.ok_or_else(no_step)?, "TERM")
}

/// `squeue --steps` fetches the steps of all jobs, and yet misses those of a job that has its own step
/// manager.
fn find_step(job_id: &str, is_wanted: impl Fn(Entry) -> bool) -> Result<Option<String>> {
    let listing =
        run(command_for_running_job("scontrol").args(["--oneliner", "show", "step", job_id]))?;
    let step = listing.lines().map(Entry).find(|&step| is_wanted(step));
    Ok(step.and_then(|step| step.field("StepId")).map(str::to_owned))
}

/// Sends SIGTERM to all ranks of the step that `env` names, if it names one.
pub fn stop_own_step(env: &Env) -> Result<()> {
    match env.get("SLURM_JOB_ID").zip(env.get("SLURM_STEP_ID")) {
        Some((job_id, step)) => scancel(&format!("{job_id}.{step}"), "TERM"),
        None => Ok(()),
    }
}

fn scancel(step_id: &str, signal: &str) -> Result<()> {
    let mut scancel = command("scancel");
    // Without this, scancel finds the origin's revoked copy of the job, and silently does nothing.
    if step_id.split(['.', '_']).next().is_some_and(is_federated)
        && let Ok(cluster) = std::env::var("SLURM_CLUSTER_NAME")
    {
        scancel.arg(format!("--clusters={cluster}"));
    }
    run(scancel.args([&format!("--signal={signal}"), step_id])).map(drop)
}

/// Returns the MPI plugin that the site has chosen for an srun without `--mpi`.
pub(crate) fn default_mpi_plugin() -> Result<Option<&'static str>> {
    Ok(Config::local()?.get("MpiDefault"))
}

/// Returns what srun says if it cannot read these options. Its other complaints do not count, since
/// the trial lacks the job's account, partition and sizes.
pub(crate) fn objection_to(options: &[String]) -> Option<String> {
    const SIGNS: [&str; 6] = [
        "unrecognized",
        "invalid option",
        "Invalid --",
        "missing list",
        "requires an",
        "ambiguous",
    ];
    let text = all_output(command("srun").arg("--test-only").args(options)).ok()?;
    text.lines().find(|line| SIGNS.iter().any(|sign| line.contains(sign))).map(str::to_owned)
}

/// Tells whether `srun OPTION` prints `word`. Some releases print on standard error.
pub(crate) fn srun_prints(option: &str, word: &str) -> bool {
    let text = all_output(command("srun").arg(option)).unwrap_or_default();
    text.split(|c: char| c.is_whitespace() || c == '=').any(|printed| printed == word)
}
