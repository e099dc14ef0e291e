//! A node's acceptance test. It only observes, and `rankwise_analysis::Acceptance` judges.
//!
//! No process waits for another while it tests, so a node or a GPU that hangs stops no other.

mod collector;
mod device_test;
mod request;
mod targets;

use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Duration;

pub use collector::{Collected, Collector};
use device_test::{DeviceTest, Stage};
use rankwise_linux::{Rendezvous, host_name};
use rankwise_model::check::NodeCheck;
use rankwise_model::hardware::short_host;
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity};
use rankwise_process::stop::Stop;
pub use request::{CheckRequest, Injection};
use targets::Targets;

/// Tests this process's share of the node. An error is a message about a request that cannot be met.
pub fn run(
    request: &CheckRequest,
    context: &LaunchContext,
    identity: &RankIdentity,
    stop: &Stop,
    on_stage: &dyn Fn(String),
) -> Result<NodeCheck, String> {
    on_stage("looking for devices".to_owned());
    let Targets { mut gpus, cpu, untested, inventory, locks: _locks } =
        Targets::find(request, context, identity)?;
    in_parallel(&mut gpus, |gpu| gpu.start_monitor(request));
    let stages: &[Stage] = if gpus.is_empty() { &[] } else { &Stage::OF_GPU };
    for &stage in stages {
        on_stage(format!("GPUs: {stage}"));
        let run_stage = |gpu: &mut DeviceTest| gpu.run(stage, request.burn_time, request, stop);
        if stage == Stage::Bus {
            // GPUs behind one PCIe switch share its link to the host, so they take turns.
            let _lock = lock_bus(identity, stop);
            for gpu in &mut gpus {
                run_stage(gpu);
            }
        } else {
            in_parallel(&mut gpus, run_stage);
        }
    }
    let cpu_burn_time = if gpus.is_empty() { request.burn_time } else { request.burn_time / 4 };
    let mut parts: Vec<_> = gpus.into_iter().map(DeviceTest::finish).chain(untested).collect();
    // The CPU comes last, since the GPUs' tests need its cores.
    if let Some(mut cpu) = cpu {
        for stage in Stage::OF_CPU {
            on_stage(format!("CPU: {stage}"));
            cpu.run(stage, cpu_burn_time, request, stop);
        }
        parts.push(cpu.finish());
    }
    let host = node_name(context, identity);
    Ok(NodeCheck {
        host,
        parts,
        inventory,
        expected: request.expected.clone(),
        ..NodeCheck::default()
    })
}

fn in_parallel(tests: &mut [DeviceTest], work: impl Fn(&mut DeviceTest) + Sync) {
    thread::scope(|scope| {
        for test in tests {
            scope.spawn(|| work(test));
        }
    });
}

/// Returns the scheduler's name for this node, or else its host name.
fn node_name(context: &LaunchContext, identity: &RankIdentity) -> String {
    // mpirun copies the first node's environment to all nodes.
    let has_own_env =
        identity.launcher == DetectedLauncher::Slurm || identity.size(&context.env) == Some(1);
    match context.env.get("SLURMD_NODENAME") {
        Some(name) if has_own_env => name.to_owned(),
        _ => short_host(&host_name()).to_owned(),
    }
}

/// Waits until no other rank on this node tests the bus. Dropping the result releases the lock.
fn lock_bus(identity: &RankIdentity, stop: &Stop) -> Option<UnixListener> {
    let rendezvous = Rendezvous::named(("check of the bus", &identity.id));
    while stop.signal().is_none() {
        match rendezvous.try_listen().ok()? {
            None => thread::sleep(Duration::from_millis(100)),
            lock => return lock,
        }
    }
    None
}
