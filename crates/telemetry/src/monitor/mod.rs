//! Follows the health of a GPU while `check` tests it.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_linux::{Sysroot, best_pcie_link};
use rankwise_model::check::{ErrorCount, PcieState, RasState, UntestedCheck};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::hardware::{Gpu, PcieLink, Vendor};
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuFacts, Sample};

use crate::clock::SampleClock;
use crate::discovery::open_sensor;
use crate::error_counters::{CounterGrowth, ErrorCounter, earlier_link_failures, untested_growth};
use crate::health::{Health, Limits, Observation};
use crate::nvidia::diagnose_unopened;
use crate::pcie_samples::PcieSamples;
use crate::sensor::{Diagnosis, Sensor};
use crate::sensor_thread::SensorThread;
use crate::xid::Xid;

const INTERVAL: Duration = Duration::from_millis(250);
/// The most samples that the end waits for, to tell a fault from a flicker.
const CONFIRMING_SAMPLES: u32 = 2;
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

/// Whether other processes compute on a GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GpuUsage {
    Free,
    /// The pids never include that of this process.
    InUse(Vec<u32>),
    /// The text is a clause that says why the driver did not tell.
    Unknown(String),
}

/// What the check does to a GPU while the monitor samples it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Plan {
    LoadIfFree,
    OnlyRead,
}

/// What a GPU's sensors and its driver have shown.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GpuHealth {
    pub model: Option<String>,
    pub ras: RasState,
    /// An error makes the GPU fail. The findings have no subject, since their part names the GPU.
    pub findings: Vec<Finding>,
    pub error_counts: BTreeMap<String, ErrorCount>,
    /// The reason why the GPU cannot pass, although nothing may have been found.
    pub untested: Option<String>,
    pub untested_checks: Vec<UntestedCheck>,
}

/// Samples a GPU from `start` to `finish`. It loads nothing, and the two may follow each other at once.
pub struct Monitor {
    thread: SensorThread<Result<Reader, String>>,
    /// The findings come as they arise, so that a later hang loses none.
    findings: Receiver<Finding>,
    timeout: Duration,
    usage_at_start: Result<GpuUsage, RecvTimeoutError>,
}

impl Monitor {
    /// Starts to follow a GPU that the check will load if it is free. Returns when the driver has
    /// answered, or has not within `timeout`.
    pub fn start(gpu: Gpu, limits: Limits, timeout: Duration) -> Self {
        Self::start_for(Plan::LoadIfFree, gpu, limits, timeout)
    }

    /// Starts to follow a GPU that the check will not load, so that any work on it is another program's.
    pub fn start_passive(gpu: Gpu, limits: Limits, timeout: Duration) -> Self {
        Self::start_for(Plan::OnlyRead, gpu, limits, timeout)
    }

    fn start_for(plan: Plan, gpu: Gpu, limits: Limits, timeout: Duration) -> Self {
        let (sender, findings) = mpsc::channel();
        let thread = SensorThread::spawn(move || Some(Reader::open(&gpu, plan, limits, sender)));
        let usage_at_start = thread.call(timeout, |reader| match reader {
            Ok(reader) => reader.usage_at_start.clone(),
            Err(cause) => GpuUsage::Unknown(cause.clone()),
        });
        thread.repeat(INTERVAL, |reader| {
            if let Ok(reader) = reader {
                reader.sample(false);
            }
        });
        Self { thread, findings, timeout, usage_at_start }
    }

    /// Returns whether other processes were computing on the GPU at the start.
    pub fn usage(&self) -> GpuUsage {
        let unanswered = |_| GpuUsage::Unknown("the GPU's driver did not answer".to_owned());
        self.usage_at_start.clone().unwrap_or_else(unanswered)
    }

