//! The keys of a job file as it is written. Their comments are the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use indexmap::IndexMap;
use rankwise_model::bench::Scaling;
use rankwise_model::job::{SchedulerKind, Tool};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;

use super::forms::Collection;
pub use super::forms::{Either, Scalar};
pub use super::tree::Tree;
use crate::container::Runtime;
use crate::launcher::LauncherSetting;
pub use crate::sweep::Notation;
use crate::{Background, Metric, Resources, SampleInterval, Signal, TimeLimit, Value};

/// A rankwise job file. A site file has the same keys.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct JobFile {
    /// The job's name. Default: the file's name, or that of the command's script or program.
    pub name: Option<String>,
    /// The command of each rank: a list of arguments, or a string in which $VAR is expanded. It
    /// runs without a shell.
    pub command: Option<CommandLine>,
    /// The arguments that the command line appends to the command.
    #[serde(skip)]
    pub arguments: Vec<String>,
    /// A command that runs once before any task, such as "make all".
    pub setup: Option<CommandLine>,
    /// The directory in which the command runs. Default: this file's directory.
    pub workdir: Option<String>,
    /// true copies the code into the run's record when it is submitted, and runs all tasks from
    /// there. Data is linked, not copied.
    pub snapshot: Option<bool>,
    /// The directory in which each attempt gets its {output}, as RUN/TASK.ATTEMPT. Default: the
    /// run's record.
    pub output_dir: Option<String>,
    /// Shell files that bash sources before the modules are loaded.
    pub source: Option<Strings>,
    /// Environment modules to load.
    pub modules: Option<Strings>,
    /// Variables for the command. $VAR is expanded in each rank, and $$ is a dollar sign.
    #[serde(default)]
    pub env: IndexMap<String, Scalar>,
    /// Files that are rendered into {input} for each task: a list, or a table of new name = file.
    pub templates: Option<Either<Strings, BTreeMap<String, String>>>,
    /// The number of times that each combination of values runs.
    pub repeats: Option<NonZeroU32>,
    /// Makes a sweep over ranks a scaling study: "weak" if the work grows with the ranks, and
    /// "strong" if it does not.
    #[schemars(with = "Option<String>", extend("enum" = ["weak", "strong"]))]
    pub scaling: Option<Scaling>,
    /// The maximum number of tasks that run at the same time.
    pub at_once: Option<NonZeroU32>,
    /// The program that starts the ranks.
    pub launcher: Option<LauncherSetting>,
    /// More options for srun or mpirun, such as "--mpi=pmix" or "--cpu-bind={a}".
    pub launcher_options: Option<Strings>,
    /// Options of rankwise bind, as a table or as flags in a string, or false to leave the ranks
    /// unbound. They may have placeholders.
    pub bind: Option<Either<BindSetting, BindOptions>>,
    /// false turns off the sampling of GPUs and processes, and with it the profiling.
    pub watch: Option<bool>,
    /// The time between two recorded samples of GPUs and processes, such as "200ms" or "5m".
    /// Default: 1s.
    #[schemars(with = "Option<String>")]
    pub sample_interval: Option<SampleInterval>,
    /// false turns off the sampling of the program's stacks.
    pub profile: Option<bool>,
    /// The checkpoint signal, such as "USR1". The workers get it before the time limit and on
    /// preemption. Default: TERM.
    #[schemars(with = "Option<String>")]
    pub signal: Option<Signal>,
    /// The time between the checkpoint signal and the stop, such as "5m".
    #[schemars(with = "Option<String>")]
    pub notice: Option<TimeLimit>,
    /// The number of times that a task may start, if it runs out of time, hangs or is preempted.
    pub attempts: Option<NonZeroU32>,
    /// A task that has hung for this long, such as "10m", is ended. Default: it is only reported.
    #[schemars(with = "Option<String>")]
    pub hang_timeout: Option<TimeLimit>,
    /// true runs rankwise check --quick on the task's nodes before its command. If a node fails,
    /// the task is submitted again without it.
    pub preflight: Option<bool>,
    /// The time to wait for processes that the command leaves running, such as "1h". Use "kill" for
    /// monitors.
    #[schemars(with = "Option<String>")]
    pub background: Option<Background>,
    /// A checker or profiler that wraps each rank.
    #[schemars(with = "Option<String>", extend("enum" = ["memcheck", "racecheck", "nsys", "ncu"]))]
    pub tool: Option<Tool>,
    /// More options for the tool, such as "--set=full".
    pub tool_options: Option<Strings>,
    /// Every combination of these values is a task. Each is a list, ranges such as "1-16:4" and
    /// "0.1-0.5:0.1", or a distribution: "uniform(0, 1)", "loguniform(1e-5, 1e-2)",
    /// "int(uniform(1, 8))" or "choice(adam, sgd)".
    #[serde(default)]
    pub sweep: IndexMap<String, Tree>,
    /// The number of times that the sweep's distributions are drawn from.
    pub samples: Option<NonZeroU32>,
    /// Another seed gives other samples. Default: 0.
    pub sweep_seed: Option<u64>,
    /// Rows of values that change together, or a CSV file that has them. Each row is combined with
    /// the whole sweep.
    pub cases: Option<Either<String, Vec<IndexMap<String, Tree>>>>,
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

