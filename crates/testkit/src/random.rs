//! Random machines, and random parts of them.

use proptest::collection::vec;
use proptest::prelude::*;
use rankwise_model::hardware::{CpuSet, Topology, Vendor};

use crate::Machine;

/// Generates machines with up to 9 GPUs and 6 HCAs. Some GPUs are local to an L3 group, and some
/// have no known locality.
pub fn any_machine() -> impl Strategy<Value = Topology> {
    let counts = (1..=3u32, 1..=3u32, 1..=2u32, 1..=5u32, 1..=2u32);
    let gpus = vec((0..99usize, 0..8u8), 0..=9);
    (counts, any::<bool>(), gpus, vec(0..99usize, 0..=6)).prop_map(
        |(counts, adjacent, gpus, hcas)| {
            let counts = counts.into();
            let mut machine = if adjacent {
                Machine::with_adjacent_siblings(counts)
            } else {
                Machine::new(counts)
            };
            let nodes = machine.topology.numa_nodes.len();
            for (number, (place, kind)) in gpus.into_iter().enumerate() {
                let node = place % nodes;
                machine = machine.gpus(Vendor::Nvidia, node, node as u8, &[0x20 + number as u8]);
                let topology = &mut machine.topology;
                match kind {
                    0 => topology.gpus[number].at.cpus = topology.cpus(),
                    1 | 2 => {
                        topology.gpus[number].at.cpus =
                            topology.l3_groups[place % topology.l3_groups.len()].cpus.clone()
                    }
                    _ => {}
                }
            }
            for (number, place) in (0..).zip(hcas) {
                let node = place % nodes;
                machine = machine.hcas(node, node as u8, &[(number, 0x50 + number as u8)]);
            }
            machine.topology
        },
    )
}

/// Generates machines whose cgroup leaves a job only some of the CPUs and GPUs.
pub fn any_allocation() -> impl Strategy<Value = Topology> {
    (any_machine(), vec(0..100u32, 180 + 9), 5..=120u32).prop_map(
        |(mut topology, draws, percent)| {
            let is_given = |cpu: &u32| *cpu == 0 || draws[*cpu as usize] < percent;
            topology.allowed.cpus = topology.cpus().iter().filter(is_given).collect::<CpuSet>();
            for (gpu, draw) in topology.gpus.iter_mut().zip(&draws[180..]) {
                gpu.accessible = *draw < 75;
            }
            topology
        },
    )
}

/// Makes proptest try the same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
