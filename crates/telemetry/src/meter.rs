//! Samples a GPU closely while a benchmark is timed on it.

use std::time::{Duration, Instant};

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::{
    self, ClockMhz, LinkWidth, MemoryClockMhz, PowerW, TemperatureC,
};
use rankwise_model::telemetry::{Conditions, Sample};

use crate::clock::SampleClock;
use crate::discovery::open_sensor;
use crate::downsampler::Accumulator;
use crate::sensor::Sensor;
use crate::sensor_thread::SensorThread;
use crate::series::rounded_values;

const INTERVAL: Duration = Duration::from_millis(10);
/// For this long, the instant and the average power still show the time before the passes.
const INSTANT_POWER_LAG: Duration = Duration::from_millis(110);
const AVERAGE_POWER_LAG: Duration = Duration::from_secs(1);
/// After this time the driver is taken to hang, and the benchmarks go on without the meter.
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Meter {
    /// The thread is given up once it has failed to answer.
    thread: Option<SensorThread<Reader>>,
}

struct Reader {
    sensor: Box<dyn Sensor>,
    /// Reading the link's width is slow and could disturb a copy, so it is read only at the end.
    link: Option<Box<dyn Sensor>>,
    passes: PassSamples,
}

impl Meter {
    /// Opens the GPU in the background. If that fails, [`Self::stop`] returns no conditions.
    pub fn open(gpu: Gpu, root: Sysroot) -> Self {
        let causes = Quantity::THROTTLE_CAUSES.map(|(cause, _)| cause);
        let quantities =
            [ClockMhz, MemoryClockMhz, PowerW, TemperatureC].into_iter().chain(causes).collect();
        let thread = SensorThread::spawn(move || {
            Some(Reader {
                sensor: open_sensor(&gpu, quantities, &root).ok()?,
                link: open_sensor(&gpu, [LinkWidth].into(), &root).ok(),
                passes: PassSamples::new(Instant::now()),
            })
        });
        Self { thread: Some(thread) }
    }

    pub fn start(&self) {
        let Some(thread) = &self.thread else { return };
        thread.run(|reader| reader.passes = PassSamples::new(Instant::now()));
        thread.repeat(INTERVAL, |Reader { sensor, passes, .. }| {
            passes.add(sensor.sample(false), sensor.instant_power_w(), Instant::now());
        });
    }

    pub fn stop(&mut self) -> Option<Conditions> {
        let thread = self.thread.take()?;
        let conditions = thread.call(TIMEOUT, |Reader { link, passes, .. }| {
            let conditions = passes.conditions(Instant::now());
            let link_width = link.as_mut().and_then(|link| link.sample(false).remove(&LinkWidth));
            Conditions { link_width, ..conditions }
        });
        let conditions = conditions.ok()?;
        self.thread = Some(thread);
        (conditions.samples > 0).then_some(conditions)
    }
}

/// The samples of one measurement's timed passes.
struct PassSamples {
    started: Instant,
    clock: SampleClock,
    totals: Accumulator,
}

impl PassSamples {
    fn new(started: Instant) -> Self {
        let mut clock = SampleClock::new(INTERVAL);
        clock.advance(started);
        Self { started, clock, totals: Accumulator::default() }
    }

    fn add(&mut self, mut sample: Sample, instant_power_w: Option<f64>, now: Instant) {
        let mut lag = AVERAGE_POWER_LAG;
        if let Some(watts) = instant_power_w {
            sample.insert(PowerW, watts);
            lag = INSTANT_POWER_LAG;
        }
        if now - self.started < lag {
            sample.remove(&PowerW);
        }
        self.totals.add(self.clock.advance(now), &sample);
    }

    fn conditions(&mut self, now: Instant) -> Conditions {
        let values = rounded_values(&self.totals);
        let mean = |quantity| Some(values.get(&quantity)?.mean);
        let causes = Quantity::THROTTLE_CAUSES.iter();
        Conditions {
            seconds: self.totals.seconds + self.clock.advance(now),
            samples: self.totals.samples,
            clock_mhz: mean(ClockMhz),
            memory_clock_mhz: mean(MemoryClockMhz),
            power_w: mean(PowerW),
            temperature_c: mean(TemperatureC),
            link_width: None,
            throttled: causes.filter_map(|&(cause, _)| Some((cause, mean(cause)?))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_from_before_the_passes_is_not_taken_for_theirs() {
        for (lag, has_instant_power) in [(10, true), (99, false)] {
            let started = Instant::now();
            let mut passes = PassSamples::new(started);
            for step in 1..=150 {
                let watts = if step <= lag { 100.0 } else { 600.0 };
                let sample = Sample::from([(ClockMhz, 1980.0), (PowerW, watts)]);
                passes.add(sample, has_instant_power.then_some(watts), started + step * INTERVAL);
            }
            let Conditions { power_w, clock_mhz, .. } = passes.conditions(started + 150 * INTERVAL);
            assert_eq!(
                (power_w.map(f64::round), clock_mhz.map(f64::round)),
                (Some(600.0), Some(1980.0))
            );
        }
    }
}