impl JobFile {
    /// Returns a job whose command is one word, for uses in which the command does not matter.
    pub fn with_command(word: &str) -> Self {
        let command = Either::Long(vec![Scalar::Value(Value::Text(word.to_owned()))]);
        Self { command: Some(command), ..Self::default() }
    }
}

pub type CommandLine = Either<String, Vec<Scalar>>;
pub type Strings = Either<String, Vec<String>>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "bind must be true, false, a table, or flags in a string. To try \
    several, list them under [sweep]."
)]
#[schemars(inline)]
pub enum BindSetting {
    Switch(bool),
    /// A placeholder, or flags of rankwise bind.
    Text(String),
}

/// The flags of rankwise bind, under the same names.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct BindOptions {
    #[schemars(extend("examples" = ["near", "socket", "package", "all"]))]
    cores: Option<String>,
    #[schemars(extend("examples" = ["own", "all"]))]
    gpus_visible: Option<String>,
    #[schemars(extend("examples" = ["index", "uuid"]))]
    gpu_names: Option<String>,
    /// A preset (dgx-a100 or dgx-h100), or a shell file with the affinities.
    config: Option<String>,
    cpu_affinity: Option<String>,
    gpu_affinity: Option<String>,
    mem_affinity: Option<String>,
    ucx_affinity: Option<String>,
    ucx_tls: Option<String>,
}

impl Collection for BindOptions {
    const IS_TABLE: bool = true;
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

/// Settings that only submit and shell use.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Scheduler {
    /// The scheduler to submit to. Default: the one whose commands are on the path.
    #[schemars(with = "Option<String>", extend("enum" = ["slurm", "pbs"]))]
    pub kind: Option<SchedulerKind>,
    /// More options for sbatch or qsub, one in each string, such as "--mail-type=FAIL".
    pub options: Option<Strings>,
    /// The maximum number of tasks in one job array. Default: the site's limit.
    pub array_size: Option<NonZeroU32>,
    /// Nodes to keep away from, such as "gpu[03,07]".
    pub exclude: Option<Strings>,
    /// The nodes from which each task gets its own, such as "gpu[01-08]".
    pub nodelist: Option<String>,
    /// The reservation to run in.
    pub reservation: Option<String>,
    /// Under PBS, the number of ncpus that make one core: 2 where they are hardware threads.
    pub cpus_per_core: Option<NonZeroU32>,
}

/// The image that each rank runs in.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Container {
    /// A file, a directory, or a name in a registry.
    pub image: Option<String>,
    /// The container runtime. Default: pyxis for a .sqsh file, and otherwise Apptainer or
    /// Singularity.
    pub runtime: Option<Runtime>,
    /// More paths to mount, each as "/data", "/data:/inside" or "/data:/inside:ro".
    pub binds: Option<Strings>,
    /// More options for the runtime, such as "--cleanenv".
    pub options: Option<Strings>,
    /// true passes the command as arguments to the image's runscript. Without a command, the
    /// runscript runs alone.
    pub runscript: Option<bool>,
}

/// The files that go to node-local storage.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// The directory in which each task gets a private one. $VAR is expanded on the node. Default:
    /// $TMPDIR, or /tmp.
    pub scratch: Option<String>,
    /// Files and directories that are copied into {input} on every node.
    pub inputs: Option<Strings>,
    /// true puts {output} on scratch too, and copies it back.
    pub output: Option<bool>,
    /// The time before the job's limit at which the command is stopped, so that the copy can
    /// finish.
    #[schemars(with = "Option<String>")]
    pub reserve: Option<TimeLimit>,
}

/// Returns the JSON Schema of a job file, in draft 7, which editors for TOML understand.
pub fn schema() -> serde_json::Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<JobFile>().to_value()
}
