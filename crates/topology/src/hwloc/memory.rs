//! Reads NUMA nodes. Format 1 puts them in the tree. Later formats attach them to the nearest CPUs, so
//! that a memory-only node seems to have CPUs too.

use std::collections::BTreeMap;

use itertools::iproduct;
use rankwise_model::hardware::NumaNode;
use roxmltree::Node;

use super::object::{Object, Result};

pub(super) fn numa_nodes(machine: Object) -> Result<Vec<NumaNode>> {
    let objects: Vec<_> = machine.all(&["NUMANode"]).collect();
    let id = |object: &Object| object.number("os_index")?.ok_or_else(|| object.invalid("os_index"));
    let ids: Vec<u32> = objects.iter().map(id).collect::<Result<_>>()?;
    let distances = distances(machine, &ids).unwrap_or_default();
    // hwloc leaves the attribute out for a node without memory, and for all where it cannot tell.
    let sizes_known = objects.iter().any(|object| object.0.has_attribute("local_memory"));

    let mut nodes = Vec::new();
    for (object, id) in objects.iter().zip(ids) {
        if object.text("subtype") != "GPUMemory" {
            let row = distances.range((id, 0)..=(id, u32::MAX));
            nodes.push(NumaNode {
                id,
                cpus: object.cpus()?,
                memory_bytes: object.number("local_memory")?.or(sizes_known.then_some(0)),
                distances: row.map(|(&(_, to), &distance)| (to, distance)).collect(),
            });
        }
    }
    // CPUs go to the first node that claims them, which should be the nearest.
    nodes.sort_by_key(|node| (node.cpus.len(), node.id));
    Ok(nodes)
}

/// Returns the distance for each (from, to), if the file has a whole matrix.
fn distances(machine: Object, ids: &[u32]) -> Option<BTreeMap<(u32, u32), u32>> {
    let mut elements = machine.0.document().descendants();
    let matrix = elements.find(|node| match node.tag_name().name() {
        "distances" => node.attribute("nbobjs") == Some(&ids.len().to_string()),
        "distances2" => node.attribute("type") == Some("NUMANode"),
        _ => false,
    })?;
    let (ids, values) = if matrix.has_tag_name("distances") {
        let number = |node: Node, name| node.attribute(name)?.parse::<f64>().ok();
        let base = number(matrix, "latency_base")?;
        let ratios = matrix.children().filter_map(|latency| number(latency, "value"));
        (ids.to_vec(), ratios.map(|ratio| (ratio * base).round() as u32).collect())
    } else {
        (numbers_in(matrix, "indexes"), numbers_in(matrix, "u64values"))
    };
    (values.len() == ids.len().pow(2))
        .then(|| iproduct!(ids.iter().copied(), ids.iter().copied()).zip(values).collect())
}

fn numbers_in(matrix: Node, tag: &str) -> Vec<u32> {
    let texts = matrix.children().filter(|child| child.has_tag_name(tag)).filter_map(|c| c.text());
    texts.flat_map(str::split_whitespace).filter_map(|number| number.parse().ok()).collect()
}