    pub fn finish(self) -> GpuHealth {
        let timeout = self.timeout + INTERVAL * CONFIRMING_SAMPLES;
        let answer = self.usage_at_start.and_then(|_| {
            self.thread.call(timeout, |reader| match reader {
                Ok(reader) => reader.finish(),
                Err(cause) => GpuHealth { untested: Some(cause.clone()), ..GpuHealth::default() },
            })
        });
        let mut health = answer.unwrap_or_else(|error| unanswered(error, self.timeout));
        health.findings.extend(self.findings.try_iter());
        health
    }
}

fn unanswered(error: RecvTimeoutError, timeout: Duration) -> GpuHealth {
    match error {
        RecvTimeoutError::Timeout => {
            let message =
                format!("the GPU's driver did not answer for {} s", timeout.as_secs_f64());
            let advice = "The GPU needs a reset (nvidia-smi --gpu-reset), or the node a reboot.";
            let finding = Finding::new(
                Severity::Error,
                Code::DeviceHung,
                Subject::default(),
                message,
                advice,
            );
            GpuHealth { findings: vec![finding], ..GpuHealth::default() }
        }
        RecvTimeoutError::Disconnected => GpuHealth {
            untested: Some("the reading of its sensors has crashed".to_owned()),
            ..GpuHealth::default()
        },
    }
}

struct Reader {
    sensor: Box<dyn Sensor>,
    facts: GpuFacts,
    limits: Limits,
    health: Health,
    clock: SampleClock,
    findings: Sender<Finding>,
    started: Instant,
    usage_at_start: GpuUsage,
    /// The check puts its own load on the GPU.
    is_loaded: bool,
    first_sample: Sample,
    is_last_sample_empty: bool,
    first_counters: Vec<ErrorCounter>,
    host_link: Option<PcieLink>,
    pcie: PcieSamples,
    /// Whose program has raised these is known only at the end.
    program_xids: BTreeSet<Xid>,
}

impl Reader {
    fn open(
        gpu: &Gpu,
        plan: Plan,
        limits: Limits,
        findings: Sender<Finding>,
    ) -> Result<Self, String> {
        let root = Sysroot::from_environment();
        let quantities =
            QUANTITIES.into_iter().chain(Quantity::THROTTLE_CAUSES.map(|(cause, _)| cause));
        let sensor = open_sensor(gpu, quantities.collect(), &root).inspect_err(|_| {
            if gpu.vendor == Vendor::Nvidia {
                for finding in diagnose_unopened(gpu).findings {
                    let _ = findings.send(finding);
                }
            }
        })?;
        Ok(Self::new(sensor, best_pcie_link(&root, gpu.at.pci), plan, limits, findings))
    }

    fn new(
        mut sensor: Box<dyn Sensor>,
        host_link: Option<PcieLink>,
        plan: Plan,
        limits: Limits,
        findings: Sender<Finding>,
    ) -> Self {
        let facts = sensor.facts();
        let usage_at_start = usage(&*sensor);
        let is_loaded = plan == Plan::LoadIfFree && usage_at_start == GpuUsage::Free;
        let mut reader = Self {
            health: Health::for_acceptance(facts.clone(), limits, is_loaded),
            clock: SampleClock::new(INTERVAL),
            started: Instant::now(),
            usage_at_start,
            is_loaded,
            first_sample: sensor.sample(false),
            is_last_sample_empty: false,
            first_counters: sensor.error_counters(),
            pcie: PcieSamples::default(),
            program_xids: BTreeSet::new(),
            sensor,
            facts,
            limits,
            findings,
            host_link,
        };
        reader.observe(reader.first_sample.clone());
        reader
    }

    fn sample(&mut self, is_last: bool) {
        let sample = self.sensor.sample(is_last);
        self.observe(sample);
    }

    fn observe(&mut self, sample: Sample) {
        let seconds = self.clock.advance(Instant::now());
        self.is_last_sample_empty = sample.is_empty();
        self.pcie.add(&sample, seconds);
        let (of_programs, xids): (Vec<_>, _) =
            self.sensor.xids().into_iter().partition(|&xid| Xid(xid).is_caused_by_program());
        self.program_xids.extend(of_programs.into_iter().map(Xid));
        let observation = Observation { seconds, sample, xids, ..Observation::default() };
        for finding in self.health.observe(&observation) {
            let _ = self.findings.send(self.for_acceptance(finding));
        }
    }

