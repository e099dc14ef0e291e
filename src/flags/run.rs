//! Which recorded run is meant.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_exec::{JobRun, unfinished_jobs};
use rankwise_jobs::shell;
use rankwise_record::{DEFAULT_FOLDER, JobRecord, RunFilter, exact_name, find_run, runs_in};

use crate::exit::BadInput;
use crate::output;

#[derive(clap::Args)]
pub struct RunFlags {
    /// A run's directory, or its name under ./rankwise-runs [default: the latest job there]
    ///
    /// A directory with several runs stands for its latest. DIR/run.json names the one in DIR itself.
    #[arg(value_name = "RUN")]
    run: Option<PathBuf>,

    /// The same as run and submit were given: the latest job in this directory
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

impl RunFlags {
    /// The job that is named, or else the latest. It says so if that is over and another is going.
    pub fn record(&self) -> anyhow::Result<JobRecord> {
        let record = self.open()?;
        if self.run.is_none() {
            note_jobs_still_going(self.folder(), record.directory());
        }
        Ok(record)
    }

    /// For a command that stops a job or waits for it. Where no job is named, the latest is over
    /// and another is still going, either could be meant, so it refuses to guess.
    pub fn record_to_follow(&self) -> anyhow::Result<JobRecord> {
        let record = self.open()?;
        if self.run.is_none()
            && let Some(others) = others_still_going(self.folder(), record.directory())
        {
            let latest = quoted_name(record.directory());
            let problem = format!("the latest job, {latest}, is over, but {others}");
            return Err(BadInput(format!("{problem}; name the run that you mean")).into());
        }
        Ok(record)
    }

    fn folder(&self) -> &Path {
        self.run_dir.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER))
    }

    fn open(&self) -> anyhow::Result<JobRecord> {
        let name = self.run.as_deref();
        let Some(directory) = choose_run(name, self.run_dir.as_deref(), JobRecord::is_in)? else {
            return Err(BadInput(format!(
                "{} holds no job; rankwise run and submit say where they record theirs",
                name.unwrap_or(self.folder()).display()
            ))
            .into());
        };
        JobRecord::open(&directory).map_err(|error| {
            BadInput(format!("{error}; to use another run, name its directory")).into()
        })
    }
}

/// The directory of the run that `name` stands for, or without a name, of the latest run.
pub fn choose_run(
    name: Option<&Path>,
    run_dir: Option<&Path>,
    wanted: RunFilter,
) -> anyhow::Result<Option<PathBuf>> {
    let default = Path::new(DEFAULT_FOLDER);
    let paths = match (name, run_dir) {
        (None, _) => vec![run_dir.unwrap_or(default).to_owned()],
        (Some(name), None) => vec![name.to_owned(), default.join(name)],
        (Some(name), Some(run_dir)) => vec![run_dir.join(name), name.to_owned()],
    };
    for path in paths {
        if let Some(found) = find_run(&path, wanted)? {
            if let Some(first) = found.first {
                output::note(format_args!(
                    "{} holds several runs. This is the latest, {}. To use the first run, pass {} as the argument.",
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

/// For a command that has taken the `latest` run in `folder` because none was named.
pub fn note_jobs_still_going(folder: &Path, latest: &Path) {
    if let Some(others) = others_still_going(folder, latest) {
        output::note(format_args!("This is the latest run, but {others}."));
    }
}

/// Says which jobs in `folder` are still going. `None` if there are none, or `latest` is one.
fn others_still_going(folder: &Path, latest: &Path) -> Option<String> {
    let latest = std::path::absolute(latest).ok()?;
    let directories = runs_in(folder, JobRecord::is_in).ok()?;
    let records = directories.iter().filter_map(|run| JobRecord::open(run).ok()).collect_vec();
    let (latest, others): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| record.directory() == latest);
    let going = unfinished_jobs(others);
    if going.is_empty() || !unfinished_jobs(latest).is_empty() {
        return None;
    }
    let describe =
        |run: &JobRun| format!("{} ({})", run.job.name, quoted_name(run.record.directory()));
    let verb = if going.len() == 1 { "is" } else { "are" };
    Some(format!("{} {verb} still running or pending", going.iter().map(describe).join(" and ")))
}

/// What the user can type to name exactly this run.
fn quoted_name(directory: &Path) -> String {
    let name = exact_name(directory);
    let here = std::env::current_dir().unwrap_or_default();
    let relative = name.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty());
    shell::quote(&relative.unwrap_or(&name).to_string_lossy()).into_owned()
}
