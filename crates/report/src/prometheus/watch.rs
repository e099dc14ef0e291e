//! The metrics of what a node's GPUs and ranks are doing.

use itertools::Itertools;
use rankwise_model::finding::Severity;
use rankwise_model::live::{GpuReading, NodeReading};
use rankwise_model::telemetry::Quantity;

use super::exposition::{Exposition, Metric};

const BYTES_PER_MIB: f64 = (1 << 20) as f64;

const SAMPLED: Metric = Metric {
    name: "rankwise_watch_sample_timestamp_seconds",
    help: "When the oldest of these values was sampled.",
};
const FINDINGS: Metric = Metric {
    name: "rankwise_watch_findings",
    help: "The number of errors and warnings with this code so far.",
};
const GPU_INFO: Metric = Metric { name: "rankwise_watch_gpu_info", help: "The GPU's model." };
const UTILIZATION: Metric = Metric {
    name: "rankwise_watch_gpu_utilization_ratio",
    help: "The share of the time in which some kernel ran.",
};
const SM_ACTIVE: Metric = Metric {
    name: "rankwise_watch_gpu_sm_active_ratio",
    help: "The share of the multiprocessors that had work.",
};
const TENSOR_ACTIVE: Metric = Metric {
    name: "rankwise_watch_gpu_tensor_active_ratio",
    help: "How active the tensor cores were.",
};
const MEMORY_USED: Metric = Metric {
    name: "rankwise_watch_gpu_memory_used_bytes",
    help: "The GPU's memory that is in use.",
};
const MEMORY_SIZE: Metric = Metric {
    name: "rankwise_watch_gpu_memory_size_bytes",
    help: "The GPU's memory that programs can use.",
};
const POWER: Metric = Metric { name: "rankwise_watch_gpu_power_watts", help: "The GPU's power." };
const POWER_LIMIT: Metric =
    Metric { name: "rankwise_watch_gpu_power_limit_watts", help: "The GPU's power limit." };
const TEMPERATURE: Metric =
    Metric { name: "rankwise_watch_gpu_temperature_celsius", help: "The GPU's temperature." };
const CLOCK: Metric = Metric {
    name: "rankwise_watch_gpu_clock_hertz",
    help: "The clock of the GPU's multiprocessors.",
};
const THROTTLED: Metric = Metric {
    name: "rankwise_watch_gpu_throttled",
    help: "1 for each cause that throttles the GPU now.",
};
const CPU: Metric = Metric {
    name: "rankwise_watch_rank_cpu_cores",
    help: "The number of cores that the rank's processes keep busy.",
};
const RESIDENT: Metric = Metric {
    name: "rankwise_watch_rank_resident_memory_bytes",
    help: "The resident memory of the rank's processes.",
};

/// Writes a node's reading. The name of the `watch` keeps its series apart from those in the files
/// of other jobs on the node.
pub fn watch_metrics(reading: &NodeReading, host: &str, watch: &str) -> String {
    let mut metrics = Exposition::new(&[("host", host), ("watch", watch)]);
    let sampled = reading.at.as_duration().as_secs_f64() - reading.sample_age_seconds;
    metrics.add(SAMPLED, &[], sampled.round());
    for gpu in &reading.gpus {
        add_gpu(&mut metrics, gpu);
    }
    for rank in reading.ranks.iter().filter(|rank| !rank.is_silent) {
        let number = rank.rank.to_string();
        metrics.add(CPU, &[("rank", &number)], rank.cpu_cores);
        metrics.add(RESIDENT, &[("rank", &number)], rank.resident_mib.map(|it| it * BYTES_PER_MIB));
    }
    let serious = reading.findings.iter().filter(|it| it.severity > Severity::Info);
    for ((code, severity), count) in
        serious.counts_by(|it| (it.code, it.severity)).into_iter().sorted()
    {
        let [code, severity] = [code.to_string(), severity.to_string()];
        metrics.add(FINDINGS, &[("code", &code), ("severity", &severity)], count as f64);
    }
    metrics.to_string()
}

fn add_gpu(metrics: &mut Exposition, gpu: &GpuReading) {
    let labels = [("gpu", gpu.number.as_str()), ("uuid", &gpu.identity)];
    let model = gpu.model.as_deref().unwrap_or_default();
    metrics.add(GPU_INFO, &[&labels[..], &[("model", model)]].concat(), 1.0);
    let ratio = |percent: Option<f64>| percent.map(|percent| percent / 100.0);
    let bytes = |mib: Option<f64>| mib.map(|mib| mib * BYTES_PER_MIB);
    for (metric, value) in [
        (UTILIZATION, ratio(gpu.busy_pct)),
        (SM_ACTIVE, ratio(gpu.sm_active_pct)),
        (TENSOR_ACTIVE, ratio(gpu.tensor_active_pct)),
        (MEMORY_USED, bytes(gpu.memory_used_mib)),
        (MEMORY_SIZE, bytes(gpu.memory_mib)),
        (POWER, gpu.power_w),
        (POWER_LIMIT, gpu.power_limit_w),
        (TEMPERATURE, gpu.temperature_c),
        (CLOCK, gpu.clock_mhz.map(|mhz| mhz * 1e6)),
    ] {
        metrics.add(metric, &labels, value);
    }
    for (cause, name) in Quantity::THROTTLE_CAUSES {
        if gpu.throttled_by.contains(&cause) {
            metrics.add(THROTTLED, &[&labels[..], &[("cause", name)]].concat(), 1.0);
        }
    }
}
