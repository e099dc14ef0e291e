//! Turns the names on the command line into the paths of runs and of other tools' files.

use std::path::{Path, PathBuf};

use rankwise_record::{DEFAULT_FOLDER, is_run};

use crate::exit::BadInput;
use crate::flags::{choose_run, note_jobs_still_going};
use crate::output;

pub struct RunFinder<'a> {
    /// The value of `--run-dir`.
    pub run_dir: Option<&'a Path>,
}

impl RunFinder<'_> {
    pub fn latest(&self) -> anyhow::Result<PathBuf> {
        let latest = choose_run(None, self.run_dir, is_run)?;
        let latest = latest.ok_or_else(|| no_run_in(self.folder()))?;
        note_jobs_still_going(self.folder(), &latest);
        Ok(latest)
    }

    /// Returns the run that `name` stands for, or else another tool's file. A name that does not
    /// exist is returned as it is, and becomes a finding of the report.
    pub fn find(&self, name: &Path) -> anyhow::Result<PathBuf> {
        if let Some(run) = choose_run(Some(name), self.run_dir, is_run)? {
            return Ok(run);
        }
        let path = self.existing_path(name);
        if path.is_dir() { Err(no_run_in(&path).into()) } else { Ok(path) }
    }

    pub fn find_baseline(&self, name: &Path, runs: &[PathBuf]) -> anyhow::Result<PathBuf> {
        let baseline = self.find(name)?;
        let is_baseline = |path: &Path| path.canonicalize().ok() == baseline.canonicalize().ok();
        if runs.iter().any(|run| is_baseline(run)) {
            let problem = format!("the run {} is compared with itself", baseline.display());
            // A directory of runs stands for its latest, so such a check could never fail.
            let named = self.existing_path(name);
            if named.is_dir() && !is_baseline(&named) {
                let advice = "give --baseline the directory of one earlier run";
                return Err(BadInput(format!("{problem}; {advice}")).into());
            }
            output::note(format_args!("warning: {problem}"));
        }
        Ok(baseline)
    }

    fn folder(&self) -> &Path {
        self.run_dir.unwrap_or(Path::new(DEFAULT_FOLDER))
    }

    fn existing_path(&self, name: &Path) -> PathBuf {
        let in_folder = self.folder().join(name);
        if !name.exists() && in_folder.exists() { in_folder } else { name.to_owned() }
    }
}

fn no_run_in(folder: &Path) -> BadInput {
    BadInput(format!(
        "there is no run in {}; name the directory that bench, watch, run or submit printed",
        folder.display()
    ))
}
