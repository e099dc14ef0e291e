//! Derives the file for `check --expect` from nodes that have passed.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::bench::median;
use rankwise_model::check::{CheckMetric, Expectations, NodeInventory, PartKind};

use super::inventory::min_equivalent_memory_gib;
use super::node::{NodeVerdict, Verdict, all_parts};

/// Returns `None` unless all nodes have passed.
pub(super) fn from_nodes(nodes: &[NodeVerdict]) -> Option<Expectations> {
    if nodes.iter().any(|node| node.verdict != Verdict::Pass) {
        return None;
    }
    let shares = nodes.first()?.expected.shares;
    let fewest = |count: fn(&NodeInventory) -> u32| {
        nodes.iter().filter_map(|node| node.inventory.as_ref()).map(count).min()
    };
    Some(Expectations {
        gpus: fewest(|node| node.gpus),
        nvlinks: all_parts(nodes).filter_map(|part| part.ras.nvlinks).map(|links| links.up).min(),
        fabric_ports: fewest(|node| node.ports_up),
        cores: fewest(|node| node.cores),
        memory_gib: fewest(min_equivalent_memory_gib),
        gpu: minimum_rates(nodes, PartKind::Gpu, shares.siblings),
        cpu: minimum_rates(nodes, PartKind::Cpu, shares.siblings),
        shares,
        ..Expectations::default()
    })
}

/// Returns a fraction of each metric's median over the parts of one kind, rounded down to a tenth.
fn minimum_rates(
    nodes: &[NodeVerdict],
    kind: PartKind,
    fraction: f64,
) -> BTreeMap<CheckMetric, f64> {
    let ratings = all_parts(nodes).filter(|part| part.kind == kind).flat_map(|part| &part.ratings);
    let by_metric = ratings.map(|(&metric, rating)| (metric, rating.value)).into_group_map();
    let minimum =
        |(metric, rates)| Some((metric, (10.0 * fraction * median(rates)?).floor() / 10.0));
    by_metric.into_iter().filter_map(minimum).collect()
}
