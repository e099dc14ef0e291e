//! srun, which starts a job step on some of an allocation's nodes.
//!
//! Every size is spelled out, since what srun inherits from its job differs from release to release.

use std::process::{Command, Stdio};

use rankwise_model::env::Env;
use rankwise_model::job::TaskShape;

use super::srun_env::is_step_option;
use crate::scheduler::Allocation;
pub(crate) use crate::scheduler::steps::objection_to;
use crate::scheduler::steps::srun_prints;
pub use crate::scheduler::steps::{signal_step, stop_own_step, stop_step};

/// The options of a step with one process on each node, which takes nothing from other steps.
const BESIDE_RANKS: [&str; 4] = ["--ntasks-per-node=1", "--overlap", "--whole", "--mpi=none"];
const OUTLIVES_PEERS: [&str; 2] = ["--kill-on-bad-exit=0", "--wait=0"];

pub(super) struct Step<'a> {
    pub name: &'a str,
    pub hosts: &'a [String],
    pub allocation: &'a Allocation,
    /// No other task runs in the allocation at the same time.
    pub runs_alone: bool,
}

impl Step<'_> {
    /// Returns the srun command for the ranks. Without `cores_per_rank`, they get all of the job's
    /// cores on their nodes.
    pub(super) fn argv_for_ranks(
        &self,
        shape: TaskShape,
        cores_per_rank: Option<u32>,
    ) -> Vec<String> {
        let mut argv = self.argv(shape.ranks, self.gres(shape.gpus_per_node));
        argv.push("--kill-on-bad-exit=1".to_owned());
        // A site's WaitTime would kill the other ranks soon after the first one has finished.
        argv.push("--wait=0".to_owned());
        argv.push(if shape.ranks.is_multiple_of(shape.nodes) {
            format!("--ntasks-per-node={}", shape.ranks_per_node)
        } else {
            "--distribution=block,NoPack".to_owned()
        });
        argv.extend(self.core_options(cores_per_rank));
        argv
    }

    /// Returns the srun command for one process on each node, which has the cores and GPUs of all
    /// the ranks there, and outlives its peers.
    pub(super) fn argv_for_preflight(&self, shape: TaskShape) -> Vec<String> {
        let gres = self.gres(shape.gpus_per_node);
        let mut argv = if self.runs_alone {
            self.argv_beside_ranks(gres)
        } else {
            let cores = shape.cores_per_rank.map(|each| each.saturating_mul(shape.ranks_per_node));
            let mut argv = self.argv(self.hosts.len() as u32, gres);
            argv.extend(["--ntasks-per-node=1", "--mpi=none"].map(str::to_owned));
            argv.extend(self.core_options(cores));
            argv
        };
        argv.extend(OUTLIVES_PEERS.map(str::to_owned));
        argv
    }

    /// Without `cores_per_process`, the step gets all of the job's cores on its nodes.
    fn core_options(&self, cores_per_process: Option<u32>) -> Vec<String> {
        let Some(cores) = cores_per_process else { return vec!["--whole".to_owned()] };
        let mut options = vec!["--exact".to_owned(), format!("--cpus-per-task={cores}")];
        if self.allocation.has_smt {
            options.push("--threads-per-core=1".to_owned());
        }
        options
    }

    /// Returns the srun command for one process on each node. Such a process takes nothing from the
    /// ranks, and outlives its peers.
    pub(super) fn argv_for_agents(&self) -> Vec<String> {
        let mut argv = self.argv_beside_ranks(Vec::new());
        argv.extend(OUTLIVES_PEERS.map(str::to_owned));
        argv
    }

    fn argv_beside_ranks(&self, gres: Vec<String>) -> Vec<String> {
        let mut argv = self.argv(self.hosts.len() as u32, gres);
        argv.extend(BESIDE_RANKS.map(str::to_owned));
        argv
    }

    /// Returns the generic resources of the ranks. A step can open only the devices that it names.
    fn gres(&self, gpus: Option<u32>) -> Vec<String> {
        let gpus = gpus.filter(|&count| count > 0).map(|count| format!("gpu:{count}"));
        // Steps that each took all of a resource would run one after another.
        let others = if self.runs_alone { &self.allocation.other_gres[..] } else { &[] };
        gpus.into_iter()
            .chain(others.iter().map(|it| format!("{}:{}", it.name, it.count)))
            .collect()
    }

    /// A step that asks for no memory may use all of the job's, and keeps none from other steps.
    /// `--mem=0` means the same, but sites forbid it.
    fn argv(&self, ranks: u32, gres: Vec<String>) -> Vec<String> {
        vec![
            "srun".to_owned(),
            format!("--job-name={}", self.name),
            format!("--nodelist={}", self.hosts.join(",")),
            format!("--nodes={}", self.hosts.len()),
            format!("--ntasks={ranks}"),
            format!("--gres={}", if gres.is_empty() { "none".to_owned() } else { gres.join(",") }),
            "--export=ALL".to_owned(),
        ]
    }
}

