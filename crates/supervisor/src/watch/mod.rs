//! Watches a command, or just the job's GPUs.
//!
//! This process only starts the command, passes on signals and waits. All sampling and recording is
//! done by a helper, which the command does not wait for and which can die without harm.

mod gpu;
mod link;
mod placement;
mod probe;
mod rank;
mod sampler;
mod selection;
mod tree;
mod turns;

use std::ffi::OsString;
use std::io;
use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use link::Link;
pub(crate) use rank::RankSampler;
use rankwise_model::env::Env;
use rankwise_model::finding::Finding;
use rankwise_model::run::Termination;
use rankwise_model::telemetry::{GpuSummary, Quantity, Sample, TreeSummary};
use rankwise_process::legacy::forwarder::SignalForwarder;
use rankwise_telemetry::Limits;
pub use sampler::sample;
use serde::{Deserialize, Serialize};

/// The subcommand under which the binary must call [`sample`].
pub const SAMPLER_COMMAND: &str = "watch-sampler";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchRequest {
    pub interval: Duration,
    /// Stop after this many samples.
    pub count: Option<u64>,
    /// Numbers, addresses or UUIDs of GPUs to watch instead of the job's.
    pub only: Vec<String>,
    /// What to send [`SamplerMessage::Rows`] of, if anything.
    pub columns: Vec<Quantity>,
    /// Whether to sample everything else too, and to judge, record and sum it up.
    pub in_full: bool,
    pub limits: Limits,
    pub run_dir: Option<OsString>,
    /// This process's own, for the record.
    pub arguments: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SamplerMessage {
    /// Each GPU's number and sample.
    Rows(Timestamp, Vec<(String, Sample)>),
    Finding(Finding),
    /// The request names a GPU that is not there.
    Refused(String),
    Summary(Summary),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub gpus: Vec<GpuSummary>,
    pub processes: Option<TreeSummary>,
    pub run_dir: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SamplerRequest {
    request: WatchRequest,
    command_pid: Option<u32>,
}

pub struct Watch(SignalForwarder);

impl Watch {
    /// Starts the command, if there is one. An error is the command's.
    pub fn start(words: &[OsString]) -> io::Result<Self> {
        let mut command = words.first().map(Command::new);
        if let Some(command) = &mut command {
            command.args(&words[1..]);
        }
        SignalForwarder::start(command).map(Self)
    }

    /// Returns when the command has ended; without one, at a signal or when the sampling has ended.
    /// `on_notice` runs in another thread, and breaks when it wants no more.
    pub fn follow(
        self,
        request: WatchRequest,
        on_notice: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<Termination> {
        let Self(mut relay) = self;
        let order = SamplerRequest { request, command_pid: relay.command_pid() };
        let wake = order.command_pid.is_none().then(|| relay.handle());
        let link = match Link::start(&order, &Env::default(), wake, on_notice) {
            Err(error) if order.command_pid.is_none() => return Err(error),
            started => started.ok(),
        };
        let ending = relay.wait(SignalForwarder::pass_on)?;
        if let Some(link) = link {
            link.finish(ending, || relay.is_told_to_end_now());
        }
        relay.reap().map(|()| ending)
    }
}
