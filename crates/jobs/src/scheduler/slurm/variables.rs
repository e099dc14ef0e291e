//! The variables through which one job, or a user's profile, would meddle with another.

use rankwise_model::env::Env;

use crate::scheduler::is_of_own_place;

/// They say how to reach Slurm, not what a job has.
const OF_USER: [&str; 6] = [
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_CLUSTERS",
    "SLURM_MPI_TYPE",
    "SLURM_TIME_FORMAT",
];

/// Whether this process is in a step that holds cores, as a shell from `srun --pty` is. The highest
/// ids are those of the batch script and of salloc's shell, which hold none.
pub fn is_in_step(variables: &Env) -> bool {
    variables.parse::<u32>("SLURM_STEP_ID").is_some_and(|id| id < 0xffff_fff0)
}

/// Whether it describes the job, step or rank that this process is part of.
pub(super) fn is_of_enclosing_job(name: &str) -> bool {
    let is_slurms = ["SLURM_", "SLURMD_", "SRUN_"].iter().any(|prefix| name.starts_with(prefix));
    is_slurms && !OF_USER.contains(&name) || is_of_own_place(name)
}

/// Whether srun would take it for an option on the size or the binding of a step.
pub fn is_step_option(name: &str) -> bool {
    const STARTS: [&str; 16] = [
        "NTASKS",
        "NPROCS",
        "CPUS_PER_",
        "CPU_BIND",
        "TRES_",
        "GPUS_PER_",
        "GPU_BIND",
        "GRES",
        "MEM_PER_",
        "DISTRIBUTION",
        "OVERLAP",
        "EXACT",
        "WHOLE",
        "LABELIO",
        "THREADS_PER_CORE",
        "HINT",
    ];
    let is_option =
        |rest: &str| rest == "GPUS" || STARTS.iter().any(|start| rest.starts_with(start));
    name == "SRUN_CPUS_PER_TASK" || name.strip_prefix("SLURM_").is_some_and(is_option)
}

pub(super) fn changes_answers(name: &str) -> bool {
    ["SQUEUE_", "SCANCEL_", "SINFO_", "SACCT_", "SCONTROL_"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}
