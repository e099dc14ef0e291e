//! The test of one device under load.

use std::time::Duration;

use itertools::Itertools;
use rankwise_benchmarks::{Assignment, Settings, StressSettings};
use rankwise_model::bench::{Measurement, Role};
use rankwise_model::binding::MemoryPolicy;
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating, Stage};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{CpuSet, DeviceId, DeviceInfo, Gpu, MemoryKind, Topology, Vendor};
use rankwise_placement::binding_near_gpu;
use rankwise_process::stop::Stop;
use rankwise_record::Recorder;
use rankwise_telemetry::{GpuUsage, Monitor};

use super::interconnect::LinkResults;
use super::request::CheckRequest;
use super::unloaded_gpu::add_health;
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

/// Returns the benchmarks that a stage runs on a single device.
fn benchmarks_of(stage: Stage) -> &'static [&'static str] {
    match stage {
        Stage::Rates => &["stream", "flops"],
        Stage::Memory => &["pattern"],
        Stage::Bus => &["bus"],
        Stage::Burn => &["burn"],
        Stage::Peer | Stage::AllReduce | Stage::Storage | Stage::Network => &[],
    }
}

/// The stages that one worker runs.
#[derive(Default)]
pub(super) struct Load<'a> {
    pub stages: &'a [Stage],
    pub burn_time: Duration,
    /// The most bytes that the pattern test may take.
    pub memory: Option<u64>,
}

pub(super) struct DeviceTest {
    /// The device's entry among the node's GPUs, if it has one.
    pub gpu: Option<Gpu>,
    pub device: DeviceInfo,
    /// The GPU's UUID, if CUDA lists it only to a process that is shown no other GPU.
    pub only_visible_as: Option<String>,
    pub binding: (CpuSet, MemoryPolicy),
    pub links: LinkResults,
    pub monitor: Option<Monitor>,
    /// The benchmarks that must have given a result for the test to be complete.
    requested: Vec<&'static str>,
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
            only_visible_as: None,
            binding: near.unwrap_or((cpus.clone(), MemoryPolicy::default())),
            links: LinkResults::default(),
            monitor: None,
            requested: Vec::new(),
            results: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Returns the device's PCI address if it has one, and else its id.
    pub(super) fn name(&self) -> String {
        let address = self.gpu.as_ref().map(|gpu| gpu.named("").to_string());
        address.or(self.device.pci.map(|pci| pci.to_string())).unwrap_or(self.device.id.to_string())
    }

    pub(super) fn shares_host_memory(&self) -> bool {
        self.device.memory_kind == MemoryKind::Host
    }

    pub(super) fn start_monitor(&mut self, request: &CheckRequest) {
        // rankwise reads no sensors of Intel's GPUs, so those can pass without them.
        let gpu = self.gpu.clone().filter(|gpu| gpu.vendor != Vendor::Intel);
        let start =
            if request.plan.stages.is_empty() { Monitor::start_passive } else { Monitor::start };
        self.monitor = gpu.map(|gpu| start(gpu, request.limits, request.workers.timeout));
    }

    /// Returns why the GPU must not be loaded. The test would take the memory of a process that
    /// computes on it, and that process would spoil the rates.
    pub(super) fn why_left_alone(&self) -> Option<String> {
        match self.monitor.as_ref()?.usage() {
            GpuUsage::Free => None,
            GpuUsage::InUse(_) => Some("another process is using it".to_owned()),
            GpuUsage::Unknown(reason) => {
                Some(format!("it is unknown whether another process is using it: {reason}"))
            }
        }
    }

    pub(super) fn can_be_loaded(&self) -> bool {
        let has_hung = self.findings.iter().any(|finding| finding.code == Code::DeviceHung);
        !has_hung && self.why_left_alone().is_none()
    }

    pub(super) fn has_failed(&self) -> bool {
        let own = self.findings.iter().cloned().map(for_part);
        own.chain(self.links.findings.clone()).any(|finding| finding.severity == Severity::Error)
    }

