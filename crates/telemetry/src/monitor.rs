//! Follows a GPU through an acceptance test, in a thread that a hanging driver may keep.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_linux::Sysroot;
use rankwise_model::check::RasState;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::{self, *};

use crate::{Health, Limits, Moment, SampleClock, Sensor, open};

const INTERVAL: Duration = Duration::from_millis(250);
const WANTED: [Quantity; 8] = [
    BusyPct,
    PowerW,
    TemperatureC,
    ClockMhz,
    LinkGeneration,
    LinkWidth,
    EccCorrected,
    EccUncorrected,
];

enum Note {
    /// With whether some process computes on it.
    Opened(bool),
    Finding(Finding),
    Ended(RasState),
}

pub struct Monitor {
    running: Sender<()>,
    notes: Receiver<Note>,
    patience: Duration,
    first: Option<Note>,
}

impl Monitor {
    /// It returns when the driver has answered, or has not within `patience`.
    pub fn start(gpu: Gpu, limits: Limits, patience: Duration) -> Self {
        let ((running, stopped), (tell, notes)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let tell = |note| drop(tell.send(note));
            let wanted =
                WANTED.into_iter().chain(Quantity::THROTTLE_CAUSES.map(|(cause, _)| cause));
            match open(&gpu, wanted.collect(), &Sysroot::from_environment()) {
                Ok(mut sensor) => follow(&mut *sensor, limits, &stopped, &tell),
                Err(why) => {
                    let advice = "Its link, its throttling and its error counts are not judged.";
                    tell(Note::Finding(Finding::new(
                        Severity::Warning,
                        Code::NotSampled,
                        "",
                        why,
                        advice,
                    )));
                    tell(Note::Ended(RasState::default()));
                }
            }
        });
        Self { running, first: notes.recv_timeout(patience).ok(), notes, patience }
    }

    /// Whether a process was computing on it at the start.
    pub fn was_in_use(&self) -> bool {
        matches!(self.first, Some(Note::Opened(true)))
    }

    pub fn finish(self) -> (RasState, Vec<Finding>) {
        drop(self.running);
        let (mut findings, mut next) = (Vec::new(), self.first);
        while let Some(note) = next {
            match note {
                Note::Opened(_) => {}
                Note::Finding(finding) => findings.push(finding),
                Note::Ended(service) => return (service, findings),
            }
            next = self.notes.recv_timeout(self.patience).ok();
        }
        let message = format!("its driver did not answer for {} s", self.patience.as_secs());
        findings.push(Finding::new(
            Severity::Error,
            Code::DeviceHung,
            "",
            message,
            "Reset the GPU, or reboot the node.",
        ));
        (RasState::default(), findings)
    }
}

fn follow(sensor: &mut dyn Sensor, limits: Limits, stopped: &Receiver<()>, tell: &dyn Fn(Note)) {
    let (facts, first) = (sensor.facts(), sensor.sample(false));
    let (power_limit_w, uncorrected_errors) =
        (facts.power_limit_w, first.get(&EccUncorrected).map(|&count| count as u64));
    let mut health = Health::new(String::new(), facts, limits);
    health.keep_to_hardware();
    let pass_on = |findings: Vec<_>| findings.into_iter().map(Note::Finding).for_each(tell);
    tell(Note::Opened(sensor.processes().is_some_and(|all| !all.is_empty())));
    pass_on(health.observe(&Moment { sample: first, ..Moment::default() }));
    let mut clock = SampleClock::new(INTERVAL);
    clock.advance(Instant::now());
    let mut is_last = false;
    while !is_last {
        is_last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
        pass_on(health.observe(&Moment {
            seconds: clock.advance(Instant::now()),
            sample: sensor.sample(is_last),
            xids: sensor.xids(),
            ..Moment::default()
        }));
    }
    pass_on(health.conclude());
    tell(Note::Ended(RasState { power_limit_w, uncorrected_errors, ..sensor.service() }));
}
