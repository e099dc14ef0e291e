//! The metrics that a comparison or a scaling study cannot judge, because they have no direction.

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};

use super::Row;
use crate::format::first_few;

/// Returns the names of the metrics without `better`, each once.
pub(super) fn undirected_metrics<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<&'a str> {
    let undirected = rows.into_iter().filter(|row| row.better.is_none());
    undirected.map(|row| row.key.metric.as_str()).unique().collect()
}

/// Asks for the direction of `metrics`. `consequence` says what the report lacks without it.
///
/// It is a warning only if the wall time stands in for them. Beside a metric that is judged, they
/// are more likely counts or settings that were never meant to be.
pub(super) fn finding(
    metrics: &[&str],
    consequence: &str,
    is_wall_time_used: bool,
) -> Option<Finding> {
    let example = metrics.first()?;
    let (severity, substitute) = if is_wall_time_used {
        (Severity::Warning, ", and the wall time is used instead")
    } else {
        (Severity::Info, "")
    };
    Some(Finding::new(
        severity,
        Code::UnjudgedMetric,
        first_few(metrics),
        format!("a metric without a direction {consequence}{substitute}"),
        format!(
            "Give rankwise report --better {example}=higher or --better {example}=lower, \
             or set better in the job file."
        ),
    ))
}
