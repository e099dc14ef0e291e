//! Reduces any number of samples to their minimum, mean and maximum, in bounded memory.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rankwise_model::telemetry::{MinMeanMax, Quantity, Sample, TimeSeries, Window};

/// The range and the time-weighted mean of one quantity.
#[derive(Debug, Clone, Copy)]
struct WeightedRange {
    min: f64,
    max: f64,
    weighted_sum: f64,
    weight: f64,
}

impl WeightedRange {
    fn new(MinMeanMax { min, mean, max }: MinMeanMax, seconds: f64) -> Self {
        // A first sample stands for no time, and counts only until there is another.
        let weight = seconds.max(1e-9);
        Self { min, max, weighted_sum: mean * weight, weight }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            weighted_sum: self.weighted_sum + other.weighted_sum,
            weight: self.weight + other.weight,
        }
    }

    fn value(self) -> MinMeanMax {
        // Rounding errors must not move the mean out of the range.
        let mean = (self.weighted_sum / self.weight).max(self.min).min(self.max);
        MinMeanMax { min: self.min, mean, max: self.max }
    }
}

/// Sums up samples over one period of time.
#[derive(Debug, Clone, Default)]
pub(crate) struct Accumulator {
    pub seconds: f64,
    pub samples: u64,
    ranges: BTreeMap<Quantity, WeightedRange>,
}

impl Accumulator {
    /// Adds a sample that was taken `seconds` after the one before.
    pub(crate) fn add(&mut self, seconds: f64, sample: &Sample) {
        self.add_values(seconds, 1, sample);
    }

    fn add_values(
        &mut self,
        seconds: f64,
        samples: u32,
        values: &BTreeMap<Quantity, impl Into<MinMeanMax> + Copy>,
    ) {
        self.seconds += seconds;
        self.samples += u64::from(samples);
        for (&quantity, &value) in values {
            let new = WeightedRange::new(value.into(), seconds);
            self.ranges
                .entry(quantity)
                .and_modify(|known| *known = known.merge(new))
                .or_insert(new);
        }
    }

    pub(crate) fn values(&self) -> BTreeMap<Quantity, MinMeanMax> {
        self.ranges.iter().map(|(&quantity, range)| (quantity, range.value())).collect()
    }
}

/// The ranges of [`Quantity::TRENDS`] in one part of the time.
type Part = [Option<WeightedRange>; Quantity::TRENDS.len()];

fn merge(parts: &[Part]) -> Part {
    std::array::from_fn(|trend| {
        parts.iter().filter_map(|part| part[trend]).reduce(WeightedRange::merge)
    })
}

/// Builds a [`TimeSeries`] with parts of equal length, and merges them in pairs when there are too
/// many. Time is the sum of the samples' intervals, so a clock that is set back does no harm.
#[derive(Debug, Clone, Default)]
pub struct Downsampler {
    pub(crate) total: Accumulator,
    pub(crate) last_taken: Option<Timestamp>,
    parts: Vec<Part>,
    part_seconds: f64,
    max_parts: usize,
}

impl Downsampler {
    pub fn new(max_parts: usize) -> Self {
        Self { max_parts, ..Self::default() }
    }

    pub fn add_window(&mut self, window: &Window) {
        self.add(window.until, window.seconds, window.samples, &window.values);
    }

    /// Adds the values of some samples that cover the `seconds` up to `until`.
    pub(crate) fn add(
        &mut self,
        until: Timestamp,
        seconds: f64,
        samples: u32,
        values: &BTreeMap<Quantity, impl Into<MinMeanMax> + Copy>,
    ) {
        // A damaged record may claim any length.
        let seconds = seconds.clamp(0.0, 1e9);
        self.total.add_values(seconds, samples, values);
        self.last_taken = Some(until);
        if self.part_seconds == 0.0 {
            self.part_seconds = seconds;
        }
        while *self.parts_of_last(seconds).end() >= self.max_parts {
            self.parts = self.parts.chunks(2).map(merge).collect();
            self.part_seconds *= 2.0;
        }
        let covered = self.parts_of_last(seconds);
        self.parts.resize(self.parts.len().max(covered.end() + 1), Part::default());
        let new = Quantity::TRENDS
            .map(|trend| Some(WeightedRange::new((*values.get(&trend)?).into(), seconds)));
        for part in &mut self.parts[covered] {
            *part = merge(&[*part, new]);
        }
    }

    /// Returns the parts that the last `seconds` fall into. A slight overlap does not count,
    /// because samples come a little early or late.
    fn parts_of_last(&self, seconds: f64) -> std::ops::RangeInclusive<usize> {
        if self.part_seconds == 0.0 {
            return 0..=0;
        }
        let margin = seconds.min(self.part_seconds) / 2.0;
        let part_at = |time: f64| (time / self.part_seconds) as usize;
        let last = part_at(self.total.seconds - margin);
        part_at(self.total.seconds - seconds + margin).min(last)..=last
    }

    pub fn time_series(&self) -> TimeSeries {
        let values = self.total.values();
        let mut trends = BTreeMap::new();
        for (position, quantity) in Quantity::TRENDS.into_iter().enumerate() {
            if values.contains_key(&quantity) {
                let parts = self.parts.iter().map(|part| part[position].map(WeightedRange::value));
                trends.insert(quantity, parts.collect());
            }
        }
        TimeSeries {
            until: self.last_taken,
            seconds: self.total.seconds,
            samples: self.total.samples,
            values,
            trends,
            part_seconds: self.last_taken.and(Some(self.part_seconds)),
        }
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::telemetry::Quantity::PowerW;

    use super::*;

    fn downsample(
        max_parts: usize,
        seconds_and_watts: impl IntoIterator<Item = (f64, f64)>,
    ) -> TimeSeries {
        let mut downsampler = Downsampler::new(max_parts);
        for (seconds, watts) in seconds_and_watts {
            downsampler.add(Timestamp::MIN, seconds, 1, &Sample::from([(PowerW, watts)]));
        }
        downsampler.time_series()
    }

    #[test]
    fn one_spike_in_a_day_keeps_its_height_and_its_place() {
        let day = (1..=86_400).map(|second| (1.0, if second == 64_800 { 900.0 } else { 300.0 }));
        let series = downsample(128, day);
        let trend = &series.trends[&PowerW];
        let spike = trend.iter().position(|part| part.unwrap().max == 900.0).unwrap();
        assert_eq!((trend.len(), series.part_seconds, spike), (85, Some(1024.0), 64_800 / 1024));
        assert!((series.values[&PowerW].mean - (300.0 + 600.0 / 86_400.0)).abs() < 1e-6);
    }

    #[test]
    fn a_long_window_fills_its_parts_and_a_late_sample_only_its_own() {
        let series = downsample(32, [(0.0, 1.0), (1.0, 1.0), (1.2, 2.0), (0.8, 3.0), (3.0, 4.0)]);
        let peaks: Vec<_> = series.trends[&PowerW].iter().map(|part| part.unwrap().max).collect();
        assert_eq!(peaks, [1.0, 2.0, 3.0, 4.0, 4.0, 4.0]);
    }
}
