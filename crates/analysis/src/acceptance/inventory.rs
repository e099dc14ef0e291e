//! Checks that a node has all its GPUs, cores, memory and fabric ports.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{Expectations, NodeInventory};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Finding, Severity, Subject};

use super::node::{NodeVerdict, upper_median};

/// The counts of a node, or the median counts of the nodes of one type.
struct Counts {
    gpus: u32,
    cores: u32,
    memory_gib: u32,
    ports_up: u32,
    fabric_gbit_per_s: u32,
}

impl Counts {
    fn usual(nodes: &[&NodeInventory]) -> Self {
        let median =
            |count: fn(&NodeInventory) -> u32| upper_median(nodes.iter().map(|it| count(it)));
        Self {
            gpus: median(|node| node.gpus),
            cores: median(|node| node.cores),
            memory_gib: median(min_equivalent_memory_gib),
            ports_up: median(|node| node.ports_up),
            fabric_gbit_per_s: median(|node| node.fabric_gbit_per_s),
        }
    }
}

/// Returns the least memory that a node with the same modules may show, because kernels and
/// firmware reserve different amounts.
pub(super) fn min_equivalent_memory_gib(node: &NodeInventory) -> u32 {
    node.memory_gib.saturating_sub(1 + node.memory_gib / 100)
}

/// Returns the CPU and the number of ports, up or down, by which nodes count as the same type.
pub(super) fn node_type(node: &NodeInventory) -> (String, usize) {
    (node.processor.clone(), node.ports_up as usize + node.ports_down.len())
}

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let inventories = nodes.iter().filter_map(|node| node.inventory.as_ref());
    let usual_by_type: HashMap<_, _> = inventories
        .into_group_map_by(|inventory| node_type(inventory))
        .into_iter()
        .map(|(node_type, inventories)| (node_type, Counts::usual(&inventories)))
        .collect();
    for NodeVerdict { inventory, findings, expected, .. } in nodes {
        if let Some(inventory) = inventory {
            let usual = &usual_by_type[&node_type(inventory)];
            findings.extend(missing_allocated_gpus(inventory));
            findings.extend(missing_parts(inventory, usual, expected));
            findings.extend(links_down(inventory, usual, expected));
        }
    }
}

/// Compares a count with the expected one, or else with the usual one, and says what it falls short
/// of. The latter is only a warning, because a cluster may have several kinds of node.
fn shortage(own: u32, usual: u32, expected: Option<u32>) -> Option<(Severity, String)> {
    match expected {
        Some(expected) if own < expected => {
            Some((Severity::Error, format!("--expect asks for {expected}")))
        }
        None if own < usual => {
            Some((Severity::Warning, format!("other nodes with this CPU have {usual} or more")))
        }
        _ => None,
    }
}

/// slurmd counts the GPUs when it starts, and goes on allocating those that have left the bus since.
fn missing_allocated_gpus(node: &NodeInventory) -> Option<Finding> {
    let count = node.allocated_gpus?;
    let allocated = if count > node.gpu_instances {
        counted(count as usize, "GPU")
    } else {
        format!("the GPU with index {}", node.missing_gpu_indices.first()?)
    };
    let message =
        format!("Slurm has allocated {allocated} on it, but it has {}", node.gpu_instances);
    let advice =
        "Compare gres.conf with lspci and nvidia-smi or amd-smi, and look for errors in dmesg.";
    Some(Finding::new(Severity::Error, Code::MissingPart, Subject::default(), message, advice))
}

fn missing_parts(node: &NodeInventory, usual: &Counts, expected: &Expectations) -> Vec<Finding> {
    let advice = "Look for a part that has failed. If this node is meant to have less, check it \
                  apart from the others, or with its own --expect file.";
    let mut findings = Vec::new();
    for (noun, own, usual, expected) in [
        ("GPUs", node.gpus, usual.gpus, expected.gpus),
        ("cores", node.cores, usual.cores, expected.cores),
        ("GiB of memory", node.memory_gib, usual.memory_gib, expected.memory_gib),
    ] {
        if let Some((severity, contrast)) = shortage(own, usual, expected) {
            let message = format!("it has {own} {noun}, but {contrast}");
            findings.push(Finding::new(
                severity,
                Code::MissingPart,
                Subject::default(),
                message,
                advice,
            ));
        }
    }
    findings
}

/// Returns at most one finding about the node's fabric ports.
fn links_down(node: &NodeInventory, usual: &Counts, expected: &Expectations) -> Option<Finding> {
    let finding = |severity, message, advice| {
        Finding::new(severity, Code::LinkDown, Subject::default(), message, advice)
    };
    let has_ports_down = !node.ports_down.is_empty();
    let down = if has_ports_down {
        format!(" ({} down)", node.ports_down.join(", "))
    } else {
        String::new()
    };
    for (noun, own, usual, expected) in [
        ("fabric ports up", node.ports_up, usual.ports_up, expected.fabric_ports),
        ("Gbit/s to the fabric", node.fabric_gbit_per_s, usual.fabric_gbit_per_s, None),
    ] {
        if let Some((severity, contrast)) = shortage(own, usual, expected) {
            // A port that is down here and up on the other nodes is no other kind of node.
            let severity = if has_ports_down { Severity::Error } else { severity };
            let advice = "Check the ports' state and rate with ibstat, and then their cables.";
            return Some(finding(
                severity,
                format!("it has {own} {noun}{down}, but {contrast}"),
                advice,
            ));
        }
    }
    (has_ports_down && expected.fabric_ports.is_none()).then(|| {
        let advice = "If those ports have no cable, set fabric-ports in the file for --expect.";
        finding(
            Severity::Warning,
            format!("it has {} fabric ports up{down}", node.ports_up),
            advice,
        )
    })
}
