//! Fabric cards and the state of their ports.

use std::path::Path;

use rankwise_linux::{Sysroot, entries, read_value};
use rankwise_model::hardware::{Fabric, Nic, Port};

use super::numbered::numbered;
use super::pci::Function;

pub(super) fn nics(root: &Sysroot, functions: &[Function]) -> Vec<Nic> {
    functions.iter().filter_map(|function| nic(root, function)).collect()
}

fn nic(root: &Sysroot, function: &Function) -> Option<Nic> {
    let mut fabric = function.ids.fabric(true)?;
    let first_in = |class| entries(function.folder.join(class)).into_iter().next();
    let verbs = first_in("infiniband");
    let mut ports = Vec::new();
    if let Some(name) = &verbs {
        let folder = function.folder.join(format!("infiniband/{name}/ports"));
        // A card can run either protocol, whatever its PCI class says.
        match (fabric, read_value::<String>(folder.join("1/link_layer")).as_deref()) {
            (Fabric::InfiniBand, Some("Ethernet")) => fabric = Fabric::Roce,
            (Fabric::Roce, Some("InfiniBand")) => fabric = Fabric::InfiniBand,
            _ => {}
        }
        let accessible = first_in("infiniband_verbs")
            .is_none_or(|file| root.may_open(&format!("/dev/infiniband/{file}")));
        let numbers = Some(numbered(&folder, "")).filter(|found| !found.is_empty());
        for number in numbers.unwrap_or(vec![1]) {
            ports.push(port(&folder.join(number.to_string()), number, fabric, accessible));
        }
    }
    let name = verbs.or_else(|| first_in("cxi")).or_else(|| first_in("net"));
    let at = function.at.clone();
    let pcie_gbit_per_s = pcie_gbit_per_s(&function.folder);
    Some(Nic { name: name.unwrap_or(at.pci.to_string()), at, fabric, ports, pcie_gbit_per_s })
}

/// Returns the link's raw rate, which is close enough to compare cards. The speed reads `16.0 GT/s PCIe`,
/// and a virtual function's reads `Unknown`.
fn pcie_gbit_per_s(folder: &Path) -> Option<u32> {
    let speed: String = read_value(folder.join("current_link_speed"))?;
    let gigatransfers: f64 = speed.split_whitespace().next()?.parse().ok()?;
    let lanes: u8 = read_value(folder.join("current_link_width"))?;
    (1..=32).contains(&lanes).then_some((gigatransfers * f64::from(lanes)) as u32)
}

fn port(folder: &Path, number: u32, fabric: Fabric, accessible: bool) -> Port {
    let text = |file| read_value::<String>(folder.join(file));
    let usable = accessible && text("state").is_none_or(|state| state.ends_with("ACTIVE"));
    // The rate reads `200 Gb/sec (4X HDR)`, and a GID starts with the subnet's 64 bits.
    let rate = || text("rate")?.split([' ', '.']).next()?.parse().ok();
    let subnet = || Some(text("gids/0")?.get(..19)?.to_owned());
    Port {
        number,
        usable,
        gbit_per_s: usable.then(rate).flatten(),
        subnet: (usable && fabric == Fabric::InfiniBand).then(subnet).flatten(),
    }
}
