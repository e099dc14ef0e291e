//! Judges what the ranks of one node have reported.

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{GpuRef, Topology};

use super::RankObservation;
use crate::judge::{self, Job, Rank};

/// What is poor about the ranks of one launch on one node.
pub fn judge(topology: &Topology, reports: &[RankObservation]) -> Vec<Finding> {
    let absent = absent(reports);
    let job = Job {
        cpus: reports.iter().map(|report| &report.job_cpus).collect(),
        gpus: reports
            .iter()
            .flat_map(|report| report.job_gpus.clone())
            .unique_by(GpuRef::identity)
            .collect(),
        gpu_count: reports.iter().map(|report| report.job_gpu_count).max().unwrap_or(0),
        gpu_numbers_are_private: reports.iter().any(|report| report.gpus_are_isolated),
    };
    let ranks = reports.iter().map(|report| Rank {
        number: report.observed.rank,
        binding: &report.observed.binding,
        team_cpus: report.observed.threads.iter().map(|thread| &thread.cpus).collect(),
        omp_num_threads: report.omp_num_threads,
        placed_by: report.placed_by,
    });
    let mut findings = judge::judge(topology, &job, &ranks.collect_vec());
    // An absent rank may have the GPU that seems idle.
    findings.retain(|finding| absent.is_none() || finding.code != Code::IdleGpu);

    let conflicts = reports
        .iter()
        .filter_map(|report| Some((report.observed.rank, report.conflict.as_ref()?)))
        .collect_vec();
    if let Some((_, message)) = conflicts.first() {
        let subject = judge::subject(conflicts.iter().map(|conflict| conflict.0));
        let advice = "Set only ROCR_VISIBLE_DEVICES, as rankwise bind does.";
        findings.push(Finding::new(
            Severity::Warning,
            Code::ConflictingGpuVariables,
            subject,
            message,
            advice,
        ));
    }
    // What the launcher has done explains more than a remark does, and less than a warning.
    for known in reports.iter().flat_map(|report| &report.pool_findings) {
        findings.retain(|finding| finding.code != known.code || finding.severity > Severity::Info);
        if findings.iter().all(|finding| finding.code != known.code) {
            findings.push(known.clone());
        }
    }
    findings.extend(absent);
    findings
}

fn absent(reports: &[RankObservation]) -> Option<Finding> {
    let size = reports.iter().filter_map(|report| report.local_size).max()?;
    let missing = (0..size)
        .filter(|&rank| reports.iter().all(|report| report.observed.local_rank != rank))
        .collect_vec();
    let message = format!("only {} of the node's {size} ranks showed up", reports.len());
    let advice =
        "The others have ended or hang before they start; if they are just slow, raise --timeout.";
    (!missing.is_empty()).then(|| {
        Finding::new(
            Severity::Error,
            Code::MissingRank,
            format!("local {}", judge::subject(missing)),
            message,
            advice,
        )
    })
}
