//! Prints the states of a job's tasks.

use itertools::Itertools;
use jiff::tz::TimeZone;
use rankwise_analysis::{Masker, MetricValue, Params, Ranking};
use rankwise_exec::{FinishedAttempt, JobRun, JobStatus, note_on_written_files};
use rankwise_jobs::Job;
use rankwise_model::counted;
use rankwise_model::hardware::HostList;
use rankwise_model::job::{Failure, State, TaskStatus};
use rankwise_report::{Table, TaskRow, gpu_times_table, state_counts, tasks_csv, tasks_table};

use super::document::{Document, findings};
use crate::exit::Exit;
use crate::flags::run_argument;
use crate::output;

const MAX_ROWS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
    /// A table of at most [`MAX_ROWS`] tasks, with those first that need attention.
    ShortTable,
    /// A table of the first [`MAX_ROWS`] tasks.
    FirstRows,
    FullTable,
    /// The row of one task, with its nodes and its files.
    Details,
}

impl Format {
    pub fn of_flag(json: bool) -> Self {
        if json { Self::Json } else { Self::ShortTable }
    }
}

/// Prints `tasks`, which are all or some of those in `status`.
pub fn show(status: &JobStatus, tasks: &[TaskStatus], format: Format) -> anyhow::Result<()> {
    let JobRun { job, record } = status.run;
    let shown = match format {
        Format::Json => return output::print_json(&Document::new(status, tasks)),
        Format::Csv => {
            if let Some(warning) = &status.scheduler_warning {
                output::note(warning);
            }
            return output::print(&csv(status.run, tasks)?);
        }
        Format::ShortTable => most_urgent(tasks),
        Format::FirstRows => tasks.iter().take(MAX_ROWS).collect(),
        Format::FullTable | Format::Details => tasks.iter().collect(),
    };
    let run = run_argument(record.directory());
    let mut text = table(job, &shown);
    if tasks.len() > shown.len() {
        text += &format!(
            "... and {} more; see rankwise status {run} --all\n",
            tasks.len() - shown.len()
        );
    }
    if format == Format::Details {
        text.extend(tasks.iter().map(|task| details(status.run, task)));
    }
    text += &tool_results(status.run, tasks);
    if tasks.len() == status.tasks.len() {
        text.extend(best_so_far(status));
    }
    text += &format!("Tasks of the job \"{}\": {}.\n", job.name, state_counts(tasks));
    output::print(&format!("{text}Recorded in {}\n", record.directory().display()))?;
    for finding in findings(status, tasks) {
        output::note(finding);
    }
    output::notes(note_on_written_files(status.run).as_slice());
    Ok(())
}

fn most_urgent(tasks: &[TaskStatus]) -> Vec<&TaskStatus> {
    let by_urgency = |task: &&TaskStatus| {
        let state = task.outcome.state;
        (state == State::Pending, state == State::Succeeded, state == State::Cancelled, task.index)
    };
    tasks.iter().k_smallest_by_key(MAX_ROWS, by_urgency).sorted_by_key(|task| task.index).collect()
}

fn table(job: &Job, tasks: &[&TaskStatus]) -> String {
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
    tasks_table(tasks.iter().copied(), &parameters, &metrics, values)
}

/// Names the leading combination by the job's own metric. `report` says whether its lead is certain.
fn best_so_far(status: &JobStatus) -> Option<String> {
    let JobRun { job, record } = status.run;
    job.metrics.values().find_map(MetricValue::direction_of)?;
    let ranking = Ranking::of_job(job, &status.tasks)?;
    let best = ranking.best()?;
    let is_over = status.tasks.iter().all(|task| task.outcome.state.is_final());
    let (task, _) = best.best_task(ranking.better?);
    let files = if job.mentions("checkpoint") {
        record.checkpoint(task)
    } else {
        status.run.output_of(&record.attempt(task, status.tasks[task as usize].attempt()))
    };
    let line = format!(
        "Best{}: {}, with {} {} in {}. The files of task {task} are in {}",
        if is_over { "" } else { " so far" },
        best.name(),
        ranking.key,
        best.mean_and_stdev(),
        counted(best.values.len(), "task"),
        files.display()
    );
    Some(Table::list([[line]]).to_text())
}

fn details(run: &JobRun, task: &TaskStatus) -> String {
    let Some(latest) = &task.latest else { return String::new() };
    let folder = run.record.attempt(task.index, task.attempt());
    let started = latest
        .started
        .map(|at| at.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string());
    let checkpoint = run
        .job
        .mentions("checkpoint")
        .then(|| run.record.checkpoint(task.index).display().to_string());
    let lines = [
        ("Started:", started),
        ("Nodes:", Some(HostList(latest.hosts.clone()).to_string())),
        ("Output:", Some(run.output_of(&folder).display().to_string())),
        ("Checkpoint:", checkpoint),
        ("Log:", Some(folder.log().display().to_string())),
    ];
    Table::list(lines.into_iter().filter_map(|(label, text)| Some([label.to_owned(), text?])))
        .to_text()
}

fn csv<'a>(run: &JobRun, tasks: &'a [TaskStatus]) -> anyhow::Result<String> {
    let JobRun { job, record } = run;
    let row = |status: &'a TaskStatus| {
        let task = job.task(status.index);
        let folder = record.attempt(status.index, status.attempt());
        TaskRow {
            status,
            params: Params::of_task(&task),
            repeat: task.repeat,
            output: run.output_of(&folder),
            log: folder.log(),
        }
    };
    let parameters = job.parameter_names().collect_vec();
    let metrics = job.metrics.keys().map(String::as_str).collect_vec();
    Ok(tasks_csv(tasks.iter().map(row), &parameters, &metrics, &Masker::of_job(job, record))?)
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
    if tasks.iter().all(TaskStatus::is_done) { Exit::Success } else { Exit::Failure }
}
