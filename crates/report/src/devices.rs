//! What each device is, and its limits.

use bytesize::ByteSize;
use rankwise_analysis::format::rate;
use rankwise_model::hardware::{DeviceInfo, DeviceKind};

use crate::table::plain_table;

/// A line for each device, and a second where any of its limits is known.
pub fn device_lines<'a>(devices: impl IntoIterator<Item = &'a DeviceInfo>) -> String {
    let rows = devices.into_iter().flat_map(|device| {
        let second = limits(device).map(|limits| vec![String::new(), limits]);
        std::iter::once(vec![device.id.to_string(), description(device)]).chain(second)
    });
    plain_table(rows, &[])
}

fn description(device: &DeviceInfo) -> String {
    let units = match (device.kind, device.compute_units) {
        (DeviceKind::Cpu, 1) => "core",
        (DeviceKind::Cpu, _) => "cores",
        (DeviceKind::Gpu, _) => "multiprocessors",
    };
    let parts = [
        Some(device.name.clone()),
        device.pci.map(|pci| pci.to_string()),
        Some(format!("{} {units}", device.compute_units)),
        Some(ByteSize(device.memory_bytes).to_string()),
        device.cache_bytes.map(|bytes| format!("{} cache", ByteSize(bytes))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn limits(device: &DeviceInfo) -> Option<String> {
    let limits = device.limits;
    let all = [
        ("memory", limits.memory_gb_per_s, "GB/s"),
        ("PCIe", limits.link_gb_per_s, "GB/s"),
        ("FMA f32", limits.fma_f32_gflop_per_s, "GFLOP/s"),
        ("FMA f64", limits.fma_f64_gflop_per_s, "GFLOP/s"),
    ];
    let known: Vec<_> = all
        .iter()
        .filter_map(|(name, limit, unit)| Some(format!("{name} {} {unit}", rate((*limit)?))))
        .collect();
    (!known.is_empty()).then(|| format!("limits: {}", known.join(", ")))
}
