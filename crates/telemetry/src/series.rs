//! Shortens one source's samples: into windows for the record, and into a summary.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rankwise_model::telemetry::{MinMeanMax, Quantity, Sample, Source, TimeSeries, Window};

const TREND_PARTS: usize = 32;

/// Every sample for two minutes, then 10 s for an hour, then a minute.
fn window_seconds(elapsed: f64) -> f64 {
    match elapsed {
        ..=120.5 => 0.0,
        ..=3600.5 => 10.0,
        _ => 60.0,
    }
}

pub struct Series {
    host: String,
    source: Source,
    whole: Stretch,
    window: Stretch,
    last_taken: Timestamp,
    /// Each has `part_samples` samples, but for the last.
    parts: Vec<Stretch>,
    part_samples: u64,
}

impl Series {
    pub fn new(host: &str, source: Source) -> Self {
        let (whole, window) = Default::default();
        Self {
            host: host.to_owned(),
            source,
            whole,
            window,
            last_taken: Timestamp::MIN,
            parts: Vec::new(),
            part_samples: 1,
        }
    }

    /// `seconds` have passed since the sample before. Returns the window that this one completes.
    pub fn add(&mut self, taken: Timestamp, seconds: f64, sample: &Sample) -> Option<Window> {
        if self.parts.last().is_none_or(|part| part.samples == self.part_samples) {
            if self.parts.len() == TREND_PARTS {
                self.parts = self.parts.chunks(2).map(|pair| pair[0].joined(&pair[1])).collect();
                self.part_samples *= 2;
            }
            self.parts.push(Stretch::default());
        }
        for stretch in [&mut self.whole, &mut self.window].into_iter().chain(self.parts.last_mut())
        {
            stretch.add(seconds, sample);
        }
        self.last_taken = taken;
        let is_full = self.window.seconds + seconds / 2.0 >= window_seconds(self.whole.seconds);
        is_full.then(|| self.close_window()).flatten()
    }

    /// The samples that are in no window yet.
    pub fn close_window(&mut self) -> Option<Window> {
        let window = std::mem::take(&mut self.window);
        (window.samples > 0).then(|| Window {
            host: self.host.clone(),
            source: self.source.clone(),
            until: self.last_taken,
            seconds: rounded(window.seconds),
            samples: window.samples as u32,
            values: window.spreads(),
        })
    }

    pub fn course(&self) -> TimeSeries {
        let values = self.whole.spreads();
        let trend = |quantity| {
            let spread = |part: &Stretch| Some(part.sums.get(&quantity)?.spread());
            (quantity, self.parts.iter().map(spread).collect())
        };
        let trends = Quantity::TRENDS
            .into_iter()
            .filter(|quantity| values.contains_key(quantity))
            .map(trend)
            .collect();
        let until = Some(self.last_taken).filter(|_| self.whole.samples > 0);
        TimeSeries {
            until,
            seconds: rounded(self.whole.seconds),
            samples: self.whole.samples,
            values,
            trends,
            part_seconds: until.map(|_| {
                rounded(self.whole.seconds * self.part_samples as f64 / self.whole.samples as f64)
            }),
        }
    }
}

/// Samples, each weighted by the time since the one before.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stretch {
    pub seconds: f64,
    pub samples: u64,
    sums: BTreeMap<Quantity, Sum>,
}

#[derive(Debug, Clone, Copy)]
struct Sum {
    min: f64,
    max: f64,
    weighted: f64,
    weight: f64,
}

impl Stretch {
    pub(crate) fn add(&mut self, seconds: f64, sample: &Sample) {
        self.seconds += seconds;
        self.samples += 1;
        // A first sample stands for no time, and counts only until there is another.
        let weight = seconds.max(1e-9);
        for (&quantity, &value) in sample {
            self.include(
                quantity,
                Sum { min: value, max: value, weighted: value * weight, weight },
            );
        }
    }

    pub(crate) fn spreads(&self) -> BTreeMap<Quantity, MinMeanMax> {
        self.sums.iter().map(|(&quantity, sum)| (quantity, sum.spread())).collect()
    }

    fn joined(&self, next: &Self) -> Self {
        let mut both = Self {
            seconds: self.seconds + next.seconds,
            samples: self.samples + next.samples,
            sums: self.sums.clone(),
        };
        next.sums.iter().for_each(|(&quantity, &sum)| both.include(quantity, sum));
        both
    }

    fn include(&mut self, quantity: Quantity, more: Sum) {
        let join = |sum: &mut Sum| {
            (sum.min, sum.max) = (sum.min.min(more.min), sum.max.max(more.max));
            (sum.weighted, sum.weight) = (sum.weighted + more.weighted, sum.weight + more.weight);
        };
        self.sums.entry(quantity).and_modify(join).or_insert(more);
    }
}

impl Sum {
    fn spread(self) -> MinMeanMax {
        MinMeanMax {
            min: rounded(self.min),
            mean: rounded(self.weighted / self.weight),
            max: rounded(self.max),
        }
    }
}

/// No sensor has more digits, and they would double the record.
fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

#[cfg(test)]
mod tests {
    use rankwise_model::telemetry::Quantity::PowerW;

    use super::*;

    /// One sample a second, with this power.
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
        (windows, series.course())
    }

    #[test]
    fn windows_grow_with_the_run_and_lose_no_sample() {
        let (windows, course) = watch(7205, |_| 1.0);
        let lengths: Vec<_> = windows
            .chunk_by(|a, b| a.samples == b.samples)
            .map(|run| (run.len(), run[0].samples))
            .collect();
        assert_eq!(lengths, [(121, 1), (348, 10), (60, 60), (1, 5)]);
        assert_eq!((course.samples, course.seconds), (7206, 7205.0));
    }

    #[test]
    fn a_spike_survives_in_its_window_and_in_the_summary() {
        let (windows, course) = watch(4000, |second| if second == 3700 { 700.0 } else { 100.0 });
        let spiked: Vec<_> = windows
            .iter()
            .map(|window| window.values[&PowerW])
            .filter(|power| power.max > 100.0)
            .collect();
        assert_eq!(spiked, [MinMeanMax { min: 100.0, mean: 110.0, max: 700.0 }]);
        assert_eq!(course.values[&PowerW].max, 700.0);
        assert_eq!(
            course.trends[&PowerW].iter().flatten().filter(|part| part.max == 700.0).count(),
            1
        );
    }

    #[test]
    fn a_trend_keeps_its_shape_in_bounded_room() {
        let (_, course) = watch(4095, |second| f64::from(second / 2048));
        let means: Vec<_> = course.trends[&PowerW].iter().flatten().map(|part| part.mean).collect();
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
