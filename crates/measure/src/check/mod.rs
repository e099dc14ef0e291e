//! A node's acceptance test. It only observes, and `rankwise_analysis::Acceptance` judges.
//!
//! No process waits for another while it tests, so a node or a GPU that hangs stops no other. The
//! one stage that needs all ranks, the network's, comes after every other result has been recorded.

mod collector;
mod device_test;
mod guard;
mod interconnect;
mod inventory;
mod listing;
mod network;
mod network_parts;
mod network_plan;
mod request;
mod stages;
mod storage;
mod targets;
mod unloaded_gpu;

use std::time::Instant;

pub use collector::{Collected, Collector};
use device_test::DeviceTest;
pub use guard::{GUARD_COMMAND, run_within, serve_guard};
pub use inventory::node_name;
pub use listing::{LISTING_COMMAND, serve_listing};
pub use network::{NETWORK_COMMAND, serve_network};
use rankwise_model::check::NodeCheck;
use rankwise_model::hardware::DeviceInfo;
use rankwise_placement::{LaunchContext, RankIdentity};
use rankwise_process::stop::Stop;
use rankwise_telemetry::{HostMonitor, OwnGpus};
pub use request::{CheckRequest, Injection};
use stages::{Stages, in_parallel};
use targets::Targets;
use unloaded_gpu::UnloadedGpu;

/// What one process has found out.
pub struct OwnCheck {
    check: NodeCheck,
    /// The GPU from which this rank would send messages to other nodes.
    network_gpu: Option<DeviceInfo>,
}

/// Tests this process's share of the node. An error is a message about a request that cannot be met.
pub fn run(
    request: &CheckRequest,
    context: &LaunchContext,
    identity: &RankIdentity,
    stop: &Stop,
    on_stage: &(dyn Fn(String) + Sync),
) -> Result<OwnCheck, String> {
    let start = Instant::now();
    let mut check = request.empty_check();
    let start_host_monitor = || HostMonitor::start(request.plan.mode, &request.expected.mounts);
    let host = identity.is_node_leader().then(start_host_monitor);
    on_stage("looking for devices".to_owned());
    let Targets {
        mut gpus,
        mut cpu,
        mut unloaded,
        addresses,
        network_gpu,
        inventory,
        cards,
        locks: _locks,
    } = Targets::find(request, context, identity)?;

    on_stage("reading the state of the GPUs".to_owned());
    in_parallel(&mut gpus, |gpu| gpu.start_monitor(request));
    in_parallel(&mut unloaded, |gpu| gpu.start_monitor(request));
    let monitors = gpus.iter().map(|it| &it.monitor).chain(unloaded.iter().map(|it| &it.monitor));
    let own_gpus = OwnGpus::new(addresses, monitors.flatten());

    let stages = Stages { request, identity, stop, on_stage };
    stages.run(&mut gpus, cpu.as_mut());
    let interconnect = stages.load_links(&mut gpus, cards);
    if identity.is_node_leader() {
        check.parts.extend(storage::test_storage(request, stop, on_stage));
    }

    on_stage("reading the error counters".to_owned());
    check.parts.extend(in_parallel(gpus, DeviceTest::finish));
    check.parts.extend(in_parallel(unloaded, UnloadedGpu::finish));
    check.parts.extend(cpu.map(DeviceTest::finish));
    check.parts.extend(interconnect);
    if let Some(host) = host {
        on_stage("reading the state of the host".to_owned());
        check.parts.extend(host.finish(&own_gpus));
    }
    check.inventory = inventory;
    check.seconds = Some(start.elapsed().as_secs_f64());
    Ok(OwnCheck { check, network_gpu })
}