    pub(super) fn run(&mut self, load: &Load, request: &CheckRequest, stop: &Stop) {
        let benchmarks = load.stages.iter().flat_map(|&stage| benchmarks_of(stage)).collect_vec();
        self.requested.extend(benchmarks.iter().copied());
        if !self.can_be_loaded() {
            log::debug!("skipping {benchmarks:?} on {}, which is in use or has hung", self.name());
            return;
        }
        let own_id = self.only_visible_as.is_none().then_some(self.device.id);
        let injection = request.injection.filter(|it| it.device.is_none() || it.device == own_id);
        let settings = Settings {
            // The full burn needs matrices that are large enough to draw all the power.
            quick: !(request.is_full() && load.stages.contains(&Stage::Burn)),
            passes: 9.try_into().ok(),
            wrong_values_listed: 1,
            stress: StressSettings {
                burn_time: load.burn_time,
                memory: load.memory,
                fault: injection.map(|it| it.fault),
            },
            ..Settings::default()
        };
        let mut recorder = Recorder::unrecorded(&|_| ());
        let assignment = Assignment {
            host: recorder.host.clone(),
            device: self.device.clone(),
            benchmarks: benchmarks.into_iter().map(|&name| name.to_owned()).collect(),
            settings,
        };
        let binding = Some(self.binding.clone());
        let worker = WorkerRequest { assignment, binding, gpu: self.gpu.clone(), mpi: None };
        let config = match &self.only_visible_as {
            Some(uuid) => &request.workers.showing_only(uuid),
            None => &request.workers,
        };
        measure_device(worker, config, &mut recorder, stop, &|_, _| ());
        self.results.extend(recorder.run.results);
        self.findings.extend(recorder.run.findings);
    }

    pub(super) fn finish(self) -> Part {
        let verified = |role| self.results.iter().find(|it| it.role == role && it.verified);
        let rating = |&(metric, role)| Some((metric, self.rating(role)?));
        let is_cpu = self.device.id == DeviceId::Cpu;
        let core_wait = |&(metric, role)| Some((metric, self.rated_result(role)?.core_wait?));
        let mut part = Part {
            kind: if is_cpu { PartKind::Cpu } else { PartKind::Gpu },
            name: self.name(),
            uuid: self.gpu.as_ref().and_then(|gpu| gpu.uuid.clone()),
            model: self.device.name.clone(),
            units: self.device.compute_units,
            ratings: RATED.iter().filter_map(rating).collect(),
            tested_memory: verified(Role::MemoryTest).map(|result| result.size.clone()),
            has_inline_ecc: self.device.memory_kind == MemoryKind::WithInlineEcc,
            during_burn: verified(Role::Burn).and_then(|result| result.conditions.clone()),
            untested: self.why_incomplete(),
            ..Part::default()
        };
        if is_cpu {
            part.core_waits = RATED.iter().filter_map(core_wait).collect();
        }
        if let Some(monitor) = self.monitor {
            add_health(&mut part, monitor.finish());
        }
        // A benchmark only warns of the slowdowns for which the monitor fails the GPU.
        let mut findings = self.findings;
        findings.retain(|own| part.findings.iter().all(|it| it.code != own.code));
        let findings = findings.into_iter().map(for_part);
        part.findings.extend(findings.unique_by(|finding| (finding.code, finding.severity)));
        self.links.add_to(&mut part);
        part
    }

    /// Returns the reason, if the device was left alone or a requested benchmark has no verified result.
    fn why_incomplete(&self) -> Option<String> {
        let has_result = |name| self.results.iter().any(|it| it.benchmark == name && it.verified);
        let missing = self.requested.iter().filter(|&&name| !has_result(name)).join(", ");
        self.why_left_alone().or_else(|| {
            (!missing.is_empty()).then(|| format!("these tests gave no result: {missing}"))
        })
    }

    /// Returns the last result with this role, which has the largest size.
    fn rated_result(&self, role: Role) -> Option<&Measurement> {
        self.results.iter().rfind(|result| result.role == role)
    }

    fn rating(&self, role: Role) -> Option<Rating> {
        let result = self.rated_result(role)?;
        let rate = result.rate.as_ref()?;
        let value = match role {
            // Any other work of the host slows a copy down, whereas a poor link has no fast pass.
            Role::HostToDevice | Role::DeviceToHost => rate.highest(),
            _ => rate.median,
        };
        let limit = if role == Role::Burn { None } else { result.limit };
        Some(Rating { value, metric: result.metric.clone(), limit })
    }
}

/// Adapts a worker's finding to the part that holds it, which names the device already.
pub(super) fn for_part(finding: Finding) -> Finding {
    let severity = match finding.code {
        // A lack of memory is no fault of the device.
        Code::DoesNotFit => Severity::Warning,
        _ => finding.severity,
    };
    let entities = finding.subject.entities().iter();
    let subject = entities.filter(|entity| !matches!(entity, Entity::Device(_))).cloned().collect();
    Finding { severity, subject, ..finding }
}
