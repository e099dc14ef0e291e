//! How fast a PCI device's path to the host can be.

use rankwise_linux::{Sysroot, pcie_path};
use rankwise_model::hardware::{PciAddress, PcieLink};

/// Returns the GB/s in one direction of the slowest link between the device and the host, if the
/// host's ports can be seen.
///
/// It reads the ports' capabilities, because an idle link slows down to save power. A link that has
/// trained below them then shows as a low share of the limit, as it should.
pub(crate) fn link_gb_per_s(root: &Sysroot, address: PciAddress) -> Option<f64> {
    let ports = pcie_path(root, address)?;
    // Each link joins two ports. The two ports of a switch are not joined by a link.
    let links =
        ports.chunks(2).filter_map(|ends| ends.iter().copied().reduce(PcieLink::limited_by));
    links.filter_map(PcieLink::gb_per_s).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A port's speed and width.
    type Port = (&'static str, &'static str);

    const GENERATION_5: Port = ("32.0 GT/s PCIe\n", "16\n");

    /// Returns the limit of a GPU that is the last of `ports`, on a CPU with these flags.
    fn limit_with_flags(ports: &[Port], cpu_flags: &str) -> Option<f64> {
        let root = tempfile::tempdir().unwrap();
        let mut folder = root.path().join("sys/devices/pci0000:00");
        for (bus, (speed, width)) in ports.iter().enumerate() {
            folder.push(format!("0000:{bus:02x}:00.0"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("max_link_speed"), speed).unwrap();
            fs::write(folder.join("max_link_width"), width).unwrap();
        }
        let index = root.path().join("sys/bus/pci/devices");
        fs::create_dir_all(&index).unwrap();
        std::os::unix::fs::symlink(folder, index.join("0000:01:00.0")).unwrap();
        fs::create_dir(root.path().join("proc")).unwrap();
        fs::write(root.path().join("proc/cpuinfo"), format!("flags\t\t: {cpu_flags}\n")).unwrap();
        link_gb_per_s(&Sysroot::at(root.path()), "0000:01:00.0".parse().unwrap())
            .map(|limit| (limit * 10.0).round() / 10.0)
    }

    fn limit(ports: &[Port]) -> Option<f64> {
        limit_with_flags(ports, "fpu avx2")
    }

    #[test]
    fn the_slower_end_sets_the_limit() {
        assert_eq!(limit(&[GENERATION_5, GENERATION_5]), Some(63.0));
        assert_eq!(limit(&[("16.0 GT/s PCIe\n", "8\n"), GENERATION_5]), Some(15.8));
        assert_eq!(limit(&[GENERATION_5, ("5 GT/s\n", "16\n")]), Some(8.0));
    }

    #[test]
    fn a_link_has_the_older_generation_and_the_narrower_width_of_its_ends() {
        let old_and_wide = ("16.0 GT/s PCIe\n", "16\n");
        let new_and_narrow = ("32.0 GT/s PCIe\n", "8\n");
        assert_eq!(limit(&[new_and_narrow, old_and_wide]), Some(15.8));
        let through_switch = [new_and_narrow, GENERATION_5, GENERATION_5, old_and_wide];
        assert_eq!(limit(&through_switch), Some(31.5));
    }

    #[test]
    fn a_device_that_hides_its_link_has_no_limit() {
        assert_eq!(limit(&[GENERATION_5, ("Unknown\n", "255\n")]), None);
    }

    #[test]
    fn there_is_no_limit_where_the_hosts_port_is_hidden_or_emulated() {
        assert_eq!(limit(&[GENERATION_5]), None);
        assert_eq!(limit_with_flags(&[GENERATION_5, GENERATION_5], "fpu hypervisor avx2"), None);
    }
}
