//! Chooses the range, the scale and the ticks of an axis.

use itertools::Itertools;

/// Positive values that span this factor get a logarithmic axis.
const LOGARITHMIC_SPAN: f64 = 30.0;
/// Two labelled ticks are at least this fraction of the axis apart.
const TICK_DISTANCE: f64 = 0.08;
/// The fraction of an axis that stays free at each end, so that no mark sits on the frame.
const MARGIN: f64 = 0.05;

pub(crate) struct Axis {
    pub(super) title: String,
    pub(super) ticks: Vec<(f64, String)>,
    /// The values at its start and at its end.
    ends: [f64; 2],
    scale: Scale,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scale {
    Linear,
    Logarithmic,
    /// The values are the positions 0, 1, 2 and so on of the labels.
    Categories,
}

impl Axis {
    fn new(
        title: &str,
        scale: Scale,
        ends: [f64; 2],
        ticks: impl IntoIterator<Item = f64>,
    ) -> Self {
        let ticks = ticks.into_iter().map(|tick| (tick, label(tick))).collect();
        Self { title: title.to_owned(), ticks, ends, scale }
    }

    /// Makes an axis from 0 to at least `max`, in round steps.
    pub(crate) fn from_zero(title: &str, max: f64) -> Self {
        Self::linear(title, 0.0, if max > 0.0 { max } else { 1.0 })
    }

    /// Makes an axis that includes `min` and `max`, and ends at round numbers.
    pub(crate) fn linear(title: &str, min: f64, max: f64) -> Self {
        let size = min.abs().max(max.abs());
        let slack = match max - min > 1e-7 * size {
            true => 0.0,
            false if size == 0.0 => 1.0,
            false => 0.1 * size,
        };
        let [min, max] = [min - slack, max + slack];
        let power = 10f64.powf(((max - min) / 5.0).log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power * 6.0 >= max - min);
        let step = factor.unwrap_or(10.0) * power;
        let first = (min / step + 1e-9).floor();
        let steps = ((max / step - 1e-9).ceil() - first).clamp(1.0, 10.0);
        let ticks = (0..=steps as u32).map(|count| (first + f64::from(count)) * step);
        Self::new(title, Scale::Linear, [first * step, (first + steps) * step], ticks)
    }

    pub(crate) fn logarithmic(title: &str, min: f64, max: f64) -> Self {
        let decades = max.log10() - min.log10();
        let factors: &[f64] = if decades < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let powers = min.log10().floor() as i32..=max.log10().ceil() as i32;
        let powers = powers.step_by(1 + (decades / 7.0) as usize);
        let ticks = powers.flat_map(|power| factors.iter().map(move |it| it * 10f64.powi(power)));
        Self::new(title, Scale::Logarithmic, [min, max], ticks).with_margins()
    }

    /// Makes an axis for results. It starts at 0 if they come near that, and it is logarithmic if they
    /// lie far apart.
    pub(crate) fn of_results(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (min, max) = range(values);
        let margin = MARGIN * (max - min) / 2.0;
        if min > 0.0 && max > LOGARITHMIC_SPAN * min {
            Self::logarithmic(title, min, max)
        } else if min >= 0.0 && min < 0.3 * max {
            Self::from_zero(title, max + margin)
        } else {
            Self::linear(title, min - margin, max + margin)
        }
    }

    /// Makes an axis for the values that a parameter was given. It is logarithmic if they are spaced that way.
    pub(crate) fn of_settings(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter().sorted_by(f64::total_cmp).dedup().collect_vec();
        let (min, max) = range(values.iter().copied());
        let middle = values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(min);
        // In a geometric series, the middle value is nearer to the geometric mean of the ends.
        let is_geometric = min > 0.0
            && max >= 8.0 * min
            && values.len() > 2
            && (middle - (min * max).sqrt()).abs() < (middle - min.midpoint(max)).abs();
        let axis = match is_geometric {
            true => Self::logarithmic(title, min, max),
            false => Self::linear(title, min, max).between(min, max).with_margins(),
        };
        if values.len() <= 8 { axis.with_ticks_at(values) } else { axis }
    }

    /// Makes an axis for numbers of ranks, nodes or GPUs. It is linear while it can be, since ideal
    /// scaling is then a straight line.
    pub(crate) fn of_counts(title: &str, counts: impl Iterator<Item = u32>) -> Self {
        let counts = counts.sorted().dedup().map(f64::from).collect_vec();
        let (min, max) = range(counts.iter().copied());
        let scale = if max > 8.0 * min { Scale::Logarithmic } else { Scale::Linear };
        Self::new(title, scale, [min, max], []).with_margins().with_ticks_at(counts)
    }

    /// Makes an axis on which the first label has the value 0, the second 1, and so on.
    pub(crate) fn of_categories(title: &str, labels: impl IntoIterator<Item = String>) -> Self {
        let ticks = (0..).map(f64::from).zip(labels).collect_vec();
        let ends = [-0.5, ticks.len() as f64 - 0.5];
        Self { title: title.to_owned(), ticks, ends, scale: Scale::Categories }
    }

