//! The copies of `check`, between the pairs of GPUs in the settings.
//!
//! The pairs take turns, since even disjoint ones may share a PCIe switch or the link between two
//! sockets. One process serves them all, so that each GPU is opened only once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rankwise_compute::Accelerator;

use super::measure;
use crate::failure::Result;
use crate::harness::Harness;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "pairs",
    summary: "copies between given pairs of GPUs",
    scope: Scope::AllGpus,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", copy_until_failure),
    programs: Vec::new,
};

/// Reports a result for each pair in order, with the route as its method. It stops at the first
/// failure, which can leave the contexts unusable, and so would be blamed on later pairs too.
fn copy_until_failure(harness: &Harness<Accelerator>) -> Result<()> {
    let mut gpus = HashMap::new();
    for pair in &harness.settings.pairs {
        for &index in pair {
            if let Entry::Vacant(entry) = gpus.entry(index) {
                harness.heartbeat("");
                entry.insert(Accelerator::open(harness.settings.gpus[index].clone())?);
            }
        }
        let [source, target] = pair.map(|index| &gpus[&index]);
        let route = source.enable_peer_access(target)?;
        if measure(&harness.with_device(source), "copy", target, &route.to_string())?.is_none() {
            break;
        }
        // Without NVSwitches, a GPU can have only eight peers at a time.
        source.disable_peer_access(target);
    }
    Ok(())
}
