//! GPUs with no rank or several, and ranks with no GPU.

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::GpuRef;

use super::{Case, PlacedBy, Rank, warning};

const OTHER_SHARES: &str = "Change the number of ranks, or the flags that fix their GPUs.";

impl Case<'_> {
    /// Each GPU in use, with its ranks.
    fn users(&self) -> Vec<(&GpuRef, Vec<&Rank<'_>>)> {
        let uses =
            self.ranks.iter().flat_map(|rank| rank.binding.gpus.iter().map(move |gpu| (gpu, rank)));
        let by_gpu = uses.into_group_map_by(|(gpu, rank)| {
            let is_private = self.job.gpu_numbers_are_private && gpu.pci.is_none();
            (gpu.identity(), is_private.then_some(rank.number))
        });
        let in_order = by_gpu.into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
        in_order
            .map(|(_, uses)| (uses[0].0, uses.iter().map(|(_, rank)| *rank).collect()))
            .collect()
    }

    fn gpu_count(&self) -> usize {
        self.job.gpu_count.max(self.job.gpus.len())
    }
}

pub(super) fn no_gpu(case: &Case) -> Option<Finding> {
    let without = case.ranks.iter().filter(|rank| rank.binding.gpus.is_empty()).collect_vec();
    let others_have = without.len() < case.ranks.len();
    let advice = format!(
        "Check CUDA_VISIBLE_DEVICES and its like: a list ends at its first entry that names no GPU. {}",
        case.advice(OTHER_SHARES)
    );
    (!without.is_empty()
        && (others_have || case.gpu_count() > 0 && case.placed_by() == PlacedBy::Others))
        .then(|| {
            warning(Code::NoGpu, without, "no GPU is visible, though the job has some here", advice)
        })
}

pub(super) fn shared_gpu(case: &Case) -> Option<Finding> {
    let users = case.users();
    let shared = users.iter().filter(|(_, ranks)| ranks.len() > 1).collect_vec();
    let sharers = shared.iter().flat_map(|(_, ranks)| ranks.iter().copied()).collect_vec();
    let gpus = shared.iter().map(|(gpu, _)| gpu).sorted_by_key(|gpu| gpu.to_string()).join(", ");
    let message = if sharers
        .iter()
        .all(|rank| rank.binding.gpus.len() > 1 && rank.placed_by == PlacedBy::Others)
    {
        format!("they see the same GPUs ({gpus}), and all use the first unless the program chooses")
    } else {
        format!("they share GPU{} {gpus}", if shared.len() > 1 { "s" } else { "" })
    };
    let finding = warning(Code::SharedGpu, sharers, message, case.advice(OTHER_SHARES));
    let is_by_design = case.placed_by() != PlacedBy::Others
        && case.ranks.len() > users.len()
        && users.len() >= case.gpu_count();
    let severity = if is_by_design { Severity::Info } else { Severity::Warning };
    (!shared.is_empty()).then_some(Finding { severity, ..finding })
}

pub(super) fn idle_gpu(case: &Case) -> Option<Finding> {
    let users = case.users();
    let idle = case.gpu_count().checked_sub(users.len()).filter(|&idle| idle > 0)?;
    let is_used = |gpu: &&GpuRef| users.iter().any(|(used, _)| used.identity() == gpu.identity());
    let named = case.job.gpus.iter().filter(|gpu| !is_used(gpu)).join(", ");
    let which = if named.is_empty() { named } else { format!(": {named}") };
    let message = format!("no rank has {idle} of the job's {} GPUs{which}", case.gpu_count());
    Some(warning(Code::IdleGpu, case.ranks, message, case.advice(OTHER_SHARES)))
}
