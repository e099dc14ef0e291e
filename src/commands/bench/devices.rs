//! Which devices `bench` measures.

use itertools::Itertools;
use rankwise_compute::Inventory;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{DeviceId, DeviceInfo};

use crate::exit::BadInput;
use crate::output;

pub struct Choice {
    pub devices: Vec<DeviceInfo>,
    /// How many CUDA shows, chosen or not.
    pub cuda_gpus: usize,
    pub findings: Vec<Finding>,
}

/// A device that was named is measured or refused, never swapped for another. One of several ranks
/// takes one device: that of its `local_rank`.
pub fn choose(names: &[String], local_rank: Option<u32>) -> Result<Choice, BadInput> {
    fn own<T: Clone>(all: &[T], local_rank: Option<u32>) -> Vec<T> {
        let place = local_rank.and_then(|rank| (rank as usize).checked_rem(all.len()));
        place.map_or(all, |place| &all[place..=place]).to_vec()
    }
    let names = own(names, local_rank);
    let ids: Vec<DeviceId> = names.iter().filter_map(|name| name.parse().ok()).collect();
    let inventory = if ids.len() < names.len().max(1) {
        Inventory::discover()
    } else {
        Inventory::discover_for(&ids)
    };
    let find = |name: &String| {
        // SHOC counts the GPUs.
        let counted = || inventory.defaults().0.into_iter().nth(name.parse().ok()?);
        name.parse()
            .ok()
            .and_then(|id| inventory.get(id))
            .cloned()
            .or_else(counted)
            .ok_or_else(|| no_such_device(name))
    };
    let (devices, findings) = if names.is_empty() {
        let (all, findings) = inventory.defaults();
        (own(&all, local_rank), findings)
    } else {
        (names.iter().map(find).try_collect()?, Vec::new())
    };
    Ok(Choice {
        devices: devices.into_iter().unique_by(|device| device.id).collect(),
        cuda_gpus: inventory
            .devices()
            .filter(|device| matches!(device.id, DeviceId::Cuda(_)))
            .count(),
        findings: [inventory.findings(), findings].concat(),
    })
}

fn no_such_device(name: &str) -> BadInput {
    let everything = Inventory::discover();
    everything.findings().iter().for_each(output::note);
    let valid =
        everything.devices().map(|device| format!("{} ({})", device.id, device.name)).join(", ");
    BadInput(format!("no device '{}' here; the devices are {valid}", name.escape_debug()))
}
