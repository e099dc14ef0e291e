//! Adds what an attempt's folder says beside its events: its hangs, its failure, its progress and
//! the metrics so far.

use jiff::Timestamp;
use rankwise_jobs::Job;
use rankwise_model::job::{AttemptSummary, Progress, State};
use rankwise_record::AttemptFolder;
use rankwise_stacks::{HANG_SECONDS, drop_symptoms_of_hang, hang_findings};

pub(super) fn add_diagnosis(
    job: &Job,
    summary: &mut AttemptSummary,
    folder: &AttemptFolder,
    state: State,
    is_running: bool,
) {
    if state == State::Failed {
        summary.failure = folder.failure();
    }
    // The numbers of a program that has failed cannot be trusted, unlike those of one that was stopped.
    if !matches!(state, State::Succeeded | State::Failed) && !job.metrics.is_empty() {
        summary.metrics = folder.latest_metrics();
    }
    // This spares a sweep of many short tasks a look for a file in each.
    if summary.seconds.is_some_and(|seconds| seconds < HANG_SECONDS) {
        return;
    }
    let is_script = job.script.is_some();
    let hangs = if is_script { folder.hangs_of_all_steps() } else { folder.stacks().hangs() };
    if is_running && let Some(started) = summary.started {
        let now = Timestamp::now();
        let age = |moment| now.duration_since(moment).as_secs_f64().max(0.0);
        let open_hang = hangs.last().filter(|hang| !hang.has_resumed);
        // The finding about a hang is itself written to the log, unless that is a script's own.
        let printed_hang = open_hang.filter(|_| !is_script);
        let last_output = printed_hang.map_or_else(|| folder.last_output(), |it| it.last_output);
        summary.progress = Some(Progress {
            elapsed_seconds: age(started),
            output_age_seconds: last_output.map(age),
            hung_seconds: open_hang.map(|hang| hang.seconds),
        });
    }
    summary.findings.extend(hang_findings(hangs, state == State::Succeeded));
    drop_symptoms_of_hang(&mut summary.findings);
}
