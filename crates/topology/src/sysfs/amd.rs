//! AMD's GPUs. ROCm numbers them by the nodes of the KFD driver, which are not in PCI order.
//! A partitioned card has several nodes.

use rankwise_linux::{Sysroot, field, read_text};
use rankwise_model::hardware::{Gpu, Vendor};

use super::numbered::numbered;
use super::pci::{self, Function};

pub(super) fn gpus(root: &Sysroot, functions: &[Function]) -> Vec<Gpu> {
    let cards: Vec<_> = pci::cards(functions, Vendor::Amd).collect();
    if cards.is_empty() {
        return Vec::new();
    }
    let nodes = root.path("/sys/class/kfd/kfd/topology/nodes");
    // A device cgroup makes the properties of other jobs' GPUs unreadable.
    let properties = |node: u32| read_text(nodes.join(format!("{node}/properties")));
    let texts = numbered(&nodes, "").into_iter().filter_map(properties);
    let mut gpus: Vec<_> = texts.filter_map(|text| from_node(root, &text, &cards)).collect();

    let addresses: Vec<_> = gpus.iter().map(|gpu| gpu.at.pci).collect();
    for (position, gpu) in gpus.iter_mut().enumerate() {
        let on_card = |among: &[_]| among.iter().filter(|&&pci| pci == gpu.at.pci).count() as u32;
        gpu.part = (on_card(&addresses) > 1).then(|| on_card(&addresses[..position]));
    }
    for card in cards.iter().filter(|card| !addresses.contains(&card.at.pci)) {
        let gpu = card.as_gpu(root, Vendor::Amd);
        gpus.push(Gpu { accessible: gpu.accessible && !nodes.exists(), ..gpu });
    }
    gpus
}

fn from_node(root: &Sysroot, properties: &str, cards: &[&Function]) -> Option<Gpu> {
    let number = |label| field(properties, label)?.parse::<u64>().ok();
    number("simd_count ").filter(|&units| units > 0)?;
    // The low three bits are the function, or the partition.
    let place = (number("domain ").unwrap_or(0), number("location_id ")? >> 3);
    let card = cards.iter().find(|card| {
        let pci = card.at.pci;
        place == (pci.domain.into(), u64::from(pci.bus) << 5 | u64::from(pci.device))
    })?;
    let device_file = number("drm_render_minor ").map(|minor| format!("/dev/dri/renderD{minor}"));
    Some(Gpu {
        uuid: number("unique_id ").filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}")),
        accessible: device_file.as_ref().is_none_or(|file| root.may_open(file)),
        device_file,
        ..card.as_gpu(root, Vendor::Amd)
    })
}
