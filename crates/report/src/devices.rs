//! The devices that `bench` measures, and their limits.

use bytesize::ByteSize;
use rankwise_analysis::format::rate;
use rankwise_model::counted;
use rankwise_model::hardware::{DeviceInfo, DeviceKind};

use crate::table::Table;

/// Describes each device in a line, and its known limits in a second line.
pub fn device_list<'a>(devices: impl IntoIterator<Item = &'a DeviceInfo>) -> String {
    let mut rows = Vec::new();
    for device in devices {
        rows.push([device.id.to_string(), description(device)]);
        rows.extend(limits(device).map(|limits| [String::new(), limits]));
    }
    Table::list(rows).to_text()
}

fn description(device: &DeviceInfo) -> String {
    let unit = match device.kind {
        DeviceKind::Cpu => "core",
        DeviceKind::Gpu => "multiprocessor",
    };
    let mut parts = vec![device.name.clone()];
    parts.extend(device.pci.map(|pci| pci.to_string()));
    parts.push(counted(device.compute_units as usize, unit));
    parts.push(ByteSize(device.memory_bytes).to_string());
    parts.extend(device.cache_bytes.map(|bytes| format!("{} cache", ByteSize(bytes))));
    parts.join(", ")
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
