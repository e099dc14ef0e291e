//! The test of one device, stage by stage.

use std::time::Duration;

use itertools::Itertools;
use rankwise_benchmarks::{Assignment, Settings, StressSettings};
use rankwise_model::bench::{Measurement, Role};
use rankwise_model::binding::MemoryPolicy;
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{CpuSet, DeviceId, DeviceInfo, Gpu, Topology};
use rankwise_placement::binding_near_gpu;
use rankwise_process::stop::Stop;
use rankwise_record::Recorder;
use rankwise_telemetry::{GpuUsage, Monitor};

use super::request::CheckRequest;
use crate::memory::host_memory;
use crate::worker::{WorkerRequest, gpu_of_device, measure_device};

/// The role of the measurement by which each metric is rated.
const RATED: [(CheckMetric, Role); 6] = [
    (CheckMetric::Bandwidth, Role::MemoryBandwidth),
    (CheckMetric::FmaF32, Role::FmaF32),
    (CheckMetric::FmaF64, Role::FmaF64),
    (CheckMetric::Download, Role::HostToDevice),
    (CheckMetric::Readback, Role::DeviceToHost),
    (CheckMetric::Burn, Role::Burn),
];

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

pub(super) struct DeviceTest {
    /// The device's entry among the node's GPUs, if it has one.
    pub gpu: Option<Gpu>,
    device: DeviceInfo,
    binding: (CpuSet, MemoryPolicy),
    monitor: Option<Monitor>,
    results: Vec<Measurement>,
    findings: Vec<Finding>,
}

