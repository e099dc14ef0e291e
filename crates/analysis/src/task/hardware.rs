//! Describes a node's hardware in one line.

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::hardware::{DeviceKind, Topology};

use super::data::HostData;
use crate::format::bytes;

/// Returns a line such as "2 × AMD EPYC 7763, 128 cores, 503.5 GiB, 4 × NVIDIA A100", or `None` if
/// nothing is known about the node.
pub(super) fn describe(host: &HostData) -> Option<String> {
    let memory = |topology: &Topology| topology.numa_nodes.iter().map(|it| it.memory_bytes).sum();
    line(host, host.topology.as_deref().and_then(memory))
}

/// Returns the line that all nodes of one kind share. It leaves out the memory, of which kernels
/// and firmware reserve different amounts.
pub(super) fn kind(host: &HostData) -> Option<String> {
    line(host, None)
}

fn line(host: &HostData, memory: Option<u64>) -> Option<String> {
    let devices = |kind| host.devices.iter().filter(move |device| device.kind == kind);
    let cpu = host.cpu_model.iter().chain(devices(DeviceKind::Cpu).map(|cpu| &cpu.name)).next();
    let sockets = host.topology.as_ref().map_or(1, |topology| topology.sockets.len());
    let mut parts = Vec::new();
    parts.extend(cpu.map(|cpu| if sockets > 1 { times(sockets, cpu) } else { cpu.clone() }));
    let mut gpus = Vec::new();
    if let Some(topology) = &host.topology {
        parts.push(counted(topology.cores.len(), "core"));
        parts.extend(memory.filter(|&memory| memory > 0).map(|memory| bytes(memory as f64)));
        gpus.extend(topology.gpus.iter().filter_map(|gpu| gpu.model.as_ref()));
    }
    if gpus.is_empty() {
        gpus.extend(host.gpus.iter().filter_map(|gpu| gpu.facts.model.as_ref()));
    }
    if gpus.is_empty() {
        let measured = devices(DeviceKind::Gpu).unique_by(|gpu| (gpu.id, gpu.pci));
        gpus.extend(measured.map(|gpu| &gpu.name));
    }
    let models = gpus.into_iter().sorted().dedup_with_count();
    parts.extend(models.map(|(count, model)| times(count, model)));
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn times(count: usize, model: &str) -> String {
    format!("{count} × {model}")
}
