//! Finds out why a run that waits for others will never start by itself.

use rankwise_jobs::{EarlierRun, shell};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::Cause;
use rankwise_record::{JobRecord, exact_name};

use super::job_status::JobStatus;
use crate::job_run::JobRun;

impl JobStatus<'_> {
    pub(crate) fn waits_for_runs(&self) -> bool {
        self.tasks.iter().any(|task| matches!(task.outcome.cause, Some(Cause::WaitsForRuns(_))))
    }

    /// Returns a finding if the tasks wait for a run that cannot succeed without a `resume`.
    pub fn blockage(&self) -> Option<Finding> {
        if self.waits_for_runs() { self.run.job.after.iter().find_map(blockage_by) } else { None }
    }
}

fn blockage_by(EarlierRun { name, directory }: &EarlierRun) -> Option<Finding> {
    let finding = |message: String, advice: String| {
        Finding::new(Severity::Warning, Code::BlockedByRun, Entity::ThisJob, message, advice)
    };
    if !JobRecord::is_in(directory) {
        return Some(finding(
            format!(
                "the tasks wait for {name}, whose run {} no longer exists",
                directory.display()
            ),
            "To start them without it, run rankwise cancel and then rankwise resume.".to_owned(),
        ));
    }
    let run = JobRun::open(JobRecord::open(directory).ok()?).ok()?;
    let status = JobStatus::query(&run).ok().filter(|it| it.scheduler_warning.is_none())?;
    let unsuccessful =
        status.tasks.iter().filter(|task| task.outcome.state.is_final() && !task.is_done());
    match unsuccessful.count() {
        0 => status.blockage(),
        count => Some(finding(
            format!(
                "the tasks cannot start before {name} has succeeded, and {} of it did not",
                counted(count, "task")
            ),
            format!(
                "They start by themselves once you have mended it with: rankwise resume {}",
                shell::quote(&exact_name(directory).to_string_lossy())
            ),
        )),
    }
}
