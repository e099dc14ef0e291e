//! Judges the ranks and GPUs in another tool's file, which comes with no findings of its own.

use itertools::Itertools;
use rankwise_model::bench::Better;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{Topology, ranges};
use rankwise_model::telemetry::{GpuSummary, Quantity};
use rankwise_placement::judge_recorded;
use rankwise_telemetry::Health;

use crate::statistics::Peers;
use crate::task::{HostData, TaskData, gpu_subject};

/// A busy GPU's clock is low if it stays under this fraction of the highest in the log.
const LOW_CLOCK: f64 = 0.6;

pub(super) fn judge(data: &TaskData) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, host) in &data.hosts {
        let sharing = shared_hardware_threads(host).into_iter().chain(shared_gpus(host));
        findings.extend(sharing.map(|finding| finding.on_host(name)));
    }
    let clocks = Peers::of(&data.gpus().filter_map(clock_under_load).collect_vec(), Better::Higher);
    for gpu in data.gpus() {
        findings.extend(Health::of_time_series(gpu_subject(gpu), &gpu.time_series));
        findings.extend(clocks.and_then(|peers| low_clock(gpu, &peers)));
    }
    findings
}

/// Finds threads that ran on the same hardware thread. The rule of `where` compares whole cores,
/// which needs the topology that hello_jobstep's output lacks.
fn shared_hardware_threads(host: &HostData) -> Option<Finding> {
    let threads = host.ranks.values().flat_map(|rank| {
        let (pinned, movable): (Vec<_>, Vec<_>) =
            rank.threads.iter().partition(|thread| thread.cpus.len() == 1);
        // A rank's threads that can migrate share a hardware thread only for a moment.
        let movable = movable.into_iter().unique_by(|thread| thread.hwt);
        pinned.into_iter().chain(movable).map(|thread| (thread.hwt, rank.rank))
    });
    let mut ranks_by_cpu = threads.into_group_map();
    ranks_by_cpu.retain(|_, ranks| ranks.len() > 1);
    if ranks_by_cpu.is_empty() {
        return None;
    }
    let ranks = Entity::Ranks(ranks_by_cpu.values().flatten().copied().sorted().dedup().collect());
    let cpus = ranges(ranks_by_cpu.into_keys().sorted());
    let message = format!("several threads ran on the same hardware thread (CPU {cpus})");
    let advice =
        "Give each thread its own core with srun -c, or start the program with rankwise bind.";
    Some(Finding::new(Severity::Warning, Code::SharedCore, ranks, message, advice))
}

fn shared_gpus(host: &HostData) -> Option<Finding> {
    // Ranks that see several GPUs may each choose another.
    let ranks = host.ranks.values().filter(|rank| rank.binding.gpus.len() == 1);
    let findings = judge_recorded(&Topology::default(), ranks);
    let mut finding = findings.into_iter().find(|finding| finding.code == Code::SharedGpu)?;
    finding.advice +=
        " On MI300A, GPUs in separate device cgroups can look the same in this output.";
    Some(finding)
}

/// Returns the highest clock of a GPU that was busy for most of the time.
fn clock_under_load(gpu: &GpuSummary) -> Option<f64> {
    let utilization = gpu.time_series.values.get(&Quantity::BusyPct)?.mean;
    let clock = gpu.time_series.values.get(&Quantity::ClockMhz)?.max;
    (utilization > 50.0).then_some(clock)
}

fn low_clock(gpu: &GpuSummary, peers: &Peers) -> Option<Finding> {
    let clock = clock_under_load(gpu)?;
    (clock < LOW_CLOCK * peers.best).then(|| {
        let message = format!(
            "under load its clock reached only {clock} MHz, and another GPU's reached {} MHz",
            peers.best
        );
        let advice = "Run nvidia-smi -q -d PERFORMANCE on that GPU to see what throttles it.";
        Finding::new(Severity::Warning, Code::LowClock, gpu_subject(gpu), message, advice)
    })
}
