//! How a run stands, for people.

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use rankwise_analysis::task_findings;
use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::job::{State, TaskStatus};
use rankwise_report::{gpu_times_table, state_counts, tasks_table};

use super::document::Document;
use crate::exit::Exit;
use crate::output;

const MOST_ROWS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    /// Of a long list, the tasks that need a look.
    Brief,
    Whole,
}

impl Format {
    pub fn of_flag(json: bool) -> Self {
        if json { Self::Json } else { Self::Brief }
    }
}

pub fn show(survey: &JobStatus, tasks: &[TaskStatus], format: Format) -> anyhow::Result<()> {
    if format == Format::Json {
        return output::print_json(&Document::new(survey, tasks));
    }
    let (job, most) =
        (&survey.run.job, if format == Format::Whole { usize::MAX } else { MOST_ROWS });
    let by_urgency = |task: &&TaskStatus| {
        let state = task.outcome.state;
        (state == State::Pending, state == State::Succeeded, state == State::Cancelled, task.index)
    };
    let shown = tasks
        .iter()
        .k_smallest_by_key(most.min(tasks.len()), by_urgency)
        .sorted_by_key(|task| task.index);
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
    let mut text = tasks_table(
        shown,
        &parameters,
        &job.metrics.keys().map(String::as_str).collect_vec(),
        values,
    );
    if tasks.len() > most {
        text += &format!("... and {} more, which status --all shows\n", tasks.len() - most);
    }
    text += &inspections(survey.run, tasks);
    output::print(&format!(
        "{text}{}: {}, in {}\n",
        job.name,
        state_counts(tasks),
        survey.run.record.directory().display()
    ))?;
    survey.findings.iter().chain(&task_findings(tasks)).for_each(output::note);
    Ok(())
}

/// Of a single task all that its tool found, and of a sweep only where to look.
pub fn inspections(run: &JobRun, tasks: &[TaskStatus]) -> String {
    let inspected =
        tasks.iter().filter_map(|task| Some((task, task.latest.as_ref()?.tool_result.as_ref()?)));
    match (tasks.len(), inspected.collect_vec().as_slice()) {
        (_, []) => String::new(),
        (1, [(task, tool_result)]) => {
            let reports = run.record.attempt(task.index, task.attempt()).reports();
            format!(
                "{}{}; the reports are in {}\n",
                gpu_times_table(&tool_result.times),
                tool_result.summary,
                reports.display()
            )
        }
        (_, [(_, first), ..]) => format!("status --task INDEX shows what {} found\n", first.tool),
    }
}

pub fn exit_of(tasks: &[TaskStatus]) -> Exit {
    if tasks.iter().all(|task| task.outcome.state == State::Succeeded) {
        Exit::Success
    } else {
        Exit::Failure
    }
}

/// It draws only on a terminal.
pub fn progress_bar(tasks: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>3} [{bar:24}] {pos}/{len} {wide_msg}")
        .expect("it is valid");
    let bar = ProgressBar::new(tasks as u64).with_style(style.progress_chars("=> "));
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_secs(1));
    }
    bar
}

/// Shows a run that is waited for, and says once if the scheduler does not answer.
pub fn follower(bar: &ProgressBar) -> impl FnMut(&JobStatus) {
    let mut has_warned = false;
    move |survey| {
        bar.set_position(
            survey.tasks.iter().filter(|task| task.outcome.state.is_final()).count() as u64
        );
        bar.set_message(state_counts(&survey.tasks));
        if !std::mem::replace(&mut has_warned, !survey.findings.is_empty()) {
            bar.suspend(|| survey.findings.iter().for_each(output::note));
        }
    }
}
