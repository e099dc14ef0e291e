//! What runs have cost, and what to request next time.

use itertools::Itertools;
use rankwise_analysis::Params;
use rankwise_analysis::cost::{Cost, CostReport, NextRequest, PointCost, Reduction};
use rankwise_analysis::format::{bytes, duration, hours, whole_percent};
use rankwise_model::job::Hours;

use crate::table::Table;

const MIB: f64 = (1 << 20) as f64;

/// Makes the table of all tasks together. It has no rows if none has started.
pub(crate) fn cost_table(cost: &Cost) -> Table {
    let has_gpus = cost.used.gpu_hours > 0.0;
    let cells = |Hours { node_hours, core_hours, gpu_hours }| {
        [Some(node_hours), Some(core_hours), has_gpus.then_some(gpu_hours)].map(|it| it.map(hours))
    };
    let unless_zero = |part: Hours| (part.node_hours > 0.0).then(|| cells(part));
    let with_share = |amount: Option<f64>, share: Option<f64>| {
        Some(format!("({}) {}", whole_percent(share?), hours(amount?)))
    };
    let idle = [
        None,
        with_share(cost.idle.core_hours, cost.idle.core_share),
        with_share(cost.idle.gpu_hours, cost.idle.gpu_share),
    ];
    let rows = [
        ("requested", cost.requested.and_then(unless_zero)),
        (if cost.is_lower_bound { "used, at least" } else { "used" }, unless_zero(cost.used)),
        ("of that, idle", idle.iter().any(Option::is_some).then_some(idle)),
        ("lost to restarts", unless_zero(cost.lost_to_restarts)),
        ("in unsuccessful tasks", unless_zero(cost.unsuccessful)),
    ];
    Table::of(rows.into_iter().filter_map(|(name, cells)| Some((name, cells?))))
        .text("cost", |(name, _)| (*name).to_owned())
        .explain(
            "used is all that the attempts held, and requested is the same up to their time limits",
        )
        .number("node-hours", |(_, cells)| cells[0].clone())
        .number("core-hours", |(_, cells)| cells[1].clone())
        .number("GPU-hours", |(_, cells)| cells[2].clone())
        .build()
        .without_empty_columns()
}

/// Makes the table of a study's points. It has no rows for a single point, which the total is.
pub(crate) fn point_costs_table(points: &[PointCost], shown: impl Fn(&Params) -> Params) -> Table {
    let has_several_runs = !points.iter().map(|point| &point.run).all_equal();
    let has_gpus = points.iter().any(|point| point.cost.used.gpu_hours > 0.0);
    let mut table = Table::of(if points.len() > 1 { points } else { &[] })
        .text("run", |point| has_several_runs.then(|| point.run.clone()));
    for name in points.iter().flat_map(|point| &point.params.0).map(|(name, _)| name).unique() {
        table = table.text(name, |point| shown(&point.params).get(name).map(str::to_owned));
    }
    table
        .number("tasks", |point| point.tasks.to_string())
        .number("node-hours", |point| hours(point.cost.used.node_hours))
        .number("core-hours", |point| hours(point.cost.used.core_hours))
        .number("GPU-hours", |point| has_gpus.then(|| hours(point.cost.used.gpu_hours)))
        .number("cores idle", |point| point.cost.idle.core_share.map(whole_percent))
        .number("GPUs idle", |point| point.cost.idle.gpu_share.map(whole_percent))
        .build()
        .without_empty_columns()
}

/// Returns a sentence for each request that could be much smaller.
pub(crate) fn next_request_advice(report: &CostReport) -> Vec<String> {
    let NextRequest { time_s, memory_mib, cores_per_rank, is_for_script } = report.next_request;
    let advise = |key: &str, option: &str, evidence: String| {
        let request = if is_for_script { format!("#SBATCH {option}") } else { key.to_owned() };
        format!("Next time, request {request}: {evidence}.")
    };
    let time = time_s.map(|Reduction { had, peak, advised }| {
        let (hours, minutes) = (advised / 3600, advised / 60 % 60);
        let with_units = [(hours, 'h'), (minutes, 'm')].into_iter().filter(|&(count, _)| count > 0);
        let with_units = with_units.map(|(count, unit)| format!("{count}{unit}")).join("");
        advise(
            &format!("time = \"{with_units}\""),
            &format!("--time={hours}:{minutes:02}:00"),
            format!("no task took more than {} of its {}", duration(peak), duration(had as f64)),
        )
    });
    let memory = memory_mib.map(|Reduction { had, peak, advised }| {
        let size = if advised % 1024 == 0 {
            format!("{}G", advised / 1024)
        } else {
            format!("{advised}M")
        };
        advise(
            &format!("memory = \"{size}\""),
            &format!("--mem={size} as the only option for memory"),
            format!(
                "no node used more than {} of its {}",
                bytes(peak * MIB),
                bytes(had as f64 * MIB)
            ),
        )
    });
    let cores = cores_per_rank.map(|Reduction { had, peak, advised }| {
        advise(
            &format!("cores-per-rank = {advised}"),
            &format!("--cpus-per-task={advised}"),
            format!("no rank kept more than {peak:.1} of its {had} cores busy"),
        )
    });
    [time, memory, cores].into_iter().flatten().collect()
}
