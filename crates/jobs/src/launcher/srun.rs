//! srun, which starts a job step on some of an allocation's nodes.
//!
//! Every size is spelled out, since what srun inherits from its job differs from release to release.

use std::process::Command;

use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use rankwise_model::job::TaskShape;

use crate::environment::ShellEnv;
use crate::scheduler::steps::{gres_option, srun_prints};
pub use crate::scheduler::steps::{signal_step, stop_own_step, stop_step};

pub(super) struct Step<'a> {
    pub name: &'a str,
    pub hosts: &'a [String],
    /// The allocation's CPUs are hardware threads.
    pub has_smt: bool,
}

impl Step<'_> {
    /// Returns the srun command for the ranks. Without `cores_per_rank`, they get all of the job's
    /// cores on their nodes.
    pub(super) fn argv_for_ranks(
        &self,
        shape: TaskShape,
        cores_per_rank: Option<u32>,
    ) -> Vec<String> {
        let mut argv = self.argv(shape.ranks, shape.gpus_per_node);
        argv.push("--kill-on-bad-exit=1".to_owned());
        // A site's WaitTime would kill the other ranks soon after the first one has finished.
        argv.push("--wait=0".to_owned());
        argv.push(if shape.ranks.is_multiple_of(shape.nodes) {
            format!("--ntasks-per-node={}", shape.ranks_per_node)
        } else {
            "--distribution=block,NoPack".to_owned()
        });
        if let Some(cores) = cores_per_rank {
            argv.extend(["--exact".to_owned(), format!("--cpus-per-task={cores}")]);
            if self.has_smt {
                argv.push("--threads-per-core=1".to_owned());
            }
        } else {
            argv.push("--whole".to_owned());
        }
        argv
    }

    /// Returns the srun command for one process on each node. Such a process takes nothing from the
    /// ranks, and outlives its peers.
    pub(super) fn argv_for_agents(&self) -> Vec<String> {
        let mut argv = self.argv(self.hosts.len() as u32, None);
        let options =
            "--ntasks-per-node=1 --overlap --whole --mpi=none --kill-on-bad-exit=0 --wait=0";
        argv.extend(options.split(' ').map(str::to_owned));
        argv
    }

    fn argv(&self, ranks: u32, gpus_per_node: Option<u32>) -> Vec<String> {
        vec![
            "srun".to_owned(),
            format!("--job-name={}", self.name),
            format!("--nodelist={}", self.hosts.join(",")),
            format!("--nodes={}", self.hosts.len()),
            format!("--ntasks={ranks}"),
            gres_option(gpus_per_node),
            // The step may use all of the job's memory, and keeps none from other steps.
            "--mem=0".to_owned(),
            "--export=ALL".to_owned(),
        ]
    }
}

/// Tells whether srun has the plugin that this MPI needs.
pub fn supports(mpi: MpiFamily) -> bool {
    srun_prints("--mpi=list", mpi.plugin())
}

pub fn has_pyxis() -> bool {
    srun_prints("--help", "--container-image")
}

/// Tells whether `env` is that of a step that holds cores, as a shell from `srun --pty` does. The
/// highest step ids are those of the batch script and of salloc's shell, which hold none.
pub(super) fn is_in_step(env: &Env) -> bool {
    env.parse::<u32>("SLURM_STEP_ID").is_some_and(|id| id < 0xffff_fff0)
}

/// Tells whether srun would read this variable as an option for the size or binding of its step.
pub fn is_step_option(name: &str) -> bool {
    const PREFIXES: &str = "NTASKS NPROCS CPUS_PER_ CPU_BIND TRES_ GPUS_PER_ GPU_BIND GRES MEM_PER_ \
                            DISTRIBUTION OVERLAP EXACT WHOLE LABELIO THREADS_PER_CORE HINT";
    let Some(option) = name.strip_prefix("SLURM_") else { return name == "SRUN_CPUS_PER_TASK" };
    option == "GPUS" || PREFIXES.split(' ').any(|prefix| option.starts_with(prefix))
}

/// Tells whether `env` has the effect of `srun --label`.
pub fn labels_output(env: &Env) -> bool {
    env.has("SLURM_LABELIO")
}

/// Passes the job's CPUs per task on to an srun that `command` runs. In Slurm 22.05 and 23.02, srun
/// does not inherit them.
pub fn pass_on_cpus_per_task(env: &ShellEnv, command: &mut Command) {
    if let Some(cpus) = env.get("SLURM_CPUS_PER_TASK") {
        command.env("SRUN_CPUS_PER_TASK", cpus);
    }
}

/// Tells whether `env` makes srun withhold the environment, or copy its program to the nodes. A
/// wrapper before the program would then not work.
pub fn breaks_wrappers(env: &Env) -> bool {
    let limits_export = |name| env.get(name).is_some_and(|list| !list.starts_with("ALL"));
    limits_export("SLURM_EXPORT_ENV") || limits_export("SRUN_EXPORT_ENV") || env.has("SLURM_BCAST")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resources;

    #[test]
    fn a_step_spells_out_every_size() {
        let hosts = ["n1", "n2"].map(str::to_owned);
        let step = Step { name: "task", hosts: &hosts, has_smt: true };
        let shape = |resources| toml::from_str::<Resources>(resources).unwrap().shape_on(2);
        let cases = [
            ("even ranks", step.argv_for_ranks(shape("ranks = 4\ngpus-per-rank = 1"), Some(8))),
            ("uneven ranks on whole nodes", step.argv_for_ranks(shape("ranks = 3"), None)),
            ("staging agents", step.argv_for_agents()),
        ];
        let table = cases.map(|(case, argv)| format!("{case}:\n  {}\n", argv.join(" "))).concat();
        insta::assert_snapshot!(table);
    }
}
