//! Signals for the tasks of one step.

use rankwise_model::env::Env;
use rankwise_model::hardware::is_same_host;

use super::command;
use crate::scheduler::{Error, Result, answer, insist};

/// Signals the tasks that the srun with this id has started, in the job that these variables name.
pub fn signal_step_of(variables: &Env, host: &str, srun: u32, signal: crate::Signal) -> Result<()> {
    let job = variables.get("SLURM_JOB_ID").unwrap_or_default();
    let steps = insist(|| answer(command("scontrol").args(["--oneliner", "show", "step", job])))?;
    let its_step = |line| {
        let field = |name| str::split(line, ' ').find_map(|field| field.strip_prefix(name));
        let (its_host, pid) = field("SrunHost:Pid=")?.rsplit_once(':')?;
        field("StepId=").filter(|_| is_same_host(its_host, host) && pid.parse() == Ok(srun))
    };
    let step = steps.lines().find_map(its_step);
    let step = step.ok_or_else(|| Error::Refused(format!("srun {srun} has no step")))?;
    answer(command("scancel").args([&format!("--signal={signal}"), step])).map(drop)
}

/// Sends SIGTERM to the ranks of a step. Sent to srun, it would kill them without warning.
pub fn stop_step(job: &str, name: &str) -> Result<()> {
    let steps = answer(command("squeue").args([
        "--noheader",
        "--steps",
        "--format=%i|%j",
        &format!("--jobs={job}"),
    ]))?;
    let step = steps.lines().find_map(|line| line.trim().strip_suffix(name)?.strip_suffix('|'));
    let step = step.ok_or_else(|| Error::Refused(format!("job {job} has no step {name}")))?;
    answer(command("scancel").args(["--signal=TERM", step])).map(drop)
}

/// Sends SIGTERM to all tasks of the step that a process with these variables is in.
pub fn stop_own_step(variables: &Env) -> Result<()> {
    let Some((job, step)) = variables.get("SLURM_JOB_ID").zip(variables.get("SLURM_STEP_ID"))
    else {
        return Ok(());
    };
    answer(command("scancel").args(["--signal=TERM", &format!("{job}.{step}")])).map(drop)
}
