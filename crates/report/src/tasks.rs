//! The tasks of a job, and the GPU times that a profiler found in one.

use itertools::Itertools;
use rankwise_model::job::{GpuTime, TaskStatus};

use crate::table::Table;
use crate::units::precise_duration;

const MAX_GPU_TIMES: usize = 12;
const MAX_KERNEL_NAME: usize = 100;

/// Lists the tasks. `values` returns a task's value for each of `parameters`.
pub fn tasks_table<'a>(
    tasks: impl Iterator<Item = &'a TaskStatus>,
    parameters: &[&str],
    metrics: &[&str],
    values: impl Fn(&TaskStatus) -> Vec<String>,
) -> String {
    let mut table = Table::of(tasks.map(|task| (task, values(task))))
        .number("task", |(task, _)| task.index.to_string());
    for (position, name) in parameters.iter().enumerate() {
        table = table.text(name, |(_, values)| values[position].clone());
    }
    table = table
        .text("state", |(task, _)| task.outcome.state.to_string())
        .text("time", |(task, _)| task.latest.as_ref()?.seconds.map(precise_duration))
        .text("job", |(task, _)| task.job.clone())
        .text("attempts", |(task, _)| (task.attempts > 1).then(|| task.attempts.to_string()));
    for name in metrics {
        table = table.text(name, |(task, _)| metric(task, name));
    }
    table = table.note("note", |(task, _)| task.outcome.cause.as_ref().map(ToString::to_string));
    table.build().without_empty_columns().to_text()
}

/// Writes a task's metric with every digit that the program printed.
fn metric(task: &TaskStatus, wanted: &str) -> Option<String> {
    let &(_, value) = task.latest.as_ref()?.metrics.iter().find(|(name, _)| name == wanted)?;
    let is_moderate = value == 0.0 || (1e-5..1e15).contains(&value.abs());
    Some(if is_moderate { value.to_string() } else { format!("{value:e}") })
}

/// Counts the tasks by state, as in "16 succeeded, 2 failed".
pub fn state_counts(tasks: &[TaskStatus]) -> String {
    let counts = tasks.iter().counts_by(|task| task.outcome.state).into_iter().sorted();
    counts.map(|(state, count)| format!("{count} {state}")).join(", ")
}

/// Lists the first kernels and copies in `times`, which has the longest first.
pub fn gpu_times_table(times: &[GpuTime]) -> String {
    Table::of(times.iter().take(MAX_GPU_TIMES))
        .number("total", |time| precise_duration(time.seconds))
        .number("calls", |time| time.calls.to_string())
        .number("per call", |time| precise_duration(time.seconds / time.calls as f64))
        .text("kernel or copy", |time| match time.name.char_indices().nth(MAX_KERNEL_NAME) {
            Some((end, _)) => format!("{}...", &time.name[..end]),
            None => time.name.clone(),
        })
        .build()
        .to_text()
}
