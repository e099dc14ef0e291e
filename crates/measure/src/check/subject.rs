//! One device on its way through the tests.

use std::time::Duration;

use itertools::Itertools;
use rankwise_benchmarks::{Assignment, Settings, StressSettings};
use rankwise_model::bench::Measurement;
use rankwise_model::binding::MemoryPolicy;
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, DeviceId, DeviceInfo, Gpu, Topology, Vendor};
use rankwise_process::stop::Stop;
use rankwise_record::Recorder;
use rankwise_telemetry::Monitor;
use strum::VariantArray;

use super::CheckRequest;
use crate::device::measure_device;
use crate::memory::host_memory;
use crate::worker::WorkerRequest;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Stage {
    #[strum(to_string = "rates and memory")]
    Rates,
    Bus,
    Burn,
}

impl Stage {
    pub(super) const OF_GPU: [Self; 3] = [Self::Rates, Self::Bus, Self::Burn];
    pub(super) const OF_CPU: [Self; 2] = [Self::Rates, Self::Burn];

    fn benchmarks(self) -> &'static [&'static str] {
        match self {
            Self::Rates => &["stream", "flops", "pattern"],
            Self::Bus => &["bus"],
            Self::Burn => &["burn"],
        }
    }
}

pub(super) struct Subject {
    pub card: Option<Gpu>,
    device: DeviceInfo,
    place: (CpuSet, MemoryPolicy),
    monitor: Option<Monitor>,
    results: Vec<Measurement>,
    findings: Vec<Finding>,
}

impl Subject {
    /// It is driven from the nearest of `cpus`.
    pub(super) fn new(
        card: Option<Gpu>,
        device: DeviceInfo,
        topology: &Topology,
        cpus: &CpuSet,
    ) -> Self {
        let beside =
            device.pci.and_then(|pci| rankwise_placement::binding_near_gpu(topology, cpus, pci));
        let place = beside.unwrap_or((cpus.clone(), MemoryPolicy::default()));
        Self { card, device, place, monitor: None, results: Vec::new(), findings: Vec::new() }
    }

    pub(super) fn name(&self) -> String {
        let address = self.card.as_ref().map(|card| card.named("").to_string());
        address.or(self.device.pci.map(|pci| pci.to_string())).unwrap_or(self.device.id.to_string())
    }

    pub(super) fn start_monitor(&mut self, request: &CheckRequest) {
        self.monitor =
            self.card.clone().map(|card| Monitor::start(card, request.limits, request.timeout));
    }

    /// The test would take the memory that somebody's work needs, and that work would spoil the rates.
    fn is_in_use(&self) -> bool {
        self.monitor.as_ref().is_some_and(Monitor::was_in_use)
    }

    pub(super) fn go_through(
        &mut self,
        stage: Stage,
        burn_time: Duration,
        request: &CheckRequest,
        stop: &Stop,
    ) {
        if self.is_in_use() || self.findings.iter().any(|finding| finding.code == Code::DeviceHung)
        {
            return;
        }
        let of_job = (self.device.id == DeviceId::Cpu)
            .then(|| host_memory().ok())
            .flatten()
            .map(|bytes| bytes / 10 * 9);
        let mishap =
            request.mishap.filter(|(_, victim)| victim.is_none_or(|id| id == self.device.id));
        let settings = Settings {
            quick: stage != Stage::Burn,
            passes: 9.try_into().ok(),
            wrong_values_listed: 1,
            stress: StressSettings {
                burn_time,
                memory: of_job.into_iter().chain(request.memory).min(),
                fault: mishap.map(|(mishap, _)| mishap),
            },
            ..Settings::default()
        };
        let mut recorder = Recorder::unrecorded(&|_| ());
        let benchmarks = stage.benchmarks().iter().map(|&name| name.to_owned()).collect();
        let assignment = Assignment {
            host: recorder.host.clone(),
            device: self.device.clone(),
            benchmarks,
            settings,
        };
        let order = WorkerRequest {
            assignment,
            place: Some(self.place.clone()),
            gpu: self.card.clone(),
            record: None,
            peers: None,
        };
        measure_device(order, &request.workers, request.timeout, &mut recorder, stop, &|_, _| ());
        self.results.extend(recorder.run.results);
        self.findings.extend(recorder.run.findings);
    }

