//! Chooses the tasks that a report shows in detail.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::Path;

use itertools::Itertools;
use rankwise_analysis::{Analysis, Diagnosis, TaskData, TaskRef, TaskSummary};
use rankwise_model::finding::Severity;

const MAX_TASKS: usize = 6;
/// The search for tasks that have recorded anything reads no more than this many.
const MAX_CANDIDATES: usize = 64;

pub(crate) struct NotableTask<'a> {
    /// Its name among the tasks of all runs, which is empty if there is no other.
    pub title: String,
    pub index: Option<u32>,
    pub diagnosis: &'a Diagnosis,
    pub data: Cow<'a, TaskData>,
}

/// `read_task` reads a task's folder again, if the analysis has not kept its data.
pub(crate) fn notable_tasks<'a>(
    analysis: &'a Analysis,
    read_task: impl Fn(&Path) -> TaskData,
) -> Vec<NotableTask<'a>> {
    let tasks = candidates(analysis).take(MAX_CANDIDATES).filter_map(|position| {
        let run = &analysis.runs[position.run];
        let task = &run.tasks[position.task];
        let data = match &task.data {
            Some(data) => Cow::Borrowed(&**data),
            None => Cow::Owned(read_task(task.folder.as_ref()?)),
        };
        let title = analysis.task_title(run, task);
        let has_details = !data.hosts.is_empty() || !task.diagnosis.ranks.is_empty();
        has_details.then_some(NotableTask {
            title,
            index: task.index,
            diagnosis: &task.diagnosis,
            data,
        })
    });
    tasks.take(MAX_TASKS).collect()
}

/// Lists each run's best task, the suspects, the tasks with warnings, and the largest task of each
/// run that has no best.
fn candidates(analysis: &Analysis) -> impl Iterator<Item = TaskRef> {
    let mut best_tasks = Vec::new();
    let mut with_warnings = Vec::new();
    let mut largest = Vec::new();
    for (position, run) in analysis.runs.iter().enumerate() {
        let task_ref = |(task, _)| TaskRef { run: position, task };
        let mut tasks = run.tasks.iter().enumerate();
        // A launch that is no task of a job is always notable.
        let notable = tasks.clone().filter(|(_, task)| has_warning(task) || task.index.is_none());
        with_warnings
            .extend(notable.unique_by(|(_, task)| (&task.params, task.launch)).map(task_ref));
        if let Some(best) = analysis.sweep_of(run).and_then(|sweep| sweep.best.as_ref()) {
            best_tasks
                .extend(tasks.find(|(_, it)| it.index == Some(best.task.index)).map(task_ref));
        } else {
            let size = |task: &TaskSummary| (task.has_failed(), Reverse(task.ranks));
            largest.extend(tasks.min_by_key(|(_, task)| size(task)).map(task_ref));
        }
    }
    let params = |at: &TaskRef| (at.run, &analysis.runs[at.run].tasks[at.task].params);
    let suspect_params = analysis.suspects.iter().take(MAX_TASKS).map(params).collect_vec();
    let others = with_warnings.into_iter().chain(largest);
    let others = others.filter(move |task| !suspect_params.contains(&params(task)));
    // The first is shown unfolded, and the largest task has the most to show.
    let suspects = analysis.suspects.iter().copied().take(MAX_TASKS);
    let suspects = suspects.sorted_by_key(|at| Reverse(analysis.runs[at.run].tasks[at.task].ranks));
    best_tasks.into_iter().chain(suspects).chain(others).unique()
}

fn has_warning(task: &TaskSummary) -> bool {
    task.findings.iter().any(|finding| finding.severity > Severity::Info)
}
