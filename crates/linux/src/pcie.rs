//! The PCIe ports between a device and the host.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use rankwise_model::hardware::{PciAddress, PcieLink};

use crate::files::read_value;
use crate::sysroot::Sysroot;

/// Returns the capabilities of a device's own port and of each port above it.
///
/// It returns `None` where the host's ports cannot be seen. A hypervisor hides them or makes them up,
/// and the device's own capability then says nothing about its slot.
pub fn pcie_path(root: &Sysroot, address: PciAddress) -> Option<Vec<PcieLink>> {
    let device = root.path(&format!("/sys/bus/pci/devices/{address}")).canonicalize().ok()?;
    let mut path = vec![pcie_capability(&device)?];
    path.extend(device.ancestors().skip(1).filter_map(pcie_capability));
    (path.len() > 1 && !is_virtual_machine(root)).then_some(path)
}

/// Returns the best link that a device and all ports above it allow, if those can be seen.
pub fn best_pcie_link(root: &Sysroot, address: PciAddress) -> Option<PcieLink> {
    pcie_path(root, address)?.into_iter().reduce(PcieLink::limited_by)
}

/// Returns the best link of one port, which is given by its folder in sysfs.
pub fn pcie_capability(port: &Path) -> Option<PcieLink> {
    let speed: String = read_value(port.join("max_link_speed"))?;
    let gigatransfers = speed.split_whitespace().next()?.parse().ok()?;
    PcieLink::from_speed(gigatransfers, read_value(port.join("max_link_width"))?)
}

/// Reads only the first CPU's entry, since the kernel makes each entry as it is read.
fn is_virtual_machine(root: &Sysroot) -> bool {
    let Ok(file) = File::open(root.path("/proc/cpuinfo")) else { return false };
    let lines = BufReader::new(file).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).any(|line| {
        line.starts_with("flags") && line.split_whitespace().any(|flag| flag == "hypervisor")
    })
}
