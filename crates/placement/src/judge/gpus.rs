//! Rules for GPUs that have no rank or several, and for ranks that have no GPU.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::GpuRef;

use super::node::{Node, PlacedBy, Rank};
use crate::warning;

const CHANGE_COUNTS: &str = "Start one rank for each GPU, or change --gpus-per-rank.";

struct GpuInUse<'a> {
    gpu: &'a GpuRef,
    ranks: Vec<&'a Rank<'a>>,
}

fn gpus_in_use<'a>(node: &Node<'a>) -> Vec<GpuInUse<'a>> {
    let mut in_use = BTreeMap::new();
    for rank in node.ranks {
        for gpu in &rank.binding.gpus {
            let is_private = node.allocation.gpus_are_isolated && gpu.pci.is_none();
            let key = (gpu.identity(), is_private.then_some(rank.number));
            in_use.entry(key).or_insert(GpuInUse { gpu, ranks: Vec::new() }).ranks.push(rank);
        }
    }
    in_use.into_values().collect()
}

pub(super) fn no_gpu(node: &Node) -> Option<Finding> {
    let without_gpu = node.ranks.iter().filter(|rank| rank.binding.gpus.is_empty());
    let ranks = without_gpu.map(|rank| rank.number).collect_vec();
    // Under `bind`, no rank has a GPU only if the user has asked for that.
    let is_unintended = ranks.len() < node.ranks.len()
        || node.gpu_count() > 0 && node.placed_by() == PlacedBy::Others;
    if ranks.is_empty() || !is_unintended {
        return None;
    }
    let message = "no GPU is visible, although the job has GPUs on this node";
    let advice = format!(
        "Check CUDA_VISIBLE_DEVICES (or ROCR_VISIBLE_DEVICES, ZE_AFFINITY_MASK): the list ends at \
         its first invalid entry. {}",
        node.advice(CHANGE_COUNTS)
    );
    Some(warning::about_ranks(Code::NoGpu, ranks, message, &advice))
}

pub(super) fn shared_gpu(node: &Node) -> Option<Finding> {
    let in_use = gpus_in_use(node);
    let shared = in_use.iter().filter(|used| used.ranks.len() > 1).collect_vec();
    if shared.is_empty() {
        return None;
    }
    let ranks = shared.iter().flat_map(|used| &used.ranks);
    let gpus = shared.iter().map(|used| used.gpu.to_string()).sorted().join(", ");
    let may_choose =
        |rank: &&Rank| rank.binding.gpus.len() > 1 && rank.placed_by == PlacedBy::Others;
    let message = if ranks.clone().all(may_choose) {
        format!(
            "these ranks see the same GPUs ({gpus}), so they all use the first unless the program \
             selects another"
        )
    } else {
        format!("these ranks share GPU{} {gpus}", if shared.len() > 1 { "s" } else { "" })
    };
    let ranks = ranks.map(|rank| rank.number);
    let mut finding =
        warning::about_ranks(Code::SharedGpu, ranks, message, node.advice(CHANGE_COUNTS));
    let is_unavoidable = node.ranks.len() > in_use.len() && in_use.len() >= node.gpu_count();
    if is_unavoidable && node.placed_by() != PlacedBy::Others {
        finding.severity = Severity::Info;
    }
    Some(finding)
}

pub(super) fn idle_gpu(node: &Node) -> Option<Finding> {
    let in_use = gpus_in_use(node);
    let total = node.gpu_count();
    let idle = total.checked_sub(in_use.len()).filter(|&idle| idle > 0)?;
    let mut message = format!("the ranks leave {idle} of the job's {total} GPUs on this node idle");
    let is_idle = |gpu: &&GpuRef| in_use.iter().all(|used| used.gpu.identity() != gpu.identity());
    let addresses = node.allocation.gpus.iter().filter(is_idle).join(", ");
    if !addresses.is_empty() {
        message += &format!(" ({addresses})");
    }
    let ranks = node.ranks.iter().map(|rank| rank.number);
    Some(warning::about_ranks(Code::IdleGpu, ranks, message, node.advice(CHANGE_COUNTS)))
}
