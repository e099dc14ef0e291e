//! The little that can be said of few values.

use std::collections::HashSet;

use itertools::Itertools;
use rankwise_model::bench::Better;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::Statistics;

const CONFIDENCE: f64 = 0.95;
/// Times the distance from the median to the better quartile: four standard deviations.
const OUTLYING: f64 = 6.0;

fn quantile(count: usize, share: f64, sorted: impl Fn(usize) -> f64) -> f64 {
    let place = share * (count - 1) as f64;
    let (below, above) = (sorted(place.floor() as usize), sorted(place.ceil() as usize));
    below + (above - below) * place.fract()
}

/// The value that a quarter of them beat.
pub fn good_quartile(values: &[f64], better: Better) -> f64 {
    let sorted = values.iter().copied().sorted_by(|a, b| better.best_first(*a, *b)).collect_vec();
    quantile(sorted.len(), 0.25, |place| sorted[place])
}

/// Where the median of all possible values lies.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
    pub confidence: f64,
}

/// From the order of the values alone, so it holds whatever their distribution. Fewer than six
/// cannot reach 95%, and get their range with the confidence that it has.
pub fn interval(values: &[f64]) -> Option<Interval> {
    let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let below = Binomial::new(0.5, sorted.len() as u64).ok().filter(|_| sorted.len() > 1)?;
    let confidence = |left_out: usize| 1.0 - 2.0 * below.cdf(left_out as u64);
    let left_out =
        (0..sorted.len() / 2).rfind(|&count| confidence(count) >= CONFIDENCE).unwrap_or(0);
    Some(Interval {
        low: sorted[left_out],
        high: sorted[sorted.len() - 1 - left_out],
        confidence: confidence(left_out),
    })
}

/// How much worse `value` is, as a share of `reference`.
pub fn shortfall(value: f64, reference: f64, better: Better) -> f64 {
    let loss = if better == Better::Higher { reference - value } else { value - reference };
    if loss == 0.0 { 0.0 } else { loss / reference.abs() }
}

/// The places of the values that are worse than the median of the others by more than the share
/// `floor`, and by far more than those scatter; each with that median.
pub fn outliers(values: &[f64], better: Better, floor: f64) -> Vec<(usize, f64)> {
    let order =
        (0..values.len()).sorted_by(|&a, &b| better.best_first(values[a], values[b])).collect_vec();
    let judged = |(position, &place): (usize, &usize)| {
        let other = |at: usize| values[order[at + usize::from(at >= position)]];
        let [good, usual] = [0.25, 0.5].map(|share| quantile(values.len() - 1, share, other));
        let is_far = (values[place] - usual).abs() > OUTLYING * (usual - good).abs();
        (is_far && shortfall(values[place], usual, better) > floor).then_some((place, usual))
    };
    order.iter().enumerate().skip(1).filter_map(judged).collect()
}

/// All but the [`outliers`].
pub fn steady(values: &[f64], better: Better, floor: f64) -> Vec<f64> {
    let left_out: HashSet<_> =
        outliers(values, better, floor).into_iter().map(|(place, _)| place).collect();
    values
        .iter()
        .enumerate()
        .filter(|(place, _)| !left_out.contains(place))
        .map(|(_, &value)| value)
        .collect()
}

/// Whether noise would part the means so far with less than this `chance`, by Student's t.
pub fn differ(one: &[f64], other: &[f64], chance: f64) -> bool {
    let [n, m] = [one, other].map(|values| values.len() as f64);
    let pooled = ((n - 1.0) * one.variance() + (m - 1.0) * other.variance()) / (n + m - 2.0);
    let t = (one.mean() - other.mean()).abs() / (pooled * (1.0 / n + 1.0 / m)).sqrt();
    t == f64::INFINITY
        || t.is_finite()
            && StudentsT::new(0.0, 1.0, n + m - 2.0).is_ok_and(|noise| noise.sf(t) < chance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_the_sign_test() {
        let of = |count: u32| {
            let found = interval(&(1..=count).rev().map(f64::from).collect_vec())?;
            Some((found.low, found.high, (found.confidence * 1e3).round()))
        };
        assert_eq!([of(1), of(3), of(6)], [None, Some((1.0, 3.0, 750.0)), Some((1.0, 6.0, 969.0))]);
        assert_eq!([of(10), of(20)], [Some((2.0, 9.0, 979.0)), Some((6.0, 15.0, 959.0))]);
    }

    #[test]
    fn outliers_are_found_even_if_they_are_half() {
        let places = |values: &[f64], better| {
            outliers(values, better, 0.1).into_iter().map(|(place, _)| place).sorted().collect_vec()
        };
        assert_eq!(places(&[100.0, 50.0], Better::Higher), [1]);
        assert_eq!(places(&[100.0, 50.0], Better::Lower), [0]);
        assert_eq!(
            places(&[50.0, 100.0, 51.0, 101.0, 52.0, 99.0, 49.0, 100.0], Better::Higher),
            [0, 2, 4, 6]
        );
        assert!(places(&[100.0, 95.0, 99.0], Better::Higher).is_empty());
        assert!(places(&[100.0, 60.0, 80.0, 120.0, 140.0], Better::Higher).is_empty());
        assert!(places(&[1.0], Better::Higher).is_empty());
    }

    #[test]
    fn means_differ_as_the_tables_of_t_say() {
        // t is 3.674 with 4 degrees of freedom, between the 2.5% and the 1% points.
        let (one, other) = ([1.0, 2.0, 3.0], [4.0, 5.0, 6.0]);
        assert!(differ(&one, &other, 0.025) && !differ(&one, &other, 0.01));
        assert!(differ(&[1.0; 3], &[2.0; 3], 0.01) && !differ(&[1.0; 3], &[1.0; 3], 0.01));
    }
}
