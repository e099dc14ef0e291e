//! Prints the states of a job's tasks.

use itertools::Itertools;
use rankwise_analysis::task_findings;
use rankwise_exec::{FinishedAttempt, JobRun, JobStatus};
use rankwise_jobs::Job;
use rankwise_model::job::{Failure, State, TaskStatus};
use rankwise_report::{gpu_times_table, state_counts, tasks_table};

use super::document::Document;
use crate::exit::Exit;
use crate::flags::run_argument;
use crate::output;

const MAX_ROWS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    /// A table of at most [`MAX_ROWS`] tasks, with those first that need attention.
    ShortTable,
    FullTable,
}

impl Format {
    pub fn of_flag(json: bool) -> Self {
        if json { Self::Json } else { Self::ShortTable }
    }
}

/// Prints `tasks`, which are all or some of those in `status`.
pub fn show(status: &JobStatus, tasks: &[TaskStatus], format: Format) -> anyhow::Result<()> {
    let rows = match format {
        Format::Json => return output::print_json(&Document::new(status, tasks)),
        Format::ShortTable => tasks.len().min(MAX_ROWS),
        Format::FullTable => tasks.len(),
    };
    let JobRun { job, record } = status.run;
    let run = run_argument(record.directory());
    let mut text = table(job, tasks, rows);
    if tasks.len() > rows {
        text += &format!("... and {} more; see rankwise status {run} --all\n", tasks.len() - rows);
    }
    text += &tool_results(status.run, tasks);
    text += &format!("Tasks of the job \"{}\": {}.\n", job.name, state_counts(tasks));
    output::print(&format!("{text}Recorded in {}\n", record.directory().display()))?;
    for finding in status.scheduler_warning.iter().chain(&task_findings(tasks)) {
        output::note(finding.clone().naming(&run));
    }
    Ok(())
}

fn table(job: &Job, tasks: &[TaskStatus], rows: usize) -> String {
    let by_urgency = |task: &&TaskStatus| {
        let state = task.outcome.state;
        (state == State::Pending, state == State::Succeeded, state == State::Cancelled, task.index)
    };
    let shown = tasks.iter().k_smallest_by_key(rows, by_urgency).sorted_by_key(|task| task.index);
    let parameters =
        job.parameter_names().chain((job.repeats() > 1).then_some("repeat")).collect_vec();
    let values = |status: &TaskStatus| {
        let task = job.task(status.index);
        let value = |name: &&str| match task.params.iter().find(|(own, _)| own == name) {
            Some((_, value)) => value.to_string(),
            None if *name == "repeat" => task.repeat.to_string(),
            None => String::new(),
        };
        parameters.iter().map(value).collect()
    };
    let metrics = job.metrics.keys().map(String::as_str).collect_vec();
    tasks_table(shown, &parameters, &metrics, values)
}

/// Returns all that the tool has found in a single task, or for several tasks where to look.
pub fn tool_results(run: &JobRun, tasks: &[TaskStatus]) -> String {
    let Some(result) = tasks.iter().find_map(|task| task.latest.as_ref()?.tool_result.as_ref())
    else {
        return String::new();
    };
    let [task] = tasks else {
        let run = run_argument(run.record.directory());
        return format!(
            "To see what {} found, run: rankwise status {run} --task INDEX\n",
            result.tool
        );
    };
    let reports = run.record.attempt(task.index, task.attempt()).reports();
    let times = gpu_times_table(&result.times);
    format!("{times}{}; the reports are in {}\n", result.summary, reports.display())
}

/// Returns one line on how an attempt has ended. A `failure` is named instead of the exit status.
pub fn describe_attempt(attempt: &FinishedAttempt, failure: Option<&Failure>) -> String {
    let outcome = match failure {
        Some(failure) => format!("{}: {failure}", attempt.outcome.state),
        None => attempt.outcome.to_string(),
    };
    let next = if attempt.is_continued { " It gets another attempt." } else { "" };
    format!(
        "Task {} {}.{next} Its log is {}",
        attempt.task,
        outcome.trim_end_matches('.'),
        attempt.folder.log().display()
    )
}

pub fn exit_of(tasks: &[TaskStatus]) -> Exit {
    if tasks.iter().all(|task| task.outcome.state == State::Succeeded) {
        Exit::Success
    } else {
        Exit::Failure
    }
}
