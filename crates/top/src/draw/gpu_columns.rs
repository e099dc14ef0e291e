//! The columns that a GPU has, both beside a rank and on this node.

use itertools::Itertools;
use rankwise_model::live::GpuReading;
use rankwise_model::telemetry::Quantity;
use ratatui::text::Span;

use super::bars::{gauge, memory, memory_of_total};
use super::columns::{Column, Priority};
use super::style::{self, WARNING};

type GpuOf<R> = for<'r> fn(&'r R) -> Option<&'r GpuReading>;

/// The bars grow to `bar_width`. With `has_limits`, the memory and the power also name their limits.
pub(super) fn gpu_columns<'a, R: 'a>(
    gpu_of: GpuOf<R>,
    bar_width: usize,
    has_limits: bool,
) -> Vec<Column<'a, R>> {
    let utilization = move |row: &R, width| {
        let percent = gpu_of(row)?.busy_pct?;
        let share = percent / 100.0;
        Some(gauge(share, style::of_utilization(share), format!("{percent:3.0}%"), width))
    };
    let activity = move |row: &R| {
        let gpu = gpu_of(row)?;
        Some(format!("{:.0}/{:.0}%", gpu.sm_active_pct?, gpu.tensor_active_pct?))
    };
    let memory_width = if has_limits { 13 } else { 8 };
    let used_memory = move |row: &R, width| {
        let gpu = gpu_of(row)?;
        let used = gpu.memory_used_mib?;
        let figure = match gpu.memory_mib.filter(|_| has_limits) {
            Some(total) => memory_of_total(used, total),
            None => memory(used),
        };
        let share = gpu.memory_share().unwrap_or(0.0);
        Some(gauge(share, style::of_memory(share), format!("{figure:>memory_width$}"), width))
    };
    let power = move |row: &R| {
        let gpu = gpu_of(row)?;
        let limit = gpu.power_limit_w.filter(|_| has_limits).map(|watts| format!("/{watts:.0}"));
        let figure = Span::from(format!("{:.0}{} W", gpu.power_w?, limit.unwrap_or_default()));
        let is_capped = gpu.throttled_by.contains(&Quantity::PowerCap);
        Some(if is_capped { figure.style(WARNING) } else { figure })
    };
    let temperature = move |row: &R| Some(format!("{:.0} C", gpu_of(row)?.temperature_c?));
    let clock = move |row: &R| Some(format!("{:.0} MHz", gpu_of(row)?.clock_mhz?));
    let memory_widths = (memory_width, memory_width + 1 + bar_width);
    vec![
        Column::elastic("utilization", Priority::Essential, (11, 5 + bar_width), utilization),
        Column::number("sm/tensor", Priority::Low, activity),
        Column::elastic("GPU mem", Priority::High, memory_widths, used_memory),
        Column::number("power", Priority::Medium, power),
        Column::number("temp", Priority::Medium, temperature),
        Column::number("clock", Priority::Low, clock),
    ]
}

/// Says why a GPU is slowed down. Its power cap is normal under load, and only colours its power.
pub(super) fn throttling(gpu: &GpuReading) -> Option<Span<'static>> {
    let holds = |cause: &Quantity| *cause != Quantity::PowerCap && gpu.throttled_by.contains(cause);
    let causes = Quantity::THROTTLE_CAUSES.iter().filter(|(cause, _)| holds(cause));
    let names = causes.map(|(_, name)| name).join(", ");
    (!names.is_empty()).then(|| Span::styled(format!("throttled: {names}"), WARNING))
}
