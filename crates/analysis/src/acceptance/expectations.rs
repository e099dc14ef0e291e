//! Derives the file for `check --expect` from nodes that have passed.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::bench::{Better, median};
use rankwise_model::check::{CheckMetric, Expectations, NodeInventory, Part, PartKind, Shares};

use super::inventory::min_equivalent_memory_gib;
use super::node::{NodeVerdict, Verdict, all_parts};
use super::rates::{fraction_of_siblings, is_part_of_a_cpu};

/// Returns `None` unless all nodes have passed. Versions are left out, since every node would fail
/// after an update.
pub(super) fn from_nodes(nodes: &[NodeVerdict]) -> Option<Expectations> {
    if nodes.iter().any(|node| node.verdict != Verdict::Pass) {
        return None;
    }
    let shares = nodes.first()?.expected.shares;
    let fewest = |count: fn(&NodeInventory) -> u32| {
        nodes.iter().filter_map(|node| node.inventory.as_ref()).map(count).min()
    };
    let pcie_states = all_parts(nodes).filter_map(|part| part.ras.pcie);
    let links = pcie_states.filter(|it| it.was_under_load).map(|it| it.seen).collect_vec();
    let burn_format = all_parts(nodes).filter_map(Part::gpu_burn_format).all_equal_value().ok();
    let rates = |kind| worst_accepted(nodes, kind, shares);
    Some(Expectations {
        gpus: fewest(|node| node.gpus),
        nvlinks: all_parts(nodes).filter_map(|part| part.ras.nvlinks).map(|links| links.up).min(),
        pcie_generation: links.iter().map(|link| link.generation).min(),
        pcie_width: links.iter().map(|link| link.width).min(),
        fabric_ports: fewest(|node| node.ports_up),
        cores: fewest(|node| node.cores),
        memory_gib: fewest(min_equivalent_memory_gib),
        burn_format: burn_format.map(str::to_owned),
        gpu: rates(PartKind::Gpu),
        cpu: rates(PartKind::Cpu),
        interconnect: rates(PartKind::Interconnect),
        network: rates(PartKind::Network),
        storage: rates(PartKind::Storage),
        shares,
        ..Expectations::default()
    })
}

/// Returns, for each metric of one kind of part, the value at which a sibling would just pass.
fn worst_accepted(
    nodes: &[NodeVerdict],
    kind: PartKind,
    shares: Shares,
) -> BTreeMap<CheckMetric, f64> {
    let parts = nodes.iter().flat_map(|node| {
        let parts = node.parts.iter().map(|it| &it.part);
        parts.filter(move |part| part.kind == kind && !is_part_of_a_cpu(node, part))
    });
    // One number must serve all groups of siblings, such as two directories on different drives.
    let ratings = parts.flat_map(|part| part.ratings.iter().map(move |rating| (part, rating)));
    let by_group =
        ratings.map(|(part, (&metric, it))| ((metric, &part.model, &it.metric), it.value));
    let medians = by_group.into_group_map().into_iter();
    let medians = medians.filter_map(|((metric, ..), values)| Some((metric, median(values)?)));
    let worst =
        medians.into_grouping_map().max_by(|it, &a, &b| it.unit().better().best_first(a, b));
    let accepted = |(metric, median): (CheckMetric, f64)| {
        let fraction = fraction_of_siblings(metric, shares);
        let value = match metric.unit().better() {
            Better::Higher => (100.0 * median * fraction).floor() / 100.0,
            Better::Lower => (100.0 * median / fraction).ceil() / 100.0,
        };
        value.is_finite().then_some((metric, value))
    };
    worst.into_iter().filter_map(accepted).collect()
}
