//! Statistics for small samples: confidence intervals, outliers and Student's t-test.

use itertools::Itertools;
use rankwise_model::bench::Better;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::Statistics;

const CONFIDENCE: f64 = 0.95;
/// An outlier lies this many times further from the median than the better quartile does. For a
/// normal distribution, that is four standard deviations.
const OUTLIER_DISTANCE: f64 = 6.0;

/// The level of a group of comparable ranks, repeats or devices. Every rule that calls something
/// slower than its peers measures it against this.
///
/// The worst value is left out, so that the slower of two does not pull the median halfway down
/// to itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peers {
    pub best: f64,
    pub median: f64,
    better_quartile: f64,
    better: Better,
}

impl Peers {
    /// Returns `None` for fewer than two values.
    pub(crate) fn of(values: &[f64], better: Better) -> Option<Self> {
        let mut sorted = best_first(values, better);
        sorted.pop();
        Some(Self {
            best: *sorted.first()?,
            median: quantile(&sorted, 0.5),
            better_quartile: quantile(&sorted, 0.25),
            better,
        })
    }

    /// Checks that `value` is worse than the median by more than the fraction `threshold`, and by
    /// far more than the peers scatter. The scatter is that of their better half, so that even half
    /// of the group can be outliers.
    pub(crate) fn is_outlier(&self, value: f64, threshold: f64) -> bool {
        let scatter = (self.median - self.better_quartile).abs();
        (value - self.median).abs() > OUTLIER_DISTANCE * scatter
            && self.shortfall(value) > threshold
    }

    /// Returns how much worse `value` is than the median, as a fraction of the median.
    pub(crate) fn shortfall(&self, value: f64) -> f64 {
        shortfall(value, self.median, self.better)
    }
}

/// Returns how much worse `value` is than `reference`, as a fraction of `reference`.
pub(crate) fn shortfall(value: f64, reference: f64, better: Better) -> f64 {
    let loss = if better == Better::Higher { reference - value } else { value - reference };
    if loss == 0.0 { 0.0 } else { loss / reference.abs() }
}

pub(crate) fn without_outliers(values: &[f64], better: Better, threshold: f64) -> Vec<f64> {
    let mut kept = values.to_vec();
    if let Some(peers) = Peers::of(values, better) {
        kept.retain(|&value| !peers.is_outlier(value, threshold));
    }
    kept
}

/// Returns the value that a quarter of `values` beat. There must be at least one.
pub(crate) fn better_quartile(values: &[f64], better: Better) -> f64 {
    quantile(&best_first(values, better), 0.25)
}

fn best_first(values: &[f64], better: Better) -> Vec<f64> {
    values.iter().copied().sorted_by(|a, b| better.best_first(*a, *b)).collect()
}

fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let position = fraction * (sorted.len() - 1) as f64;
    let below = sorted[position.floor() as usize];
    let above = sorted[position.ceil() as usize];
    below + (above - below) * position.fract()
}

/// Returns the sample standard deviation, which takes two values.
pub(crate) fn standard_deviation(values: &[f64]) -> Option<f64> {
    (values.len() > 1).then(|| values.std_dev())
}

/// Checks that `value` lies outside the prediction interval of `others`, which one more value from
/// their distribution leaves on this side with the probability `alpha`. It takes two others.
pub(crate) fn is_beyond_prediction(value: f64, others: &[f64], alpha: f64) -> bool {
    let count = others.len() as f64;
    let Ok(student) = StudentsT::new(0.0, 1.0, count - 1.0) else { return false };
    let error = others.std_dev() * (1.0 + 1.0 / count).sqrt();
    let distance = (value - others.mean()).abs() / error;
    distance.is_infinite() || distance > 0.0 && student.sf(distance) < alpha
}

/// A confidence interval for the median.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
    pub confidence: f64,
}

impl Interval {
    /// Computes the interval of the sign test, which holds for any distribution. Fewer than six
    /// values cannot reach 95%, so they get their whole range with the confidence that it has.
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        let count = values.len();
        if count < 2 {
            return None;
        }
        let sorted = best_first(values, Better::Lower);
        let below_median = Binomial::new(0.5, count as u64).ok()?;
        let confidence = |trimmed: usize| 1.0 - 2.0 * below_median.cdf(trimmed as u64);
        let trimmed = (0..count / 2).rfind(|&n| confidence(n) >= CONFIDENCE).unwrap_or(0);
        Some(Self {
            low: sorted[trimmed],
            high: sorted[count - 1 - trimmed],
            confidence: confidence(trimmed),
        })
    }
}