/// Returns the command that runs `argv` with all of the job's resources on its first node. That step
/// takes nothing from later steps, and leaves the job's sizes in their environment.
pub fn interactive(
    allocation: &Allocation,
    env: &Env,
    argv: &[String],
    has_terminal: bool,
) -> Command {
    let (host, capacity) = &allocation.nodes[0];
    let step =
        Step { name: "shell", hosts: std::slice::from_ref(host), allocation, runs_alone: true };
    let mut srun = Command::new("srun");
    srun.args(&step.argv_beside_ranks(step.gres(Some(capacity.gpus)))[1..]);
    srun.args(["--cpu-bind=none", "--preserve-env"]).args(has_terminal.then_some("--pty"));
    srun.arg("env");
    for (name, value) in env.pairs().filter(|(name, _)| is_step_option(name)) {
        srun.env_remove(name).arg(format!("{name}={value}"));
    }
    srun.args(argv);
    srun
}

/// Returns the command that runs `argv` once on each of the job's nodes, with all their cores and
/// GPUs. That step takes nothing from the steps of a user's script, and prints nothing.
pub fn beside_script(env: &Env, argv: &[String]) -> Option<Command> {
    let nodes: u32 = env.parse("SLURM_JOB_NUM_NODES")?;
    let mut srun = Command::new("srun");
    srun.args(["--job-name=rankwise", "--export=ALL", "--cpu-bind=none"]);
    srun.args([format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
    srun.args(BESIDE_RANKS).args(OUTLIVES_PEERS).args(argv);
    for name in env.names().filter(|name| is_step_option(name)) {
        srun.env_remove(name);
    }
    srun.stdout(Stdio::null()).stderr(Stdio::null());
    Some(srun)
}

/// Tells whether srun has this plugin for MPI.
pub fn has_plugin(plugin: &str) -> bool {
    srun_prints("--mpi=list", plugin)
}

/// Tells whether srun has an option, which may be one that a plugin such as pyxis adds.
pub fn has_option(option: &str) -> bool {
    srun_prints("--help", option)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resources;
    use crate::scheduler::{self, Gres};

    #[test]
    fn a_step_spells_out_every_size() {
        let hosts = ["n1", "n2"].map(str::to_owned);
        let allocation = Allocation {
            has_smt: true,
            other_gres: vec![Gres { name: "lscratch".to_owned(), count: 10 }],
            ..Allocation::new(scheduler::of(Default::default()).info(), "7", Vec::new())
        };
        let alone = Step { name: "task", hosts: &hosts, allocation: &allocation, runs_alone: true };
        let beside_others = Step { runs_alone: false, ..alone };
        let shape = |resources| toml::from_str::<Resources>(resources).unwrap().shape_on(2);
        let cases = [
            (
                "even ranks beside other tasks",
                beside_others.argv_for_ranks(shape("ranks = 4\ngpus-per-rank = 1"), Some(8)),
            ),
            ("uneven ranks on whole nodes", alone.argv_for_ranks(shape("ranks = 3"), None)),
            ("staging agents", alone.argv_for_agents()),
            ("preflight check", alone.argv_for_preflight(shape("gpus-per-node = 4"))),
            (
                "preflight check beside other tasks",
                beside_others
                    .argv_for_preflight(shape("ranks = 4\ngpus-per-rank = 1\ncores-per-rank = 8")),
            ),
        ];
        let table = cases.map(|(case, argv)| format!("{case}:\n  {}\n", argv.join(" "))).concat();
        insta::assert_snapshot!(table);
    }
}
