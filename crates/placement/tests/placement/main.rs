//! Plans and bindings for synthetic and captured machines.

mod bug_reports;
mod env;
mod launchers;
mod lists;
mod messages;
mod nics;
mod pools;
mod published;
mod rules;

use rankwise_model::binding::Binding;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, Topology};
use rankwise_placement::{
    Ancestor, EnvChanges, LaunchContext, Planner, Pool, RankIdentity, RankOverrides, RankPlacement,
    Request, Result,
};

/// Parses `A=1 B=2`.
fn env(vars: &str) -> Env {
    vars.split_whitespace().map(|word| word.split_once('=').unwrap()).collect()
}

fn cpus(list: &str) -> CpuSet {
    list.parse().unwrap()
}

/// Reads a `--config` file with this text. In an error, its path is written as `FILE`.
fn config(text: impl AsRef<[u8]>) -> Result<Request, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let path = file.path().display().to_string();
    rankwise_placement::read_config(file.path())
        .map_err(|error| error.to_string().replace(&path, "FILE"))
}

struct Planned {
    ranks: Vec<Binding>,
    changes: Vec<EnvChanges>,
    findings: Vec<Finding>,
}

impl Planned {
    /// Plans for all that `topology` allows, under these variables.
    fn try_with(topology: &Topology, ranks: u32, request: &Request, vars: &str) -> Result<Self> {
        let env = &env(vars);
        let planner = Planner { topology, pool: &Pool::of_node(topology, env), request, env };
        let plan = planner.plan(ranks)?;
        let changes = (0..plan.ranks.len()).map(|rank| planner.changes(&plan, rank)).collect();
        Ok(Self { findings: planner.findings(&plan), changes, ranks: plan.ranks })
    }

    fn with(topology: &Topology, ranks: u32, request: &Request, vars: &str) -> Self {
        Self::try_with(topology, ranks, request, vars).unwrap()
    }

    fn by_default(topology: &Topology, ranks: u32) -> Self {
        Self::with(topology, ranks, &Request::default(), "")
    }

    fn each(&self, text: impl Fn(&Binding) -> String) -> String {
        self.ranks.iter().map(text).collect::<Vec<_>>().join(":")
    }

    fn cpus(&self) -> String {
        self.each(|rank| rank.cpus.to_string())
    }

    /// Returns each rank's CPUs without the second hardware threads of its cores.
    fn first_ranges(&self) -> String {
        self.each(|rank| rank.cpus.to_string().split(',').next().unwrap().to_owned())
    }

    fn nics(&self) -> String {
        self.each(|rank| rank.nics.join(",").replace("mlx5_", ""))
    }

    fn variable(&self, name: &str) -> String {
        self.changes
            .iter()
            .map(|changes| changes.get(name).unwrap_or("-"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn warnings(&self) -> Vec<Code> {
        warnings(&self.findings)
    }
}

fn warnings(findings: &[Finding]) -> Vec<Code> {
    findings
        .iter()
        .filter(|finding| finding.severity > Severity::Info)
        .map(|finding| finding.code)
        .collect()
}

/// Describes a process. Each ancestor is given as its name, its variables and its affinity.
fn context(vars: &str, affinity: &str, ancestors: &[(&str, &str, &str)]) -> LaunchContext {
    let ancestor = |(pid, &(name, vars, affinity)): (u32, &(&str, &str, &str))| Ancestor {
        pid,
        name: name.to_owned(),
        env: Some(env(vars)),
        affinity: Some(cpus(affinity)),
    };
    let ancestors = (100..).zip(ancestors).map(ancestor).collect();
    LaunchContext { env: env(vars), affinity: cpus(affinity), ancestors, in_job_cgroup: false }
}

fn identity(context: &LaunchContext) -> RankIdentity {
    RankIdentity::detect(context, RankOverrides::default()).unwrap()
}

fn decide(topology: &Topology, context: &LaunchContext) -> RankPlacement {
    RankPlacement::decide(topology, context, &identity(context), &Request::default()).unwrap()
}

/// Returns Slurm's variables for a task on a step's only node.
fn srun(rank: u32, ranks: u32) -> String {
    format!(
        "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID={rank} SLURM_LOCALID={rank} SLURM_STEP_TASKS_PER_NODE={ranks}"
    )
}

fn open_mpi(rank: u32, ranks: u32) -> String {
    format!(
        "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_LOCAL_RANK={rank} OMPI_COMM_WORLD_LOCAL_SIZE={ranks}"
    )
}