/// Runs a one-sided Student's t-test on the two means, at the significance level `alpha`.
pub(crate) fn means_differ(one: &[f64], other: &[f64], alpha: f64) -> bool {
    let [n, m] = [one, other].map(|values| values.len() as f64);
    let pooled = ((n - 1.0) * one.variance() + (m - 1.0) * other.variance()) / (n + m - 2.0);
    let t = (one.mean() - other.mean()).abs() / (pooled * (1.0 / n + 1.0 / m)).sqrt();
    tail_of_t(t, n + m - 2.0) < alpha
}

/// Returns the two-sided p-value of Welch's t-test, which allows the samples different variances.
pub(crate) fn welch_p_value(one: &[f64], other: &[f64]) -> f64 {
    let [n, m] = [one, other].map(|values| values.len() as f64);
    let [of_one, of_other] = [one.variance() / n, other.variance() / m];
    let variance = of_one + of_other;
    let freedom = variance.powi(2) / (of_one.powi(2) / (n - 1.0) + of_other.powi(2) / (m - 1.0));
    2.0 * tail_of_t((one.mean() - other.mean()).abs() / variance.sqrt(), freedom)
}

/// Returns the probability that noise exceeds `t`, with these degrees of freedom.
fn tail_of_t(t: f64, freedom: f64) -> f64 {
    // Without any variance, different means give infinity and equal means give NaN.
    if t == f64::INFINITY {
        return 0.0;
    }
    match StudentsT::new(0.0, 1.0, freedom) {
        Ok(noise) if !t.is_nan() => noise.sf(t),
        _ => 0.5,
    }
}

#[cfg(test)]
mod tests {
    use Better::{Higher, Lower};

    use super::*;

    #[test]
    fn intervals_are_those_of_the_sign_test() {
        let of = |count: u32| {
            let found = Interval::of(&(1..=count).rev().map(f64::from).collect_vec())?;
            Some((found.low, found.high, (found.confidence * 1e3).round()))
        };
        assert_eq!([of(1), of(3), of(6)], [None, Some((1.0, 3.0, 750.0)), Some((1.0, 6.0, 969.0))]);
        assert_eq!([of(10), of(20)], [Some((2.0, 9.0, 979.0)), Some((6.0, 15.0, 959.0))]);
    }

    #[test]
    fn outliers_are_found_even_if_they_are_half() {
        let kept = |values: &[f64], better| without_outliers(values, better, 0.1);
        assert_eq!(kept(&[100.0, 50.0], Higher), [100.0]);
        assert_eq!(kept(&[100.0, 50.0], Lower), [50.0]);
        let half_slow = [50.0, 100.0, 51.0, 101.0, 52.0, 99.0, 49.0, 100.0];
        assert_eq!(kept(&half_slow, Higher), [100.0, 101.0, 99.0, 100.0]);
        for healthy in [&[100.0, 95.0, 99.0][..], &[100.0, 60.0, 80.0, 120.0, 140.0], &[1.0]] {
            assert_eq!(kept(healthy, Higher), healthy);
        }
    }

    #[test]
    fn a_very_slow_peer_does_not_hide_a_slow_one() {
        assert_eq!(Peers::of(&[10.0, 80.0, 100.0], Higher).unwrap().median, 90.0);
    }

    #[test]
    fn welchs_test_allows_for_the_wider_sample() {
        // With one constant sample, t is 3.464 with 2 degrees of freedom, where p = 1 - t / sqrt(2 + t²).
        let p_value = welch_p_value(&[1.0; 3], &[2.0, 3.0, 4.0]);
        assert!((p_value - (1.0 - (12.0_f64 / 14.0).sqrt())).abs() < 1e-9);
    }

    #[test]
    fn means_differ_as_the_tables_of_t_say() {
        // t is 3.674 with 4 degrees of freedom, between the 2.5% and the 1% points.
        let [one, other] = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
        assert!(means_differ(&one, &other, 0.025) && !means_differ(&one, &other, 0.01));
        assert!(means_differ(&[1.0; 3], &[2.0; 3], 0.01));
        assert!(!means_differ(&[1.0; 3], &[1.0; 3], 0.01));
    }
}
