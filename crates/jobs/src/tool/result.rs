//! What a tool found in each rank, and in the task as a whole.

use itertools::Itertools;
use rankwise_model::finding::Entity;
use rankwise_model::job::{GpuTime, Tool, ToolResult, ToolVerdict};

/// The record has this many kernels and copies. The tool's own reports have the rest.
const MAX_TIMES: usize = 50;

#[derive(Debug, PartialEq)]
pub enum RankResult {
    Errors {
        count: u64,
        first: String,
    },
    Clean,
    Times(Vec<GpuTime>),
    /// The tool gave no result, for this reason.
    Inconclusive(String),
}

/// Combines the results, which are in the order of the ranks.
pub fn summarize(tool: Tool, results: impl IntoIterator<Item = RankResult>) -> ToolResult {
    let mut errors = 0;
    let mut first_error = None;
    let mut times = Vec::new();
    let mut inconclusive_ranks = Vec::new();
    let mut first_reason = None;
    for (rank, result) in (0..).zip(results) {
        match result {
            RankResult::Errors { count, first } => {
                errors += count;
                first_error.get_or_insert(format!("in rank {rank}: {first}"));
            }
            RankResult::Clean => {}
            RankResult::Times(own) => times.extend(own),
            RankResult::Inconclusive(reason) => {
                inconclusive_ranks.push(rank);
                first_reason.get_or_insert(reason);
            }
        }
    }
    let gap = first_reason.map(|reason| format!("{}: {reason}", Entity::Ranks(inconclusive_ranks)));
    let (verdict, summary) = match (first_error, gap) {
        (Some(first), _) if errors == 1 => (ToolVerdict::Errors, format!("found an error {first}")),
        (Some(first), _) => {
            (ToolVerdict::Errors, format!("found {errors} errors, the first {first}"))
        }
        (None, Some(gap)) if times.is_empty() => {
            (ToolVerdict::Inconclusive, format!("is inconclusive for {gap}"))
        }
        (None, Some(gap)) => (ToolVerdict::Profiled, format!("profiled all but {gap}")),
        (None, None) if times.is_empty() => (ToolVerdict::Clean, "found no errors".to_owned()),
        (None, None) => (ToolVerdict::Profiled, "profiled all ranks".to_owned()),
    };
    let times = sum_by_name(times).take(MAX_TIMES).collect();
    ToolResult { tool, verdict, summary: format!("{tool} {summary}"), errors, times }
}

/// Adds up the times of each kernel or copy, and returns the longest first.
pub(super) fn sum_by_name(
    times: impl IntoIterator<Item = GpuTime>,
) -> impl Iterator<Item = GpuTime> {
    let sums =
        times.into_iter().into_grouping_map_by(|time| time.name.clone()).reduce(|sum, _, time| {
            GpuTime { calls: sum.calls + time.calls, seconds: sum.seconds + time.seconds, ..sum }
        });
    sums.into_values().sorted_by(|a, b| b.seconds.total_cmp(&a.seconds).then(a.name.cmp(&b.name)))
}
