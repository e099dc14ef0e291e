//! Batch schedulers, behind one interface. Each is reached through its commands and their plain
//! text, which has changed less than their JSON.

mod arrays;
mod cluster;
mod pbs;
mod queue;
mod script;
pub mod slurm;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

pub use arrays::{Array, Slots, arrays};
pub use cluster::{Allocation, Cluster, NamedNode, Vacancy};
use itertools::Itertools;
pub use queue::{JobState, Queue, Signal};
use rankwise_model::env::Env;
use rankwise_model::hardware::is_same_host;
use rankwise_model::job::{QueuedJob, SchedulerKind};
pub use script::Script;

use crate::Job;
pub use crate::directive::Directive;
use crate::shell::is_on_path;

/// Slurm is first, since it also comes with a `qsub`.
const ALL: [&dyn Scheduler; 2] = [&slurm::Slurm, &pbs::Pbs];

pub trait Scheduler: Sync {
    fn kind(&self) -> SchedulerKind;

    /// The program that takes jobs.
    fn submitter(&self) -> &'static str;

    /// The id of the job that a process with these variables is in.
    fn own_job<'a>(&self, variables: &'a Env) -> Option<&'a str>;

    /// Where a site hides its nodes, their size stays unknown.
    fn cluster(&self) -> Result<Cluster>;

    /// By their names.
    fn nodes(&self) -> Result<HashMap<String, NamedNode>>;

    /// Of each partition that has GPUs.
    fn vacancies(&self) -> Result<Vec<Vacancy>>;

    /// The command with which a user sees the partitions.
    fn overview(&self) -> &'static str;

    fn allocation(&self, job: &str) -> Result<Allocation>;

    /// The nodes of the job that a process with these variables is in, where they can be used
    /// without an answer from the scheduler.
    fn listed_nodes(&self, _variables: &Env) -> Option<Vec<String>> {
        None
    }

    /// If rankwise must know of this option, the key that sets it.
    fn key_for(&self, option: &Directive) -> Option<&'static str>;

    fn text(&self, script: &Script) -> String;

    /// Whether it would be taken, as far as that can be told without queueing it.
    fn try_out(&self, script: &Script, variables: &Env) -> Result<()>;

    /// `file` holds [`Self::text`].
    fn submit(
        &self,
        script: &Script,
        file: &Path,
        cluster: &Cluster,
        variables: &Env,
    ) -> Result<QueuedJob>;

    /// Runs `words` on the first node of a new job, which ends when they do.
    fn interactive(
        &self,
        job: &Job,
        array: &Array,
        words: &[String],
        has_terminal: bool,
        variables: &Env,
    ) -> Result<Command>;

    /// Adds what it knows of these tasks, in as few calls as it can.
    fn ask(&self, wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()>;

    /// `None` for a job that it does not know.
    fn fate_of(&self, job: &str) -> Result<Option<JobState>>;

    /// `None` for a job without a limit.
    fn time_left(&self, job: &str) -> Result<Option<Duration>>;

    fn signal(&self, jobs: &[&QueuedJob], signal: Signal) -> Result<()>;

    fn cancel_own_job(&self, variables: &Env) -> Result<()>;

    /// `None` where users cannot do that, and have to submit a new job.
    fn requeue_own_job(&self, variables: &Env) -> Option<Result<()>>;
}

pub fn of(kind: SchedulerKind) -> &'static dyn Scheduler {
    ALL.into_iter().find(|scheduler| scheduler.kind() == kind).expect("each kind is listed")
}

/// The one that is named, or else the one on the path, or else Slurm.
pub fn choose(named: Option<SchedulerKind>) -> &'static dyn Scheduler {
    named.map(of).or_else(on_path).unwrap_or(ALL[0])
}

pub fn on_path() -> Option<&'static dyn Scheduler> {
    ALL.into_iter().find(|one| is_on_path(one.submitter()))
}

/// Whether `host`, where a process has these variables, is a compute node. Slurm may know it by
/// another name than any of these `nodes`.
pub fn is_compute_node<'a>(
    host: &str,
    variables: &Env,
    mut nodes: impl Iterator<Item = &'a String>,
) -> bool {
    variables.has("SLURMD_NODENAME") || nodes.any(|node| is_same_host(node, host))
}

/// The allocation that a process runs in.
#[derive(Clone)]
pub struct OwnJob {
    pub scheduler: &'static dyn Scheduler,
    pub id: String,
}

impl OwnJob {
    pub fn find(variables: &Env) -> Option<Self> {
        let own = |scheduler: &'static dyn Scheduler| {
            Some(Self { scheduler, id: scheduler.own_job(variables)?.to_owned() })
        };
        ALL.into_iter().find_map(own)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there is no {0} here, so this machine is not part of a cluster that rankwise knows")]
    Missing(String),
    /// In the scheduler's own words, where it has some.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Asks a few times, for what a running job cannot do without. A busy scheduler drops calls.
pub fn insist<T>(ask: impl Fn() -> Result<T>) -> Result<T> {
    for seconds in [1, 3] {
        match ask() {
            Err(Error::Refused(_)) => std::thread::sleep(Duration::from_secs(seconds)),
            answer => return answer,
        }
    }
    ask()
}

fn output(command: &mut Command) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    command.output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::Missing(program),
        _ => Error::Refused(format!("{program}: {error}")),
    })
}

fn answer(command: &mut Command) -> Result<String> {
    answer_despite(command, &[])
}

/// A failure is none if each of its complaints holds one of the `harmless` phrases.
fn answer_despite(command: &mut Command, harmless: &[&str]) -> Result<String> {
    let output = output(command)?;
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect_vec();
    let is_harmless = |line: &&str| harmless.iter().any(|phrase| line.contains(phrase));
    if output.status.success() || !said.is_empty() && said.iter().all(is_harmless) {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else if said.is_empty() {
        Err(Error::Refused(format!("{}: {}", command.get_program().display(), output.status)))
    } else {
        Err(Error::Refused(said.join("; ")))
    }
}

/// Whether it describes the node, the GPUs or the rank that this process has, under any scheduler.
fn is_of_own_place(name: &str) -> bool {
    const PREFIXES: [&str; 5] = ["PMI_", "PMIX_", "OMPI_COMM_", "MPI_LOCAL", "PALS_"];
    const NAMES: [&str; 6] = [
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "ZE_AFFINITY_MASK",
        "TMPDIR",
    ];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
