//! The arguments that choose a recorded run.

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_exec::{JobRun, unfinished_jobs};
use rankwise_jobs::shell;
use rankwise_record::{
    DEFAULT_FOLDER, JobRecord, RunFilter, exact_name, find_run, is_run, runs_in,
};

use crate::exit::BadInput;
use crate::output;

#[derive(clap::Args)]
pub struct RunFlags {
    /// A run's directory, or its name under ./rankwise-runs [default: the latest job there]
    ///
    /// A directory with several runs stands for its latest. DIR/run.json names the one in DIR itself.
    #[arg(value_name = "RUN")]
    run: Option<PathBuf>,

    /// Use the latest job in this directory, which run or submit got as --run-dir
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

impl RunFlags {
    /// Opens the job that is named, or else the latest. It prints a note if the latest has finished
    /// and another has not.
    pub fn record(&self) -> anyhow::Result<JobRecord> {
        let record = self.open()?;
        self.note_other_jobs(record.directory());
        Ok(record)
    }

    /// Names the unfinished jobs, if no run was named and the `latest` has finished.
    pub fn note_other_jobs(&self, latest: &Path) {
        if self.run.is_none() {
            note_jobs_still_going(self.folder(), latest);
        }
    }

    /// Opens the job for a command that stops it or waits for it. If no job is named, and the
    /// latest has finished while another has not, either could be meant, so it refuses to guess.
    pub fn record_to_follow(&self) -> anyhow::Result<JobRecord> {
        let record = self.open()?;
        if self.run.is_none()
            && let Some(others) = describe_unfinished(self.folder(), record.directory())
        {
            let latest = quoted_name(record.directory());
            let message = format!(
                "the latest job, {latest}, has finished, but {others}. Name the run that you \
                 mean."
            );
            return Err(BadInput(message).into());
        }
        Ok(record)
    }

    /// Returns the directory of the run that is named, or else of the latest, whether it is a job or not.
    pub fn directory(&self) -> anyhow::Result<PathBuf> {
        let name = self.run.as_deref();
        choose_run(name, self.run_dir.as_deref(), is_run)?.ok_or_else(|| {
            BadInput(format!(
                "{} holds no run. Pass the directory that rankwise run, submit or watch printed.",
                name.unwrap_or(self.folder()).display()
            ))
            .into()
        })
    }

    fn folder(&self) -> &Path {
        self.run_dir.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER))
    }

    fn open(&self) -> anyhow::Result<JobRecord> {
        let name = self.run.as_deref();
        let Some(directory) = choose_run(name, self.run_dir.as_deref(), JobRecord::is_in)? else {
            return Err(BadInput(format!(
                "{} holds no job. Pass the directory that rankwise run or rankwise submit printed.",
                name.unwrap_or(self.folder()).display()
            ))
            .into());
        };
        JobRecord::open(&directory).map_err(|error| {
            BadInput(format!("{error}. To use another run, name its directory.")).into()
        })
    }
}

/// Returns the indices that `--task` chooses, which without it are all.
pub fn task_range(run: &JobRun, task: Option<usize>) -> Result<Range<usize>, BadInput> {
    let count = run.job.task_count() as usize;
    match task {
        Some(index) if index >= count => {
            let last = count - 1;
            Err(BadInput(format!("there is no task {index}; the job has the tasks 0 to {last}")))
        }
        Some(index) => Ok(index..index + 1),
        None => Ok(0..count),
    }
}

/// Returns the directory of the run that `name` stands for, or without a name, of the latest run.
pub fn choose_run(
    name: Option<&Path>,
    run_dir: Option<&Path>,
    is_wanted: RunFilter,
) -> anyhow::Result<Option<PathBuf>> {
    let default = Path::new(DEFAULT_FOLDER);
    let paths = match (name, run_dir) {
        (None, _) => vec![run_dir.unwrap_or(default).to_owned()],
        (Some(name), None) => vec![name.to_owned(), default.join(name)],
        (Some(name), Some(run_dir)) => vec![run_dir.join(name), name.to_owned()],
    };
    for path in paths {
        if let Some(found) = find_run(&path, is_wanted)? {
            if let Some(first) = found.first {
                output::note(format_args!(
                    "{} holds several runs. This is the latest, {}. To use the first run, pass {} \
                     as the argument.",
                    path.display(),
                    found.directory.display(),
                    first.display()
                ));
            }
            return Ok(Some(found.directory));
        }
    }
    Ok(None)
}

/// Names the unfinished jobs in `folder`, for a command that has taken the `latest` run because
/// none was named.
pub fn note_jobs_still_going(folder: &Path, latest: &Path) {
    if let Some(others) = describe_unfinished(folder, latest) {
        output::note(format_args!("This is the latest run, but {others}."));
    }
}

/// Describes the unfinished jobs in `folder`. Returns `None` if there are none, or if `latest` is
/// one.
fn describe_unfinished(folder: &Path, latest: &Path) -> Option<String> {
    let latest = std::path::absolute(latest).ok()?;
    let directories = runs_in(folder, JobRecord::is_in).ok()?;
    let records = directories.iter().filter_map(|run| JobRecord::open(run).ok()).collect_vec();
    let (latest, others): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| record.directory() == latest);
    let unfinished = unfinished_jobs(others);
    if unfinished.is_empty() || !unfinished_jobs(latest).is_empty() {
        return None;
    }
    let describe =
        |run: &JobRun| format!("{} ({})", run.job.name, quoted_name(run.record.directory()));
    let verb = if unfinished.len() == 1 { "is" } else { "are" };
    Some(format!(
        "{} {verb} still running or pending",
        unfinished.iter().map(describe).join(" and ")
    ))
}

/// Returns what the user can type to name exactly this run.
fn quoted_name(directory: &Path) -> String {
    let name = exact_name(directory);
    let here = std::env::current_dir().unwrap_or_default();
    let relative = name.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty());
    shell::quote(&relative.unwrap_or(&name).to_string_lossy()).into_owned()
}
