//! Prints what tasks have printed, for `status --log`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rankwise_exec::JobRun;
use rankwise_jobs::launcher::LauncherSetting;
use rankwise_model::job::TaskStatus;

use crate::exit::BadInput;
use crate::output;

const WHOLE_LOG: Range<u64> = 0..u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Selection {
    pub rank: Option<u32>,
    pub attempt: Option<u32>,
}

pub fn print(run: &JobRun, tasks: &[TaskStatus], selection: Selection) -> anyhow::Result<()> {
    check_selection(run, tasks, selection)?;
    let mut has_printed = false;
    for task in tasks {
        let folder = run.record.attempt(task.index, selection.attempt.unwrap_or(task.attempt()));
        let mut candidates = vec![folder.log()];
        if selection == Selection::default() {
            candidates.extend(fallback_logs(run, task, has_printed));
        }
        let Some(path) = candidates.into_iter().find(|path| path.exists()) else { continue };
        let mut parts = vec![WHOLE_LOG];
        if let Some(rank) = selection.rank {
            parts = match folder.log_parts_of(rank)? {
                Some(parts) => parts,
                None if rank_count(run, task) == Some(1) => {
                    Vec::from_iter((rank == 0).then_some(WHOLE_LOG))
                }
                None => anyhow::bail!(
                    "the record of task {} does not say which rank printed each line. Leave out --rank.",
                    task.index
                ),
            };
        }
        if tasks.len() > 1 {
            let gap = if has_printed { "\n" } else { "" };
            output::print(&format!("{gap}==> task {}, {} <==\n", task.index, task.outcome.state))?;
        }
        has_printed = true;
        match copy_to_stdout(&path, parts) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            copied => copied.with_context(|| path.display().to_string())?,
        }
    }
    if !has_printed {
        output::note("Nothing has been logged yet.");
    }
    Ok(())
}

/// Returns the task's number of ranks, or `None` for a command that starts its own ranks.
fn rank_count(run: &JobRun, task: &TaskStatus) -> Option<u32> {
    (run.job.launcher != LauncherSetting::None)
        .then(|| run.job.task(task.index).resources().rank_count())
}

fn check_selection(
    run: &JobRun,
    tasks: &[TaskStatus],
    selection: Selection,
) -> Result<(), BadInput> {
    if let Some(attempt) = selection.attempt
        && tasks.iter().all(|task| task.attempts < attempt)
    {
        return Err(BadInput(format!("no task has an attempt {attempt}")));
    }
    if let Some(rank) = selection.rank
        && tasks.iter().all(|task| rank_count(run, task).is_some_and(|ranks| ranks <= rank))
    {
        return Err(BadInput(format!("there is no rank {rank}; ranks count from 0")));
    }
    Ok(())
}

/// Returns the logs that say why a task has none of its own: the scheduler's, and once the setup's.
fn fallback_logs(run: &JobRun, task: &TaskStatus, has_printed: bool) -> Vec<PathBuf> {
    let scheduler_logs = task.job.iter().flat_map(|job| run.record.scheduler_logs(job));
    let setup_log = (!has_printed && task.outcome.state.is_final()).then(|| run.record.setup_log());
    scheduler_logs.chain(setup_log).collect()
}

fn copy_to_stdout(path: &Path, parts: Vec<Range<u64>>) -> io::Result<()> {
    let mut log = File::open(path)?;
    let mut stdout = io::stdout().lock();
    for Range { start, end } in parts {
        log.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&log).take(end - start), &mut stdout)?;
    }
    stdout.flush()
}
