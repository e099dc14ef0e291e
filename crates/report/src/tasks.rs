//! A job's tasks as a table.

use itertools::Itertools;
use rankwise_analysis::CodeVersions;
use rankwise_analysis::format::rate;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{GpuTime, State, TaskStatus};

use crate::plain_table;
use crate::table::printable;
use crate::watched::duration;

/// `values` gives a task's cell for each of `parameters`. Columns that would be empty are left out.
pub fn tasks_table<'a>(
    tasks: impl Iterator<Item = &'a TaskStatus>,
    parameters: &[&str],
    metrics: &[&str],
    values: impl Fn(&TaskStatus) -> Vec<String>,
) -> String {
    let cells = |task: &TaskStatus| {
        let latest = task.latest.as_deref();
        let metric = |name: &&str| Some(latest?.metrics.iter().find(|(own, _)| own == name)?.1);
        let facts = [
            Some(task.outcome.state.to_string()),
            latest.and_then(|latest| latest.seconds).map(time),
            task.job.clone(),
            (task.attempts > 1).then(|| task.attempts.to_string()),
        ];
        let rest = facts
            .into_iter()
            .chain(metrics.iter().map(|name| metric(name).map(number)))
            .chain([task.outcome.cause.as_ref().map(ToString::to_string)]);
        let all = [task.index.to_string()]
            .into_iter()
            .chain(values(task))
            .chain(rest.map(Option::unwrap_or_default));
        all.map(|cell| printable(&cell)).collect_vec()
    };
    let headings =
        [&["task"], parameters, &["state", "time", "job", "attempts"], metrics, &["note"]].concat();
    let rows = tasks.map(cells).collect_vec();
    let used = (0..headings.len())
        .filter(|&column| rows.iter().any(|row| !row[column].is_empty()))
        .collect_vec();
    let shown = |mut row: Vec<String>| {
        let cell = |&column: &usize| match std::mem::take(&mut row[column]) {
            empty if empty.is_empty() && column + 1 < headings.len() => "-".to_owned(),
            text => text,
        };
        used.iter().map(cell).collect()
    };
    let heading = headings.iter().map(|&name| name.to_owned()).collect();
    plain_table([heading].into_iter().chain(rows).map(shown), &[0])
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} us", rate(seconds * 1e6)),
        ..1.0 => format!("{} ms", rate(seconds * 1e3)),
        ..10.0 => format!("{} s", rate(seconds)),
        _ => duration(seconds),
    }
}

/// The longest kernels and copies; nothing if there are none.
pub fn gpu_times(times: &[GpuTime]) -> String {
    const ROWS: usize = 12;
    const LONGEST_NAME: usize = 100;
    let row = |GpuTime { name, calls, seconds }: &GpuTime| {
        let mut shown: String = printable(name).chars().take(LONGEST_NAME).collect();
        shown += if name.chars().count() > LONGEST_NAME { "..." } else { "" };
        vec![time(*seconds), calls.to_string(), time(seconds / *calls as f64), shown]
    };
    let heading = ["total", "calls", "each", "kernel or copy"].map(str::to_owned).into();
    let table =
        || plain_table([heading].into_iter().chain(times.iter().take(ROWS).map(row)), &[0, 1, 2]);
    if times.is_empty() { String::new() } else { table() }
}

/// Every digit that the program gave.
fn number(value: f64) -> String {
    if value == 0.0 || (1e-5..1e15).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

/// Such as "16 succeeded, 2 failed".
pub fn state_counts(tasks: &[TaskStatus]) -> String {
    let counts = tasks.iter().counts_by(|task| task.outcome.state).into_iter().sorted();
    counts.map(|(state, count)| format!("{count} {state}")).join(", ")
}

/// Returns a change of code between the tasks, one finding of each kind that tasks have with how
/// many have it, and every scratch directory that was kept.
pub fn task_findings(tasks: &[TaskStatus]) -> Vec<Finding> {
    let all = tasks.iter().flat_map(|task| {
        task.latest.iter().flat_map(|latest| &latest.findings).map(|finding| (task.index, finding))
    });
    let kind = |(_, finding): &(u32, &Finding)| {
        (
            finding.code.to_string(),
            (finding.code == Code::MissingMetric).then(|| finding.subject.clone()),
        )
    };
    let grouped = all.into_group_map_by(kind).into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(
        |(_, group)| {
            let ((index, first), others) =
                (group[0], group.iter().map(|&(index, _)| index).dedup().count() - 1);
            let others = if others > 0 { format!(" (and {others} more)") } else { String::new() };
            Finding {
                subject: format!("task {index}{others}, {}", first.subject).into(),
                ..first.clone()
            }
        },
    );
    let kept = tasks
        .iter()
        .flat_map(|task| task.kept_scratch.iter().map(move |scratch| (task, scratch)))
        .map(|(task, scratch)| {
            let is_needless = task.outcome.state == State::Succeeded && task.attempts == 1;
            let advice = if is_needless {
                "Its output is safe, so remove it."
            } else {
                "Fetch its output/ before the site wipes it, then remove it."
            };
            let message = format!(
                "its scratch directory was kept, as {}:{}",
                scratch.host,
                scratch.path.display()
            );
            Finding::new(
                Severity::Warning,
                Code::ScratchKept,
                format!("task {}", task.index),
                message,
                advice,
            )
        });
    CodeVersions::of(tasks).finding().into_iter().chain(grouped).chain(kept).collect()
}
