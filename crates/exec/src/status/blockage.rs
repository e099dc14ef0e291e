//! Finds out why a run that waits for others will never start by itself.

use itertools::Itertools;
use rankwise_jobs::shell;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{Cause, EarlierRun};
use rankwise_record::{JobRecord, exact_name};

use super::job_status::JobStatus;
use crate::chain::has_succeeded;
use crate::job_run::JobRun;

impl JobStatus<'_> {
    pub(crate) fn waits_for_runs(&self) -> bool {
        self.tasks.iter().any(|task| matches!(task.outcome.cause, Some(Cause::WaitsForRuns(_))))
    }

    /// Returns a finding if the tasks wait for a run that cannot succeed without a `resume`.
    pub fn blockage(&self) -> Option<Finding> {
        if !self.waits_for_runs() {
            return None;
        }
        let held = self.active_batches().into_iter().filter(|batch| batch.is_held());
        held.flat_map(|batch| &batch.header.held_for).unique().find_map(blockage_by)
    }

    /// Returns a finding if no task of the awaited runs is left to release this one.
    pub fn missed_release(&self) -> Option<Finding> {
        let own = self.run.record.directory();
        let held = self.active_batches().into_iter().filter(|batch| batch.is_held());
        let mut awaited = held.flat_map(|batch| &batch.header.held_for).unique().peekable();
        awaited.peek()?;
        let records: Vec<_> =
            awaited.map(|it| JobRecord::open(&it.directory).ok()).collect::<Option<_>>()?;
        let is_unknown_there =
            |record: &JobRecord| !record.waiting_runs().iter().any(|it| it == own);
        let is_missed = records.iter().any(is_unknown_there)
            || records.iter().all(|it| has_succeeded(it).unwrap_or(false));
        is_missed.then(|| {
            let message = "the tasks are held, and no task of the runs that they wait for may be left to release them";
            Finding::new(Severity::Info, Code::BlockedByRun, Entity::ThisJob, message, "If they stay held, run: rankwise resume")
        })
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
