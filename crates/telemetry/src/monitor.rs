//! Follows the health of a GPU while `check` tests it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rankwise_linux::Sysroot;
use rankwise_model::check::RasState;
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::{self, *};

use crate::clock::SampleClock;
use crate::discovery::open_sensor;
use crate::health::{Health, Limits, Observation};
use crate::sensor::Sensor;
use crate::sensor_thread::SensorThread;

const INTERVAL: Duration = Duration::from_millis(250);
const QUANTITIES: [Quantity; 8] = [
    BusyPct,
    PowerW,
    TemperatureC,
    ClockMhz,
    LinkGeneration,
    LinkWidth,
    EccCorrected,
    EccUncorrected,
];

/// The findings have no subject, since they are stored with the GPU's other results.
pub struct Monitor {
    thread: SensorThread<Reader>,
    /// The findings come as they arise, so that a later hang loses none.
    findings: Receiver<Finding>,
    timeout: Duration,
    /// Whether a process was computing on the GPU at the start, or why the driver did not tell.
    was_in_use: Result<bool, RecvTimeoutError>,
}

impl Monitor {
    /// Returns when the driver has answered, or has not within `timeout`.
    pub fn start(gpu: Gpu, limits: Limits, timeout: Duration) -> Self {
        let (sender, findings) = mpsc::channel();
        let thread = SensorThread::spawn(move || Reader::open(&gpu, limits, sender));
        let was_in_use = thread
            .call(timeout, |reader| reader.sensor.processes().is_some_and(|all| !all.is_empty()));
        thread.repeat(INTERVAL, |reader| reader.sample(false));
        Self { thread, findings, timeout, was_in_use }
    }

    pub fn was_in_use(&self) -> bool {
        self.was_in_use == Ok(true)
    }

    pub fn finish(self) -> (RasState, Vec<Finding>) {
        let state = self.was_in_use.and_then(|_| self.thread.call(self.timeout, Reader::finish));
        let mut findings: Vec<_> = self.findings.try_iter().collect();
        if matches!(state, Err(RecvTimeoutError::Timeout)) {
            let message =
                format!("the GPU's driver did not answer for {} s", self.timeout.as_secs());
            let advice = "The GPU needs a reset (nvidia-smi --gpu-reset), or the node a reboot.";
            findings.push(Finding::new(
                Severity::Error,
                Code::DeviceHung,
                Subject::default(),
                message,
                advice,
            ));
        }
        (state.unwrap_or_default(), findings)
    }
}

struct Reader {
    sensor: Box<dyn Sensor>,
    health: Health,
    clock: SampleClock,
    findings: Sender<Finding>,
    power_limit_w: Option<f64>,
    earlier_uncorrected_errors: Option<u64>,
}

impl Reader {
    fn open(gpu: &Gpu, limits: Limits, findings: Sender<Finding>) -> Option<Self> {
        let quantities =
            QUANTITIES.into_iter().chain(Quantity::THROTTLE_CAUSES.map(|(cause, _)| cause));
        let mut sensor = match open_sensor(gpu, quantities.collect(), &Sysroot::from_environment())
        {
            Ok(sensor) => sensor,
            Err(cause) => {
                let advice = "The GPU's PCIe link, throttling and error counts are not judged.";
                let _ = findings.send(Finding::new(
                    Severity::Warning,
                    Code::NotSampled,
                    Subject::default(),
                    cause,
                    advice,
                ));
                return None;
            }
        };
        let facts = sensor.facts();
        let sample = sensor.sample(false);
        let mut reader = Self {
            sensor,
            power_limit_w: facts.power_limit_w,
            earlier_uncorrected_errors: sample.get(&EccUncorrected).map(|&count| count as u64),
            health: Health::new(Subject::default(), facts, limits),
            clock: SampleClock::new(INTERVAL),
            findings,
        };
        reader.health.judge_only_hardware();
        reader.observe(Observation { sample, ..Observation::default() });
        Some(reader)
    }

    fn sample(&mut self, is_last: bool) {
        let sample = self.sensor.sample(is_last);
        let xids = self.sensor.xids();
        self.observe(Observation { sample, xids, ..Observation::default() });
    }

    fn observe(&mut self, observation: Observation) {
        let seconds = self.clock.advance(Instant::now());
        for finding in self.health.observe(&Observation { seconds, ..observation }) {
            let _ = self.findings.send(finding);
        }
    }

    fn finish(&mut self) -> RasState {
        self.sample(true);
        for finding in self.health.conclude() {
            let _ = self.findings.send(finding);
        }
        RasState {
            power_limit_w: self.power_limit_w,
            uncorrected_errors: self.earlier_uncorrected_errors,
            ..self.sensor.ras_state()
        }
    }
}
