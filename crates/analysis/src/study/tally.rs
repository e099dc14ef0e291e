//! Sums up one source's samples as they come, where no summary stands for them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rankwise_model::telemetry::{MinMeanMax, Quantity, TimeSeries, Window};

const MOST_PARTS: usize = 128;

#[derive(Debug, Clone, Copy)]
struct Sum {
    spread: MinMeanMax,
    weight: f64,
}

impl Sum {
    fn join(self, other: Self) -> Self {
        let (own, theirs, weight) = (self.spread, other.spread, self.weight + other.weight);
        let mean = own.mean + (theirs.mean - own.mean) * other.weight / weight;
        Self {
            spread: MinMeanMax { min: own.min.min(theirs.min), mean, max: own.max.max(theirs.max) },
            weight,
        }
    }
}

type Part = [Option<Sum>; Quantity::TRENDS.len()];

fn join(parts: &[Part]) -> Part {
    std::array::from_fn(|quantity| parts.iter().filter_map(|part| part[quantity]).reduce(Sum::join))
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    until: Option<Timestamp>,
    seconds: f64,
    samples: u64,
    whole: BTreeMap<Quantity, Sum>,
    parts: Vec<Part>,
    part_seconds: f64,
}

impl Tally {
    /// Time is counted by the windows' lengths, so a clock that is set back does no harm.
    pub(super) fn add(&mut self, window: &Window) {
        let (start, seconds) = (self.seconds, window.seconds.clamp(0.0, 1e9));
        (self.until, self.seconds) = (Some(window.until), start + seconds);
        self.samples += u64::from(window.samples);
        // A first sample stands for no time.
        let sum = |spread| Sum { spread, weight: seconds.max(1e-9) };
        for (&quantity, &spread) in &window.values {
            self.whole
                .entry(quantity)
                .and_modify(|whole| *whole = whole.join(sum(spread)))
                .or_insert(sum(spread));
        }
        if self.part_seconds == 0.0 {
            self.part_seconds = seconds;
        }
        // Rounded, since samples come a little early or late.
        let place = |time: f64, part_seconds: f64| (time / part_seconds).round() as usize;
        while place(self.seconds, self.part_seconds) > MOST_PARTS {
            self.parts = self.parts.chunks(2).map(join).collect();
            self.part_seconds *= 2.0;
        }
        let end = place(self.seconds, self.part_seconds).max(1);
        self.parts.resize(end.max(self.parts.len()), Part::default());
        let own = Quantity::TRENDS.map(|quantity| window.values.get(&quantity).copied().map(sum));
        for part in &mut self.parts[place(start, self.part_seconds).min(end - 1)..end] {
            *part = join(&[*part, own]);
        }
    }

    pub(super) fn course(self) -> TimeSeries {
        let trend = |(place, quantity): (usize, Quantity)| {
            let parts = self.parts.iter().map(|part| part[place].map(|sum| sum.spread));
            self.whole.contains_key(&quantity).then(|| (quantity, parts.collect()))
        };
        TimeSeries {
            until: self.until,
            seconds: self.seconds,
            samples: self.samples,
            part_seconds: None,
            trends: Quantity::TRENDS.into_iter().enumerate().filter_map(trend).collect(),
            values: self.whole.iter().map(|(&quantity, sum)| (quantity, sum.spread)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::telemetry::Source;

    use super::*;

    #[test]
    fn one_spike_in_a_day_keeps_its_height_and_its_place() {
        let mut tally = Tally::default();
        for second in 0..=86_400 {
            let values =
                [(Quantity::PowerW, if second == 64_800 { 900.0 } else { 300.0 }.into())].into();
            let seconds = f64::from(second.min(1));
            tally.add(&Window {
                host: String::new(),
                source: Source::Rank(0),
                until: Timestamp::MIN,
                seconds,
                samples: 1,
                values,
            });
        }
        let course = tally.course();
        let trend = &course.trends[&Quantity::PowerW];
        let place = trend.iter().position(|part| part.unwrap().max == 900.0).unwrap();
        assert!(
            trend.len() <= MOST_PARTS && (place as f64 / trend.len() as f64 - 0.75).abs() < 0.02
        );
        assert!((course.values[&Quantity::PowerW].mean - (300.0 + 600.0 / 86_400.0)).abs() < 1e-6);
    }
}
