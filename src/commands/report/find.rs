//! Turns the names on the command line into the paths of runs and of other tools' files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rankwise_exec::JobRun;
use rankwise_record::{JobRecord, SearchPath, header, is_inside_record, is_run, runs_in};

use crate::exit::BadInput;
use crate::flags::{choose, choose_run, not_found, note_jobs_still_going, paths_for};
use crate::output;

pub struct RunFinder<'a> {
    /// The value of `--run-dir`.
    pub run_dir: Option<&'a Path>,
}

impl RunFinder<'_> {
    /// Returns the latest run, or the history in a `--run-dir` of checks.
    pub fn find_default(&self) -> anyhow::Result<Vec<PathBuf>> {
        let checks = self.run_dir.map(checks_in).unwrap_or_default();
        if !checks.is_empty() {
            return Ok(checks);
        }
        let latest = choose(None, self.run_dir, is_run)?;
        let latest = latest.ok_or_else(|| not_found(None, self.run_dir, "run"))?;
        note_jobs_still_going(&latest);
        Ok(vec![latest.directory])
    }

    /// Finds the runs and files on the command line.
    pub fn find_all(&self, names: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        let mut checks = HashSet::new();
        for name in names {
            let path = self.existing_path(name);
            let in_folder = checks_in(&path);
            if !in_folder.is_empty() {
                paths.extend(in_folder.into_iter().filter(|run| checks.insert(run.clone())));
            } else if names.len() == 1 {
                paths.push(self.find_only(name)?);
            } else if !is_inside_record(&path) {
                paths.push(self.find(name)?);
            }
        }
        if paths.is_empty() {
            return Err(not_found(names.first().map(AsRef::as_ref), self.run_dir, "run").into());
        }
        Ok(paths)
    }

    /// Finds the only name on the command line. Unless it looks like a file's, it must exist.
    fn find_only(&self, name: &Path) -> anyhow::Result<PathBuf> {
        let path = self.find(name)?;
        if !path.exists() && path.extension().is_none() {
            return Err(not_found(Some(name), self.run_dir, "run").into());
        }
        Ok(path)
    }

    /// Returns the run that `name` stands for, or else another tool's file. A name that
    /// does not exist is returned as it is, and becomes a finding of the report.
    fn find(&self, name: &Path) -> anyhow::Result<PathBuf> {
        if let Some(run) = choose_run(Some(name), self.run_dir, is_run)? {
            return Ok(run);
        }
        let path = self.existing_path(name);
        if path.is_dir() {
            Err(not_found(Some(&path), self.run_dir, "run").into())
        } else {
            Ok(path)
        }
    }

    pub fn find_baseline(&self, name: &Path, runs: &[PathBuf]) -> anyhow::Result<PathBuf> {
        let baseline = self.find_only(name)?;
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

    fn existing_path(&self, name: &Path) -> PathBuf {
        let paths = paths_for(name, None, &SearchPath::new(self.run_dir));
        paths.into_iter().find(|path| path.exists()).unwrap_or_else(|| name.to_owned())
    }
}

/// Returns the runs that a folder of checks stands for, the oldest first. Its latest run alone would
/// hide the earlier failures and the other nodes. It is such a folder if its latest run or at least
/// half of its runs are checks, and for any other the result is empty.
fn checks_in(folder: &Path) -> Vec<PathBuf> {
    let runs = runs_in(folder, is_run).unwrap_or_default();
    let is_check = |run: &PathBuf| Some(header(run).ok()?.subcommand() == Some("check"));
    let are_checks: Vec<_> = runs.iter().map(is_check).collect();
    let readable = are_checks.iter().flatten();
    let checks = readable.clone().filter(|&&is_check| is_check).count();
    let is_latest_a_check = readable.clone().next() == Some(&true);
    if checks == 0 || !is_latest_a_check && 2 * checks < readable.count() {
        return Vec::new();
    }
    let mut history = Vec::new();
    for (age, (run, is_check)) in runs.into_iter().zip(are_checks).enumerate().rev() {
        // A run whose header is damaged is read with the others, and reported then.
        if age == 0 || is_check != Some(false) || is_job_on_each_node(&run) {
            history.push(run);
        }
    }
    history
}

/// Such a job gives verdicts on nodes, whatever its command is.
fn is_job_on_each_node(run: &Path) -> bool {
    let job = JobRecord::open(run).ok().and_then(|record| JobRun::open(record).ok());
    job.is_some_and(|run| run.job.names_nodes())
}
