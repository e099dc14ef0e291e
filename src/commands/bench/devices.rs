//! Which devices `bench` measures.

use itertools::Itertools;
use rankwise_compute::Inventory;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{DeviceId, DeviceInfo};

use crate::exit::BadInput;
use crate::output;

pub struct Choice {
    pub devices: Vec<DeviceInfo>,
    /// The number of GPUs that CUDA shows, chosen or not.
    pub cuda_gpus: usize,
    pub findings: Vec<Finding>,
}

/// Finds the named devices, or the default ones. A named device is measured or refused, and never
/// replaced by another. A process with a `local_rank` takes only one of the devices.
pub fn choose(names: &[String], local_rank: Option<u32>) -> Result<Choice, BadInput> {
    let names = share_of_rank(names, local_rank);
    let ids: Vec<DeviceId> = names.iter().filter_map(|name| name.parse().ok()).collect();
    let inventory = if names.is_empty() || ids.len() < names.len() {
        Inventory::discover()
    } else {
        Inventory::discover_for(&ids)
    };
    let (defaults, substitutions) = inventory.defaults();
    let mut findings = inventory.findings();
    let mut devices = Vec::new();
    if names.is_empty() {
        devices = share_of_rank(&defaults, local_rank).to_vec();
        findings.extend(substitutions);
    }
    for name in names {
        let by_id = name.parse().ok().and_then(|id| inventory.get(id));
        // SHOC names a GPU by a plain number.
        let by_number = name.parse::<usize>().ok().and_then(|index| defaults.get(index));
        devices.push(by_id.or(by_number).ok_or_else(|| no_such_device(name))?.clone());
    }
    Ok(Choice {
        devices: devices.into_iter().unique_by(|device| device.id).collect(),
        cuda_gpus: inventory.cuda_devices().count(),
        findings,
    })
}

/// Deals `all` out to a node's ranks, round robin. A process that is no rank gets everything.
fn share_of_rank<T>(all: &[T], local_rank: Option<u32>) -> &[T] {
    match local_rank {
        Some(rank) if !all.is_empty() => std::slice::from_ref(&all[rank as usize % all.len()]),
        _ => all,
    }
}

fn no_such_device(name: &str) -> BadInput {
    let inventory = Inventory::discover();
    for finding in inventory.findings() {
        output::note(finding);
    }
    let valid =
        inventory.devices().map(|device| format!("{} ({})", device.id, device.name)).join(", ");
    BadInput(format!("this node has no device '{}'. Its devices are {valid}", name.escape_debug()))
}