    /// Cuts the axis off at these values.
    #[must_use]
    pub(crate) fn between(self, min: f64, max: f64) -> Self {
        if min < max { Self { ends: [min, max], ..self }.without_outer_ticks() } else { self }
    }

    fn with_margins(mut self) -> Self {
        let [start, end] = self.ends.map(|value| self.scaled(value));
        let margin = MARGIN * (end - start);
        self.ends = [start - margin, end + margin];
        if self.is_logarithmic() {
            self.ends = self.ends.map(f64::exp2);
        }
        self.without_outer_ticks()
    }

    fn without_outer_ticks(mut self) -> Self {
        let ticks = std::mem::take(&mut self.ticks);
        self.ticks = ticks.into_iter().filter(|(tick, _)| self.includes(*tick)).collect();
        self
    }

    /// Puts a tick at each of the sorted `values` that has room for its label.
    fn with_ticks_at(mut self, values: Vec<f64>) -> Self {
        self.ticks.clear();
        for value in values {
            let distance = |(last, _): &(f64, _)| self.fraction(value) - self.fraction(*last);
            if self.ticks.last().is_none_or(|last| distance(last) > TICK_DISTANCE) {
                self.ticks.push((value, label(value)));
            }
        }
        self
    }

    pub(crate) fn is_logarithmic(&self) -> bool {
        self.scale == Scale::Logarithmic
    }

    pub(crate) fn tick_count(&self) -> usize {
        self.ticks.len()
    }

    pub(super) fn has_categories(&self) -> bool {
        self.scale == Scale::Categories
    }

    pub(super) fn includes(&self, value: f64) -> bool {
        (-1e-6..=1.0 + 1e-6).contains(&self.exact_fraction(value))
    }

    /// Returns how far along the axis `value` lies, from 0 to 1.
    pub(super) fn fraction(&self, value: f64) -> f64 {
        let fraction = self.exact_fraction(value);
        if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) }
    }

    fn exact_fraction(&self, value: f64) -> f64 {
        let [start, end] = self.ends.map(|value| self.scaled(value));
        (self.scaled(value) - start) / (end - start)
    }

    fn scaled(&self, value: f64) -> f64 {
        if self.is_logarithmic() { value.log2() } else { value }
    }
}

fn range(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().filter(|value| value.is_finite()).minmax().into_option().unwrap_or_default()
}

fn label(value: f64) -> String {
    // Nine digits drop the rounding error of the steps.
    let rounded = |value: f64| format!("{value:.8e}").parse().unwrap_or(value);
    let is_round = value % 1e3 == 0.0;
    match rounded(value).abs() {
        0.0 => "0".to_owned(),
        ..1e-3 | 1e12.. => format!("{:e}", rounded(value)),
        1e9.. if is_round => format!("{}G", rounded(value / 1e9)),
        1e6.. if is_round => format!("{}M", rounded(value / 1e6)),
        1e4.. if is_round => format!("{}k", rounded(value / 1e3)),
        _ => rounded(value).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|(_, label)| label).join(" ")
    }

    #[test]
    fn ticks_are_round_and_reach_the_highest_value() {
        let up_to = |max| labels(&Axis::from_zero("", max));
        assert_eq!(up_to(100.0), "0 20 40 60 80 100");
        assert_eq!(up_to(0.31), "0 0.1 0.2 0.3 0.4");
        assert_eq!(up_to(71_000.0), "0 20k 40k 60k 80k");
    }

    #[test]
    fn results_get_the_range_in_which_they_differ() {
        let of = |values: [f64; 2]| labels(&Axis::of_results("", values));
        assert_eq!(of([0.912, 0.934]), "0.91 0.915 0.92 0.925 0.93 0.935");
        assert_eq!(of([-3.0, 2.0]), "-4 -3 -2 -1 0 1 2 3");
        assert_eq!(of([1e-5, 0.1]), "1e-5 1e-4 0.001 0.01 0.1");
    }

    #[test]
    fn settings_are_logarithmic_only_if_they_are_spaced_that_way() {
        let is_logarithmic =
            |values: &[f64]| Axis::of_settings("", values.to_vec()).is_logarithmic();
        assert!(
            is_logarithmic(&[1e-4, 3e-4, 1e-3, 3e-3]) && is_logarithmic(&[16.0, 32.0, 64.0, 128.0])
        );
        assert!(!is_logarithmic(&[1.0, 5.0, 10.0]) && !is_logarithmic(&[0.0, 0.1, 10.0]));
    }

    #[test]
    fn any_values_give_an_axis_with_few_ticks() {
        let extremes =
            [0.0, -1.0, 5e-324, 1e-300, 1.0, f64::MAX, f64::MIN, f64::NAN, f64::INFINITY];
        for values in extremes.into_iter().cartesian_product(extremes).map(<[f64; 2]>::from) {
            for axis in [Axis::of_results("", values), Axis::of_settings("", values)] {
                assert!(axis.ticks.len() <= 12, "{values:?}");
                assert!((0.0..=1.0).contains(&axis.fraction(values[0])), "{values:?}");
            }
        }
    }
}
