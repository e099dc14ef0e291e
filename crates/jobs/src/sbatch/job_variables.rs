//! The variables in which sbatch tells a script, and the srun in it, what its directives ask for.

use rankwise_model::env::Env;

use super::Options;

/// Each option with the variables that get its value.
const VARIABLES: [(&str, &[&str]); 6] = [
    ("nodes", &["SLURM_JOB_NUM_NODES", "SLURM_NNODES"]),
    ("ntasks", &TASK_COUNTS),
    ("ntasks-per-node", &["SLURM_NTASKS_PER_NODE"]),
    ("cpus-per-task", &["SLURM_CPUS_PER_TASK"]),
    ("gpus-per-task", &["SLURM_GPUS_PER_TASK"]),
    ("gpus-per-node", &["SLURM_GPUS_PER_NODE"]),
];
const TASK_COUNTS: [&str; 2] = ["SLURM_NTASKS", "SLURM_NPROCS"];

/// Returns the variables that give a script its own sizes in an allocation that sbatch has not made
/// for it. `allocation` is that allocation's environment.
pub fn size_variables(options: &Options, allocation: &Env) -> Env {
    let mut env = Env::default();
    for (option, names) in VARIABLES {
        // A range of nodes takes the allocation as it is.
        let is_range = |value: &&str| option == "nodes" && value.parse::<u32>().is_err();
        if let Some(value) = options.value(option).filter(|value| !is_range(value)) {
            for name in names {
                env.set(name, value);
            }
        }
    }
    let nodes = env.parse::<u32>("SLURM_NNODES").or(allocation.parse("SLURM_JOB_NUM_NODES"));
    if !options.has("ntasks")
        && let Some(per_node) = env.parse::<u32>("SLURM_NTASKS_PER_NODE")
    {
        for name in TASK_COUNTS {
            env.set(name, per_node.saturating_mul(nodes.unwrap_or(1)));
        }
    }
    env
}
