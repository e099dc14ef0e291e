//! Findings about metrics that cannot be judged until the user says more about them.

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};

use super::rows::Row;

/// Returns the names of the metrics without `better`, each once.
pub(super) fn undirected_metrics<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<&'a str> {
    let undirected = rows.into_iter().filter(|row| row.better.is_none());
    undirected.map(|row| row.key.metric.as_str()).unique().collect()
}

/// Asks for the direction of `metrics`. `consequence` says what the report lacks without it.
///
/// It is a warning only if the wall time stands in for them. Beside a metric that is judged, they
/// are more likely counts or settings that were never meant to be judged.
pub(super) fn missing_direction(
    metrics: &[&str],
    consequence: &str,
    is_wall_time_used: bool,
) -> Option<Finding> {
    let example = metrics.first()?;
    let mut message = format!("a metric without a direction {consequence}");
    if is_wall_time_used {
        message += ", and the wall time is used instead";
    }
    let advice = format!(
        "Run rankwise report with --better {example}=higher or --better {example}=lower, \
         or set the metric's better in the job file."
    );
    let severity = if is_wall_time_used { Severity::Warning } else { Severity::Info };
    Some(Finding::new(severity, Code::UnjudgedMetric, entity(metrics), message, advice))
}

/// Asks what perfect weak scaling does to the rates in `metrics`.
pub(super) fn missing_weak_scaling(metrics: &[&str]) -> Option<Finding> {
    let example = metrics.first()?;
    let message = "there is no efficiency, because it is not known whether perfect weak scaling \
                   makes this rate grow with the ranks, like GFLOP/s, or stay flat, like timesteps/s";
    let advice = format!(
        "Run rankwise report with --weak-scaling {example}=linear or --weak-scaling {example}=flat, \
         or set the metric's weak-scaling in the job file."
    );
    Some(Finding::new(Severity::Warning, Code::UnjudgedMetric, entity(metrics), message, advice))
}

fn entity(metrics: &[&str]) -> Entity {
    Entity::Metrics(metrics.iter().map(|&name| name.to_owned()).collect())
}
