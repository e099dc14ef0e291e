//! The arguments that choose a recorded run.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_exec::{JobRun, tasks_of_job_id, unfinished_jobs};
use rankwise_jobs::scheduler::JobId;
use rankwise_model::job::TaskList;
use rankwise_record::{JobRecord, RunFilter, is_run, runs_in};

use super::run_search::{
    Basis, Choice, ambiguous, choose, namesakes_of_directory, not_found, run_argument,
};
use crate::exit::BadInput;
use crate::output;

#[derive(clap::Args)]
pub struct RunFlags {
    /// A run's name, job id or directory [default: the latest job]
    ///
    /// A name stands for the latest run of that name, and 4711_3 for one task. Runs are looked up in
    /// rankwise-runs, here or in a parent directory. A directory with several runs stands for its
    /// latest, and DIR/run.json for the one in DIR itself.
    #[arg(value_name = "RUN")]
    run: Option<PathBuf>,

    /// Look for runs here, not in rankwise-runs
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

impl RunFlags {
    /// Opens the job that is named, or else the latest. It prints a note if that job has finished,
    /// and another that could be meant has not.
    pub fn record(&self) -> anyhow::Result<JobRecord> {
        let choice = self.choose(JobRecord::is_in, "job")?;
        let record = open(&choice.directory)?;
        note_jobs_still_going(&choice);
        Ok(record)
    }

    /// Prints that note for a run that [`Self::directory`] has returned.
    pub fn note_other_jobs(&self, directory: &Path) {
        if self.run.is_none() {
            let folder = rankwise_record::SearchPath::new(self.run_dir.as_deref()).default;
            let basis = Basis::LatestIn(folder);
            note_jobs_still_going(&Choice { directory: directory.to_owned(), basis });
        }
    }

    /// Opens the job for a command that waits for it. If the latest job has finished while another
    /// has not, either could be meant, so it refuses to guess.
    pub fn record_to_follow(&self) -> anyhow::Result<JobRecord> {
        let choice = self.choose(JobRecord::is_in, "job")?;
        let record = open(&choice.directory)?;
        refuse_if_overtaken(&choice)?;
        Ok(record)
    }

    /// Opens the job for a command that stops it. It also refuses a name that several unfinished
    /// jobs have.
    pub fn record_to_stop(&self) -> anyhow::Result<JobRecord> {
        let choice = self.choose(JobRecord::is_in, "job")?;
        let record = open(&choice.directory)?;
        if let Basis::LatestOf(namesakes) = &choice.basis
            && namesakes.len() > 1
            && let going @ [_, _, ..] = &unfinished_among(namesakes)[..]
        {
            return Err(
                BadInput(format!("{}. Name the run that you mean.", describe(going))).into()
            );
        }
        if let (Basis::Directory, Some(name)) = (&choice.basis, &self.run) {
            let others = namesakes_of_directory(
                name,
                self.run_dir.as_deref(),
                std::slice::from_ref(&choice.directory),
            )?;
            if let Some(other) = unfinished_among(&others).first() {
                return Err(ambiguous(name, other.record.directory()).into());
            }
        }
        refuse_if_overtaken(&choice)?;
        Ok(record)
    }

    /// Returns the directory of the run that is named, or else of the latest, whether it is a job or not.
    pub fn directory(&self) -> anyhow::Result<PathBuf> {
        Ok(self.choose(is_run, "run")?.directory)
    }

    pub fn is_named(&self) -> bool {
        self.run.is_some()
    }

    /// Returns the runs that a command chooses from if none is named, with the latest first.
    pub fn candidates(&self, is_wanted: RunFilter) -> anyhow::Result<Vec<PathBuf>> {
        let default = rankwise_record::SearchPath::new(self.run_dir.as_deref()).default;
        if default.is_file() {
            // The working directory is inside a run, and this is its header.
            return Ok(vec![self.directory()?]);
        }
        Ok(runs_in(&default, is_wanted)?)
    }

    /// Returns the tasks of `run` that its job id stands for, if it was named by one.
    pub fn tasks_of_job_id(&self, run: &JobRun) -> Option<TaskList> {
        Some(tasks_of_job_id(run, self.job_id()?)).filter(|tasks| !tasks.is_empty())
    }

    /// Returns the task that an id such as `4711_3` stands for.
    pub fn array_task(&self, run: &JobRun) -> Option<usize> {
        self.job_id()?.array_index?;
        self.tasks_of_job_id(run)?.iter().next().map(|task| task as usize)
    }

    fn job_id(&self) -> Option<JobId> {
        JobId::parse(self.run.as_ref()?.to_str()?)
    }

    fn choose(&self, is_wanted: RunFilter, kind: &str) -> anyhow::Result<Choice> {
        let (name, run_dir) = (self.run.as_deref(), self.run_dir.as_deref());
        choose(name, run_dir, is_wanted)?.ok_or_else(|| not_found(name, run_dir, kind).into())
    }
}

fn open(directory: &Path) -> Result<JobRecord, BadInput> {
    JobRecord::open(directory)
        .map_err(|error| BadInput(format!("{error}. To use another run, name its directory.")))
}

/// Names the unfinished jobs that could be meant, if the chosen run has finished.
pub fn note_jobs_still_going(choice: &Choice) {
    if let Some(others) = unfinished_rivals(choice) {
        output::note(format_args!("This is the latest run, but {others}."));
    }
}

fn refuse_if_overtaken(choice: &Choice) -> Result<(), BadInput> {
    let Some(others) = unfinished_rivals(choice) else { return Ok(()) };
    Err(BadInput(format!(
        "the latest job, {}, has finished, but {others}. Name the run that you mean.",
        run_argument(&choice.directory)
    )))
}

/// Describes the unfinished jobs that the chosen run was preferred to for being the latest. Returns
/// `None` if there are none, or if the chosen run is unfinished too.
fn unfinished_rivals(choice: &Choice) -> Option<String> {
    let mut rivals = match &choice.basis {
        Basis::Directory => return None,
        Basis::LatestIn(folder) => runs_in(folder, JobRecord::is_in).ok()?,
        Basis::LatestOf(namesakes) => namesakes.clone(),
    };
    rivals.retain(|run| *run != choice.directory);
    let unfinished = unfinished_among(&rivals);
    let has_finished = || unfinished_among(std::slice::from_ref(&choice.directory)).is_empty();
    (!unfinished.is_empty() && has_finished()).then(|| describe(&unfinished))
}

fn unfinished_among(runs: &[PathBuf]) -> Vec<JobRun> {
    unfinished_jobs(runs.iter().filter_map(|run| JobRecord::open(run).ok()).collect())
}

fn describe(unfinished: &[JobRun]) -> String {
    let name =
        |run: &JobRun| format!("{} ({})", run.job.name, run_argument(run.record.directory()));
    let verb = if unfinished.len() == 1 { "is" } else { "are" };
    format!("{} {verb} still running or pending", unfinished.iter().map(name).join(" and "))
}
