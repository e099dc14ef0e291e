//! Intel's GPUs, one for each tile of a card.

use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Gpu, Vendor};

use super::numbered::numbered;
use super::pci::{self, Function};

pub(super) fn gpus(root: &Sysroot, functions: &[Function]) -> Vec<Gpu> {
    let split = |card: &Function| {
        let gpu = card.as_gpu(root, Vendor::Intel);
        let tiles = tiles(card);
        (0..tiles).map(move |tile| Gpu { part: (tiles > 1).then_some(tile), ..gpu.clone() })
    };
    pci::cards(functions, Vendor::Intel).flat_map(split).collect()
}

fn tiles(card: &Function) -> u32 {
    let drm = card.folder.join("drm");
    // The xe driver shows tiles. i915 shows engine groups, which on other chips include media.
    let groups = match numbered(&drm, "card").first() {
        Some(n) if card.ids.is_intel_max() => {
            numbered(&drm.join(format!("card{n}/gt")), "gt").len()
        }
        _ => 0,
    };
    numbered(&card.folder, "tile").len().max(groups).max(1) as u32
}
