//! Samples a GPU closely while a benchmark is timed on it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Conditions;
use rankwise_model::telemetry::Quantity::{
    self, ClockMhz, LinkWidth, MemoryClockMhz, PowerW, TemperatureC,
};

use crate::series::Stretch;
use crate::{SampleClock, Sensor, open};

const INTERVAL: Duration = Duration::from_millis(10);
/// For this long a power reading still tells of what came before.
const INSTANT_LAG: Duration = Duration::from_millis(110);
const AVERAGE_LAG: Duration = Duration::from_secs(1);
/// After this the driver is taken to hang, and the benchmark goes on without it.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Meter {
    /// Each message starts or stops the sampling.
    switch: Sender<()>,
    answers: Option<Receiver<Conditions>>,
}

impl Meter {
    /// The GPU is opened in the background. If it cannot be, there are no conditions.
    pub fn open(gpu: Gpu, root: Sysroot) -> Self {
        let ((switch, switched), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let causes = Quantity::THROTTLE_CAUSES.map(|(cause, _)| cause);
        let wanted =
            [ClockMhz, MemoryClockMhz, PowerW, TemperatureC].into_iter().chain(causes).collect();
        thread::spawn(move || {
            let Ok(mut sensor) = open(&gpu, wanted, &root) else { return };
            // Asking for it is slow, and could disturb a copy.
            let mut link = open(&gpu, [LinkWidth].into_iter().collect(), &root).ok();
            while switched.recv().is_ok() {
                let conditions = sample_until(&switched, &mut *sensor);
                let link_width =
                    link.as_mut().and_then(|link| link.sample(false).remove(&LinkWidth));
                if answer.send(Conditions { link_width, ..conditions }).is_err() {
                    break;
                }
            }
        });
        Self { switch, answers: Some(answers) }
    }

    pub fn start(&self) {
        let _ = self.switch.send(());
    }

    pub fn stop(&mut self) -> Option<Conditions> {
        self.switch.send(()).ok()?;
        let answers = self.answers.take()?;
        let conditions = answers.recv_timeout(PATIENCE).ok()?;
        self.answers = Some(answers);
        (conditions.samples > 0).then_some(conditions)
    }
}

fn sample_until(stopped: &Receiver<()>, sensor: &mut dyn Sensor) -> Conditions {
    let (start, mut stretch) = (Instant::now(), Stretch::default());
    let mut clock = SampleClock::new(INTERVAL);
    clock.advance(start);
    while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let mut sample = sensor.sample(false);
        let average = sample.remove(&PowerW).map(|watts| (watts, AVERAGE_LAG));
        let power = sensor.instant_power_w().map(|watts| (watts, INSTANT_LAG)).or(average);
        sample.extend(
            power.filter(|&(_, lag)| start.elapsed() >= lag).map(|(watts, _)| (PowerW, watts)),
        );
        stretch.add(clock.advance(Instant::now()), &sample);
    }
    let spreads = stretch.spreads();
    let mean = |quantity| Some(spreads.get(&quantity)?.mean);
    Conditions {
        seconds: stretch.seconds + clock.advance(Instant::now()),
        samples: stretch.samples,
        clock_mhz: mean(ClockMhz),
        memory_clock_mhz: mean(MemoryClockMhz),
        power_w: mean(PowerW),
        temperature_c: mean(TemperatureC),
        link_width: None,
        throttled: Quantity::THROTTLE_CAUSES
            .iter()
            .filter_map(|&(cause, _)| Some((cause, mean(cause)?)))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::telemetry::{GpuFacts, Sample};

    use super::*;
    use crate::GpuProcess;

    /// Its power is 100 W until its reading catches up with the load, and then 600 W.
    struct Lagging {
        since: Instant,
        lag: Duration,
        /// Ends the sampling once the new power has been read.
        switch: Sender<()>,
    }

    impl Lagging {
        fn watts(&self) -> f64 {
            if self.since.elapsed() < self.lag { 100.0 } else { 600.0 }
        }
    }

    impl Sensor for Lagging {
        fn facts(&self) -> GpuFacts {
            GpuFacts::default()
        }

        fn sample(&mut self, _is_last: bool) -> Sample {
            if self.since.elapsed() > self.lag + 10 * INTERVAL {
                self.switch.send(()).unwrap();
            }
            Sample::from([(ClockMhz, 1980.0), (PowerW, self.watts())])
        }

        fn processes(&self) -> Option<Vec<GpuProcess>> {
            None
        }

        fn instant_power_w(&self) -> Option<f64> {
            (self.lag < INSTANT_LAG).then(|| self.watts())
        }
    }

    #[test]
    fn power_from_before_the_passes_is_not_taken_for_theirs() {
        for lag in [100, 1000].map(Duration::from_millis) {
            let (switch, stopped) = mpsc::channel();
            let during =
                sample_until(&stopped, &mut Lagging { since: Instant::now(), lag, switch });
            assert_eq!((during.power_w, during.clock_mhz), (Some(600.0), Some(1980.0)));
        }
    }
}
