//! Follows the states and the metrics of a run's tasks.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{
    AttemptSummary, Cause, Progress, State, TaskList, TaskOutcome, TaskStatus,
};
use rankwise_model::run::{Entry, Termination};
use rankwise_process::signals;
use rankwise_record::{Entries, LiveFiles, Samples, StackFiles};
use rankwise_stacks::hang_findings;

use super::Outlet;
use crate::run::Run;

/// Each running task costs a few small files, so a large sweep is read less often.
const PAUSE_PER_RUNNING_TASK: Duration = Duration::from_millis(5);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Slurm's manual asks not to call `squeue` in a tight loop. The record shows the tasks that start
/// and end, so the scheduler is needed only for those that are killed outright, or wait.
const FIRST_SCHEDULER_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_SCHEDULER_PAUSE: Duration = Duration::from_secs(60);
/// A watched command that seems to have been killed is looked at this seldom.
const LOST_PAUSE: Duration = Duration::from_secs(30);
/// A watched command has no live files while it starts, and while its ranks take over from each other.
const GRACE_WITHOUT_LIVE_FILES: Duration = Duration::from_secs(15);

pub(crate) struct Tasks {
    pub statuses: Vec<TaskStatus>,
    /// Why the states are uncertain or old.
    pub problem: Option<Finding>,
    pub read_at: Instant,
    /// `resume --update` has changed the job since it was opened.
    pub is_revised: bool,
}

pub(crate) fn follow_tasks(run: &Run, outlet: &Outlet<Tasks>) {
    match run {
        Run::Job { run, tasks, .. } => follow_job(run, tasks, outlet),
        Run::Watched { directory, started, .. } => follow_watched(directory, *started, outlet),
    }
}

fn follow_job(run: &JobRun, shown: &TaskList, outlet: &Outlet<Tasks>) {
    let mut read_at = Instant::now();
    let mut status = match JobStatus::query(run) {
        Ok(status) => status,
        Err(error) => {
            let problem = Some(unreadable(&error));
            return outlet.send(Tasks {
                statuses: Vec::new(),
                problem,
                read_at,
                is_revised: false,
            });
        }
    };
    let mut asked_scheduler_at = read_at;
    let mut scheduler_pause = FIRST_SCHEDULER_PAUSE;
    let mut is_end_confirmed = has_ended(&status);
    let mut error = None;
    loop {
        let problem = error.as_ref().map(unreadable).or(status.scheduler_warning.clone());
        let is_revised = run.record.latest_revision() > run.job.revision_number();
        outlet.send(Tasks {
            statuses: status.chosen(shown).into_owned(),
            problem,
            read_at,
            is_revised,
        });

        let is_running = |task: &&TaskStatus| task.outcome.state == State::Running;
        let running = status.tasks.iter().filter(is_running).count();
        // The listing of all attempts costs about a tenth as much for each.
        let pause = PAUSE_PER_RUNNING_TASK * running.max(status.tasks.len() / 10) as u32;
        // A job that has ended can still be resumed.
        is_end_confirmed &= has_ended(&status);
        let pause = if is_end_confirmed { LONGEST_PAUSE } else { pause };
        if !outlet.is_wanted_after(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)) {
            return;
        }
        let started = Instant::now();
        error = if !is_end_confirmed && asked_scheduler_at.elapsed() >= scheduler_pause {
            let refreshed = status.refresh();
            asked_scheduler_at = Instant::now();
            scheduler_pause = (scheduler_pause * 3 / 2).min(LONGEST_SCHEDULER_PAUSE);
            is_end_confirmed = has_ended(&status);
            refreshed.err()
        } else {
            status.refresh_from_record().err()
        };
        if error.is_none() {
            read_at = started;
        }
    }
}

fn has_ended(status: &JobStatus) -> bool {
    status.tasks.iter().all(|task| task.outcome.state.is_final())
}

fn unreadable(error: &impl ToString) -> Finding {
    let advice = "Check that the run's directory still exists.";
    Finding::new(Severity::Error, Code::UnreadableFile, Entity::Record, error.to_string(), advice)
}

fn follow_watched(directory: &Path, started: Timestamp, outlet: &Outlet<Tasks>) {
    let mut last_sign_of_life = started;
    loop {
        let read_at = Instant::now();
        let mut termination = None;
        if LiveFiles::of(directory).is_in_use() {
            last_sign_of_life = Timestamp::now();
        } else {
            termination = termination_of(directory);
        }
        let is_lost = seconds_since(last_sign_of_life) > GRACE_WITHOUT_LIVE_FILES.as_secs_f64();
        let outcome = match termination {
            Some(termination) => outcome_of(termination),
            None if is_lost => State::Lost.into(),
            None => State::Running.into(),
        };
        let status = watched_status(directory, started, outcome, termination);
        outlet.send(Tasks { statuses: vec![status], problem: None, read_at, is_revised: false });
        let pause = if is_lost { LOST_PAUSE } else { 2 * SHORTEST_PAUSE };
        if termination.is_some() || !outlet.is_wanted_after(pause) {
            return;
        }
    }
}

/// Returns how the command has ended, once all its ranks have.
fn termination_of(directory: &Path) -> Option<Termination> {
    let mut ends = Vec::new();
    let unended = Entries(directory).read(Samples::None, |entry| {
        if let Entry::End(end) = entry {
            ends.push(end);
        }
    });
    if unended.ok()? > 0 { None } else { ends.into_iter().reduce(Termination::with) }
}

fn outcome_of(termination: Termination) -> TaskOutcome {
    match (termination.signal, termination.status) {
        (Some(signal), _) => Cause::KilledBy(signals::name(signal)).into(),
        (None, None | Some(0)) => State::Succeeded.into(),
        (None, Some(status)) => Cause::ExitStatus(status).into(),
    }
}

fn watched_status(
    directory: &Path,
    started: Timestamp,
    outcome: TaskOutcome,
    termination: Option<Termination>,
) -> TaskStatus {
    let hangs = StackFiles::of(directory).hangs();
    let progress = (outcome.state == State::Running).then(|| Progress {
        elapsed_seconds: seconds_since(started),
        output_age_seconds: None,
        hung_seconds: hangs.last().filter(|hang| !hang.has_resumed).map(|hang| hang.seconds),
    });
    let summary = AttemptSummary {
        started: Some(started),
        seconds: termination.map(|end| end.at.duration_since(started).as_secs_f64()),
        findings: hang_findings(hangs, outcome.state == State::Succeeded),
        progress,
        ..AttemptSummary::default()
    };
    let latest = Some(summary.into());
    TaskStatus { index: 0, outcome, attempts: 1, job: None, latest, kept_scratch: Vec::new() }
}

fn seconds_since(moment: Timestamp) -> f64 {
    Timestamp::now().duration_since(moment).as_secs_f64().max(0.0)
}
