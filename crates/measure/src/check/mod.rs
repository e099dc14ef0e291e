//! A node's acceptance test. It only observes; `rankwise_analysis::Acceptance` judges.
//!
//! No process waits for another while it tests, so a node or a GPU that hangs stops no other.

mod candidates;
mod gathering;
mod subject;

use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Duration;

use candidates::Candidates;
pub use gathering::{Gathered, Gathering};
use rankwise_benchmarks::StressFault;
use rankwise_linux::Rendezvous;
use rankwise_model::check::{Expectations, NodeCheck};
use rankwise_model::hardware::{DeviceId, short_host};
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity};
use rankwise_process::stop::Stop;
use rankwise_telemetry::Limits;
use subject::{Stage, Subject};

use crate::worker::Workers;

pub struct CheckRequest {
    /// Empty means all GPUs and the CPU.
    pub devices: Vec<DeviceId>,
    pub burn_time: Duration,
    /// The most bytes of each device to test.
    pub memory: Option<u64>,
    /// How long a device may be silent before it counts as hung.
    pub timeout: Duration,
    /// With the device that it befalls, if not all.
    pub mishap: Option<(StressFault, Option<DeviceId>)>,
    pub expected: Expectations,
    pub limits: Limits,
    pub workers: Workers,
}

/// The error says what is wrong with the request.
pub fn check(
    request: &CheckRequest,
    context: &LaunchContext,
    launch: &RankIdentity,
    stop: &Stop,
    on_stage: &dyn Fn(String),
) -> Result<NodeCheck, String> {
    on_stage("looking for devices".to_owned());
    let Candidates { mut gpus, cpu, others, fittings, claims: _held } =
        Candidates::find(request, context, launch)?;
    let at_once = |subjects: &mut [Subject], work: &(dyn Fn(&mut Subject) + Sync)| {
        thread::scope(|scope| {
            subjects.iter_mut().for_each(|subject| _ = scope.spawn(|| work(subject)))
        });
    };
    at_once(&mut gpus, &|gpu| gpu.start_monitor(request));
    let stages: &[Stage] = if gpus.is_empty() { &[] } else { &Stage::OF_GPU };
    for &stage in stages {
        on_stage(format!("GPUs: {stage}"));
        // GPUs behind one switch share its link to the host.
        let _turn = (stage == Stage::Bus).then(|| turn_on_bus(launch, stop));
        let group = if stage == Stage::Bus { 1 } else { gpus.len() };
        for gpus in gpus.chunks_mut(group) {
            at_once(gpus, &|gpu| gpu.go_through(stage, request.burn_time, request, stop));
        }
    }
    let burn_time = if gpus.is_empty() { request.burn_time } else { request.burn_time / 4 };
    let mut parts: Vec<_> = gpus.into_iter().map(Subject::finish).chain(others).collect();
    // Last, since the GPUs' tests need its cores.
    if let Some(mut cpu) = cpu {
        for stage in Stage::OF_CPU {
            on_stage(format!("CPU: {stage}"));
            cpu.go_through(stage, burn_time, request, stop);
        }
        parts.push(cpu.finish());
    }
    Ok(NodeCheck {
        host: node_name(context, launch),
        parts,
        fittings,
        expected: request.expected.clone(),
    })
}

/// mpirun copies the first node's variables to all.
fn node_name(context: &LaunchContext, launch: &RankIdentity) -> String {
    let is_own = launch.launcher == DetectedLauncher::Slurm || launch.size(&context.env) == Some(1);
    let of_slurm = context.env.get("SLURMD_NODENAME").filter(|_| is_own);
    of_slurm.map_or_else(short_host_name, str::to_owned)
}

fn short_host_name() -> String {
    short_host(&rankwise_linux::host_name()).to_owned()
}

/// Until no other rank of the node has the bus. It is free again when the answer is dropped.
fn turn_on_bus(launch: &RankIdentity, stop: &Stop) -> Option<UnixListener> {
    let place = Rendezvous::named(("check of the bus", &launch.id));
    while stop.signal().is_none() {
        match place.try_listen().ok()? {
            None => thread::sleep(Duration::from_millis(100)),
            turn => return turn,
        }
    }
    None
}
