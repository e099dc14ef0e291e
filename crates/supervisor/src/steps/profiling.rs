//! Profiles the command, and passes the profiles to the sampler, which records them.
//!
//! The profiler runs in the supervisor, since only an ancestor may read a process on many systems.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rankwise_linux::Process;
use rankwise_model::env::Env;
use rankwise_model::profile::Profile;
use rankwise_model::run::Termination;
use rankwise_placement::RankIdentity;
use rankwise_placement::observe::rank_identity;
use rankwise_process::SignalForwarder;
use rankwise_process::channel::Sender;
use rankwise_process::signals::TERMINATING;
use rankwise_profiler::{CommandKind, Profiler, RankLabel, SamplingRate};
use rankwise_record::StackFiles;

use super::stacks::{GpuHistory, HangPrinter, StackService};
use crate::protocol::{PROGRESS_INTERVAL, SamplerRequest};

const RATE_VARIABLE: &str = "RANKWISE_PROFILE_RATE";
/// A snapshot is recorded after a tenth of the time so far, within these limits.
const MIN_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);
const MAX_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(300);
const SEND_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy)]
pub struct ProfileSettings {
    pub kind: CommandKind,
    pub rank: u32,
    /// The number of ranks, if the launcher tells it.
    pub size: Option<u32>,
    pub rate: Option<SamplingRate>,
    pub print_hang: HangPrinter,
}

impl ProfileSettings {
    pub fn new(
        identity: &RankIdentity,
        env: &Env,
        print_hang: HangPrinter,
    ) -> Result<Self, String> {
        let rate = env.get(RATE_VARIABLE).map(str::parse).transpose();
        let rate = rate.map_err(|error| format!("{RATE_VARIABLE}: {error}"))?;
        let size = identity.size(env);
        Ok(Self { kind: CommandKind::Program, rank: identity.rank, size, rate, print_hang })
    }
}

/// The GPUs' states and the place of the record, which only the sampler knows.
pub(crate) struct SamplerUpdates {
    pub gpus: Arc<GpuHistory>,
    pub stack_files: mpsc::Receiver<StackFiles>,
}

pub(crate) struct Profiling {
    profiler: Arc<Profiler>,
    stacks: StackService,
    sampler: Sender<SamplerRequest>,
    /// Dropping this ends the thread that reports to the sampler.
    _reporting: mpsc::Sender<()>,
}

impl Profiling {
    pub(crate) fn start(
        pid: u32,
        ProfileSettings { kind, rank, size, rate, print_hang }: ProfileSettings,
        sampler: Sender<SamplerRequest>,
        updates: SamplerUpdates,
    ) -> io::Result<Self> {
        let profiler = Arc::new(Profiler::start(pid, kind, rank, size, rate, label_of)?);
        let stacks = StackService::start(
            Arc::clone(&profiler),
            updates.gpus,
            updates.stack_files,
            print_hang,
        )?;
        let (reporting, ended) = mpsc::channel();
        thread::Builder::new().spawn({
            let profiler = Arc::clone(&profiler);
            let sampler = sampler.clone();
            move || report(&profiler, &sampler, &ended)
        })?;
        Ok(Self { profiler, stacks, sampler, _reporting: reporting })
    }

    /// Records where the ranks are, before a signal to stop ends them. The latest samples are at
    /// hand, so this does not wait for any rank.
    pub(crate) fn save_stacks(&self) {
        let Some(stacks) = self.stacks.note_stop() else { return };
        // A sampler that is stopped does not empty its socket, so another thread sends.
        let sampler = self.sampler.clone();
        let (sending, sent) = mpsc::channel();
        let _ = thread::Builder::new()
            .spawn(move || sending.send(sampler.send(&SamplerRequest::Stacks(stacks)).is_ok()));
        let _ = sent.recv_timeout(SEND_TIMEOUT);
    }

    pub(crate) fn finish(&self, termination: Termination) -> Vec<Profile> {
        if termination.signal.is_some() {
            self.save_stacks();
        }
        self.profiler.stop();
        self.stacks.finish(termination);
        self.profiler.profiles()
    }
}

/// Waits for the command, and forwards signals to it.
pub(crate) fn wait_and_save_stacks(
    forwarder: &mut SignalForwarder,
    profiling: Option<&Profiling>,
) -> io::Result<Termination> {
    forwarder.wait(|forwarder, signal| save_stacks_and_forward(forwarder, profiling, signal))
}

/// Forwards a signal to the command. A signal to stop first has the stacks saved.
pub(crate) fn save_stacks_and_forward(
    forwarder: &mut SignalForwarder,
    profiling: Option<&Profiling>,
    signal: i32,
) {
    if let Some(profiling) = profiling
        && TERMINATING.contains(&signal)
    {
        profiling.save_stacks();
    }
    forwarder.forward(signal);
}

fn report(profiler: &Profiler, sampler: &Sender<SamplerRequest>, ended: &mpsc::Receiver<()>) {
    let start = Instant::now();
    let mut next_snapshot = MIN_SNAPSHOT_INTERVAL;
    let mut gpu_calls = 0;
    while ended.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if std::mem::replace(&mut gpu_calls, profiler.finished_gpu_calls()) != gpu_calls {
            let _ = sampler.send(&SamplerRequest::GpuProgress);
        }
        let _ = sampler.send(&SamplerRequest::Activities(profiler.activities()));
        let elapsed = start.elapsed();
        if elapsed >= next_snapshot {
            next_snapshot =
                elapsed + (elapsed / 10).clamp(MIN_SNAPSHOT_INTERVAL, MAX_SNAPSHOT_INTERVAL);
            let _ = sampler.send(&SamplerRequest::Snapshot(profiler.profiles()));
        }
    }
}

/// DeepSpeed and Lightning start their ranks themselves, and give them only PyTorch's variables.
fn label_of(process: &Process) -> Option<RankLabel> {
    let env = process.env()?;
    // The ranks of Open MPI have a different parent on each node, and the same namespace on all.
    let namespace = env.get("PMIX_NAMESPACE").filter(|_| env.has("OMPI_COMM_WORLD_RANK"));
    let hash = |name| BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
    let launch_number = namespace.map_or(process.parent.into(), hash);
    let torch_rank = env.parse("RANK").or_else(|| env.parse("LOCAL_RANK"));
    if let Some((rank, size)) = torch_rank.zip(env.parse("WORLD_SIZE")) {
        // Lightning's first rank on a node starts the others.
        let has_launcher = env.parse("LOCAL_RANK").is_none_or(|local_rank: u32| local_rank == 0);
        return Some(RankLabel {
            launch: "torch".to_owned(),
            launch_number,
            rank,
            size: Some(size),
            has_launcher,
        });
    }
    let identity = rank_identity(process)?;
    let size = identity.size(&env);
    let RankIdentity { id: launch, rank, .. } = identity;
    Some(RankLabel { launch, launch_number, rank, size, has_launcher: true })
}
