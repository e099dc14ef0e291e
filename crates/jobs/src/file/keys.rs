//! The keys of a job file as it is written. Their comments are the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use indexmap::IndexMap;
use rankwise_model::bench::Scaling;
use rankwise_model::job::{SchedulerKind, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub use super::loose::{Either, Scalar};
use crate::container::Runtime;
use crate::launcher::LauncherSetting;
use crate::{Background, Metric, Resources, Signal, TimeLimit};

/// A rankwise job file. A site file has the same keys.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct JobFile {
    /// Default: the file's name, or the program's.
    pub name: Option<String>,
    /// What each rank runs: a list of words, or a string in which $VAR is expanded. No shell sees it.
    pub command: Option<Words>,
    /// A command that runs once before any task, such as "make all".
    pub setup: Option<Words>,
    /// Where the command runs. Default: this file's directory.
    pub workdir: Option<String>,
    /// Shell files that bash sources before the modules are loaded.
    pub source: Option<Names>,
    /// Environment modules to load.
    pub modules: Option<Names>,
    /// Variables for the command. $VAR is expanded in each rank, and $$ is a dollar sign.
    #[serde(default)]
    pub env: IndexMap<String, Scalar>,
    /// Files that are rendered into {input} for each task: a list, or a table of new name = file.
    pub templates: Option<Either<Names, BTreeMap<String, String>>>,
    /// How often each combination runs.
    pub repeats: Option<NonZeroU32>,
    /// Makes a sweep over ranks a study: "weak" if the work grows with them, "strong" if it does not.
    #[schemars(with = "Option<String>", extend("enum" = ["weak", "strong"]))]
    pub scaling: Option<Scaling>,
    /// The most tasks that run at the same time.
    pub at_once: Option<NonZeroU32>,
    /// What starts the ranks.
    pub launcher: Option<LauncherSetting>,
    /// More words for srun or mpirun, such as "--mpi=pmix".
    pub launcher_options: Option<Names>,
    /// Options of rankwise bind, or false to leave the ranks unbound.
    pub bind: Option<Either<bool, BindOptions>>,
    /// false leaves the GPUs and processes unsampled.
    pub watch: Option<bool>,
    /// What the workers get ahead of the time limit and on preemption, such as "USR1". Default: TERM.
    #[schemars(with = "Option<String>")]
    pub signal: Option<Signal>,
    /// How long the workers have between that signal and being stopped, such as "5m".
    #[schemars(with = "Option<String>")]
    pub notice: Option<TimeLimit>,
    /// How often a task may start, if it runs out of time or is preempted.
    pub attempts: Option<NonZeroU32>,
    /// How long processes that the command leaves running may take, such as "1h"; or "kill" for monitors.
    #[schemars(with = "Option<String>")]
    pub background: Option<Background>,
    /// A checker or profiler that wraps each rank.
    #[schemars(with = "Option<String>", extend("enum" = ["memcheck", "racecheck", "nsys", "ncu"]))]
    pub tool: Option<Tool>,
    /// More words for it, such as "--set=full".
    pub tool_options: Option<Names>,
    /// Every combination of these values is a task. Each is a list, or ranges such as "1-16:4".
    #[serde(default)]
    pub sweep: IndexMap<String, Either<Scalar, Vec<Scalar>>>,
    /// Rows of values that change together. Each row is combined with the whole sweep.
    pub cases: Option<Vec<IndexMap<String, Scalar>>>,
    #[serde(default)]
    pub resources: Resources,
    #[serde(default)]
    pub scheduler: Scheduler,
    #[serde(default)]
    pub stage: Stage,
    #[serde(default)]
    pub container: Container,
    #[serde(default)]
    pub metrics: IndexMap<String, Metric>,
}

pub type Words = Either<String, Vec<Scalar>>;
pub type Names = Either<String, Vec<String>>;

/// The flags of rankwise bind, under the same names.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct BindOptions {
    #[schemars(extend("enum" = ["near", "package", "all"]))]
    cores: Option<String>,
    #[schemars(extend("enum" = ["own", "all"]))]
    gpus_visible: Option<String>,
    #[schemars(extend("enum" = ["index", "uuid"]))]
    gpu_names: Option<String>,
    /// dgx-a100, dgx-h100, or a shell file.
    config: Option<String>,
    cpu_affinity: Option<String>,
    gpu_affinity: Option<String>,
    mem_affinity: Option<String>,
    ucx_affinity: Option<String>,
    ucx_tls: Option<String>,
}

impl BindOptions {
    pub(super) fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("cores", &self.cores),
            ("gpus-visible", &self.gpus_visible),
            ("gpu-names", &self.gpu_names),
            ("config", &self.config),
            ("cpu-affinity", &self.cpu_affinity),
            ("gpu-affinity", &self.gpu_affinity),
            ("mem-affinity", &self.mem_affinity),
            ("ucx-affinity", &self.ucx_affinity),
            ("ucx-tls", &self.ucx_tls),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}

/// What only submit needs.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Scheduler {
    /// Default: the one whose commands are on the path.
    #[schemars(with = "Option<String>", extend("enum" = ["slurm", "pbs"]))]
    pub kind: Option<SchedulerKind>,
    /// More options for sbatch or qsub, one in each string, such as "--mail-type=FAIL".
    pub options: Option<Names>,
    /// The most tasks in one job array. Default: the site's limit.
    pub array_size: Option<NonZeroU32>,
}

/// The image that each rank runs in.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Container {
    /// A file, a directory, or a name in a registry.
    pub image: Option<String>,
    /// Default: pyxis for a .sqsh file, and otherwise Apptainer or Singularity.
    pub runtime: Option<Runtime>,
    /// More to mount, each as "/data", "/data:/inside" or "/data:/inside:ro".
    pub binds: Option<Names>,
    /// More words for the runtime, such as "--cleanenv".
    pub options: Option<Names>,
    /// true gives the command's words to the image's runscript. Without a command, that runs alone.
    pub runscript: Option<bool>,
}

/// What goes to node-local storage.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// Where each task gets a private directory; $VAR is the node's. Default: $TMPDIR, or /tmp.
    pub scratch: Option<String>,
    /// Files and directories that are copied into {input} on every node.
    pub inputs: Option<Names>,
    /// true puts {output} on scratch too, and copies it back.
    pub output: Option<bool>,
    /// How long before the job's time limit the command is stopped, so that the copy can finish.
    #[schemars(with = "Option<String>")]
    pub reserve: Option<TimeLimit>,
}
