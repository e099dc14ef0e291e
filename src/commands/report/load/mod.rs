//! Reads runs, and other tools' files, for a report.

mod configuration;
mod foreign;
mod job;

use std::path::Path;

use rankwise_analysis::{MetricValue, RunData, TaskData, TaskSummary};
use rankwise_jobs::shell;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{Cause, TaskOutcome};
use rankwise_model::run::Header;
use rankwise_record::{Entries, JobRecord, Samples};

/// What cannot be read gives a dossier with only the finding that says why.
pub fn read(path: &Path) -> RunData {
    let mut run_data = RunData { name: path.display().to_string(), ..RunData::default() };
    let outcome = if path.is_dir() {
        read_run(path, &mut run_data)
    } else {
        foreign::read(path, &mut run_data).map_err(|error| error.to_string())
    };
    if let Err(why) = outcome {
        let advice = match rankwise_record::header(path) {
            Err(rankwise_record::Error::TooNew { .. }) => {
                "You need the release that wrote this run, or a later one."
            }
            _ => "rankwise report --help lists the files that it reads.",
        };
        run_data.findings.push(Finding::new(
            Severity::Error,
            Code::UnreadableFile,
            &run_data.name,
            why,
            advice,
        ));
    }
    run_data
}

fn read_run(directory: &Path, run_data: &mut RunData) -> Result<(), String> {
    let header = rankwise_record::header(directory).map_err(|error| error.to_string())?;
    run_data.started = Some(header.started);
    let outcome = if JobRecord::is_in(directory) {
        job::read(directory, &header, run_data).map_err(|error| error.to_string())
    } else {
        run_data.tasks.push(single_launch(directory, &header));
        Ok(())
    };
    // After the job, which tells which parameters of a sweep on this command line are secrets.
    let arguments = configuration::command_line(&header);
    run_data.secrets.learn(&arguments);
    run_data.command = Some(shell::join(run_data.secrets.mask_command(&arguments)));
    outcome
}

fn single_launch(directory: &Path, header: &Header) -> TaskSummary {
    let (data, unended) = gather(directory, Samples::IfFew);
    let ending = data.ending.filter(|_| unended == 0);
    let mut trial = TaskSummary::new(data);
    trial.configure(configuration::of_single_launch(header));
    let cut_off = |message: String, advice| {
        Finding::new(Severity::Warning, Code::CutOff, "the run", message, advice)
    };
    match ending {
        None => trial.findings.push(cut_off(
            "its record has no end, so it is still going or was killed".to_owned(),
            "This is what was recorded so far.",
        )),
        // A benchmark's results were each checked, whatever came after.
        Some(ending) if !trial.values.is_empty() || ending.status.or(ending.signal).is_none() => {
            trial.findings.extend(ending.signal.map(|signal| {
                cut_off(
                    format!("signal {signal} interrupted it"),
                    "This is what was measured before.",
                )
            }));
        }
        Some(ending) if ending.is_clean() => trial
            .values
            .push(MetricValue::wall_time(ending.at.duration_since(header.started).as_secs_f64())),
        Some(ending) => {
            let cause = match ending.signal {
                Some(signal) => Cause::KilledBy(rankwise_process::signals::name(signal)),
                None => Cause::ExitStatus(ending.status.unwrap_or(0)),
            };
            trial.outcome =
                TaskOutcome { exit_code: ending.status, signal: ending.signal, ..cause.into() };
        }
    }
    trial
}

/// Of a trial whose own was not kept.
pub fn task_data_in(folder: &Path) -> TaskData {
    let (mut data, _) = gather(folder, Samples::IfFew);
    data.settle();
    data
}

/// With how many of its writers have not ended.
fn gather(folder: &Path, samples: Samples) -> (TaskData, usize) {
    let mut data = TaskData::default();
    let unended = Entries(folder).read(samples, |entry| data.add(entry)).unwrap_or_else(|error| {
        let finding = Finding::new(
            Severity::Error,
            Code::UnreadableFile,
            "the record",
            error,
            "The report has what came before it.",
        );
        data.add(rankwise_model::run::Entry::Finding(finding));
        0
    });
    (data, unended)
}
