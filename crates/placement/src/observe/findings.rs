//! Judges the observed ranks of one node.

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{GpuRef, Topology};

use super::observation::RankObservation;
use crate::judge::{self, Allocation, Rank};
use crate::warning;

/// Returns what is poor about the placement of one launch's ranks on one node.
pub fn judge(topology: &Topology, observations: &[RankObservation]) -> Vec<Finding> {
    let parts = || observations.iter().map(|rank| &rank.allocation);
    let allocation = Allocation {
        cpus: parts().map(|part| &part.cpus).collect(),
        gpus: parts().flat_map(|part| part.gpus.clone()).unique_by(GpuRef::identity).collect(),
        gpu_count: parts().map(|part| part.gpu_count).max().unwrap_or(0),
        gpus_are_isolated: parts().any(|part| part.gpus_are_isolated),
    };
    let ranks = observations.iter().map(|rank| Rank {
        omp_num_threads: rank.omp_num_threads,
        placed_by: rank.placed_by,
        ..Rank::observed(&rank.observed)
    });
    let mut findings = judge::judge(topology, &allocation, &ranks.collect_vec());
    findings.extend(conflicting_gpu_variables(observations));

    let missing = missing_ranks(observations);
    if missing.is_some() {
        // A missing rank may have the GPU that seems idle.
        findings.retain(|finding| finding.code != Code::IdleGpu);
    }
    // A finding about the launcher's options replaces an info with its code, but not a warning.
    for cause in observations.iter().flat_map(|rank| &rank.pool_findings) {
        findings.retain(|finding| finding.code != cause.code || finding.severity > Severity::Info);
        if findings.iter().all(|finding| finding.code != cause.code) {
            findings.push(cause.clone());
        }
    }
    findings.extend(missing);
    findings
}

fn conflicting_gpu_variables(observations: &[RankObservation]) -> Option<Finding> {
    let message = observations.iter().find_map(|rank| rank.gpu_variable_conflict.as_ref())?;
    let affected = observations.iter().filter(|rank| rank.gpu_variable_conflict.is_some());
    let ranks = affected.map(|rank| rank.observed.rank);
    let advice = "Set only ROCR_VISIBLE_DEVICES, as rankwise bind does.";
    Some(warning::about_ranks(Code::ConflictingGpuVariables, ranks, message, advice))
}

fn missing_ranks(observations: &[RankObservation]) -> Option<Finding> {
    let size = observations.iter().filter_map(|rank| rank.local_size).max()?;
    let is_missing = |&local: &u32| observations.iter().all(|it| it.observed.local_rank != local);
    let missing = (0..size).filter(is_missing).collect_vec();
    if missing.is_empty() {
        return None;
    }
    Some(Finding::new(
        Severity::Error,
        Code::MissingRank,
        Entity::LocalRanks(missing),
        format!("only {} of the node's {size} ranks showed up", observations.len()),
        "The others have exited, or hang before they start. If they are only slow, raise --timeout.",
    ))
}