    pub(super) fn finish(mut self) -> Part {
        let (is_in_use, name, id) = (self.is_in_use(), self.name(), self.device.id.to_string());
        let (service, seen) = self.monitor.take().map(Monitor::finish).unwrap_or_default();
        // Only Intel's have no sensors that rankwise reads.
        let has_sensors = self.card.as_ref().is_some_and(|card| card.vendor != Vendor::Intel);
        let unsampled = seen
            .iter()
            .find(|finding| finding.code == Code::NotSampled && has_sensors)
            .map(|finding| finding.message.clone());
        let all = seen.into_iter().chain(std::mem::take(&mut self.findings));
        let findings = all
            .map(|finding| Finding {
                subject: finding.subject.to_string().trim_start_matches(&id).trim().into(),
                severity: severity(&finding),
                ..finding
            })
            .unique_by(|finding| (finding.code, finding.severity))
            .collect_vec();
        let right = |benchmark| {
            self.results.iter().find(|result| result.benchmark == benchmark && result.verified)
        };
        let stages =
            if self.device.id == DeviceId::Cpu { &Stage::OF_CPU[..] } else { &Stage::OF_GPU };
        let missing = stages
            .iter()
            .flat_map(|stage| stage.benchmarks())
            .filter(|&&name| right(name).is_none())
            .join(", ");
        let untested = if is_in_use {
            "another process is using it".to_owned()
        } else {
            format!("no result of {missing}")
        };
        Part {
            kind: if self.device.id == DeviceId::Cpu { PartKind::Cpu } else { PartKind::Gpu },
            name,
            uuid: self.card.as_ref().and_then(|card| card.uuid.clone()),
            model: self.device.name.clone(),
            units: self.device.compute_units,
            ratings: CheckMetric::VARIANTS
                .iter()
                .filter_map(|&gauge| Some((gauge, self.rating(gauge)?)))
                .collect(),
            tested_memory: right("pattern").map(|result| result.size.clone()),
            during_burn: right("burn").and_then(|result| result.conditions.clone()),
            service,
            findings,
            untested: (!missing.is_empty()).then_some(untested).or(unsampled),
        }
    }

    fn rating(&self, gauge: CheckMetric) -> Option<Rating> {
        let start = match gauge {
            CheckMetric::Bandwidth => "triad-f32",
            CheckMetric::FmaF32 => "fma-f32",
            CheckMetric::FmaF64 => "fma-f64",
            CheckMetric::Download => "download-pinned",
            CheckMetric::Readback => "readback-pinned",
            CheckMetric::Burn => "burn",
            CheckMetric::Hpl => return None,
        };
        // Sizes rise.
        let result = self.results.iter().rfind(|result| result.metric.starts_with(start))?;
        let rate = result.rate.as_ref()?;
        // Whatever else the host does slows a copy down, and a poor link has no fast pass.
        let best = rate.passes.iter().copied().fold(rate.median, f64::max);
        let value = if result.benchmark == "bus" { best } else { rate.median };
        Some(Rating {
            value,
            metric: result.metric.clone(),
            limit: result.limit.filter(|_| gauge != CheckMetric::Burn),
        })
    }
}

/// What a user's job can live with is a failure here, and a lack of memory is not the device's.
fn severity(finding: &Finding) -> Severity {
    match finding.code {
        Code::ThermalSlowdown | Code::HardwareSlowdown | Code::SlowLink => Severity::Error,
        Code::DoesNotFit => Severity::Warning,
        _ => finding.severity,
    }
}
