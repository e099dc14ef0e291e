//! Decides a task's state from its record and from whoever holds the task. Nothing here does I/O.

use rankwise_jobs::scheduler::JobState;
use rankwise_model::job::{Attempt, Batch, Cause, State, TaskOutcome};

/// What is known of the scheduler's job, or of the `rankwise run`, that holds a task.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Holder<'a> {
    Job(&'a JobState),
    /// The scheduler no longer knows the job.
    ForgottenJob,
    LiveProcess,
    DeadProcess,
    /// The scheduler was not asked, or did not answer.
    Unknown,
}

/// Returns whether the record alone settles the task's state. It does not for a job that was
/// stopped, since the scheduler may have requeued it.
pub(crate) fn is_settled(batch: &Batch, attempt: Option<&Attempt>) -> bool {
    let Some(Attempt { end: Some(end), is_continued: false, .. }) = attempt else { return false };
    batch.job.is_none() || matches!(end.outcome.state, State::Succeeded | State::Failed)
}

/// Returns the current state of a task. `attempt` is its latest attempt in `batch`.
pub(crate) fn task_state(
    batch: &Batch,
    task: u32,
    attempt: Option<&Attempt>,
    holder: Holder,
) -> TaskOutcome {
    let end = attempt.and_then(|attempt| attempt.end.as_ref()).map(|end| end.outcome.clone());
    let is_cancelled = batch.has_cancelled(task);
    // A process that goes on with its other tasks starts no attempt of this one.
    let is_passed_over =
        is_cancelled && !batch.is_cancelled && (attempt.is_none() || end.is_some());
    let holder = if is_passed_over && matches!(holder, Holder::LiveProcess) {
        Holder::DeadProcess
    } else {
        holder
    };
    match (holder, end) {
        (_, Some(end)) if is_settled(batch, attempt) => end,
        (Holder::Job(JobState::Pending(Some(reason))), _) => Cause::Queued(reason.clone()).into(),
        (Holder::Job(JobState::Pending(None)), _) => State::Pending.into(),
        (Holder::Job(JobState::Running | JobState::InGraceTime | JobState::Completing(_)), _) => {
            State::Running.into()
        }
        // The process is about to start the next attempt.
        (Holder::LiveProcess, Some(_)) => State::Pending.into(),
        (Holder::Unknown, Some(end)) => end,
        (Holder::LiveProcess | Holder::Unknown, None) => match attempt {
            Some(_) => State::Running.into(),
            None => State::Pending.into(),
        },
        (Holder::Job(JobState::Finished(_)) | Holder::ForgottenJob | Holder::DeadProcess, _) => {
            match attempt {
                Some(attempt) => state_of_abandoned_attempt(attempt, holder, is_cancelled),
                None if is_cancelled => Cause::CancelCommand.into(),
                None => cause_of_no_attempt(batch, holder).into(),
            }
        }
    }
}

/// Returns the state of a task whose holder has gone without settling it.
fn state_of_abandoned_attempt(
    attempt: &Attempt,
    holder: Holder,
    is_cancelled: bool,
) -> TaskOutcome {
    let Some(recorded) = attempt.end.as_ref().or(attempt.exit.as_ref()) else {
        return match holder {
            Holder::Job(JobState::Finished(Some(cause))) => cause.clone().into(),
            Holder::DeadProcess => Cause::RankwiseDied.into(),
            _ => Cause::JobVanished.into(),
        };
    };
    let recorded = recorded.outcome.clone();
    if is_cancelled && (recorded.state == State::Cancelled || attempt.is_continued) {
        return recorded.with_cause(Cause::CancelCommand);
    }
    match (recorded.state, holder) {
        // The attempt knows only that it got a signal, whereas the scheduler knows why.
        (State::Cancelled, Holder::Job(JobState::Finished(Some(cause)))) => {
            recorded.with_cause(cause.clone())
        }
        (State::Succeeded, Holder::Job(JobState::Finished(Some(cause)))) => {
            TaskOutcome { state: cause.state(), ..recorded.with_cause(Cause::CopyInterrupted) }
        }
        (State::Succeeded, _) => recorded.with_cause(Cause::CopyInterrupted),
        _ => recorded,
    }
}

