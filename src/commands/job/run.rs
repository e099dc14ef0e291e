//! `rankwise run`: runs a job on this machine or in the current allocation.

use std::io::IsTerminal;

use indicatif::ProgressBar;
use rankwise_analysis::{Diagnosis, TaskData, task_findings};
use rankwise_exec::{
    FinishedAttempt, JobRun, JobStatus, LocalScheduler, RunEvent, Submission, note_on_written_files,
};
use rankwise_jobs::Layer;
use rankwise_model::counted;
use rankwise_model::finding::Code;
use rankwise_model::job::{Failure, FailureKind, State, TaskStatus};
use rankwise_record::{JobRecord, Samples};
use rankwise_report::{profile_summary, watch_summary};
use rankwise_stacks::hang_finding;

use super::progress::progress_bar;
use super::show::{Format, describe_attempt, exit_of, show, tool_results};
use crate::exit::Exit;
use crate::flags::{
    JobFlags, JsonFlag, NodeChoiceFlags, TaskChoice, recordable_argv, resolve, run_argument,
};
use crate::output;

#[derive(clap::Args)]
#[command(override_usage = "rankwise run [OPTIONS] JOB.toml
       rankwise run [OPTIONS] SCRIPT [ARGUMENTS]...
       rankwise run [OPTIONS] -- COMMAND...")]
#[command(after_help = "Examples:
  rankwise run job.toml
  salloc -N 2 rankwise run job.sh
  rankwise run -n 4 -- ./app --out {output}
  salloc -N 2 --gres=gpu:4 rankwise run -g 1 --sweep lr=0.1,0.01 -- python train.py --lr {lr}")]
#[command(mut_arg("json", |flag| flag.help("Print the tasks as JSON, and leave their output in the logs")))]
pub struct Args {
    #[command(flatten)]
    json: JsonFlag,

    #[command(flatten)]
    pub(super) job: JobFlags,
}

