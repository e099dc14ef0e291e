//! Slurm's environment variables: those that describe a job, and those that must not reach a command.

use std::path::Path;
use std::process::Command;

use rankwise_linux::{Mount, host_name, process_env};
use rankwise_model::env::Env;
use rankwise_model::hardware::is_same_host;

use crate::Job;
use crate::scheduler::client::describes_placement;
use crate::scheduler::interface::JobVariables;
use crate::scheduler::{JobArray, RequestKind};

/// These variables configure the client and do not describe a job, so a new job inherits them.
const CLIENT_SETTINGS: [&str; 6] = [
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_CLUSTERS",
    "SLURM_MPI_TYPE",
    "SLURM_TIME_FORMAT",
];

/// These defaults would turn a new job into an array, make sbatch wait, drop the environment, or take
/// rankwise's own errors out of its log.
const OVERRIDDEN_DEFAULTS: [&str; 6] = [
    "SBATCH_ARRAY_INX",
    "SBATCH_WAIT",
    "SBATCH_EXPORT",
    "SBATCH_ERROR",
    "SBATCH_OUTPUT",
    "SBATCH_JOB_NAME",
];
/// These defaults, after `SBATCH_` or `SALLOC_`, would be added to rankwise's own request for GPUs, or
/// make Slurm refuse it.
const GPU_DEFAULTS: [&str; 7] = [
    "GPUS",
    "GPUS_PER_NODE",
    "GPUS_PER_SOCKET",
    "GPUS_PER_TASK",
    "GPU_BIND",
    "TRES_BIND",
    "TRES_PER_TASK",
];

/// Prepares one of Slurm's commands for a query or a signal, without the variables that filter or
/// reformat its output, or send it to other clusters.
pub(super) fn command(program: &str) -> Command {
    const PREFIXES: [&str; 5] = ["SQUEUE_", "SCANCEL_", "SINFO_", "SACCT_", "SCONTROL_"];
    let env = process_env();
    let mut command = Command::new(program);
    for name in env.names().filter(|name| PREFIXES.iter().any(|it| name.starts_with(it))) {
        command.env_remove(name);
    }
    match cluster_of_remote_allocation(&env) {
        Some(cluster) => command.env("SLURM_CLUSTERS", cluster),
        None => command.env_remove("SLURM_CLUSTERS"),
    };
    command.env("SLURM_BITSTR_LEN", "0");
    command
}

/// Prepares squeue or scontrol for a question about a running job. In a federation, its origin may still
/// have an outdated copy, so a compute node asks only its own cluster.
pub(super) fn command_for_running_job(program: &str) -> Command {
    let mut command = command(program);
    command.args(process_env().has("SLURMD_NODENAME").then_some("--local"));
    command
}

/// Returns the job's cluster in a process that `salloc --clusters` has started on a login node.
fn cluster_of_remote_allocation(env: &Env) -> Option<&str> {
    let is_remote = env.has("SLURM_WORKING_CLUSTER") && !env.has("SLURMD_NODENAME");
    if is_remote { env.get("SLURM_CLUSTER_NAME") } else { None }
}

/// Returns the default that a user's profile gives to an option of sbatch or salloc, such as `PARTITION`.
pub(super) fn profile_default<'a>(
    env: &'a Env,
    request: RequestKind,
    option: &str,
) -> Option<&'a str> {
    let program = if request == RequestKind::Interactive { "SALLOC" } else { "SBATCH" };
    env.get(&format!("{program}_{option}")).filter(|value| !value.is_empty())
}

pub(super) fn is_overridden_default(name: &str) -> bool {
    OVERRIDDEN_DEFAULTS.contains(&name)
}

/// Tells whether Slurm deletes `path` when the job ends. Its job containers mount a folder that is
/// named after the job over `/tmp` and others, and a fresh tmpfs over `/dev/shm`.
pub fn is_deleted_with_job(path: &Path, env: &Env) -> bool {
    let Some(job_id) = env.get("SLURM_JOB_ID") else { return false };
    let is_private = |mount: &Mount| mount.root.iter().any(|folder| folder == job_id);
    let mounts = Mount::all();
    let Ok(path) = path.canonicalize() else { return false };
    Mount::holding(&path, &mounts).is_some_and(is_private)
        || path.starts_with("/dev/shm") && mounts.iter().any(is_private)
}

pub(super) fn is_job_id(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

/// In a federation, the bits above the lowest 26 of a job's id name the cluster that has accepted it.
pub(super) fn is_federated(job_id: &str) -> bool {
    job_id.parse::<u32>().is_ok_and(|id| id >> 26 != 0)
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

/// Returns the name under which the scheduler knows this node, or else its host name.
pub fn own_node_name(env: &Env) -> String {
    env.get("SLURMD_NODENAME").map_or_else(host_name, str::to_owned)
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
        later_components: (1..)
            .map_while(|group| env.get(&format!("SLURM_JOB_ID_HET_GROUP_{group}")))
            .map(str::to_owned)
            .collect(),
    })
}

/// Returns the defaults that contradict the request, and the variables that would pass the sizes of an
/// enclosing job on to the new one.
pub(super) fn withheld_from_new_job<'a>(env: &'a Env, job: &Job, array: &JobArray) -> Vec<&'a str> {
    let is_inside_job = job_env(env).is_some();
    let is_gpu_default = |name: &str| {
        let option = name.strip_prefix("SBATCH_").or(name.strip_prefix("SALLOC_"));
        option.is_some_and(|option| GPU_DEFAULTS.contains(&option))
    };
    let is_withheld = |name: &&str| {
        is_overridden_default(name)
            || array.shape.gpus_per_node.is_some() && is_gpu_default(name)
            // That signal would stop the task without another attempt.
            || job.checkpoint_signal.is_some() && *name == "SBATCH_SIGNAL"
            || is_inside_job && describes_job(name)
    };
    env.names().filter(is_withheld).collect()
}

fn describes_job(name: &str) -> bool {
    let is_slurms = ["SLURM_", "SLURMD_", "SRUN_"].iter().any(|prefix| name.starts_with(prefix));
    is_slurms && !CLIENT_SETTINGS.contains(&name) || describes_placement(name)
}
