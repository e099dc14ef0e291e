//! Machines whose makers or owners have published how they are wired.

use rankwise_model::hardware::Vendor::{Amd, Nvidia};
use rankwise_model::hardware::{CpuSet, Fabric, Nic, NumaNode, Topology};

use crate::Machine;

/// A DGX A100, with 256 CPUs. Each switch has two GPUs and two HCAs; `mlx5_4` and `mlx5_5` are for storage.
pub fn dgx_a100() -> Topology {
    let mut machine = Machine::new([2, 4, 4, 4, 2]);
    for (node, switch, gpus, hcas) in [
        (3, 0x01, [0x07, 0x0f], [(0, 0x0c), (1, 0x12)]),
        (1, 0x41, [0x47, 0x4e], [(2, 0x4b), (3, 0x54)]),
        (7, 0x81, [0x87, 0x90], [(6, 0x8d), (7, 0x94)]),
        (5, 0xb1, [0xb7, 0xbd], [(8, 0xba), (9, 0xcc)]),
    ] {
        machine = machine.gpus(Nvidia, node, switch, &gpus).hcas(node, switch, &hcas);
    }
    machine.hcas(0, 0x60, &[(4, 0x61), (5, 0x62)]).topology
}

/// A DGX H100. Each GPU has a switch and an HCA of its own. The other four HCAs are for storage.
pub fn dgx_h100() -> Topology {
    let mut machine = Machine::new([2, 1, 1, 56, 2]);
    for (gpu, hca) in (0u8..).zip([0, 3, 4, 5, 6, 9, 10, 11]) {
        let node = usize::from(gpu / 4);
        let switch = 0x10 + 0x18 * gpu;
        machine = machine.gpus(Nvidia, node, switch, &[switch + 3]);
        machine = machine.hcas(node, switch, &[(hca, switch + 2)]);
    }
    machine.hcas(0, 0x20, &[(1, 0x21), (2, 0x22)]).hcas(1, 0x98, &[(7, 0x99), (8, 0x9a)]).topology
}

pub fn dgx_1() -> Topology {
    let pair = |machine: Machine, pair: u8| {
        let node = usize::from(pair / 2);
        let switch = 0x04 + 0x40 * pair;
        let machine = machine.gpus(Nvidia, node, switch, &[switch + 2, switch + 3]);
        machine.hcas(node, switch, &[(pair.into(), switch + 1)])
    };
    (0..4).fold(Machine::new([2, 1, 1, 20, 2]), pair).topology
}

/// The node of Frontier and LUMI: each GPU is local to one L3 group.
pub fn frontier() -> Topology {
    let mut machine = Machine::new([1, 4, 2, 8, 2]);
    let buses = [0xc1, 0xc6, 0xc9, 0xce, 0xd1, 0xd6, 0xd9, 0xde];
    for (gpu, (group, bus)) in [6, 7, 2, 3, 0, 1, 4, 5].into_iter().zip(buses).enumerate() {
        machine = machine.gpus(Amd, group / 2, bus & !3, &[bus]);
        let local_cpus = machine.topology.l3_groups[group].cpus.clone();
        machine.topology.gpus[gpu].at.cpus = local_cpus.clone();
        if gpu % 2 == 1 {
            let mut at = machine.attachment(group / 2, bus & !3, bus - 1);
            at.cpus = local_cpus;
            let name = format!("cxi{}", gpu / 2);
            machine.topology.nics.push(Nic {
                name,
                at,
                fabric: Fabric::Slingshot,
                ports: Vec::new(),
                pcie_gbit_per_s: None,
            });
        }
    }
    machine.topology
}

/// A node of four Grace Hopper superchips. Each GPU adds eight NUMA nodes without CPUs, the first of
/// which is its memory.
pub fn grace_hopper() -> Topology {
    let chip = |machine: Machine, chip: u8| {
        machine.gpus(Nvidia, chip.into(), 0x10 * chip, &[0x10 * chip + 1])
    };
    let mut topology = (0..4).fold(Machine::new([4, 1, 1, 72, 1]), chip).topology;
    for id in 4..36 {
        let memory_bytes = Some(if id % 8 == 4 { 96 << 30 } else { 0 });
        topology.numa_nodes.push(NumaNode {
            id,
            cpus: CpuSet::default(),
            memory_bytes,
            distances: Vec::new(),
        });
        topology.allowed.mems.insert(id);
    }
    topology
}
