//! Reads runs, and other tools' files, into [`RunData`].

mod configuration;
mod cost;
mod entries;
mod foreign;
mod foreign_rules;
mod job;
mod overview;
mod provenance;
mod single_launch;

use std::error::Error;
use std::path::Path;

pub use entries::task_data;
pub use job::JobState;
pub use overview::{BestResult, Overview};
use rankwise_jobs::shell;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_record::JobRecord;

use crate::study::{NodeGroup, RunData};

/// Reads a run directory or another tool's file. What cannot be read becomes a finding.
///
/// If the run is a job, `job_state` is called for the state of its tasks, because finding that out
/// may take a query to the scheduler.
pub fn read<E: Error + 'static>(
    path: &Path,
    job_state: impl FnOnce(JobRecord) -> Result<JobState, E>,
) -> RunData {
    let mut run = RunData { name: path.display().to_string(), ..RunData::default() };
    let outcome = if path.is_dir() {
        read_run(path, job_state, &mut run)
    } else {
        foreign::read(path, &mut run).map_err(Box::from)
    };
    run.provenance.hardware = NodeGroup::of(&run.tasks);
    log::debug!("read {} tasks from {}", run.tasks.len(), run.name);
    if let Err(error) = outcome {
        let advice = match rankwise_record::header(path) {
            Err(rankwise_record::Error::TooNew { .. }) => {
                "Use the release of rankwise that wrote this run, or a later one."
            }
            _ => "Run rankwise report --help to see which files it reads.",
        };
        let subject = Entity::Run(run.name.clone());
        run.findings.push(Finding::new(
            Severity::Error,
            Code::UnreadableFile,
            subject,
            error,
            advice,
        ));
    }
    run
}

fn read_run<E: Error + 'static>(
    directory: &Path,
    job_state: impl FnOnce(JobRecord) -> Result<JobState, E>,
    run: &mut RunData,
) -> Result<(), Box<dyn Error>> {
    let header = rankwise_record::header(directory)?;
    run.started = Some(header.started);
    run.is_check = header.subcommand() == Some("check");
    run.version = Some(header.version.clone());
    let read_tasks = || {
        if JobRecord::is_in(directory) {
            let record = JobRecord::open(directory)?;
            job::read(&record, &header, job_state(record.clone())?, run)?;
        } else {
            let task = single_launch::read(directory, &header);
            run.costs
                .extend(task.data.as_ref().map(|data| cost::of_launch(directory, &header, data)));
            run.tasks.push(task);
        }
        Ok(())
    };
    let outcome = read_tasks();
    // The job comes first, because it tells which swept parameters on the command line are secrets.
    let argv = configuration::command_line(&header);
    run.secrets.learn(&argv);
    run.command = Some(shell::join(run.secrets.mask_command(&argv)));
    outcome
}
