//! Assigns NICs to ranks: the nearest in the PCI tree, spread evenly over ranks that are equally near.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::hardware::{CpuSet, Nic, Topology};

use super::planner::{NodeGpus, Planner};
use super::split::block;
use crate::locality::nics::{Sender, candidates, distances, senders};
use crate::pool::GpuShare;
use crate::runtime_env::ucx_net_devices;

/// Returns the names of each rank's NICs, given its GPUs (as indices in the pool) and its CPUs.
pub(super) fn assign(planner: &Planner, gpus: &[Vec<usize>], cpus: &[CpuSet]) -> Vec<Vec<String>> {
    let Planner { topology, pool, request, env } = planner;
    let ranks = cpus.len();
    if let Some(list) = &request.nics {
        let of_rank = |rank: usize| {
            let devices = list.0.get(rank).into_iter().flat_map(|entry| &entry.0);
            devices.map(|device| device.name.clone()).unique().collect()
        };
        return (0..ranks).map(of_rank).collect();
    }
    if let Some(devices) = ucx_net_devices(env) {
        return vec![devices; ranks];
    }
    // The other ranks' GPUs are unknown, so the NICs are spread over all GPUs of the node.
    if pool.gpu_share != GpuShare::Common
        && let Some(NodeGpus { all, own }) = planner.node_gpus()
    {
        let of_gpu = nearest(topology, &all.iter().map(|at| vec![Sender::Gpu(at)]).collect_vec());
        return vec![own.iter().flat_map(|&gpu| of_gpu[gpu].clone()).unique().collect(); ranks];
    }
    let of_rank =
        |rank: usize| senders(topology, gpus[rank].iter().map(|&gpu| &pool.gpus[gpu]), &cpus[rank]);
    nearest(topology, &(0..ranks).map(of_rank).collect_vec())
}

/// Gives each rank NICs on every subnet, since some of its peers would otherwise be unreachable.
fn nearest(topology: &Topology, senders_by_rank: &[Vec<Sender>]) -> Vec<Vec<String>> {
    let mut by_subnet: BTreeMap<_, Vec<&Nic>> = BTreeMap::new();
    for nic in candidates(topology) {
        let subnets = nic.usable_ports().map(|port| &port.subnet).sorted().dedup().collect_vec();
        by_subnet.entry(subnets).or_default().push(nic);
    }
    let mut assigned = vec![Vec::new(); senders_by_rank.len()];
    for nics in by_subnet.values() {
        let mut ranks_by_nearest: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
        for (rank, senders) in senders_by_rank.iter().enumerate() {
            for &sender in senders {
                let distances = distances(topology, sender, nics);
                let nearest = (0..nics.len()).min_set_by_key(|&nic| distances[nic]);
                ranks_by_nearest.entry(nearest).or_default().push(rank);
            }
        }
        for (nearest, ranks) in &ranks_by_nearest {
            for (position, &rank) in ranks.iter().enumerate() {
                let own = &nearest[block(nearest.len(), ranks.len(), position)];
                assigned[rank].extend(own.iter().map(|&nic| nics[nic]));
            }
        }
    }
    let names = |nics: Vec<&Nic>| {
        nics.iter().sorted_by_key(|nic| nic.at.pci).map(|nic| nic.name.clone()).dedup().collect()
    };
    assigned.into_iter().map(names).collect()
}
