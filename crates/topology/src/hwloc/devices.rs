//! Finds GPUs and NICs by their PCI functions, since a function can have several OS devices or none.

use rankwise_model::hardware::{Attachment, Gpu, Nic, Port, Vendor};

use super::object::{Object, Result};
use crate::pci_ids::PciIds;

pub(super) fn gpus(machine: Object) -> Result<Vec<Gpu>> {
    let mut numbered = Vec::new();
    for function in machine.all(&["PCIDev"]) {
        let Some(vendor) = ids(function)?.gpu_vendor() else { continue };
        let model = function.all(&["OSDev"]).find_map(|device| device.info("GPUModel"));
        let model = model.or(function.info("PCIDevice")).map(str::to_owned);
        let card = Gpu { model, ..Gpu::new(vendor, attachment(function)?) };
        let parts = parts(function, vendor);
        if parts.is_empty() {
            numbered.push((None, card.clone()));
        }
        for (part, device) in (0..).zip(&parts) {
            let part = (parts.len() > 1).then_some(part);
            // ROCm is the only runtime that does not number GPUs by PCI address.
            let number =
                device.text("name").strip_prefix("rsmi").and_then(|n| n.parse::<u32>().ok());
            numbered.push((number, Gpu { part, uuid: uuid(*device), ..card.clone() }));
        }
    }
    numbered.sort_by_key(|(number, gpu)| (number.is_none(), *number, gpu.at.pci));
    Ok(numbered.into_iter().map(|(_, gpu)| gpu).collect())
}

/// Returns the OS devices by which the vendor's own library knows a card's GPUs.
fn parts(function: Object, vendor: Vendor) -> Vec<Object> {
    let prefix = match vendor {
        Vendor::Nvidia => "nvml",
        Vendor::Amd => "rsmi",
        Vendor::Intel => "ze",
    };
    // Level Zero can nest a card's tiles inside a device for the whole card.
    let is_leaf = |device: &Object| device.all(&["OSDev"]).nth(1).is_none();
    let devices = function.all(&["OSDev"]);
    devices.filter(|device| device.text("name").starts_with(prefix)).filter(is_leaf).collect()
}

fn uuid(device: Object) -> Option<String> {
    let amd = device.info("AMDUUID").filter(|digits| digits.contains(|digit| digit != '0'));
    device.info("NVIDIAUUID").map(str::to_owned).or(amd.map(|digits| format!("GPU-{digits}")))
}

pub(super) fn nics(machine: Object) -> Result<Vec<Nic>> {
    let mut nics = Vec::new();
    for function in machine.all(&["PCIDev"]) {
        let verbs = function.all(&["OSDev"]).find(|device| is_verbs(*device));
        let Some(fabric) = ids(function)?.fabric(verbs.is_some()) else { continue };
        let at = attachment(function)?;
        let named = verbs.or(function.all(&["OSDev"]).next());
        let name = named.map_or(at.pci.to_string(), |device| device.text("name").to_owned());
        let ports = verbs.map(ports).unwrap_or_default();
        nics.push(Nic { name, at, fabric, ports, pcie_gbit_per_s: pcie_gbit_per_s(function) });
    }
    Ok(nics)
}

/// hwloc writes the link's speed in GB/s, and 0 where it does not know it.
fn pcie_gbit_per_s(function: Object) -> Option<u32> {
    let gb_per_s: f64 = function.text("pci_link_speed").parse().ok()?;
    (gb_per_s > 0.0).then_some((8.0 * gb_per_s) as u32)
}

pub(super) fn interfaces(machine: Object) -> Vec<String> {
    let devices = machine.all(&["OSDev"]).filter(|device| device.info("Address").is_some());
    devices.map(|device| device.text("name").to_owned()).collect()
}

fn is_verbs(device: Object) -> bool {
    let kind: u32 = device.text("osdev_type").parse().unwrap_or(0);
    let version = device.0.document().root_element().attribute("version");
    // Version 3 turned the kinds into bits.
    if version.is_some_and(|version| version.starts_with('3')) { kind & 32 != 0 } else { kind == 3 }
}

/// All ports count as usable, because their state may have changed since the file was written.
fn ports(device: Object) -> Vec<Port> {
    let exists =
        |number: &u32| *number == 1 || device.info(&format!("Port{number}State")).is_some();
    let port = |number| Port { number, usable: true, gbit_per_s: None, subnet: None };
    (1..).take_while(exists).map(port).collect()
}

/// `pci_type` reads `0302 [10de:20b0] [10de:134f] a1`.
fn ids(function: Object) -> Result<PciIds> {
    let fields =
        function.text("pci_type").split([' ', '[', ':', ']']).filter(|field| !field.is_empty());
    let mut numbers = fields.map(|hex| u16::from_str_radix(hex, 16).ok());
    let mut next = || numbers.next().flatten().ok_or_else(|| function.invalid("pci_type"));
    Ok(PciIds { class: next()?, vendor: next()?, device: next()? })
}

fn attachment(function: Object) -> Result<Attachment> {
    let above = || function.0.ancestors().map(Object);
    let mut bridges: Vec<_> =
        above().filter(|object| object.text("type") == "Bridge").map(bridge_name).collect();
    bridges.reverse();
    let neighbour = above().find(|object| object.0.has_attribute("cpuset"));
    Ok(Attachment {
        pci: function.text("pci_busid").parse().map_err(|_| function.invalid("pci_busid"))?,
        cpus: neighbour.map(Object::cpus).transpose()?.unwrap_or_default(),
        bridges,
    })
}

/// Names a bridge as sysfs does. A host bridge has no address, only its buses: `0000:[d0-d1]`.
fn bridge_name(bridge: Object) -> String {
    bridge.0.attribute("pci_busid").map(str::to_owned).unwrap_or_else(|| {
        let first_bus = bridge.text("bridge_pci").split('-').next().unwrap_or_default();
        format!("pci{}", first_bus.replace('[', ""))
    })
}