/// Returns why a task has no attempt, although its holder has gone.
fn cause_of_no_attempt(batch: &Batch, holder: Holder) -> Cause {
    match (holder, &batch.closed) {
        (Holder::Job(JobState::Finished(Some(cause))), _) => cause.clone(),
        (_, Some(reason)) => Cause::NotStarted(reason.clone()),
        (Holder::Job(_), None) => Cause::JobEndedBeforeStart,
        (Holder::ForgottenJob, None) => Cause::JobVanishedBeforeStart,
        (_, None) => Cause::RankwiseDiedBeforeStart,
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use jiff::Timestamp;
    use rankwise_model::job::{AttemptEnd, QueuedJob, SchedulerKind};
    use serde_json::json;

    use super::*;

    /// Returns the state for a row of the table: the holder, and then what the record has.
    fn state_of(case: &str) -> String {
        let owner = json!({"host": "n1", "pid": 1, "born": "boot pid:[1] 5"});
        let header = json!({"at": Timestamp::UNIX_EPOCH, "tasks": [[0, 0]], "owner": owner});
        let mut batch = Batch {
            number: 0,
            header: serde_json::from_value(header).unwrap(),
            is_set_up: false,
            job: case.starts_with("job").then(QueuedJob::default),
            closed: None,
            is_cancelled: false,
            cancelled_tasks: Vec::new(),
            is_released: false,
            heartbeat: Timestamp::UNIX_EPOCH,
        };
        let end = |outcome| Some(AttemptEnd { at: Timestamp::UNIX_EPOCH, outcome, seconds: None });
        let sigterm = || Cause::Interrupted("SIGTERM".into()).into();
        let (holder, record) = case.split_once(": ").unwrap();
        let mut attempt = Attempt::default();
        for fact in record.split(", ") {
            match fact {
                "no attempt" | "started" => {}
                "exited 0" => attempt.exit = end(State::Succeeded.into()),
                "exited on SIGTERM" => attempt.exit = end(sigterm()),
                "succeeded" => attempt.end = end(State::Succeeded.into()),
                "failed" => attempt.end = end(Cause::ExitStatus(3).into()),
                "ended on SIGTERM" => attempt.end = end(sigterm()),
                "timed out" => attempt.end = end(Cause::JobTimeLimitNotice.into()),
                "continued" => attempt.is_continued = true,
                "cancel" => batch.is_cancelled = true,
                "closed" => batch.closed = Some("n4 is drained".into()),
                _ => panic!("no fact is named {fact}"),
            }
        }
        let holder = match holder {
            "run alive" => Holder::LiveProcess,
            "run dead" => Holder::DeadProcess,
            "job unanswered" => Holder::Unknown,
            "job forgotten" => Holder::ForgottenJob,
            "job pending" => Holder::Job(&JobState::Pending(Some("Priority".into()))),
            "job requeued" => Holder::Job(&JobState::Pending(None)),
            "job running" => Holder::Job(&JobState::Running),
            "job in grace time" => Holder::Job(&JobState::InGraceTime),
            "job completing" => Holder::Job(&JobState::Completing(Some(Cause::Preempted))),
            "job completed" => Holder::Job(&JobState::Finished(None)),
            "job lost a node" => Holder::Job(&JobState::Finished(Some(Cause::NodeFailure))),
            "job timed out" => {
                Holder::Job(&JobState::Finished(Some(Cause::JobTimeLimit(SchedulerKind::Slurm))))
            }
            _ => panic!("no holder is named {holder}"),
        };
        let attempt = if record.starts_with("no attempt") { None } else { Some(&attempt) };
        let settled = if is_settled(&batch, attempt) { " [by the record alone]" } else { "" };
        format!("{case:<45} {}{settled}", task_state(&batch, 0, attempt, holder))
    }

    #[test]
    fn the_record_and_the_holder_together_give_the_state() {
        let cases = "\
            run alive: no attempt
            run alive: started
            run alive: exited 0
            run alive: ended on SIGTERM
            run alive: timed out, continued
            run dead: no attempt
            run dead: no attempt, closed
            run dead: no attempt, closed, cancel
            run dead: started
            run dead: started, cancel
            run dead: exited 0
            run dead: succeeded
            run dead: timed out, continued
            run dead: timed out, continued, cancel
            job unanswered: no attempt
            job unanswered: started
            job unanswered: timed out
            job pending: no attempt
            job requeued: ended on SIGTERM
            job requeued: succeeded
            job requeued: failed
            job running: no attempt
            job in grace time: started
            job completing: ended on SIGTERM
            job completed: no attempt
            job completed: no attempt, cancel
            job completed: started
            job completed: exited 0
            job completed: ended on SIGTERM
            job timed out: no attempt, closed
            job timed out: started
            job timed out: exited 0
            job timed out: exited on SIGTERM
            job timed out: exited on SIGTERM, cancel
            job timed out: timed out
            job lost a node: started
            job lost a node: ended on SIGTERM
            job lost a node: failed
            job forgotten: no attempt
            job forgotten: started";
        insta::assert_snapshot!(cases.lines().map(str::trim).map(state_of).join("\n"));
    }
}
