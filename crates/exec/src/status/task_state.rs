//! A task's true state, from its record and from whoever has it in hand. Nothing here does I/O.

use rankwise_jobs::scheduler::JobState;
use rankwise_model::job::{Attempt, Batch, State, TaskOutcome};

use crate::login::cancel;

/// What is known of the job or the process that has the task.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Holder<'a> {
    Job(&'a JobState),
    /// A job that is in no queue.
    Forgotten,
    Process {
        lives: bool,
    },
    /// The scheduler was not asked, or did not answer.
    Unknown,
}

/// Whether a scheduler could tell more. What it stopped, it may have queued again.
pub(crate) fn is_open(batch: &Batch, attempt: Option<&Attempt>) -> bool {
    let end =
        attempt.filter(|attempt| !attempt.is_continued).and_then(|attempt| attempt.end.as_ref());
    end.is_none_or(|end| {
        batch.job.is_some() && !matches!(end.verdict.state, State::Succeeded | State::Failed)
    })
}

/// `attempt` is the latest that was made in `batch`.
pub(crate) fn judge(batch: &Batch, attempt: Option<&Attempt>, holder: Holder) -> TaskOutcome {
    let end = attempt.and_then(|attempt| attempt.end.as_ref()).map(|end| &end.verdict);
    if let Some(end) = end.filter(|_| !is_open(batch, attempt)) {
        return end.clone();
    }
    let schedulers = match holder {
        Holder::Job(JobState::Waiting(reason)) => {
            return TaskOutcome { reason: reason.clone(), ..State::Pending.into() };
        }
        Holder::Job(JobState::Running | JobState::InGrace | JobState::Ending(_)) => {
            return State::Running.into();
        }
        Holder::Process { lives: true } if end.is_some() => return State::Pending.into(),
        Holder::Process { lives: true } | Holder::Unknown => {
            return end
                .cloned()
                .unwrap_or(if attempt.is_some() { State::Running } else { State::Pending }.into());
        }
        Holder::Job(JobState::Over(verdict)) => verdict.clone(),
        Holder::Forgotten | Holder::Process { lives: false } => None,
    };

    let exit = attempt.and_then(|attempt| attempt.exit.as_ref()).map(|exit| &exit.verdict);
    let is_continued = attempt.is_some_and(|attempt| attempt.is_continued);
    match (end.or(exit), schedulers) {
        (Some(own), _) if batch.is_cancelled && (own.state == State::Cancelled || is_continued) => {
            own.clone().overruled(cancel::verdict())
        }
        // A process knows that it was signalled, and the scheduler why.
        (Some(own), Some(why)) if own.state == State::Cancelled => own.clone().overruled(why),
        (Some(own), why) if own.state == State::Succeeded => {
            let state = why.map_or(State::Lost, |why| why.state);
            own.clone().overruled(TaskOutcome::new(
                state,
                "the command succeeded, but its output was not all copied back",
            ))
        }
        (Some(own), _) => own.clone(),
        (None, _) if batch.is_cancelled && attempt.is_none() => cancel::verdict(),
        (None, Some(why)) => why,
        (None, None) => match (&batch.closed, attempt, holder) {
            (Some(why), None, _) => {
                TaskOutcome::new(State::Cancelled, format!("it never started: {why}"))
            }
            (_, None, Holder::Job(_)) => {
                TaskOutcome::new(State::Failed, "its job ended before it started; see status --log")
            }
            (_, None, Holder::Forgotten) => {
                TaskOutcome::new(State::Lost, "its job left the queue without starting it")
            }
            (_, None, _) => TaskOutcome::new(State::Lost, "rankwise died before it started"),
            (_, Some(_), Holder::Process { .. }) => {
                TaskOutcome::new(State::Lost, "rankwise died while it ran")
            }
            (_, Some(_), _) => TaskOutcome::new(State::Lost, "its job ended without a word"),
        },
    }
}
