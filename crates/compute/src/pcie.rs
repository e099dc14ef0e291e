//! How fast a PCI device's path to the host can be.

use std::path::Path;

use rankwise_linux::{Sysroot, read_value};
use rankwise_model::hardware::PciAddress;

/// Returns the GB/s in one direction of the slowest port between the device and the host.
///
/// It reads the ports' capabilities, because an idle link slows down to save power. A link that has
/// trained below them then shows as a low share of the limit, as it should.
pub(crate) fn link_gb_per_s(root: &Sysroot, address: PciAddress) -> Option<f64> {
    let device = root.path(&format!("/sys/bus/pci/devices/{address}")).canonicalize().ok()?;
    let own = port_gb_per_s(&device)?;
    Some(device.ancestors().filter_map(port_gb_per_s).fold(own, f64::min))
}

fn port_gb_per_s(port: &Path) -> Option<f64> {
    let speed: String = read_value(port.join("max_link_speed"))?;
    let gigatransfers: f64 = speed.split_whitespace().next()?.parse().ok()?;
    let lanes =
        read_value::<u8>(port.join("max_link_width")).filter(|lanes| (1..=32).contains(lanes))?;
    let payload_share = match gigatransfers {
        ..8.0 => 8.0 / 10.0,
        ..64.0 => 128.0 / 130.0,
        _ => 242.0 / 256.0,
    };
    Some(gigatransfers * payload_share * f64::from(lanes) / 8.0)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The limit of a GPU behind one root port; each is given as (speed, width).
    fn limit(port: (&str, &str), gpu: (&str, &str)) -> Option<f64> {
        let root = tempfile::tempdir().unwrap();
        let mut folder = root.path().join("sys/devices/pci0000:00");
        for (name, (speed, width)) in [("0000:00:01.0", port), ("0000:01:00.0", gpu)] {
            folder.push(name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("max_link_speed"), speed).unwrap();
            fs::write(folder.join("max_link_width"), width).unwrap();
        }
        let index = root.path().join("sys/bus/pci/devices");
        fs::create_dir_all(&index).unwrap();
        std::os::unix::fs::symlink(folder, index.join("0000:01:00.0")).unwrap();
        link_gb_per_s(&Sysroot::at(root.path()), "0000:01:00.0".parse().unwrap())
            .map(|limit| (limit * 10.0).round() / 10.0)
    }

    #[test]
    fn the_slower_end_sets_the_limit() {
        let generation_5 = ("32.0 GT/s PCIe\n", "16\n");
        assert_eq!(limit(generation_5, generation_5), Some(63.0));
        assert_eq!(limit(("16.0 GT/s PCIe\n", "8\n"), generation_5), Some(15.8));
        assert_eq!(limit(generation_5, ("5 GT/s\n", "16\n")), Some(8.0));
    }

    #[test]
    fn a_device_that_hides_its_link_has_no_limit() {
        assert_eq!(limit(("32.0 GT/s PCIe\n", "16\n"), ("Unknown\n", "255\n")), None);
    }
}
