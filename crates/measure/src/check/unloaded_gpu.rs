//! A GPU that this process does not load. What its driver reports may still fail it.

use rankwise_model::check::Part;
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::hardware::{Gpu, Vendor};
use rankwise_telemetry::{GpuHealth, Monitor};

use super::request::CheckRequest;

/// The reason why a GPU is not loaded.
pub(super) enum Reason {
    /// The check is passive, or is a quick one that leaves another job's GPU alone.
    NotWanted,
    NotAllocated,
    /// Its device file cannot be opened, although no job's cgroup hides it.
    Inaccessible,
    TestedByAnotherRank,
    /// The PCI bus shows that it is lost, for this reason.
    Lost(&'static str),
    /// CUDA works but does not list it, or has failed with this error.
    MissingFromCuda(String),
    /// The CUDA library that this process has found cannot serve the node, for this reason.
    WrongCuda(String),
    /// No interface lists it, and none has failed.
    NotListed,
    DriverHung,
}

pub(super) struct UnloadedGpu {
    name: String,
    gpu: Option<Gpu>,
    reason: Reason,
    pub monitor: Option<Monitor>,
}

impl UnloadedGpu {
    pub(super) fn new(gpu: &Gpu, reason: Reason) -> Self {
        Self { gpu: Some(gpu.clone()), ..Self::named(gpu.named("").to_string(), reason) }
    }

    pub(super) fn named(name: String, reason: Reason) -> Self {
        Self { name, gpu: None, reason, monitor: None }
    }

    pub(super) fn start_monitor(&mut self, request: &CheckRequest) {
        use Reason::{MissingFromCuda, NotListed, NotWanted, WrongCuda};
        if let (Some(gpu), NotWanted | MissingFromCuda(_) | WrongCuda(_) | NotListed) =
            (&self.gpu, &self.reason)
            && gpu.vendor != Vendor::Intel
        {
            self.monitor =
                Some(Monitor::start_passive(gpu.clone(), request.limits, request.workers.timeout));
        }
    }

    pub(super) fn finish(self) -> Part {
        let mut part = Part { name: self.name, ..Part::default() };
        if let Some(gpu) = self.gpu {
            part.uuid = gpu.uuid;
            part.model = gpu.model.unwrap_or_default();
        }
        let health = self.monitor.map(Monitor::finish);
        let is_in_mig_mode = health.as_ref().is_some_and(|health| health.ras.is_mig_enabled);
        let mut leave_untested = |reason: &str| part.untested = Some(reason.to_owned());
        match self.reason {
            Reason::NotWanted if health.is_some() => {}
            Reason::NotWanted => leave_untested("rankwise cannot read the state of Intel's GPUs"),
            Reason::NotAllocated => leave_untested(Part::NOT_ALLOCATED),
            Reason::Inaccessible => leave_untested("its device file cannot be opened"),
            Reason::WrongCuda(cause) => leave_untested(&cause),
            // The other rank's result replaces this one, unless that rank dies.
            Reason::TestedByAnotherRank => {
                leave_untested("the rank that was to test it recorded no result");
            }
            Reason::MissingFromCuda(_) | Reason::NotListed if is_in_mig_mode => {
                leave_untested("it is in MIG mode, and CUDA lists no instance of it");
            }
            Reason::NotListed => leave_untested("neither CUDA nor OpenCL lists it"),
            Reason::Lost(cause) => part.findings.push(lost(cause)),
            Reason::MissingFromCuda(cause) => part.findings.push(lost(&cause)),
            Reason::DriverHung => part.findings.push(hung_driver()),
        }
        if let Some(health) = health {
            add_health(&mut part, health);
        }
        part
    }
}

/// Adds what a GPU's monitor has seen to the GPU's other results.
pub(super) fn add_health(part: &mut Part, health: GpuHealth) {
    if part.model.is_empty() {
        part.model = health.model.unwrap_or_default();
    }
    part.ras = health.ras;
    part.error_counts = health.error_counts;
    part.findings.extend(health.findings);
    part.untested = part.untested.take().or(health.untested);
    part.untested_checks.extend(health.untested_checks);
}

fn lost(cause: &str) -> Finding {
    let advice = "Look for errors in dmesg and in nvidia-smi or amd-smi, and reboot the node.";
    Finding::new(Severity::Error, Code::LostGpu, Subject::default(), cause, advice)
}

fn hung_driver() -> Finding {
    let message = "the GPU driver did not list its devices within the timeout";
    Finding::new(Severity::Error, Code::DeviceHung, Subject::default(), message, "Reboot the node.")
}
