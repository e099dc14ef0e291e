//! Whether one result has changed by more than its noise.

use rankwise_model::bench::Better;
use serde::Serialize;
use statrs::statistics::Statistics;

use super::statistics::{differ, shortfall, steady};
use super::stragglers::SLOW_REPEAT;
use super::{Basis, Row};

pub(super) const FEWEST_VALUES: usize = 3;
/// The least change that counts, and the most that may pass for noise.
const WITH_REPEATS: (f64, f64) = (0.02, 0.1);
/// The passes of one process agree far better than two processes do.
const WITHOUT_REPEATS: (f64, f64) = (0.2, 0.05);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ComparisonOutcome {
    Regression,
    Improvement,
    WithinNoise,
    Inconclusive,
    /// The metric has no direction, so its change is neither better nor worse.
    Unjudged,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Comparison {
    pub median: f64,
    /// Of the median, as a share of the baseline's.
    pub change: f64,
    pub outcome: ComparisonOutcome,
    /// How much worse it is.
    #[serde(skip)]
    pub shortfall: f64,
    /// Whether that is of the means, since the medians do not show it.
    #[serde(skip)]
    pub is_of_means: bool,
    #[serde(skip)]
    pub knows_noise: bool,
}

impl Comparison {
    /// Noise alone makes a regression with this `chance`.
    pub(super) fn new(new: &Row, old: &Row, chance: f64) -> Option<Self> {
        let (now, median) = (new.median?, old.median?);
        let change = shortfall(now, median, Better::Lower);
        let Some(better) = new.better else {
            return Some(Self {
                median,
                change,
                outcome: ComparisonOutcome::Unjudged,
                shortfall: 0.0,
                is_of_means: false,
                knows_noise: false,
            });
        };
        let has_values = new.values.len().min(old.values.len()) >= FEWEST_VALUES;
        let knows_noise = has_values && [new, old].iter().all(|row| row.basis == Basis::Repeats);
        let (least, most_noise) = if knows_noise { WITH_REPEATS } else { WITHOUT_REPEATS };

        // One disturbed repeat must not drown a change that all the others show.
        let [new_steady, old_steady] =
            [new, old].map(|row| steady(&row.values, better, SLOW_REPEAT));
        let jitter = new.key.jitter();
        let tests = [(&new.values, &old.values), (&new_steady, &old_steady)].map(|(new, old)| {
            let worse = shortfall(new.mean(), old.mean(), better);
            let counts = worse.abs() > least && (new.mean() - old.mean()).abs() > jitter;
            (worse, counts && differ(new, old, chance))
        });
        let is_shown = |is_worse: bool| {
            tests.iter().any(|&(worse, is_real)| is_real && (worse > 0.0) == is_worse)
        };
        let (of_medians, of_means) = (shortfall(now, median, better), tests[0].0);
        let is_of_means = of_medians <= least && of_means > least;
        let outcome = if !has_values {
            ComparisonOutcome::Inconclusive
        } else if is_shown(true) && of_medians.max(of_means) > least {
            ComparisonOutcome::Regression
        } else if is_shown(false) && of_medians < -least && of_means < 0.0 {
            ComparisonOutcome::Improvement
        } else if of_medians.abs().max(of_means) > most_noise {
            ComparisonOutcome::Inconclusive
        } else {
            ComparisonOutcome::WithinNoise
        };
        let shortfall = if is_of_means { of_means } else { of_medians };
        Some(Self { median, change, outcome, shortfall, is_of_means, knows_noise })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::rows;
    use crate::{MetricValue, RunData, TaskData, TaskSummary};

    fn outcome(old: &[f64], new: &[f64], are_passes: bool) -> ComparisonOutcome {
        let row = |times: &[f64]| {
            let trial = |parts: &[f64]| {
                let value = MetricValue {
                    parts: if are_passes { parts.into() } else { Vec::new() },
                    ..MetricValue::wall_time(parts[0])
                };
                TaskSummary { values: vec![value], ..TaskSummary::new(TaskData::default()) }
            };
            let tasks = times.chunks(if are_passes { times.len() } else { 1 }).map(trial).collect();
            rows(&RunData { tasks, ..RunData::default() }).remove(0)
        };
        Comparison::new(&row(new), &row(old), 0.01).unwrap().outcome
    }

    #[test]
    fn outliers_neither_hide_a_regression_nor_make_an_improvement() {
        let old = [10.0, 10.1, 9.9];
        assert_eq!(outcome(&old, &[20.0, 20.1, 90.0], false), ComparisonOutcome::Regression);
        assert_eq!(
            outcome(&[10.0, 10.1, 9.9, 50.0], &[20.0, 20.1, 20.2], false),
            ComparisonOutcome::Regression
        );
        assert_eq!(
            outcome(&[10.5; 10], &[&[10.0; 11][..], &[100.0; 9]].concat(), false),
            ComparisonOutcome::Regression
        );
        assert_eq!(
            outcome(&old, &[10.0, 10.1, 9.9, 30.0, 30.0], false),
            ComparisonOutcome::Inconclusive
        );
    }

    #[test]
    fn a_slower_start_is_no_regression_of_wall_time() {
        let against =
            |time: f64| outcome(&[0.010, 0.011, 0.012], &[time, time, time + 0.001], false);
        assert_eq!([0.002, 0.2].map(against), [ComparisonOutcome::Inconclusive; 2]);
        assert_eq!(against(0.3), ComparisonOutcome::Regression);
    }

    #[test]
    fn steady_passes_do_not_show_the_noise_between_runs() {
        let against =
            |time: f64| outcome(&[10.0, 10.01, 9.99], &[time, time + 0.01, time - 0.01], true);
        assert_eq!(
            [10.3, 11.0, 13.0].map(against),
            [
                ComparisonOutcome::WithinNoise,
                ComparisonOutcome::Inconclusive,
                ComparisonOutcome::Regression
            ]
        );
    }
}
