//! The messages between a supervisor and its sampler.

use std::ffi::OsString;
use std::time::Duration;

use jiff::Timestamp;
use rankwise_model::finding::Finding;
use rankwise_model::live::{NodeReading, RankActivity};
use rankwise_model::profile::Profile;
use rankwise_model::run::Termination;
use rankwise_model::stacks::Stacks;
use rankwise_model::telemetry::{GpuActivity, GpuSummary, Quantity, Sample, TreeSummary};
use rankwise_telemetry::Limits;
use serde::{Deserialize, Serialize};

use crate::script::{ScriptPart, ScriptSpec};

/// The subcommand under which the binary must call [`serve_sampler`](crate::serve_sampler).
pub const SAMPLER_COMMAND: &str = "watch-sampler";

/// [`SamplerRequest::GpuProgress`] comes at most this often.
pub(crate) const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SamplerSettings {
    pub interval: Duration,
    /// The time that each sample in the record sums up, if the user has chosen it.
    pub window: Option<Duration>,
    /// The sampler stops after this many samples.
    pub count: Option<u64>,
    /// The numbers, PCI addresses or UUIDs of the GPUs to sample instead of the job's.
    pub gpu_names: Vec<String>,
    /// The quantities that [`SamplerMessage::Rows`] has. Without any, no rows are sent.
    pub columns: Vec<Quantity>,
    /// The sampler reads only the columns, and neither judges nor records.
    pub is_rows_only: bool,
    /// The sampler sends a [`SamplerMessage::Reading`] after each sample.
    pub sends_readings: bool,
    pub limits: Limits,
    pub run_dir: Option<OsString>,
    /// The supervisor's own command line, for the record.
    pub argv: Vec<String>,
    /// The command's variables that the supervisor lacks, which may choose the command's GPUs.
    pub added_env: Vec<(String, String)>,
    /// The command is this part of a user's batch script.
    pub script: Option<(ScriptSpec, ScriptPart)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SamplerRequest {
    Start {
        settings: Box<SamplerSettings>,
        command_pid: Option<u32>,
        is_profiled: bool,
    },
    /// The profiler has seen a call to a GPU end, so that GPU's kernels do finish.
    GpuProgress,
    /// What the running ranks have done lately.
    Activities(Vec<RankActivity>),
    /// The profiles so far, which replace the earlier ones.
    Snapshot(Vec<Profile>),
    /// Where the ranks were when they were told to stop, or were killed.
    Stacks(Stacks),
    /// The peak memory of the largest process that has ended, in MiB. It may have lived between two samples.
    LargestProcess(f64),
    Finish(Termination, Vec<Profile>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SamplerMessage {
    /// The number and the sample of each GPU.
    Rows(Timestamp, Vec<(String, Sample)>),
    /// What this sampler's ranks and GPUs are doing.
    Reading(NodeReading),
    Finding(Finding),
    /// The directory in which a profiled command's ranks share their stacks.
    Recording(OsString),
    /// The states of the GPUs under a profiled command, whenever they have changed.
    Gpus(Vec<GpuState>),
    /// The settings name a GPU that is not there, or the node's topology cannot be read.
    Refused(String),
    /// The state of a profiled command after its first minutes, so that it can be judged early.
    Interim(Summary),
    /// This is the last message.
    Summary(Summary),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub gpus: Vec<GpuSummary>,
    pub processes: Option<TreeSummary>,
    pub profiles: Vec<Profile>,
    /// The findings that were recorded but not sent, since the profiles may explain them better.
    pub withheld: Vec<Finding>,
    pub run_dir: Option<String>,
}

/// What the sampler has last seen of a GPU.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuState {
    pub(crate) name: String,
    /// The user's own processes on the GPU.
    pub(crate) pids: Vec<u32>,
    pub(crate) activity: GpuActivity,
}
