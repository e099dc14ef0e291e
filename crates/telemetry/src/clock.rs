//! How much time each of a GPU's samples stands for.

use std::time::{Duration, Instant};

use rankwise_model::telemetry::is_sampling_gap;

/// Measures the time between samples, and leaves out gaps such as those of a suspended job. The
/// sample after a gap says nothing about the gap, and would outweigh all the others.
pub struct SampleClock {
    interval_s: f64,
    last_sample: Option<Instant>,
    /// The two latest steps. A slow driver makes every step longer than the interval.
    recent_steps_s: [f64; 2],
}

impl SampleClock {
    /// `interval` is the intended time between samples.
    pub fn new(interval: Duration) -> Self {
        Self { interval_s: interval.as_secs_f64(), last_sample: None, recent_steps_s: [0.0; 2] }
    }

    /// Returns the seconds that a sample taken at `now` stands for, which is 0 for the first.
    pub fn advance(&mut self, now: Instant) -> f64 {
        let Some(last_sample) = self.last_sample.replace(now) else { return 0.0 };
        let step = (now - last_sample).as_secs_f64();
        let [older, newer] = self.recent_steps_s;
        self.recent_steps_s = [newer, step];
        let usual_step = older.min(newer).max(self.interval_s);
        if is_sampling_gap(step, usual_step) { usual_step } else { step }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What samples at these seconds stand for, with an interval of one second.
    fn weights<const N: usize>(seconds: [u64; N]) -> [f64; N] {
        let start = Instant::now();
        let mut clock = SampleClock::new(Duration::from_secs(1));
        seconds.map(|second| clock.advance(start + Duration::from_secs(second)))
    }

    #[test]
    fn the_sample_after_a_suspension_stands_for_one_interval() {
        assert_eq!(weights([0, 1, 3, 600, 1200, 1201]), [0.0, 1.0, 2.0, 1.0, 2.0, 1.0]);
    }

    #[test]
    fn a_driver_that_is_always_slow_leaves_no_gaps() {
        assert_eq!(weights([0, 5, 10, 15, 20])[3..], [5.0, 5.0]);
    }
}
