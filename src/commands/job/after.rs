//! `--after`: the runs that must succeed before a new one starts.

use std::path::{Path, PathBuf};

use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::job::EarlierRun;
use rankwise_record::JobRecord;

use crate::exit::BadInput;
use crate::flags::{choose_run, not_found, run_argument};
use crate::output;

#[derive(clap::Args)]
pub struct AfterFlag {
    /// Start only when all tasks of this run have succeeded, also if that takes a resume; may be repeated
    #[arg(long, value_name = "RUN")]
    after: Vec<PathBuf>,
}

impl AfterFlag {
    pub fn runs(&self) -> anyhow::Result<Vec<EarlierRun>> {
        self.after.iter().map(|name| find(name)).collect()
    }
}

fn find(name: &Path) -> anyhow::Result<EarlierRun> {
    let directory = choose_run(Some(name), None, JobRecord::is_in)?
        .ok_or_else(|| not_found(Some(name), None, "job"))?;
    let JobRun { record, job } = JobRun::open(JobRecord::open(&directory)?)?;
    if !record.is_own() {
        return Err(BadInput(format!(
            "{} is another user's run, whose tasks could not release your jobs.",
            name.display()
        ))
        .into());
    }
    Ok(EarlierRun { name: job.name, directory: record.directory().to_owned() })
}

/// Says what the tasks that have just been submitted wait for.
pub fn note_wait(run: &JobRun) -> anyhow::Result<()> {
    if !run.job.is_held() {
        return Ok(());
    }
    for EarlierRun { name, directory } in &run.job.held_for {
        output::note(format_args!(
            "The tasks are held until {name} ({}) has succeeded.",
            run_argument(directory)
        ));
    }
    if let Some(blockage) = JobStatus::query(run)?.blockage() {
        output::note(blockage.naming(&run_argument(run.record.directory())));
    }
    Ok(())
}