    fn finish(&mut self) -> GpuHealth {
        self.sample(true);
        for _ in 0..CONFIRMING_SAMPLES {
            let is_link_undecided = self.pcie_state().is_some_and(|it| self.pcie.is_undecided(it));
            if self.health.is_undecided() || is_link_undecided {
                thread::sleep(INTERVAL);
                self.sample(true);
            }
        }
        let seconds = self.started.elapsed().as_secs_f64();
        let growth =
            CounterGrowth::between(&self.first_counters, &self.sensor.error_counters(), seconds);
        let Diagnosis { mut findings, mut untested_checks } = self.sensor.diagnose();
        findings.extend(self.health.conclude().into_iter().map(|it| self.for_acceptance(it)));
        findings.extend(growth.findings);
        if !self.is_loaded && !growth.counts.is_empty() {
            if findings.iter().all(|finding| finding.code != Code::LinkErrors) {
                findings.extend(earlier_link_failures(&self.first_counters));
            }
            untested_checks.push(untested_growth());
        }
        let ras = RasState {
            power_limit_w: self.facts.power_limit_w,
            uncorrected_errors: self.first_sample.get(&EccUncorrected).map(|&count| count as u64),
            pcie: self.pcie_state(),
            ..self.sensor.ras_state()
        };
        findings.extend(self.program_xid_findings(ras.is_mig_enabled));
        let is_silent = self.first_sample.is_empty() || self.is_last_sample_empty;
        let untested = is_silent.then(|| "none of its sensors can be read".to_owned());
        GpuHealth {
            model: self.facts.model.clone(),
            ras,
            findings,
            error_counts: growth.counts,
            untested,
            untested_checks,
        }
    }

    fn pcie_state(&self) -> Option<PcieState> {
        self.pcie.state(&self.facts, self.host_link, &self.limits)
    }

    /// A job can live with a slowdown, but a node must not be accepted with one. Only the check's own
    /// load tests the cooling, though: another program's may be any load at all.
    fn for_acceptance(&self, finding: Finding) -> Finding {
        match finding.code {
            Code::ThermalSlowdown if !self.is_loaded => {
                let advice = "A job may be loading it. Once it is free, run the full rankwise check, which tests its cooling.";
                Finding { advice: advice.to_owned(), ..finding }
            }
            Code::ThermalSlowdown | Code::HardwareSlowdown => {
                Finding { severity: Severity::Error, ..finding }
            }
            _ => finding,
        }
    }

    /// A fault in one of the test's own kernels is the GPU's, whereas other programs have bugs.
    fn program_xid_findings(&self, is_mig_enabled: bool) -> Vec<Finding> {
        if self.program_xids.is_empty() {
            return Vec::new();
        }
        // Under MIG the Xids are the whole card's, and the processes are only one instance's.
        let was_alone = self.is_loaded && !is_mig_enabled && usage(&*self.sensor) == GpuUsage::Free;
        let finding = |xid: &Xid| {
            let finding = xid.finding(Subject::default());
            if was_alone {
                let advice = "No other program was on the GPU. Test it again, and report the node if this comes back.";
                Finding { advice: advice.to_owned(), ..finding }
            } else {
                let advice = "Another program may have been on the GPU, and this is usually that program's doing.";
                Finding { severity: Severity::Warning, advice: advice.to_owned(), ..finding }
            }
        };
        self.program_xids.iter().map(finding).collect()
    }
}

fn usage(sensor: &dyn Sensor) -> GpuUsage {
    let Some(processes) = sensor.processes() else {
        return GpuUsage::Unknown("the driver does not list the GPU's processes".to_owned());
    };
    let pids = processes.iter().map(|process| process.pid);
    let others: Vec<_> = pids.filter(|&pid| pid != std::process::id()).collect();
    if others.is_empty() { GpuUsage::Free } else { GpuUsage::InUse(others) }
}