impl Args {
    pub(super) fn layers(&self) -> anyhow::Result<Vec<Layer>> {
        self.job.layers(None, &NodeChoiceFlags::default())
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    if let Some(file) = args.job.script() {
        return super::script::run_here(file, &args.job, args.json.is_set());
    }
    let layers = args.layers()?;
    let mut described = resolve(&layers)?;
    let chosen = args.job.task.of_job(&described.job)?;
    let scheduler = LocalScheduler::new(&mut described.job)?;
    scheduler.check(&described.job)?;
    let run = JobRun::create(&args.job.location(), described.job.clone(), recordable_argv())?;
    let mut submission = LocalScheduler::open(&run, chosen.leave_out_others(&run)?, &chosen.tasks)?;
    output::notes(&submission.set_up()?);
    if !run.job.setup.is_empty() {
        described.check_files().map_err(|problem| submission.abort(problem))?;
    }
    run_tasks(&run, &scheduler, submission, &chosen, args.json.is_set())
}

/// Runs the tasks and prints how they have ended. With a job of one task, or with one that is named, rankwise acts as a wrapper:
/// it passes the command's streams through, and exits with the command's status.
pub fn run_tasks(
    run: &JobRun,
    scheduler: &LocalScheduler,
    submission: Submission,
    chosen: &TaskChoice,
    json: bool,
) -> anyhow::Result<Exit> {
    for shortage in &scheduler.shortages {
        output::note(shortage);
    }
    let directory = run.record.directory();
    let tasks = &chosen.tasks;
    let is_single = run.job.task_count() == 1 || chosen.is_named && tasks.len() == 1;
    let is_wrapper = is_single && !json;
    let bar = if is_single {
        ProgressBar::hidden()
    } else {
        output::note(format_args!(
            "Running {} in {}",
            counted(tasks.len(), "task"),
            directory.display()
        ));
        progress_bar(tasks.len())
    };
    let mut last_attempt = None;
    let mut has_failure = false;
    let mut has_lost_output = false;
    let result = scheduler.run(submission, tasks, is_wrapper, &mut |event| match event {
        RunEvent::Stopping => {
            bar.suspend(|| output::note("Stopping the running tasks, and saving their output."));
        }
        RunEvent::Hung(hang) => {
            bar.suspend(|| output::note(hang_finding(&hang).naming(&run_argument(directory))))
        }
        RunEvent::Finished(attempt) => {
            if attempt.outcome.state != State::Succeeded {
                // A wrapper's summary ends with the failure, unless that is a bare exit status.
                let is_in_summary = |it: &&Failure| is_wrapper && it.kind != FailureKind::Exit;
                let failure = attempt.failure.as_ref().filter(|it| !is_in_summary(it));
                bar.suspend(|| output::note(describe_attempt(&attempt, failure)));
                has_failure |= !attempt.is_continued;
            }
            if let Some(error) = &attempt.echo_error {
                let log = attempt.folder.log();
                output::note(format_args!("error: {error}; all output is in {}", log.display()));
                has_lost_output = true;
            }
            if !attempt.is_continued {
                bar.inc(1);
            }
            last_attempt = Some(attempt);
        }
    });
    bar.finish_and_clear();

    anyhow::ensure!(
        JobRecord::is_in(directory),
        "the run directory {} was deleted or moved while the job ran",
        directory.display()
    );
    let status = JobStatus::query(run)?;
    let shown = if chosen.is_named { status.chosen(tasks) } else { status.tasks.as_slice().into() };
    match &last_attempt {
        Some(attempt) if is_wrapper => print_summary(&status, &shown, attempt),
        _ => show(&status, &shown, Format::of_flag(json))?,
    }
    Ok(match (result?, last_attempt) {
        (Some(signal), _) => Exit::Signal(signal),
        (None, Some(attempt)) if is_single => match Exit::of_outcome(&attempt.outcome) {
            Exit::Success if has_lost_output => Exit::Failure,
            exit => exit,
        },
        _ if has_failure => Exit::Failure,
        _ => exit_of(&shown),
    })
}

/// The findings that rankwise makes about an attempt. The ranks have printed all others themselves.
const ATTEMPT_FINDINGS: [Code; 9] = [
    Code::FailedTask,
    Code::NotRequeued,
    Code::MissingMetric,
    Code::NameClash,
    Code::ScratchKept,
    Code::NoCheckpoint,
    Code::AttemptsLeftOut,
    Code::CodeChanged,
    Code::InputChanged,
];

/// Prints the GPUs' summary, the profile, the findings and the metrics of a single task on standard error.
fn print_summary(status: &JobStatus, tasks: &[TaskStatus], attempt: &FinishedAttempt) {
    let mut data = TaskData::default();
    let _ = attempt.folder.entries().read(Samples::None, |entry| data.add(entry));
    data.finish();
    let gpus = Vec::from_iter(data.gpus().cloned());
    output::note_lines(&watch_summary(None, &gpus, std::io::stderr().is_terminal()));
    output::note_lines(&profile_summary(&Diagnosis::of(&data)));
    for finding in task_findings(tasks) {
        let was_withheld = status.run.job.is_profiled() && finding.code.waits_for_profile();
        // The ranks of a user's batch script print nothing.
        let is_script = status.run.job.script.is_some();
        if ATTEMPT_FINDINGS.contains(&finding.code) || was_withheld || is_script {
            output::note(finding.naming(&run_argument(status.run.record.directory())));
        }
    }
    let latest = tasks[0].latest.as_deref();
    for (name, value) in latest.iter().flat_map(|latest| &latest.metrics) {
        // Debug gives an exponent where plain digits would be too many.
        output::note(format_args!("{name} = {}", format!("{value:?}").trim_end_matches(".0")));
    }
    output::note_lines(&tool_results(status.run, tasks));
    output::notes(note_on_written_files(status.run).as_slice());
    let seconds = latest.and_then(|latest| latest.seconds);
    let time = seconds.map(|seconds| format!(", after {seconds:.3} s")).unwrap_or_default();
    output::note(format_args!("Recorded in {}{time}", status.run.record.directory().display()));
}
