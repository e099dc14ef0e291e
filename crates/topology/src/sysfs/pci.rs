//! The PCI functions that are GPUs or fabric NICs, and where each is plugged in.

use std::fs;
use std::path::{Path, PathBuf};

use rankwise_linux::{Sysroot, entries, read_cpus, read_value};
use rankwise_model::hardware::{Attachment, CpuSet, Gpu, PciAddress, Vendor};

use crate::pci_ids::{PciIds, is_chipset, is_of_interest};

pub(super) struct Function {
    pub folder: PathBuf,
    pub ids: PciIds,
    pub at: Attachment,
}

impl Function {
    /// Describes the card from the files of the kernel's DRM layer.
    pub(super) fn as_gpu(&self, root: &Sysroot, vendor: Vendor) -> Gpu {
        let node = entries(self.folder.join("drm")).into_iter().find(|n| n.starts_with("renderD"));
        let device_file = node.map(|name| format!("/dev/dri/{name}"));
        Gpu {
            model: read_value(self.folder.join("product_name"))
                .filter(|name: &String| !name.is_empty()),
            accessible: device_file.as_ref().is_none_or(|file| root.may_open(file)),
            device_file,
            ..Gpu::new(vendor, self.at.clone())
        }
    }
}

/// Returns the GPUs and fabric NICs, in the order of their addresses.
pub(super) fn functions(root: &Sysroot) -> Vec<Function> {
    let index = root.path("/sys/bus/pci/devices");
    let ports = entries(root.path("/sys/bus/pci/drivers/pcieport"));
    let mut functions = Vec::new();
    let mut chipset = None;
    for name in entries(&index) {
        let Ok(pci) = name.parse::<PciAddress>() else { continue };
        let slot = Some(PciAddress { function: 0, ..pci });
        // Servers have hundreds of ports and chipset functions, which are skipped without a read.
        if slot == chipset || ports.binary_search(&name).is_ok() {
            continue;
        }
        let folder = index.join(name);
        let class = (hex(&folder, "class") >> 8) as u16;
        if is_chipset(class) {
            chipset = slot;
        } else if is_of_interest(class) {
            let vendor = hex(&folder, "vendor") as u16;
            let device = hex(&folder, "device") as u16;
            let ids = PciIds { class, vendor, device };
            if ids.gpu_vendor().is_some()
                || ids.fabric(folder.join("infiniband").exists()).is_some()
            {
                functions.push(Function { at: attachment(root, &folder, pci), ids, folder });
            }
        }
    }
    functions.sort_by_key(|function| function.at.pci);
    if cards(&functions, Vendor::Amd).next().is_some() && is_cray_ex235a(root) {
        for function in &mut functions {
            place_on_ex235a(&mut function.at);
        }
    }
    functions
}

/// Reads a hexadecimal number, or 0 if the file is missing.
fn hex(folder: &Path, file: &str) -> u32 {
    let text: String = read_value(folder.join(file)).unwrap_or_default();
    u32::from_str_radix(text.trim_start_matches("0x"), 16).unwrap_or(0)
}

pub(super) fn cards(functions: &[Function], vendor: Vendor) -> impl Iterator<Item = &Function> {
    functions.iter().filter(move |function| function.ids.gpu_vendor() == Some(vendor))
}

pub(super) fn attachment(root: &Sysroot, folder: &Path, pci: PciAddress) -> Attachment {
    // The link reads ../../../devices/pci0000:00/0000:00:01.1/0000:01:00.0.
    let target = fs::read_link(folder).unwrap_or_default();
    let above = target.parent().into_iter().flatten().filter_map(|name| name.to_str());
    let is_bridge = |name: &&str| name.starts_with("pci") || name.parse::<PciAddress>().is_ok();
    let cpus = read_cpus(folder, "local_cpulist", "local_cpus").or_else(|| {
        let node: u32 = read_value(folder.join("numa_node"))?;
        read_cpus(&root.path(&format!("/sys/devices/system/node/node{node}")), "cpulist", "cpumap")
    });
    Attachment {
        pci,
        cpus: cpus.unwrap_or_default(),
        bridges: above.filter(is_bridge).map(str::to_owned).collect(),
    }
}

fn is_cray_ex235a(root: &Sysroot) -> bool {
    let board = read_value::<String>(root.path("/sys/class/dmi/id/board_name"));
    board.is_some_and(|board| board == "HPE CRAY EX235A")
}

/// The node of Frontier and LUMI wires each GPU to one L3 group, which its firmware cannot express.
fn place_on_ex235a(at: &mut Attachment) {
    let buses_by_group = [
        0xd0..=0xd1,
        0xd4..=0xd6,
        0xc8..=0xc9,
        0xcc..=0xce,
        0xd8..=0xd9,
        0xdc..=0xde,
        0xc0..=0xc1,
        0xc4..=0xc6,
    ];
    let group = buses_by_group.iter().position(|buses| buses.contains(&at.pci.bus));
    if at.pci.domain == 0
        && let Some(group) = group
    {
        let first = 8 * group as u32;
        at.cpus = CpuSet::from_iter((first..first + 8).flat_map(|cpu| [cpu, cpu + 64]));
    }
}
