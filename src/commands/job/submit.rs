//! `rankwise submit`: hands a job to Slurm or PBS.

use rankwise_exec::{JobRun, JobStatus, Submission, Submitter};
use rankwise_jobs::{Job, shell};
use rankwise_model::hardware::HostList;
use rankwise_model::job::TaskList;
use rankwise_record::Location;
use serde_json::json;

use super::show::{Format, show};
use crate::exit::Exit;
use crate::flags::{JobFlags, JsonFlag, resolve};
use crate::output;

#[derive(clap::Args)]
#[command(override_usage = "rankwise submit [OPTIONS] JOB.toml
       rankwise submit [OPTIONS] -- COMMAND...")]
#[command(after_help = "Examples:
  rankwise submit job.toml && rankwise status --wait
  rankwise submit --dry-run job.toml
  rankwise submit --each-node 'gpu[01-64]' -- rankwise check
  rankwise submit -n 8 -g 1 -t 2h -- ./app --out {output}")]
pub struct Args {
    /// Print the batch scripts, and submit and record nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    json: JsonFlag,

    /// Run the job once on each of these nodes, as gpu[01-16], with all of the node for itself
    #[arg(long, value_name = "HOSTLIST")]
    each_node: Option<HostList>,

    #[command(flatten)]
    job: JobFlags,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let layers = args.job.layers(args.each_node.as_ref())?;
    let mut described = resolve(&layers)?;
    Submitter::fit(&mut described.job)?;
    let tasks = (0..described.job.task_count()).collect();
    if args.dry_run {
        return preview(args, &described.job, &tasks);
    }
    let submission = Submitter::check(&described.job, &tasks)?;
    let run =
        JobRun::create(&args.job.location(), described.job.clone(), rankwise_process::own_argv())?;
    let mut round = submission.open(&run, 0)?;
    round.set_up()?;
    if !run.job.setup.is_empty() {
        described.check_files().map_err(|problem| round.give_up(problem))?;
    }
    submit(&run, &submission, round, args.json.is_set())
}

fn preview(args: &Args, job: &Job, tasks: &TaskList) -> anyhow::Result<Exit> {
    let directory = std::path::absolute(match args.job.location() {
        Location::Under(folder) => folder.join("RUN"),
        Location::In(directory) | Location::Attempt(directory) => directory,
    })?;
    let submission = Submitter::preview(job, tasks);
    let scripts = submission.scripts(job, &directory);
    if args.json.is_set() {
        output::print_json(&json!({"tasks": tasks.len(), "scripts": scripts}))?;
    } else {
        output::print(&scripts.join("\n"))?;
    }
    Ok(Exit::Success)
}

pub fn submit(
    run: &JobRun,
    submission: &Submitter,
    round: Submission,
    json: bool,
) -> anyhow::Result<Exit> {
    let (mut printed, mut has_queued) = (Ok(()), false);
    let submitted = submission.submit(round, |array, job| {
        let Ok(job) = job.inspect_err(|why| output::note(format_args!("warning: {why}"))) else {
            return;
        };
        has_queued = true;
        let (count, plural) = (array.tasks.len(), if job.is_array { "s" } else { "" });
        if !json && printed.is_ok() {
            printed = output::print(&format!("Submitted {count} task{plural} as job {}\n", job.id));
        }
    });
    let directory = run.record.directory().to_string_lossy();
    if json {
        let survey = JobStatus::take(run)?;
        show(&survey, &survey.tasks, Format::Json)?;
    } else {
        output::note(format_args!("Recorded in {directory}"));
    }
    submitted.map_err(|error| {
        anyhow::anyhow!("{error}; rankwise resume {} submits the rest", shell::quote(&directory))
    })?;
    anyhow::ensure!(has_queued, "no node could take its task");
    printed.map(|()| Exit::Success)
}