impl DeviceTest {
    /// Prepares a test that drives the device from the nearest of `cpus`.
    pub(super) fn new(device: DeviceInfo, topology: &Topology, cpus: &CpuSet) -> Self {
        let near = device.pci.and_then(|pci| binding_near_gpu(topology, cpus, pci));
        Self {
            gpu: gpu_of_device(topology, &device),
            device,
            binding: near.unwrap_or((cpus.clone(), MemoryPolicy::default())),
            monitor: None,
            results: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Returns the device's PCI address if it has one, and else its id.
    pub(super) fn name(&self) -> String {
        let address = self.gpu.as_ref().map(|gpu| gpu.named("").to_string());
        address.or(self.device.pci.map(|pci| pci.to_string())).unwrap_or(self.device.id.to_string())
    }

    pub(super) fn start_monitor(&mut self, request: &CheckRequest) {
        self.monitor = self
            .gpu
            .clone()
            .map(|gpu| Monitor::start(gpu, request.limits, request.workers.timeout));
    }

    fn is_cpu(&self) -> bool {
        self.device.id == DeviceId::Cpu
    }

    /// Returns whether another process computes on the GPU. Such a GPU is not tested: the test would
    /// take that process's memory, and the process would spoil the rates.
    fn is_in_use(&self) -> bool {
        self.monitor.as_ref().is_some_and(|monitor| matches!(monitor.usage(), GpuUsage::InUse(_)))
    }

    pub(super) fn run(
        &mut self,
        stage: Stage,
        burn_time: Duration,
        request: &CheckRequest,
        stop: &Stop,
    ) {
        let has_hung = self.findings.iter().any(|finding| finding.code == Code::DeviceHung);
        if self.is_in_use() || has_hung {
            log::debug!("skipping '{stage}' on {}, which is in use or has hung", self.device.id);
            return;
        }
        let mut memory = request.memory;
        if self.is_cpu()
            && let Ok(available) = host_memory()
        {
            memory = Some(memory.unwrap_or(u64::MAX).min(available / 10 * 9));
        }
        let injection = request
            .injection
            .filter(|injection| injection.device.is_none_or(|id| id == self.device.id));
        let settings = Settings {
            quick: stage != Stage::Burn,
            passes: 9.try_into().ok(),
            wrong_values_listed: 1,
            stress: StressSettings { burn_time, memory, fault: injection.map(|it| it.fault) },
            ..Settings::default()
        };
        let mut recorder = Recorder::unrecorded(&|_| ());
        let assignment = Assignment {
            host: recorder.host.clone(),
            device: self.device.clone(),
            benchmarks: stage.benchmarks().iter().map(|&name| name.to_owned()).collect(),
            settings,
        };
        let binding = Some(self.binding.clone());
        let worker = WorkerRequest { assignment, binding, gpu: self.gpu.clone(), mpi: None };
        measure_device(worker, &request.workers, &mut recorder, stop, &|_, _| ());
        self.results.extend(recorder.run.results);
        self.findings.extend(recorder.run.findings);
    }

    pub(super) fn finish(mut self) -> Part {
        let incomplete = self.why_incomplete();
        let health = self.monitor.take().map(Monitor::finish).unwrap_or_default();
        let mut findings = health.findings;
        // A benchmark warns of the slowdowns for which the monitor fails the GPU.
        self.findings.retain(|own| findings.iter().all(|it| it.code != own.code));
        findings.append(&mut self.findings);
        let findings = findings.into_iter().map(for_part);
        let verified = |role| self.results.iter().find(|it| it.role == role && it.verified);
        let rating = |&(metric, role)| Some((metric, self.rating(role)?));
        Part {
            kind: if self.is_cpu() { PartKind::Cpu } else { PartKind::Gpu },
            name: self.name(),
            uuid: self.gpu.as_ref().and_then(|gpu| gpu.uuid.clone()),
            model: self.device.name.clone(),
            units: self.device.compute_units,
            ratings: RATED.iter().filter_map(rating).collect(),
            tested_memory: verified(Role::MemoryTest).map(|result| result.size.clone()),
            during_burn: verified(Role::Burn).and_then(|result| result.conditions.clone()),
            ras: health.ras,
            error_counts: health.error_counts,
            findings: findings.unique_by(|finding| (finding.code, finding.severity)).collect(),
            untested: incomplete.or(health.untested),
            untested_checks: health.untested_checks,
            ..Part::default()
        }
    }

    /// Returns the reason, if one of the benchmarks that this test asks for has no verified result.
    fn why_incomplete(&self) -> Option<String> {
        let stages = if self.is_cpu() { &Stage::OF_CPU[..] } else { &Stage::OF_GPU };
        let has_result = |name| self.results.iter().any(|it| it.benchmark == name && it.verified);
        let benchmarks = stages.iter().flat_map(|stage| stage.benchmarks());
        let missing = benchmarks.filter(|&&name| !has_result(name)).join(", ");
        if missing.is_empty() {
            None
        } else if self.is_in_use() {
            Some("another process is using it".to_owned())
        } else {
            Some(format!("these tests gave no result: {missing}"))
        }
    }

    fn rating(&self, role: Role) -> Option<Rating> {
        // The last result has the largest size.
        let result = self.results.iter().rfind(|result| result.role == role)?;
        let rate = result.rate.as_ref()?;
        let value = match role {
            // Any other work of the host slows a copy down, whereas a poor link has no fast pass.
            Role::HostToDevice | Role::DeviceToHost => {
                rate.passes.iter().copied().fold(rate.median, f64::max)
            }
            _ => rate.median,
        };
        let limit = if role == Role::Burn { None } else { result.limit };
        Some(Rating { value, metric: result.metric.clone(), limit })
    }
}

/// Adapts a finding to the part that holds it, which names the device already.
fn for_part(finding: Finding) -> Finding {
    let severity = match finding.code {
        // A lack of memory is no fault of the device.
        Code::DoesNotFit => Severity::Warning,
        _ => finding.severity,
    };
    let entities = finding.subject.entities().iter();
    let subject = entities.filter(|entity| !matches!(entity, Entity::Device(_))).cloned().collect();
    Finding { severity, subject, ..finding }
}
