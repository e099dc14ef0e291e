//! Applies every rule to the nodes that are compared with each other.

use itertools::Itertools;
use rankwise_model::check::NodeCheck;

use super::node::{NodeVerdict, host_order};
use super::{inventory, pcie, ras, rates};

/// Returns the nodes of one run, in order and not yet judged.
pub(super) fn merge_by_host(checks: impl IntoIterator<Item = NodeCheck>) -> Vec<NodeVerdict> {
    let by_host = checks.into_iter().into_group_map_by(|check| check.host.clone());
    let nodes = by_host.into_iter().map(|(host, checks)| NodeVerdict::new(host, checks));
    nodes.sorted_by(|a, b| host_order(&a.host, &b.host)).collect()
}

pub(super) fn apply(nodes: &mut [NodeVerdict]) {
    rates::judge(nodes);
    pcie::judge(nodes);
    ras::judge(nodes);
    inventory::judge(nodes);
    for node in nodes {
        node.decide();
    }
}
