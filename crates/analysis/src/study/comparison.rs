//! Decides whether one result has changed by more than its noise.

use rankwise_model::bench::Better;
use serde::Serialize;
use statrs::statistics::Statistics;

use crate::statistics::{Interval, means_differ, shortfall, without_outliers};
use crate::task::Basis;

/// The noise of a result is known from this many values on.
pub(super) const MIN_VALUES: usize = 3;
/// A repeat is an outlier from this shortfall on.
pub(super) const SLOW_REPEAT: f64 = 0.2;

/// The limits for a change, as fractions of the baseline's value.
struct Thresholds {
    /// A smaller change is never a regression or an improvement.
    min_change: f64,
    /// A larger change that cannot be proven is inconclusive, and not noise.
    max_noise: f64,
}

const WITH_REPEATS: Thresholds = Thresholds { min_change: 0.02, max_noise: 0.1 };
/// The passes of one process agree far better than two processes do.
const WITHOUT_REPEATS: Thresholds = Thresholds { min_change: 0.2, max_noise: 0.05 };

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

/// One side of a comparison.
pub(super) struct Sample<'a> {
    pub median: f64,
    pub values: &'a [f64],
    pub basis: Basis,
}

/// The comparison of a result with the baseline's.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Comparison {
    /// The baseline's median.
    pub median: f64,
    /// The confidence interval of the baseline's median.
    #[serde(skip)]
    pub interval: Option<Interval>,
    /// The change of the median, as a fraction of the baseline's.
    pub change: f64,
    pub outcome: ComparisonOutcome,
    /// The fraction by which the result is worse.
    #[serde(skip)]
    pub(super) shortfall: f64,
    /// The shortfall is that of the means, because the medians do not show it.
    #[serde(skip)]
    pub(super) is_of_means: bool,
    /// Both sides have enough repeats to estimate the noise between runs.
    #[serde(skip)]
    pub(super) is_noise_known: bool,
}

impl Comparison {
    /// Compares two samples. A difference of up to `jitter` is ignored, and noise alone causes a
    /// regression with the probability `alpha`.
    pub(super) fn new(
        new: &Sample,
        old: &Sample,
        better: Option<Better>,
        jitter: f64,
        alpha: f64,
    ) -> Self {
        let unjudged = Self {
            median: old.median,
            interval: if old.basis == Basis::Ranks { None } else { Interval::of(old.values) },
            change: shortfall(new.median, old.median, Better::Lower),
            outcome: ComparisonOutcome::Unjudged,
            shortfall: 0.0,
            is_of_means: false,
            is_noise_known: false,
        };
        let Some(better) = better else { return unjudged };
        let has_enough_values = new.values.len().min(old.values.len()) >= MIN_VALUES;
        let is_noise_known =
            has_enough_values && new.basis == Basis::Repeats && old.basis == Basis::Repeats;
        let Thresholds { min_change, max_noise } =
            if is_noise_known { WITH_REPEATS } else { WITHOUT_REPEATS };

        let significant_shortfall = |new: &[f64], old: &[f64]| {
            let worse = shortfall(new.mean(), old.mean(), better);
            let is_large = worse.abs() > min_change && (new.mean() - old.mean()).abs() > jitter;
            if is_large && means_differ(new, old, alpha) { worse } else { 0.0 }
        };
        // One disturbed repeat must not hide a change that all the others show.
        let [new_steady, old_steady] =
            [new, old].map(|sample| without_outliers(sample.values, better, SLOW_REPEAT));
        let of_all = significant_shortfall(new.values, old.values);
        let of_steady = significant_shortfall(&new_steady, &old_steady);

        let of_medians = shortfall(new.median, old.median, better);
        let of_means = shortfall(new.values.mean(), old.values.mean(), better);
        let outcome = if !has_enough_values {
            ComparisonOutcome::Inconclusive
        } else if of_all.max(of_steady) > 0.0 && of_medians.max(of_means) > min_change {
            ComparisonOutcome::Regression
        } else if of_all.min(of_steady) < 0.0 && of_medians < -min_change && of_means < 0.0 {
            ComparisonOutcome::Improvement
        } else if of_medians.abs().max(of_means) > max_noise {
            ComparisonOutcome::Inconclusive
        } else {
            ComparisonOutcome::WithinNoise
        };
        let is_of_means = of_medians <= min_change && of_means > min_change;
        let shortfall = if is_of_means { of_means } else { of_medians };
        Self { outcome, shortfall, is_of_means, is_noise_known, ..unjudged }
    }
}

#[cfg(test)]
mod tests {
    use ComparisonOutcome::{Inconclusive, Regression, WithinNoise};
    use rankwise_model::bench::median;

    use super::*;
    use crate::task::MetricValue;

    /// Compares wall times.
    fn outcome(old: &[f64], new: &[f64], basis: Basis) -> ComparisonOutcome {
        let [old, new] = [old, new].map(|values| Sample {
            median: median(values.to_vec()).unwrap(),
            values,
            basis,
        });
        let jitter = MetricValue::wall_time(0.0).key.jitter();
        Comparison::new(&new, &old, Some(Better::Lower), jitter, 0.01).outcome
    }

    #[test]
    fn outliers_neither_hide_a_regression_nor_make_an_improvement() {
        let outcome = |old: &[f64], new: &[f64]| outcome(old, new, Basis::Repeats);
        let old = [10.0, 10.1, 9.9];
        assert_eq!(outcome(&old, &[20.0, 20.1, 90.0]), Regression);
        assert_eq!(outcome(&[10.0, 10.1, 9.9, 50.0], &[20.0, 20.1, 20.2]), Regression);
        assert_eq!(outcome(&[10.5; 10], &[&[10.0; 11][..], &[100.0; 9]].concat()), Regression);
        assert_eq!(outcome(&old, &[10.0, 10.1, 9.9, 30.0, 30.0]), Inconclusive);
    }

    #[test]
    fn a_slower_start_is_no_regression_of_wall_time() {
        let against =
            |time| outcome(&[0.010, 0.011, 0.012], &[time, time, time + 0.001], Basis::Repeats);
        assert_eq!([0.002, 0.2, 0.3].map(against), [Inconclusive, Inconclusive, Regression]);
    }

    #[test]
    fn steady_passes_do_not_show_the_noise_between_runs() {
        let against =
            |time| outcome(&[10.0, 10.01, 9.99], &[time, time + 0.01, time - 0.01], Basis::Passes);
        assert_eq!([10.3, 11.0, 13.0].map(against), [WithinNoise, Inconclusive, Regression]);
    }
}
