//! The table of runs, which `list` and `clean` print.

use itertools::Itertools;
use rankwise_analysis::format::{bytes, hours, rate};
use rankwise_analysis::load::{BestResult, Overview};
use rankwise_model::job::Hours;
use rankwise_model::shortened;

use crate::table::Table;

const MAX_NAME_CHARS: usize = 32;
const MAX_PARAMETER_CHARS: usize = 60;

pub struct RunLine<'a> {
    /// What names exactly this run on the command line.
    pub argument: String,
    pub name: Option<&'a str>,
    pub age_seconds: Option<f64>,
    /// The run, unless it cannot be read.
    pub overview: Option<&'a Overview>,
    pub is_uncertain: bool,
    pub bytes: Option<u64>,
}

pub fn runs_table(lines: &[RunLine]) -> String {
    Table::of(lines)
        .text("name", |line| line.name.map(|name| shortened(name, MAX_NAME_CHARS)))
        .text("run", |line| line.argument.clone())
        .number("age", |line| line.age_seconds.map(age))
        .text("state", |line| state(line))
        .number("size", |line| line.bytes.map(|count| bytes(count as f64)))
        .number("cost", |line| cost(line.overview?.cost))
        .keep_if(true)
        .text("best result", |line| line.overview?.best.as_ref().map(best))
        .keep_if(true)
        .build()
        .without_empty_columns()
        .to_text()
}

fn age(seconds: f64) -> String {
    let (unit, length) = match seconds {
        ..120.0 => ("s", 1.0),
        ..7200.0 => ("min", 60.0),
        ..172_800.0 => ("h", 3600.0),
        _ => ("d", 86_400.0),
    };
    format!("{} {unit}", (seconds / length) as u64)
}

fn state(line: &RunLine) -> String {
    match line.overview {
        None => "unreadable".to_owned(),
        Some(_) if line.is_uncertain => "unknown".to_owned(),
        Some(overview) if overview.tasks.values().sum::<usize>() == 1 => {
            overview.state().to_string()
        }
        Some(overview) => {
            overview.tasks.iter().map(|(state, count)| format!("{count} {state}")).join(", ")
        }
    }
}

/// GPUs are the scarce resource of a run that has any.
fn cost(Hours { core_hours, gpu_hours, .. }: Hours) -> Option<String> {
    if gpu_hours > 0.0 {
        Some(format!("{} GPU-h", hours(gpu_hours)))
    } else {
        (core_hours > 0.0).then(|| format!("{} core-h", hours(core_hours)))
    }
}

fn best(BestResult { params, metric, value, unit }: &BestResult) -> String {
    let result = format!("{metric} {} {unit}", rate(*value));
    if params.0.is_empty() {
        return result;
    }
    format!("{} at {}", result.trim_end(), shortened(&params.to_string(), MAX_PARAMETER_CHARS))
}
