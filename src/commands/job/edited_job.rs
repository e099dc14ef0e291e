//! Reads a run's job file again, with the flags that the run was started with.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Context;
use clap::Parser;
use itertools::Itertools;
use rankwise_exec::JobRun;
use rankwise_jobs::keys::{JobFile, Scalar};
use rankwise_jobs::{JobChanges, Layer, ResolvedJob, Value};
use rankwise_model::counted;

use super::{run, submit};
use crate::exit::BadInput;
use crate::flags::{JobFlags, check_bind, run_argument, with_empty_env_values};
use crate::output;

/// The command line that has started a run.
#[derive(Parser)]
enum FirstCommand {
    Run(run::Args),
    Submit(submit::Args),
}

impl FirstCommand {
    fn flags(&mut self) -> &mut JobFlags {
        match self {
            Self::Run(args) => &mut args.job,
            Self::Submit(args) => &mut args.job,
        }
    }

    fn layers(&self) -> anyhow::Result<Vec<Layer>> {
        match self {
            Self::Run(args) => args.layers(),
            Self::Submit(args) => args.layers(),
        }
    }
}

/// A job file as it is now, with the site file and the flags around it.
pub struct EditedJob {
    /// The file as the user has named it.
    pub file: PathBuf,
    layers: Vec<Layer>,
}

impl EditedJob {
    pub fn read(run: &JobRun) -> anyhow::Result<Self> {
        let header = rankwise_record::header(run.record.directory())?;
        let command = FirstCommand::try_parse_from(with_empty_env_values(header.command)).ok();
        let mut command = command.filter(|_| run.job.script.is_none());
        let file = command.as_mut().and_then(|it| it.flags().file().map(PathBuf::from));
        let Some((mut command, file)) = command.zip(file) else {
            let message = "--update needs a run that was started from a job file. To run another command or \
                           batch script, start a new run.";
            return Err(BadInput(message.to_owned()).into());
        };
        if let Some(site) = header.environment.get("RANKWISE_SITE").filter(|it| !it.is_empty()) {
            command.flags().set_default_site(site.into());
        }
        let mut layers = in_start_directory(run, || command.layers())?;
        // Only the run's private files have the values of --env.
        let stored = |name: &String| {
            Some((name.clone(), Scalar::Value(Value::Text(run.job.env.get(name)?.to_string()))))
        };
        let env = command.flags().variable_names().filter_map(stored).collect();
        layers.push(Layer::of_flags(JobFile { env, ..JobFile::default() }, run.job.here.clone()));
        Ok(Self { file, layers })
    }

    /// Checks the job with `resolve`, and makes it the run's next revision.
    pub fn revise<'a>(
        &'a self,
        run: &JobRun,
        resolve: impl FnOnce(&'a [Layer]) -> anyhow::Result<ResolvedJob<'a>>,
    ) -> anyhow::Result<(ResolvedJob<'a>, JobChanges)> {
        let mut resolved = in_start_directory(run, || {
            let mut resolved = resolve(&self.layers)?;
            resolved.job.read_from =
                resolved.job.read_from.iter().map(std::path::absolute).try_collect()?;
            Ok(resolved)
        })?;
        let changes;
        (resolved.job, changes) = run.job.revised_by(resolved.job).map_err(BadInput)?;
        Ok((resolved, changes))
    }

    pub fn describe(&self, changes: &JobChanges) -> String {
        let effects =
            [("adds", &changes.added_tasks), ("drops", &changes.dropped_tasks)].into_iter();
        let effects = effects.filter(|(_, tasks)| !tasks.is_empty());
        let effects = effects
            .map(|(verb, tasks)| format!("{verb} {}", counted(tasks.len(), "task")))
            .join(" and ");
        let which = if effects.is_empty() { "" } else { ", which " };
        format!(
            "{} has changed in its {}{which}{effects}",
            self.file.display(),
            changes.keys.iter().map(|key| in_job_file(key)).unique().join(", ")
        )
    }
}

/// Returns what the job file calls a key of the stored job.
fn in_job_file(key: &str) -> &str {
    match key {
        "notice" => "signal, notice or attempts",
        "node-choice" | "scheduler-options" | "array-size" | "cpus-per-core" => "scheduler",
        "on-off-flags" => "sweep",
        "swept-launch" => "bind or launcher-options",
        other => other,
    }
}

/// Does `work` where the run's first command was typed, since its relative paths start there.
fn in_start_directory<T>(
    run: &JobRun,
    work: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let here = std::env::current_dir()?;
    let there = run.job.started_in.as_ref().unwrap_or(&run.job.here);
    std::env::set_current_dir(there)
        .with_context(|| format!("cannot enter {}, where the run was started", there.display()))?;
    let result = work();
    std::env::set_current_dir(here)?;
    result
}

/// Warns that a `resume` without `--update` does not take the edits to the job's files.
pub fn note_edits(run: &JobRun) {
    let modified = |file: &PathBuf| file.metadata().and_then(|it| it.modified()).ok();
    let frozen = modified(&run.record.revision_file(run.job.revision_number()))
        .unwrap_or(SystemTime::UNIX_EPOCH);
    // The variables that a job file expands may differ too, which is no edit.
    if run.job.script.is_some()
        || run.job.frozen_files.iter().filter_map(modified).all(|time| time < frozen)
    {
        return;
    }
    let describe = || {
        let edited = EditedJob::read(run)?;
        let (_, changes) =
            edited.revise(run, |layers| Ok(rankwise_jobs::resolve(layers, &check_bind)?))?;
        anyhow::Ok((!changes.keys.is_empty()).then(|| edited.describe(&changes)))
    };
    let change = match describe() {
        Ok(None) => return,
        Ok(Some(change)) => change,
        Err(error) if error.is::<BadInput>() => return,
        Err(_) => "the job file has changed, and now has a mistake".to_owned(),
    };
    output::note(format_args!(
        "warning: {change}. The tasks run the job as it was. To take the new one, run: rankwise resume {} --update",
        run_argument(run.record.directory())
    ));
}
