//! Intel's GPUs, one for each tile of a card.

use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Gpu, Vendor};

use super::numbered;
use super::pci::{self, Function};

pub(super) fn gpus(root: &Sysroot, functions: &[Function]) -> Vec<Gpu> {
    let split = |card: &Function| {
        let (gpu, tiles) = (card.as_gpu(root, Vendor::Intel), tiles(card));
        (0..tiles).map(move |tile| Gpu { part: (tiles > 1).then_some(tile), ..gpu.clone() })
    };
    pci::cards(functions, Vendor::Intel).flat_map(split).collect()
}

fn tiles(card: &Function) -> u32 {
    let drm = card.folder.join("drm");
    // The xe driver shows tiles. i915 shows engine groups, which on other chips include media.
    let groups = numbered(&drm, "card")
        .first()
        .filter(|_| card.ids.is_intel_max())
        .map_or(0, |n| numbered(&drm.join(format!("card{n}/gt")), "gt").len());
    numbered(&card.folder, "tile").len().max(groups).max(1) as u32
}
