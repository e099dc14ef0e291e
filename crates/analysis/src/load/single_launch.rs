//! Reads a run that is no job, such as one of `bench` or `watch`.

use std::path::Path;

use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{Cause, TaskOutcome};
use rankwise_model::run::{Header, Termination};
use rankwise_process::signals;
use rankwise_record::{Samples, StackFiles};
use rankwise_stacks::{drop_symptoms_of_hang, hang_findings};

use super::{configuration, entries};
use crate::task::{MetricValue, TaskSummary};

pub(super) fn read(directory: &Path, header: &Header) -> TaskSummary {
    let data = entries::read(directory, Samples::IfFew);
    let termination = data.termination;
    let mut task = TaskSummary::new(data);
    task.folder = Some(directory.to_owned());
    task.factors.configuration.include(configuration::of_single_launch(header));
    let hangs = StackFiles::of(directory).hangs();
    task.findings.extend(hang_findings(hangs, termination.is_some_and(Termination::is_clean)));
    drop_symptoms_of_hang(&mut task.findings);
    let cut_off = |message: &str| {
        let advice = "The report has only what was recorded up to that point.";
        Finding::new(Severity::Warning, Code::CutOff, Entity::ThisRun, message, advice)
    };
    let Some(end @ Termination { signal, status, .. }) = termination else {
        task.findings
            .push(cut_off("its record stops without an end, so it is still running or was killed"));
        return task;
    };
    if !task.values.is_empty() || status.or(signal).is_none() {
        // Each of a benchmark's results was checked, so it counts however the run ended.
        if let Some(signal) = signal {
            task.findings
                .push(cut_off(&format!("it was interrupted by {}", signals::name(signal))));
        }
    } else if end.is_clean() {
        task.values
            .push(MetricValue::wall_time(end.at.duration_since(header.started).as_secs_f64()));
    } else {
        let cause = match signal {
            Some(signal) => Cause::KilledBy(signals::name(signal)),
            None => Cause::ExitStatus(status.unwrap_or(0)),
        };
        task.outcome = TaskOutcome { exit_code: status, signal, ..cause.into() };
    }
    task
}
