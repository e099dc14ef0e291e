//! Slurm's environment variables: those that describe a job, and those that must not reach a command.

use std::process::Command;

use rankwise_model::env::Env;
use rankwise_model::hardware::is_same_host;

use crate::scheduler::client::describes_placement;
use crate::scheduler::interface::JobVariables;

/// These variables configure the client and do not describe a job, so a new job inherits them.
const CLIENT_SETTINGS: [&str; 6] = [
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_CLUSTERS",
    "SLURM_MPI_TYPE",
    "SLURM_TIME_FORMAT",
];

/// Prepares one of Slurm's commands, without the variables that filter or reformat its output.
pub(super) fn command(program: &str) -> Command {
    const PREFIXES: [&str; 5] = ["SQUEUE_", "SCANCEL_", "SINFO_", "SACCT_", "SCONTROL_"];
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("SLURM_BITSTR_LEN", "0");
    command
}

pub(super) fn is_job_id(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

/// Tells whether `host`, where a process has this environment, is a compute node. Slurm may know it
/// under another name than any in `nodes`.
pub fn is_compute_node<'a>(
    host: &str,
    env: &Env,
    mut nodes: impl Iterator<Item = &'a String>,
) -> bool {
    env.has("SLURMD_NODENAME") || nodes.any(|node| is_same_host(node, host))
}

/// Returns the bytes of memory that the job has on this node, if its environment says so.
pub fn granted_memory(env: &Env) -> Option<u64> {
    let number = |name| env.parse::<u64>(name).filter(|&number| number > 0);
    let by_cpus = || number("SLURM_MEM_PER_CPU")?.checked_mul(number("SLURM_CPUS_ON_NODE")?);
    Some(number("SLURM_MEM_PER_NODE").or_else(by_cpus)?.saturating_mul(1 << 20))
}

/// Tells whether the environment says that the job has GPUs on this node.
pub fn has_granted_gpus(env: &Env) -> bool {
    env.parse::<u32>("SLURM_GPUS_ON_NODE").is_some_and(|count| count > 0)
}

pub(super) fn job_env(env: &Env) -> Option<JobVariables> {
    let id = env.get("SLURM_JOB_ID").filter(|id| is_job_id(id))?;
    let element = env.get("SLURM_ARRAY_JOB_ID").zip(env.get("SLURM_ARRAY_TASK_ID"));
    Some(JobVariables {
        id: id.to_owned(),
        element_id: element.map_or(id.to_owned(), |(array, index)| format!("{array}_{index}")),
        is_single_local_node: env.has("SLURMD_NODENAME")
            && env.parse("SLURM_JOB_NUM_NODES") == Some(1),
        node_file: None,
    })
}

/// Returns the variables that would turn a new job into an array, make sbatch wait, or pass the
/// enclosing job's sizes on to the new one.
pub(super) fn withheld_from_new_job(env: &Env) -> impl Iterator<Item = &str> {
    let is_inside_job = job_env(env).is_some();
    env.names().filter(move |name| {
        ["SBATCH_ARRAY_INX", "SBATCH_WAIT"].contains(name) || is_inside_job && describes_job(name)
    })
}

fn describes_job(name: &str) -> bool {
    let is_slurms = ["SLURM_", "SLURMD_", "SRUN_"].iter().any(|prefix| name.starts_with(prefix));
    is_slurms && !CLIENT_SETTINGS.contains(&name) || describes_placement(name)
}
