//! Finds what is poor about the placement of one node's ranks. Each rule returns one finding for all
//! the ranks that it concerns. Nothing here does I/O.

mod cores;
mod gpus;
mod node;
mod remote;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use node::Node;
pub(crate) use node::{Allocation, PlacedBy, Rank};
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};

const RULES: [fn(&Node) -> Option<Finding>; 9] = [
    cores::unbound,
    cores::shared_core,
    cores::threads_exceed_cores,
    gpus::no_gpu,
    gpus::shared_gpu,
    gpus::idle_gpu,
    remote::remote_gpu,
    remote::remote_memory,
    remote::remote_nic,
];

pub(crate) fn judge(topology: &Topology, allocation: &Allocation, ranks: &[Rank]) -> Vec<Finding> {
    let node = Node { topology, allocation, ranks };
    RULES.iter().filter_map(|rule| rule(&node)).collect()
}

/// Judges the bindings that a launcher would give to the ranks of a job with these CPUs and GPUs.
pub fn judge_predicted(
    topology: &Topology,
    cpus: CpuSet,
    gpus: Vec<GpuRef>,
    ranks: &[Binding],
) -> Vec<Finding> {
    let ranks =
        (0..).zip(ranks).map(|(number, binding)| Rank::new(number, binding, PlacedBy::Others));
    judge(topology, &Allocation { cpus, gpus, ..Allocation::default() }, &ranks.collect_vec())
}

/// Judges the recorded ranks of one node. A record does not say what the job was allocated, so
/// idle GPUs and unbound ranks are not reported.
pub fn judge_recorded<'a>(
    topology: &Topology,
    ranks: impl IntoIterator<Item = &'a ObservedBinding>,
) -> Vec<Finding> {
    judge(topology, &Allocation::default(), &ranks.into_iter().map(Rank::observed).collect_vec())
}

/// Applies only the rules about remote GPUs and remote memory, which is cheap enough for every node
/// of a large run.
pub fn judge_recorded_locality<'a>(
    topology: &Topology,
    ranks: impl IntoIterator<Item = &'a ObservedBinding>,
) -> Vec<Finding> {
    let ranks = ranks.into_iter().map(Rank::observed).collect_vec();
    let node = Node { topology, allocation: &Allocation::default(), ranks: &ranks };
    remote::remote_gpu(&node).into_iter().chain(remote::remote_memory(&node)).collect()
}
