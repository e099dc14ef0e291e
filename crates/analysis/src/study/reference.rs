//! Compares a slow task with the tasks that show what is usual.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::median;
use rankwise_model::finding::{Code, Finding};

use crate::format::{first_few, rate};
use crate::task::configuration::Difference;
use crate::task::differences::Differences;
use crate::task::factors::Factors;
use crate::task::{MetricKey, TaskSummary};

/// Another metric differs if it is this fraction away from its usual median, and outside its range.
const METRIC_CHANGE: f64 = 0.02;

/// A finding that comes from a comparison, and the position of the task that shows it best.
pub(super) struct Suspect {
    pub task: usize,
    pub finding: Finding,
}

/// The usual factors and metrics of the tasks that a slow one is compared with.
pub(super) struct Reference<'a> {
    factors: Factors,
    metrics: IndexMap<&'a MetricKey, UsualValue>,
}

struct UsualValue {
    low: f64,
    median: f64,
    high: f64,
}

impl<'a> Reference<'a> {
    pub(super) fn of(tasks: impl IntoIterator<Item = &'a TaskSummary>) -> Self {
        let tasks = tasks.into_iter().collect_vec();
        let mut values = IndexMap::<_, Vec<_>>::new();
        for (key, value) in tasks.iter().flat_map(|task| user_metrics(task)) {
            values.entry(key).or_default().push(value);
        }
        let metrics = values.into_iter().filter_map(|(key, values)| {
            let (low, high) = values.iter().copied().minmax().into_option()?;
            Some((key, UsualValue { low, median: median(values)?, high }))
        });
        let factors = Factors::usual(tasks.iter().map(|task| &task.factors));
        Self { factors, metrics: metrics.collect() }
    }

    /// Compares a task whose metric `slow` raises the finding `code`.
    pub(super) fn compare(&self, code: Code, task: &TaskSummary, slow: &MetricKey) -> Differences {
        let mut differences = Differences::between(code, &task.factors, &self.factors);
        differences.found.extend(self.other_metrics(task, slow));
        differences
    }

    /// Names the other metrics that have changed, with the largest change first.
    fn other_metrics(&self, task: &TaskSummary, slow: &MetricKey) -> Option<Difference> {
        let mut changed = Vec::new();
        for (key, value) in user_metrics(task).filter(|&(key, _)| key != slow) {
            let Some(usual) = self.metrics.get(key) else { continue };
            let change = ((value - usual.median) / usual.median).abs();
            if change > METRIC_CHANGE && !(usual.low..=usual.high).contains(&value) {
                let text = format!("{key} ({} against {})", key.amount(value), rate(usual.median));
                changed.push((change, text));
            }
        }
        changed.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let noun = if changed.len() == 1 { "metric" } else { "metrics" };
        (!changed.is_empty()).then(|| Difference {
            text: format!("the {noun} {}", first_few(changed.iter().map(|(_, text)| text))),
            advice: "Check whether that metric shows the cause, or only follows from it.",
        })
    }
}

fn user_metrics(task: &TaskSummary) -> impl Iterator<Item = (&MetricKey, f64)> {
    let values = task.values.iter().filter(|value| value.key.is_user_metric());
    values.filter_map(|value| Some((&value.key, value.median?)))
}
