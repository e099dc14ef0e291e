//! The summary that `watch` prints, and its table of GPUs, which `report` shows too.

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuSummary, MinMeanMax, TimeSeries, TreeSummary};

use crate::table::Table;
use crate::units::{duration, energy, memory};

const MAX_PROCESSES: usize = 3;
const MIN_SPARKLINE_SAMPLES: u64 = 4;

/// Writes a line for the rank's processes, and a row for each GPU.
pub fn watch_summary(
    processes: Option<&TreeSummary>,
    gpus: &[GpuSummary],
    with_sparklines: bool,
) -> String {
    let mut text = processes.map(processes_line).unwrap_or_default();
    text += &gpus_table(gpus).to_text();
    if with_sparklines {
        let long_enough =
            gpus.iter().filter(|gpu| gpu.time_series.samples >= MIN_SPARKLINE_SAMPLES);
        text += &Table::list(long_enough.map(sparklines)).to_text();
    }
    text
}

fn processes_line(tree: &TreeSummary) -> String {
    let values = &tree.time_series.values;
    let mut parts = vec![
        duration(tree.time_series.seconds),
        format!("{} of CPU time", duration(tree.cpu_seconds)),
    ];
    parts.extend(values.get(&CpuCores).map(|cores| format!("{:.1} cores busy", cores.mean)));
    if !tree.cpus.is_empty() {
        parts.push(format!("on CPUs {}", tree.cpus));
    }
    parts.extend(values.get(&Threads).map(|threads| counted(threads.max as usize, "thread")));
    parts.extend(values.get(&ResidentMib).map(|mib| format!("peak memory {}", memory(mib.max))));
    format!("{} rank {}: {}\n", tree.host, tree.rank, parts.join(", "))
}

/// Makes the table of GPUs. It keeps empty columns, whose dashes show what a GPU does not report.
pub(crate) fn gpus_table<'a>(gpus: impl IntoIterator<Item = &'a GpuSummary>) -> Table {
    let gpus = gpus.into_iter().collect_vec();
    let has_new_errors = gpus.iter().any(|gpu| !gpu.error_counts.is_empty());
    let mut table = Table::of(gpus)
        .text("gpu", |gpu| name_and_model(gpu))
        .number("watched", |gpu| duration(gpu.time_series.seconds))
        .number("utilization", |gpu| Some(format!("{:.0}%", value(gpu, BusyPct)?.mean)))
        .explain("the share of the time in which any kernel ran, however small")
        .number("sm/tensor/dram", |gpu| activity(gpu))
        .explain("how active the SMs, the tensor cores and the memory really were")
        .number("peak memory", |gpu| peak_memory(gpu))
        .number("mean/peak power", |gpu| {
            value(gpu, PowerW).map(|power| format!("{:.0}/{:.0} W", power.mean, power.max))
        })
        .number("energy", |gpu| gpu.energy_j.map(energy))
        .number("peak temp", |gpu| Some(format!("{:.0} C", value(gpu, TemperatureC)?.max)))
        .number("clock", |gpu| Some(format!("{:.0} MHz", value(gpu, ClockMhz)?.mean)))
        .text("throttled", |gpu| throttling(gpu));
    if has_new_errors {
        table = table.text("new errors", |gpu| new_errors(gpu));
    }
    table.text("used by", |gpu| process_list(gpu)).build()
}

fn value(gpu: &GpuSummary, quantity: Quantity) -> Option<&MinMeanMax> {
    gpu.time_series.values.get(&quantity)
}

fn name_and_model(GpuSummary { host, gpu, facts, .. }: &GpuSummary) -> String {
    // Another tool's log names no host.
    let name = if host.is_empty() { gpu.name.clone() } else { format!("{host}:{}", gpu.name) };
    [Some(&name), facts.model.as_ref()].into_iter().flatten().join(" ")
}

fn activity(gpu: &GpuSummary) -> Option<String> {
    let values = [SmActivePct, TensorActivePct, DramActivePct].map(|unit| value(gpu, unit));
    let means = values.map(|value| value.map_or("-".to_owned(), |it| format!("{:.0}", it.mean)));
    values.iter().any(Option::is_some).then(|| format!("{}%", means.join("/")))
}

fn peak_memory(gpu: &GpuSummary) -> Option<String> {
    let peak = value(gpu, MemoryUsedMib)?.max;
    Some(match gpu.facts.memory_mib {
        Some(total) => format!("{} ({:.0}%)", memory(peak), 100.0 * peak / total),
        None => memory(peak),
    })
}

/// Lists each cause of throttling with its duration. Returns `None` if the GPU does not report any.
fn throttling(gpu: &GpuSummary) -> Option<String> {
    if gpu.throttled_s.is_empty() {
        return None;
    }
    let mut causes = Vec::new();
    for (cause, name) in Quantity::THROTTLE_CAUSES {
        if let Some(&seconds) = gpu.throttled_s.get(&cause)
            && seconds > 0.0
        {
            causes.push(format!("{name} {}", duration(seconds)));
        }
    }
    Some(if causes.is_empty() { "no".to_owned() } else { causes.join(", ") })
}

fn new_errors(gpu: &GpuSummary) -> Option<String> {
    let mut counters = gpu.error_counts.iter().map(|(name, it)| format!("{name} +{}", it.new));
    (!gpu.error_counts.is_empty()).then(|| counters.join(", "))
}

fn process_list(gpu: &GpuSummary) -> String {
    let mut labels = Vec::new();
    for process in gpu.processes.iter().take(MAX_PROCESSES) {
        let program = process.program.as_deref().unwrap_or("?").replace(char::is_control, "?");
        labels.push(format!("{program}[{}]", process.pid));
    }
    if gpu.processes.len() > MAX_PROCESSES {
        labels.push(format!("+{}", gpu.processes.len() - MAX_PROCESSES));
    }
    labels.join(" ")
}

fn sparklines(GpuSummary { gpu, facts, time_series, .. }: &GpuSummary) -> [String; 4] {
    let labelled = |name: &str, quantity, limit| {
        sparkline(time_series, quantity, limit)
            .map(|line| format!("{name} {line}"))
            .unwrap_or_default()
    };
    [
        format!("gpu {}", gpu.name),
        labelled("utilization", BusyPct, Some(100.0)),
        labelled("power", PowerW, facts.power_limit_w),
        labelled("memory", MemoryUsedMib, facts.memory_mib),
    ]
}

/// Draws a quantity on a scale from 0 to `limit`, so that GPUs can be compared at a glance.
fn sparkline(series: &TimeSeries, quantity: Quantity, limit: Option<f64>) -> Option<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = limit.unwrap_or(series.values.get(&quantity)?.max);
    let bar = |part: &Option<MinMeanMax>| {
        part.map_or(' ', |part| BARS[((7.0 * part.mean / top).round() as usize).min(7)])
    };
    Some(series.trends.get(&quantity)?.iter().map(bar).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_is_scaled_to_the_limit_and_shows_gaps() {
        let series = TimeSeries {
            values: [(PowerW, MinMeanMax { min: 0.0, mean: 0.0, max: 720.0 })].into(),
            trends: [(
                PowerW,
                [Some(0.0), Some(300.0), None, Some(720.0)].map(|w| w.map(MinMeanMax::from)).into(),
            )]
            .into(),
            ..TimeSeries::default()
        };
        assert_eq!(sparkline(&series, PowerW, Some(700.0)).unwrap(), "▁▄ █");
    }
}
