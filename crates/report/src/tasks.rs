//! The tasks of a job, and the GPU times that a profiler found in one.

use itertools::Itertools;
use rankwise_model::job::{GpuTime, TaskStatus};
use rankwise_model::shortened;
use rankwise_stacks::rounded_duration;

use crate::table::Table;
use crate::units::precise_duration;

const MAX_GPU_TIMES: usize = 12;
const MAX_KERNEL_NAME: usize = 100;
/// The finding under the table has the whole message.
const MAX_FAILURE: usize = 120;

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
        .text("time", |(task, _)| match task.progress() {
            Some(progress) => Some(rounded_duration(progress.elapsed_seconds)),
            None => task.latest.as_ref()?.seconds.map(precise_duration),
        })
        .text("last output", |(task, _)| {
            let age = task.progress()?.output_age_seconds;
            Some(age.map_or("none yet".to_owned(), |age| format!("{} ago", rounded_duration(age))))
        })
        .text("job", |(task, _)| task.job.clone())
        .text("attempts", |(task, _)| (task.attempts > 1).then(|| task.attempts.to_string()));
    for name in metrics {
        table = table.text(name, |(task, _)| metric(task, name));
    }
    table = table.note("note", |(task, _)| task_note(task));
    table.build().without_empty_columns().to_text()
}

/// Says that a task hangs, or why it has failed or waits.
pub fn task_note(task: &TaskStatus) -> Option<String> {
    if let Some(seconds) = task.progress().and_then(|progress| progress.hung_seconds) {
        return Some(format!("hangs, with no progress for {}", rounded_duration(seconds)));
    }
    let failure = task.failure().map(|failure| shortened(&failure.to_string(), MAX_FAILURE));
    failure.or_else(|| task.outcome.cause.as_ref().map(ToString::to_string))
}

/// Writes a task's metric with the digits that the program has chosen to print. A float that was
/// printed whole, or that a formula has computed, is rounded.
fn metric(task: &TaskStatus, wanted: &str) -> Option<String> {
    const DIGITS_OF_WHOLE_FLOAT: usize = 15;
    let mut value = task.metric(wanted)?;
    let digits =
        format!("{value:e}").chars().take_while(|&c| c != 'e').filter(char::is_ascii_digit).count();
    if digits >= DIGITS_OF_WHOLE_FLOAT && value.fract() != 0.0 {
        value = format!("{value:.6e}").parse().ok()?;
    }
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
        .text("kernel or copy", |time| shortened(&time.name, MAX_KERNEL_NAME))
        .build()
        .to_text()
}
