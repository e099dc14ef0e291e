//! `rankwise clean`: deletes runs that have ended.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_analysis::format::{bytes, first_few};
use rankwise_exec::{
    Deletion, ListedRun, Source, is_false_start, is_idle_since, list_runs, plan_deletions,
};
use rankwise_jobs::TimeLimit;
use rankwise_model::counted;
use rankwise_record::runs_in;
use rankwise_report::{RunLine, runs_table};

use super::list::{folder_of_runs, line};
use crate::exit::{BadInput, Exit};
use crate::flags::{RunNamer, all_runs_called};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise clean
  rankwise clean first-try 4711
  rankwise clean --older-than 90d

A run that is pending or running is never deleted, and neither are your own files.")]
pub struct Args {
    /// The runs to delete, with their results [default: the jobs that failed or were cancelled within
    /// 10 minutes, and have left no output and no checkpoint]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,

    /// Delete the runs that ended longer ago than this, such as 30d, with their results
    #[arg(long, value_name = "AGE")]
    older_than: Option<TimeLimit>,

    /// Do not ask. Without a terminal, nothing is deleted unless this is given
    #[arg(short, long)]
    yes: bool,

    /// Look for runs here, not in rankwise-runs
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

/// Deletes runs, and keeps count of those that it has to spare.
struct Cleaner {
    folder: PathBuf,
    namer: RunNamer,
    spared: usize,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let folder = folder_of_runs(args.run_dir.as_deref())?;
    let chosen = args.choose(&folder)?;
    let mut cleaner = Cleaner { folder, namer: RunNamer::new(), spared: 0 };
    let deletions = cleaner.plan(&chosen);
    if deletions.is_empty() {
        output::note("There is nothing to delete.");
    } else {
        let sizes = deletions.iter().map(Deletion::bytes).collect_vec();
        cleaner.show(&deletions, &sizes)?;
        let total = bytes(sizes.iter().sum::<u64>() as f64);
        if args.yes || confirm(&format!("{} and free {total}", counted(deletions.len(), "run")))? {
            cleaner.delete(deletions.into_iter().zip(sizes).collect())?;
        }
    }
    if args.runs.is_empty() && args.older_than.is_none() {
        output::note(
            "Runs that may have results are kept. To delete those, name them or pass --older-than.",
        );
    }
    // A run that is chosen by its age and still going is no failure, but one that was named is.
    Ok(if cleaner.spared > 0 && !args.runs.is_empty() { Exit::Failure } else { Exit::Success })
}

impl Args {
    fn choose(&self, folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
        let mut candidates = Vec::new();
        if self.runs.is_empty() {
            candidates = runs_in(folder, |_| true)?;
        }
        for name in &self.runs {
            let runs = all_runs_called(name, self.run_dir.as_deref())?;
            if runs.len() > 1 && self.older_than.is_none() {
                let namer = RunNamer::new();
                return Err(BadInput(format!(
                    "{} stands for {} runs: {}. Name those that you mean, or add --older-than.",
                    name.display(),
                    runs.len(),
                    first_few(runs.iter().map(|it| namer.argument(it)))
                ))
                .into());
            }
            candidates.extend(runs);
        }
        let mut candidates = candidates
            .into_iter()
            .unique_by(|run| (run.is_symlink(), run.canonicalize().ok()))
            .collect_vec();
        if let Some(age) = self.older_than {
            let moment = Timestamp::now().checked_sub(age.duration()).unwrap_or(Timestamp::MIN);
            candidates.retain(|run| is_idle_since(run, moment));
        } else if self.runs.is_empty() {
            let runs = list_runs(&candidates, Source::CacheOrRecord).runs.into_iter();
            candidates =
                runs.filter(is_false_start).map(|ListedRun { directory, .. }| directory).collect();
        }
        Ok(candidates)
    }
}

impl Cleaner {
    /// Returns the runs that may be deleted, and says why the others may not.
    fn plan(&mut self, runs: &[PathBuf]) -> Vec<Deletion> {
        let mut deletions = Vec::new();
        for (run, plan) in runs.iter().zip(plan_deletions(runs, &self.folder)) {
            match plan {
                Ok(deletion) => deletions.push(deletion),
                Err(protection) => self.spare(run, &protection),
            }
        }
        deletions
    }

    fn spare(&mut self, run: &Path, reason: &dyn std::fmt::Display) {
        self.spared += 1;
        output::note(format_args!("{} is kept, since {reason}.", self.namer.argument(run)));
    }

    fn show(&self, deletions: &[Deletion], sizes: &[u64]) -> anyhow::Result<()> {
        let lines = deletions.iter().zip(sizes).map(|(it, &size)| RunLine {
            bytes: Some(size),
            ..line(&self.namer, &it.directory, Some(&it.content))
        });
        output::print(&runs_table(&lines.collect_vec()))?;
        for outputs in deletions.iter().filter_map(|it| it.outputs_elsewhere.as_ref()) {
            output::note(format_args!("The outputs in {} stay.", outputs.display()));
        }
        Ok(())
    }

    /// Looks at the runs again, since the answer may have taken hours, and deletes those that are as
    /// they were shown.
    fn delete(&mut self, shown: Vec<(Deletion, u64)>) -> anyhow::Result<()> {
        let directories = shown.iter().map(|(it, _)| it.directory.clone()).collect_vec();
        let (mut count, mut freed) = (0, 0);
        let mut errors = Vec::new();
        for deletion in self.plan(&directories) {
            let Some((_, size)) = shown
                .iter()
                .find(|(it, _)| it.directory == deletion.directory && deletion.is_same_as(it))
            else {
                self.spare(&deletion.directory, &"it has been resumed meanwhile");
                continue;
            };
            let name = self.namer.argument(&deletion.directory);
            match deletion.carry_out() {
                Ok(()) => (count, freed) = (count + 1, freed + size),
                Err(error) => errors.push(format!("{name} was not deleted: {error}")),
            }
        }
        output::note(format_args!(
            "Deleted {} and freed {}.",
            counted(count, "run"),
            bytes(freed as f64)
        ));
        anyhow::ensure!(errors.is_empty(), errors.join("; "));
        Ok(())
    }
}

fn confirm(deed: &str) -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        output::note(format_args!("Nothing was deleted. To delete {deed}, pass --yes."));
        return Ok(false);
    }
    output::note_lines(&format!("Delete {deed}? [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
