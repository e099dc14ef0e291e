//! The summary of a watch.

use bytesize::ByteSize;
use itertools::Itertools;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuSummary, MinMeanMax, TimeSeries, TreeSummary};

use crate::table::{Sheet, plain_table, printable};

const HEADINGS: [&str; 11] = [
    "gpu",
    "watched",
    "busy",
    "sm/tensor/dram",
    "peak memory",
    "power/peak",
    "energy",
    "peak temp",
    "clock",
    "throttled",
    "used by",
];

/// A line for the processes and a row for each GPU. A dash is a value that the GPU does not give.
pub fn watch_summary(
    tree: Option<&TreeSummary>,
    gpus: &[GpuSummary],
    with_sparklines: bool,
) -> String {
    let mut text = tree.map(tree_line).unwrap_or_default();
    if !gpus.is_empty() {
        text += &gpus_sheet(gpus).plain();
    }
    let long_enough =
        gpus.iter().filter(|gpu| with_sparklines && gpu.course.samples > 3).collect_vec();
    if !long_enough.is_empty() {
        text += &plain_table(long_enough.into_iter().map(sparklines), &[]);
    }
    text
}

pub(crate) fn gpus_sheet<'a>(gpus: impl IntoIterator<Item = &'a GpuSummary>) -> Sheet {
    Sheet {
        headings: HEADINGS.map(String::from).into(),
        numeric: (0..HEADINGS.len()).map(|column| (1..=8).contains(&column)).collect(),
        rows: gpus.into_iter().map(|gpu| cells(gpu).map(|cell| printable(&cell)).into()).collect(),
    }
}

/// Another tool's log names no host.
pub(crate) fn gpu_name(GpuSummary { host, gpu, .. }: &GpuSummary) -> String {
    format!("{host} GPU {}", gpu.name).trim_start().to_owned()
}

fn tree_line(TreeSummary { host, rank, cpus, cpu_seconds, course }: &TreeSummary) -> String {
    let peak = |quantity| Some(course.values.get(&quantity)?.max);
    let parts = [
        Some(duration(course.seconds)),
        Some(format!("{} of CPU time", duration(*cpu_seconds))),
        course.values.get(&CpuCores).map(|cores| format!("{:.1} cores busy", cores.mean)),
        (!cpus.is_empty()).then(|| format!("on CPUs {cpus}")),
        peak(Threads)
            .map(|threads| format!("{threads} thread{}", if threads == 1.0 { "" } else { "s" })),
        peak(ResidentMib).map(|mib| format!("peak memory {}", size(mib))),
    ];
    format!("{host} rank {rank}: {}\n", parts.into_iter().flatten().join(", "))
}

fn cells(summary: &GpuSummary) -> [String; HEADINGS.len()] {
    let GpuSummary { gpu, facts, course, .. } = summary;
    let cell = |quantity, text: &dyn Fn(&MinMeanMax) -> String| {
        course.values.get(&quantity).map_or("-".to_owned(), text)
    };
    let mean = |quantity| cell(quantity, &|value| format!("{:.0}", value.mean));
    let units = [SmActivePct, TensorActivePct, DramActivePct];
    let activity = if units.iter().any(|unit| course.values.contains_key(unit)) {
        format!("{}%", units.map(mean).join("/"))
    } else {
        "-".to_owned()
    };
    let causes = Quantity::THROTTLE_CAUSES.iter().filter_map(|(cause, words)| {
        summary
            .throttled_s
            .get(cause)
            .filter(|&&seconds| seconds > 0.0)
            .map(|&seconds| format!("{words} {}", duration(seconds)))
    });
    let users = summary.processes.iter().map(|user| {
        format!(
            "{}[{}]",
            user.program.as_deref().unwrap_or("?").replace(char::is_control, "?"),
            user.pid
        )
    });
    let more = summary
        .processes
        .len()
        .checked_sub(3)
        .filter(|&more| more > 0)
        .map(|more| format!("+{more}"));
    let or = |text: String, other: &str| if text.is_empty() { other.to_owned() } else { text };
    [
        format!("{}:{} {}", summary.host, gpu.name, facts.model.as_deref().unwrap_or_default())
            .trim_start_matches(':')
            .to_owned(),
        duration(course.seconds),
        cell(BusyPct, &|busy| format!("{:.0}%", busy.mean)),
        activity,
        cell(MemoryUsedMib, &|used| {
            size(used.max)
                + &facts
                    .memory_mib
                    .map(|all| format!(" ({:.0}%)", 100.0 * used.max / all))
                    .unwrap_or_default()
        }),
        cell(PowerW, &|power| format!("{:.0}/{:.0} W", power.mean, power.max)),
        summary.energy_j.map_or("-".to_owned(), energy),
        cell(TemperatureC, &|degrees| format!("{:.0} C", degrees.max)),
        cell(ClockMhz, &|clock| format!("{:.0} MHz", clock.mean)),
        or(
            causes.format(", ").to_string(),
            if summary.throttled_s.is_empty() { "-" } else { "no" },
        ),
        or(users.take(3).chain(more).join(" "), "-"),
    ]
}

fn sparklines(GpuSummary { gpu, facts, course, .. }: &GpuSummary) -> Vec<String> {
    let lines = [
        ("busy", BusyPct, Some(100.0)),
        ("power", PowerW, facts.power_limit_w),
        ("memory", MemoryUsedMib, facts.memory_mib),
    ];
    let lines = lines.map(|(name, quantity, full)| {
        sparkline(course, quantity, full).map(|line| format!("{name} {line}"))
    });
    [format!("gpu {}", gpu.name)].into_iter().chain(lines.map(Option::unwrap_or_default)).collect()
}

/// From nothing to `full`, so that GPUs compare at a glance.
fn sparkline(course: &TimeSeries, quantity: Quantity, full: Option<f64>) -> Option<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let full = full.or(Some(course.values.get(&quantity)?.max))?;
    let bar = |part: &Option<MinMeanMax>| {
        part.map_or(' ', |part| BARS[((7.0 * part.mean / full).round() as usize).min(7)])
    };
    Some(course.trends.get(&quantity)?.iter().map(bar).collect())
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..200.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

fn energy(joules: f64) -> String {
    match joules {
        ..1e3 => format!("{joules:.0} J"),
        ..3.6e5 => format!("{:.1} kJ", joules / 1e3),
        _ => format!("{:.2} kWh", joules / 3.6e6),
    }
}

fn size(mib: f64) -> String {
    ByteSize((mib * f64::from(1 << 20)) as u64).display().iec().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_is_scaled_to_the_limit_and_shows_gaps() {
        let course = TimeSeries {
            values: [(PowerW, MinMeanMax { min: 0.0, mean: 0.0, max: 720.0 })].into(),
            trends: [(
                PowerW,
                [Some(0.0), Some(300.0), None, Some(720.0)].map(|w| w.map(MinMeanMax::from)).into(),
            )]
            .into(),
            ..TimeSeries::default()
        };
        assert_eq!(sparkline(&course, PowerW, Some(700.0)).unwrap(), "▁▄ █");
    }
}
