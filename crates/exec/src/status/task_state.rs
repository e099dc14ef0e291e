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
pub(crate) fn task_state(batch: &Batch, attempt: Option<&Attempt>, holder: Holder) -> TaskOutcome {
    let end = attempt.and_then(|attempt| attempt.end.as_ref()).map(|end| end.outcome.clone());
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
                Some(attempt) => state_of_abandoned_attempt(batch, attempt, holder),
                None => cause_of_no_attempt(batch, holder).into(),
            }
        }
    }
}

/// Returns the state of a task whose holder has gone without settling it.
fn state_of_abandoned_attempt(batch: &Batch, attempt: &Attempt, holder: Holder) -> TaskOutcome {
    let Some(recorded) = attempt.end.as_ref().or(attempt.exit.as_ref()) else {
        return match holder {
            Holder::Job(JobState::Finished(Some(cause))) => cause.clone().into(),
            Holder::DeadProcess => Cause::RankwiseDied.into(),
            _ => Cause::JobVanished.into(),
        };
    };
    let recorded = recorded.outcome.clone();
    if batch.is_cancelled && (recorded.state == State::Cancelled || attempt.is_continued) {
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
        _ if batch.is_cancelled => Cause::CancelCommand,
        (Holder::Job(JobState::Finished(Some(cause))), _) => cause.clone(),
        (_, Some(reason)) => Cause::NotStarted(reason.clone()),
        (Holder::Job(_), None) => Cause::JobEndedBeforeStart,
        (Holder::ForgottenJob, None) => Cause::JobVanishedBeforeStart,
        (_, None) => Cause::RankwiseDiedBeforeStart,
    }
}
