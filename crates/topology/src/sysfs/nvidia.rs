//! NVIDIA's GPUs. The driver's files describe everything but MIG instances, for which NVML is loaded.

use std::collections::BTreeMap;
use std::path::Path;

use nvml_wrapper::Nvml;
use rankwise_linux::{Sysroot, entries, field, read_text};
use rankwise_model::hardware::{Gpu, NodeSet, PciAddress, Vendor};

use super::pci::{self, Function};

const DRIVER_GPUS: &str = "/proc/driver/nvidia/gpus";

pub(super) fn gpus(root: &Sysroot, functions: &[Function]) -> Vec<Gpu> {
    let list = root.path(DRIVER_GPUS);
    let known_to_driver: Vec<(PciAddress, String)> =
        entries(&list).into_iter().filter_map(|name| Some((name.parse().ok()?, name))).collect();
    // A container lists only its own GPUs, and a sandbox may show no PCI bus.
    let mut cards: BTreeMap<PciAddress, Gpu> = pci::cards(functions, Vendor::Nvidia)
        .map(|card| Gpu {
            accessible: known_to_driver.is_empty(),
            ..Gpu::new(Vendor::Nvidia, card.at.clone())
        })
        .map(|card| (card.at.pci, card))
        .collect();
    let mut with_mig = Vec::new();
    for (address, name) in known_to_driver {
        let card = cards.entry(address).or_insert_with(|| {
            let folder = root.path(&format!("/sys/bus/pci/devices/{address}"));
            Gpu::new(Vendor::Nvidia, pci::attachment(root, &folder, address))
        });
        let minor = describe(root, &list.join(name), card);
        let instances =
            |minor| root.path(&format!("/proc/driver/nvidia/capabilities/gpu{minor}/mig"));
        if card.accessible && minor.is_some_and(|minor| !entries(instances(minor)).is_empty()) {
            with_mig.push(address);
        }
    }
    let nvml = if with_mig.is_empty() { None } else { Nvml::init().ok() };
    let split = |card: Gpu| match &nvml {
        Some(nvml) if with_mig.contains(&card.at.pci) => {
            mig_instances(nvml, &card).unwrap_or(vec![card])
        }
        _ => vec![card],
    };
    cards.into_values().flat_map(split).collect()
}

/// Fills in what the driver knows, and returns the minor number of the card's device file.
fn describe(root: &Sysroot, folder: &Path, card: &mut Gpu) -> Option<u32> {
    let text = read_text(folder.join("information")).unwrap_or_default();
    let minor = field(&text, "Device Minor:").and_then(|minor| minor.parse().ok());
    card.model = field(&text, "Model:").map(str::to_owned);
    // A card that nothing has started yet has question marks for a UUID.
    card.uuid = field(&text, "GPU UUID:").filter(|uuid| !uuid.contains('?')).map(str::to_owned);
    card.device_file = minor.map(|minor| format!("/dev/nvidia{minor}"));
    card.accessible = field(&text, "GPU Excluded:") != Some("Yes")
        && card.device_file.as_ref().is_none_or(|file| root.may_open(file));
    minor
}

/// Returns the card's MIG instances that this process may use, if there are any.
fn mig_instances(nvml: &Nvml, card: &Gpu) -> Option<Vec<Gpu>> {
    let device = nvml.device_by_pci_bus_id(card.at.pci.to_string()).ok()?;
    let instance = |part| {
        let uuid = device.mig_device_by_index(part).ok()?.uuid().ok()?;
        Some(Gpu { part: Some(part), uuid: Some(uuid), ..card.clone() })
    };
    let instances: Vec<_> = (0..device.mig_device_count().ok()?).filter_map(instance).collect();
    (!instances.is_empty()).then_some(instances)
}

/// Returns the NUMA nodes that are really GPU memory, as on Grace Hopper and POWER9.
pub(super) fn memory_nodes(root: &Sysroot) -> NodeSet {
    let list = root.path(DRIVER_GPUS);
    let node =
        |name| field(&read_text(list.join(name).join("numa_status"))?, "Node:")?.parse().ok();
    entries(&list).into_iter().filter_map(node).collect()
}
