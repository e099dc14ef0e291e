//! `rankwise run`: runs a job here and now.

use std::io::IsTerminal;

use indicatif::ProgressBar;
use rankwise_analysis::task_findings;
use rankwise_exec::{Event, Finished, JobRun, JobStatus, Plan, Submission};
use rankwise_model::finding::Code;
use rankwise_model::job::{State, TaskList};
use rankwise_model::run::Entry;
use rankwise_record::{JobRecord, Samples};
use rankwise_report::watch_summary;

use super::show::{Format, exit_of, inspections, progress_bar, show};
use crate::exit::Exit;
use crate::flags::{JobFlags, JsonFlag, resolve};
use crate::output;

#[derive(clap::Args)]
#[command(override_usage = "rankwise run [OPTIONS] JOB.toml
       rankwise run [OPTIONS] -- COMMAND...")]
#[command(after_help = "Examples:
  rankwise run job.toml
  rankwise run -n 4 -- ./app --out {output}
  salloc -N 2 --gres=gpu:4 rankwise run -g 1 --sweep lr=0.1,0.01 -- python train.py --lr {lr}")]
#[command(mut_arg("json", |flag| flag.help("Print the tasks as JSON, and leave their output in the logs")))]
pub struct Args {
    #[command(flatten)]
    json: JsonFlag,

    #[command(flatten)]
    job: JobFlags,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let layers = args.job.layers(None)?;
    let mut described = resolve(&layers)?;
    let plan = Plan::new(&mut described.job)?;
    plan.check(&described.job)?;
    let run =
        JobRun::create(&args.job.location(), described.job.clone(), rankwise_process::own_argv())?;
    let tasks = (0..run.job.task_count()).collect();
    let mut round = plan.open(&run, 0, &tasks)?;
    round.set_up()?;
    if !run.job.setup.is_empty() {
        described.check_files().map_err(|problem| round.give_up(problem))?;
    }
    drive(&run, &plan, round, &tasks, args.json.is_set())
}

/// A job of one task is a wrapper: it has the command's streams, and ends with its status.
pub fn drive(
    run: &JobRun,
    plan: &Plan,
    round: Submission,
    tasks: &TaskList,
    json: bool,
) -> anyhow::Result<Exit> {
    plan.shortages.iter().for_each(output::note);
    let is_single = run.job.task_count() == 1;
    let bar = if is_single { ProgressBar::hidden() } else { progress_bar(tasks.len()) };
    if !is_single {
        bar.suspend(|| {
            output::note(format_args!(
                "Running {} tasks in {}",
                tasks.len(),
                run.record.directory().display()
            ))
        });
    }
    let (mut last, mut have_all_succeeded) = (None, true);
    let mut has_lost_output = false;
    let driven = plan.drive(round, tasks, is_single && !json, &mut |event| match event {
        Event::Stopping => bar.suspend(|| output::note("Stopping, and saving the output.")),
        Event::Finished(task) => {
            if task.outcome.state != State::Succeeded {
                bar.suspend(|| output::note(line(task)));
                have_all_succeeded &= task.is_continued;
            }
            if let Some(why) = &task.echo_failure {
                output::note(format_args!(
                    "error: {why}; all output is in {}",
                    task.folder.log().display()
                ));
                has_lost_output = true;
            }
            bar.inc((!task.is_continued).into());
            last = Some(task.clone());
        }
    });
    bar.finish_and_clear();

    let directory = run.record.directory();
    anyhow::ensure!(
        JobRecord::is_in(directory),
        "the record in {} was deleted or moved",
        directory.display()
    );
    let survey = JobStatus::take(run)?;
    match last.as_ref().filter(|_| is_single && !json) {
        Some(task) => sum_up(&survey, task),
        None => show(&survey, &survey.tasks, Format::of_flag(json))?,
    }
    Ok(match (driven?, last) {
        (Some(signal), _) => Exit::Signal(signal),
        (None, Some(task)) if is_single => match Exit::of_verdict(&task.outcome) {
            Exit::Success if has_lost_output => Exit::Failure,
            exit => exit,
        },
        _ if have_all_succeeded => exit_of(&survey.tasks),
        _ => Exit::Failure,
    })
}

pub fn line(Finished { index, outcome, folder, is_continued, .. }: &Finished) -> String {
    let next = if *is_continued { ", and gets another attempt" } else { "" };
    let why = outcome.cause.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("task {index} {}{why}{next}; see {}", outcome.state, folder.log().display())
}

/// On standard error. The ranks have printed their own findings there already.
fn sum_up(survey: &JobStatus, task: &Finished) {
    let mut gpus = Vec::new();
    let _ = task.folder.entries().read(Samples::None, |entry| {
        gpus.extend(if let Entry::Gpu(gpu) = entry { Some(*gpu) } else { None })
    });
    output::note_lines(&watch_summary(None, &gpus, std::io::stderr().is_terminal()));
    let is_new = |code| {
        matches!(
            code,
            Code::MissingMetric
                | Code::NameClash
                | Code::ScratchKept
                | Code::NoCheckpoint
                | Code::AttemptsLeftOut
                | Code::CodeChanged
                | Code::InputChanged
        )
    };
    task_findings(&survey.tasks)
        .iter()
        .filter(|finding| is_new(finding.code))
        .for_each(output::note);
    for (name, value) in survey
        .tasks
        .iter()
        .filter_map(|task| task.latest.as_ref())
        .flat_map(|latest| &latest.metrics)
    {
        // Debug gives an exponent where plain digits would be too many.
        output::note(format_args!("{name} = {}", format!("{value:?}").trim_end_matches(".0")));
    }
    output::note_lines(&inspections(survey.run, &survey.tasks));
    let seconds = survey.tasks.first().and_then(|task| task.latest.as_ref()?.seconds);
    let time = seconds.map(|seconds| format!(", after {seconds:.3} s")).unwrap_or_default();
    output::note(format_args!("Recorded in {}{time}", survey.run.record.directory().display()));
}
