//! Reduces one source's samples for the record: to windows as they come, and to a summary at the end.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rankwise_model::telemetry::{MinMeanMax, Quantity, Sample, Source, TimeSeries, Window};

use crate::downsampler::{Accumulator, Downsampler};

const TREND_PARTS: usize = 32;

/// Returns the length of a window. The record has every sample for two minutes, then one window
/// every 10 s for an hour, and then one a minute.
fn window_seconds(elapsed: f64) -> f64 {
    match elapsed {
        ..=120.5 => 0.0,
        ..=3600.5 => 10.0,
        _ => 60.0,
    }
}

/// The samples of one GPU or one process tree.
pub struct Series {
    host: String,
    source: Source,
    all: Downsampler,
    open_window: Accumulator,
    fixed_window: Option<Duration>,
}

impl Series {
    pub fn new(host: &str, source: Source) -> Self {
        let all = Downsampler::new(TREND_PARTS);
        let open_window = Accumulator::default();
        Self { host: host.to_owned(), source, all, open_window, fixed_window: None }
    }

    /// Gives all recorded windows this length, if there is one, however long the run lasts.
    #[must_use]
    pub fn with_window(self, fixed_window: Option<Duration>) -> Self {
        Self { fixed_window, ..self }
    }

    /// Adds a sample that was taken `seconds` after the one before. Returns the window that it completes.
    pub fn add(&mut self, taken: Timestamp, seconds: f64, sample: &Sample) -> Option<Window> {
        self.all.add(taken, seconds, 1, sample);
        self.open_window.add(seconds, sample);
        let length =
            self.fixed_window.map_or(window_seconds(self.all.total.seconds), |it| it.as_secs_f64());
        if self.open_window.seconds + seconds / 2.0 < length {
            return None;
        }
        self.close_window()
    }

    /// Returns a window of the samples that are in none yet.
    pub fn close_window(&mut self) -> Option<Window> {
        let window = std::mem::take(&mut self.open_window);
        if window.samples == 0 {
            return None;
        }
        Some(Window {
            host: self.host.clone(),
            source: self.source.clone(),
            until: self.all.last_taken?,
            seconds: rounded(window.seconds),
            samples: window.samples as u32,
            values: rounded_values(&window),
        })
    }

    pub fn summary(&self) -> TimeSeries {
        let mut series = self.all.time_series();
        series.seconds = rounded(series.seconds);
        series.part_seconds = series.part_seconds.map(rounded);
        for range in
            series.values.values_mut().chain(series.trends.values_mut().flatten().flatten())
        {
            round(range);
        }
        series
    }
}

/// Returns the values with the digits that are worth recording.
pub(crate) fn rounded_values(samples: &Accumulator) -> BTreeMap<Quantity, MinMeanMax> {
    let mut values = samples.values();
    for range in values.values_mut() {
        round(range);
    }
    values
}

fn round(range: &mut MinMeanMax) {
    *range =
        MinMeanMax { min: rounded(range.min), mean: rounded(range.mean), max: rounded(range.max) };
}

/// Keeps three decimals. No sensor has more, and they would double the size of the record.
fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

#[cfg(test)]
mod tests {
    use rankwise_model::telemetry::Quantity::PowerW;

    use super::*;

    /// Takes one sample a second, with the given power.
    fn watch(seconds: u32, power: impl Fn(u32) -> f64) -> (Vec<Window>, TimeSeries) {
        let mut series = Series::new("n1", Source::Rank(0));
        let mut add = |second: u32| {
            series.add(
                Timestamp::UNIX_EPOCH,
                f64::from(second.min(1)),
                &Sample::from([(PowerW, power(second))]),
            )
        };
        let mut windows: Vec<_> = (0..=seconds).filter_map(&mut add).collect();
        windows.extend(series.close_window());
        (windows, series.summary())
    }

    #[test]
    fn windows_grow_with_the_run_and_lose_no_sample() {
        let (windows, summary) = watch(7205, |_| 1.0);
        let lengths: Vec<_> = windows
            .chunk_by(|a, b| a.samples == b.samples)
            .map(|run| (run.len(), run[0].samples))
            .collect();
        assert_eq!(lengths, [(121, 1), (348, 10), (60, 60), (1, 5)]);
        assert_eq!((summary.samples, summary.seconds), (7206, 7205.0));
    }

    #[test]
    fn a_spike_survives_in_its_window_and_in_the_summary() {
        let (windows, summary) = watch(4000, |second| if second == 3700 { 700.0 } else { 100.0 });
        let spiked: Vec<_> = windows
            .iter()
            .map(|window| window.values[&PowerW])
            .filter(|power| power.max > 100.0)
            .collect();
        assert_eq!(spiked, [MinMeanMax { min: 100.0, mean: 110.0, max: 700.0 }]);
        assert_eq!(summary.values[&PowerW].max, 700.0);
        assert_eq!(
            summary.trends[&PowerW].iter().flatten().filter(|part| part.max == 700.0).count(),
            1
        );
    }

    #[test]
    fn a_trend_keeps_its_shape_in_bounded_room() {
        let (_, summary) = watch(4096, |second| f64::from(second > 2048));
        let means: Vec<_> =
            summary.trends[&PowerW].iter().flatten().map(|part| part.mean).collect();
        assert_eq!(means, [[0.0; 16], [1.0; 16]].concat());
    }

    #[test]
    fn the_sample_from_before_the_work_does_not_lower_the_mean() {
        assert_eq!(
            watch(2, |second| if second == 0 { 50.0 } else { 400.0 }).1.values[&PowerW].mean,
            400.0
        );
    }
}
