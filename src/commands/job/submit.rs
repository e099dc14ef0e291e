//! `rankwise submit`: submits a job to Slurm or PBS.

use std::path::Path;

use rankwise_exec::{JobRun, JobStatus, Submission, SubmitEvent, Submitter};
use rankwise_jobs::{Job, Layer, shell};
use rankwise_model::hardware::HostList;
use rankwise_model::job::TaskList;
use rankwise_record::Location;
use serde_json::json;

use super::after::{AfterFlag, note_wait};
use super::most_cost::{most_cost_json, most_cost_text};
use super::script;
use super::show::{Format, show};
use crate::exit::Exit;
use crate::flags::{
    JobFlags, JsonFlag, NodeChoiceFlags, only_for_job_files, recordable_argv, resolve,
};
use crate::output;

#[derive(clap::Args)]
#[command(override_usage = "rankwise submit [OPTIONS] JOB.toml
       rankwise submit [OPTIONS] SCRIPT [ARGUMENTS]...
       rankwise submit [OPTIONS] -- COMMAND...")]
#[command(after_help = "Examples:
  rankwise submit job.toml && rankwise status --wait
  rankwise submit --dry-run job.toml
  rankwise submit --after preprocess train.toml
  rankwise submit --time 2h job.sh input.dat
  rankwise submit --each-node 'gpu[01-64]' -- rankwise check
  rankwise submit -n 8 -g 1 -t 2h -- ./app --out {output}")]
pub struct Args {
    /// Print the batch scripts and the most that they can cost, without submitting or recording anything
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    json: JsonFlag,

    /// Run the job once on each of these nodes, such as gpu[01-16], using the whole node
    #[arg(long, value_name = "HOSTLIST")]
    each_node: Option<HostList>,

    #[command(flatten)]
    after: AfterFlag,

    #[command(flatten)]
    pub(super) job: JobFlags,

    #[command(flatten)]
    nodes: NodeChoiceFlags,
}

impl Args {
    pub(super) fn layers(&self) -> anyhow::Result<Vec<Layer>> {
        self.job.layers(self.each_node.as_ref(), &self.nodes)
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let after = args.after.runs()?;
    if let Some(file) = args.job.script() {
        if args.each_node.is_some() {
            return Err(only_for_job_files("--each-node", file).into());
        }
        let action = if args.dry_run { script::preview } else { script::submit_new };
        return action(file, &args.job, &args.nodes, after, args.json.is_set());
    }
    let layers = args.layers()?;
    let mut described = resolve(&layers)?;
    described.job.after = after;
    let chosen = args.job.task.of_job(&described.job)?;
    let tasks = &chosen.tasks;
    // The run gets its name only when it is recorded.
    let directory = std::path::absolute(match args.job.location() {
        Location::Under(folder) => folder.join("RUN"),
        Location::In(directory) | Location::Attempt(directory) => directory,
    })?;
    if args.dry_run {
        return preview(args, &mut described.job, tasks, &directory);
    }
    let submitter = Submitter::check_new(&mut described.job, tasks, &directory)?;
    let mut run = JobRun::create(&args.job.location(), described.job.clone(), recordable_argv())?;
    run.hold_until_ready()?;
    let mut submission = submitter.open(&run, chosen.leave_out_others(&run)?)?;
    output::notes(&submission.set_up()?);
    if !run.job.setup.is_empty() {
        described.check_files().map_err(|problem| submission.abort(problem))?;
    }
    submit(&run, &submitter, submission, args.json.is_set())
}

fn preview(args: &Args, job: &mut Job, tasks: &TaskList, directory: &Path) -> anyhow::Result<Exit> {
    let submitter = Submitter::preview(job, tasks)?;
    job.held_for = job.after.clone();
    output::notes(submitter.notes());
    let scripts = submitter.scripts(job, directory);
    let cost = submitter.most_cost(job);
    if args.json.is_set() {
        output::print_json(
            &json!({"tasks": tasks.len(), "scripts": scripts, "cost": most_cost_json(&cost)}),
        )?;
    } else {
        output::print(&scripts.join("\n"))?;
        output::note(most_cost_text(&cost));
    }
    Ok(Exit::Success)
}

pub fn submit(
    run: &JobRun,
    submitter: &Submitter,
    submission: Submission,
    json: bool,
) -> anyhow::Result<Exit> {
    output::notes(submitter.notes());
    let mut printed = Ok(());
    let mut has_queued = false;
    let submitted = submitter.submit(submission, |event| match event {
        SubmitEvent::Queued(array, job) => {
            has_queued = true;
            let tasks = if job.is_array { "tasks" } else { "task" };
            if !json && printed.is_ok() {
                printed = output::print(&format!(
                    "Submitted {} {tasks} as job {}\n",
                    array.tasks.len(),
                    job.id
                ));
            }
        }
        SubmitEvent::Message(line) => output::note(line),
        SubmitEvent::Skipped(why) => {
            output::note(format_args!("warning: a task was not submitted because {why}"))
        }
    });
    let directory = run.record.directory().to_string_lossy();
    if json {
        let status = JobStatus::query(run)?;
        show(&status, &status.tasks, Format::Json)?;
    } else {
        output::note(format_args!("Recorded in {directory}"));
    }
    submitted.map_err(|error| {
        anyhow::anyhow!("not all tasks were submitted because {error}. To submit the rest, run: rankwise resume {}", shell::quote(&directory))
    })?;
    anyhow::ensure!(
        has_queued,
        "nothing was submitted, since none of the nodes could take its task"
    );
    note_wait(run)?;
    printed.map(|()| Exit::Success)
}
