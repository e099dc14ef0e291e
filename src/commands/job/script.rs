//! What `submit`, `run` and `resume` do with a user's own batch script.

use std::ffi::OsString;
use std::path::Path;

use rankwise_exec::{
    InheritedVariables, JobRun, JobStatus, LocalScheduler, MostCost, ScriptSubmission,
};
use rankwise_jobs::sbatch::{Refusal, read_script};
use rankwise_jobs::scheduler::user_script::ScriptRequest;
use rankwise_jobs::{Job, UserScript, is_batch_script, shell};
use rankwise_model::counted;
use rankwise_model::job::{EarlierRun, TaskList};
use serde_json::json;

use super::after::note_wait;
use super::most_cost::{most_cost_json, most_cost_text};
use super::show::{Format, show};
use crate::commands::lint;
use crate::exit::{BadInput, Exit};
use crate::flags::{JobFlags, NodeChoiceFlags, TaskChoice, recordable_argv};
use crate::output;

/// After the script, one of these is more likely meant for rankwise than for the script.
const OWN_FLAGS: [&str; 4] = ["--dry-run", "--help", "--json", "--run-dir"];

/// A batch script that has been read, and the job that runs it.
struct ScriptJob {
    text: Vec<u8>,
    job: Job,
    script: UserScript,
    chosen: TaskChoice,
}

/// As with sbatch, all words after a batch script are its own. This puts `--` before them.
/// `is_complete` tells whether a start of the command line names a job, and so does not end in a value.
pub fn set_script_arguments_apart(argv: &mut Vec<OsString>, is_complete: fn(&[OsString]) -> bool) {
    if !argv.get(1).is_some_and(|command| command == "submit" || command == "run") {
        return;
    }
    let mut before_dashes = (2..argv.len()).take_while(|&at| argv[at] != "--");
    let first_operand = before_dashes.find(|&at| is_complete(&argv[..=at]));
    if let Some(at) = first_operand.filter(|&at| is_batch_script(argv[at].as_ref())) {
        argv.insert(at + 1, "--".into());
    }
}

impl ScriptJob {
    /// Reads the script, and prints its findings. They never stop it.
    fn read(file: &Path, flags: &JobFlags, nodes: &NodeChoiceFlags) -> anyhow::Result<Self> {
        let text =
            read_script(file).map_err(|error| BadInput(format!("{}: {error}.", file.display())))?;
        // The findings may explain why no job can be made of the script.
        let job = flags.script_job(file, &text, nodes);
        let job = job.inspect_err(|_| lint::note_findings(file, &text, &[]))?;
        let script = job.script.clone().expect("the job was made of a script");
        let chosen = flags.task.of_job(&job)?;
        let new = Self { text, job, script, chosen };
        lint::note_findings(file, &new.text, &new.request().options());
        if let Some(flag) = new.script.arguments.iter().find(|it| OWN_FLAGS.contains(&it.as_str()))
        {
            output::note(format_args!(
                "warning: {flag} comes after the script, so the script gets it. If it is meant for \
                 rankwise, put it before the script."
            ));
        }
        Ok(new)
    }

    fn request(&self) -> ScriptRequest<'_> {
        let Self { text, job, script, chosen } = self;
        ScriptRequest { job, script, text, tasks: &chosen.tasks }
    }

    fn record(&self, flags: &JobFlags) -> anyhow::Result<JobRun> {
        let run = JobRun::create(&flags.location(), self.job.clone(), recordable_argv())?;
        run.store_script(&self.text)?;
        InheritedVariables::store(&run, &self.text)?;
        Ok(run)
    }
}

pub fn preview(
    file: &Path,
    flags: &JobFlags,
    nodes: &NodeChoiceFlags,
    after: Vec<EarlierRun>,
    json: bool,
) -> anyhow::Result<Exit> {
    let mut new = ScriptJob::read(file, flags, nodes)?;
    new.job.held_for = after;
    let argv = new.request().argv(&new.script.file);
    let cost = MostCost::of_script(&new.request());
    if json {
        let scripts = [String::from_utf8_lossy(&new.text)];
        output::print_json(
            &json!({"tasks": new.chosen.tasks.len(), "scripts": scripts, "command": argv, "cost": most_cost_json(&cost)}),
        )?;
    } else {
        output::print(&format!("{}\n", shell::join(&argv)))?;
        output::note(most_cost_text(&cost));
    }
    Ok(Exit::Success)
}

pub fn submit_new(
    file: &Path,
    flags: &JobFlags,
    nodes: &NodeChoiceFlags,
    after: Vec<EarlierRun>,
    json: bool,
) -> anyhow::Result<Exit> {
    let mut new = ScriptJob::read(file, flags, nodes)?;
    new.job.after = after;
    let mut run = new.record(flags)?;
    run.hold_until_ready()?;
    let batch = new.chosen.leave_out_others(&run)?;
    match ScriptSubmission::new(&run, &new.script, batch, &new.chosen.tasks) {
        Ok(submission) if submission.job().is_some() => {
            report(&run, submission, &new.chosen.tasks, json)
        }
        // A run that has no job would only hide the earlier ones from `status`.
        unqueued => {
            run.record.discard();
            exit_of_unqueued(unqueued?)
        }
    }
}

pub fn submit_again(
    run: &JobRun,
    script: &UserScript,
    batch: u32,
    tasks: &TaskList,
    json: bool,
) -> anyhow::Result<Exit> {
    match ScriptSubmission::new(run, script, batch, tasks)? {
        submission if submission.job().is_some() => report(run, submission, tasks, json),
        submission => exit_of_unqueued(submission),
    }
}

/// Says what `resume` does about a script, or about variables, that have changed since the first run.
pub fn note_changes(run: &JobRun, script: &UserScript) -> anyhow::Result<()> {
    let recorded = run.script_text()?;
    if read_script(&script.file).is_ok_and(|present| present != recorded) {
        let file = script.file.to_string_lossy();
        output::note(format_args!(
            "warning: {file} has changed, but the tasks run the script as it first was. To run the \
             new one, use: rankwise submit {}",
            shell::quote(&file)
        ));
    }
    let inherited = InheritedVariables::of(run)?;
    for (name, _) in inherited.missing() {
        output::note(format_args!("The script gets {name} as it was set for the first run."));
    }
    for name in inherited.changed() {
        output::note(format_args!(
            "warning: the script reads {name}, which was different for the first run. These tasks \
             get its present value."
        ));
    }
    Ok(())
}

fn report(
    run: &JobRun,
    submission: ScriptSubmission,
    tasks: &TaskList,
    json: bool,
) -> anyhow::Result<Exit> {
    if json {
        let status = JobStatus::query(run)?;
        show(&status, &status.tasks, Format::Json)?;
    } else if let Some(job) = submission.job() {
        output::print(&format!("Submitted {} as job {}\n", counted(tasks.len(), "task"), job.id))?;
        output::note(format_args!("Recorded in {}", run.record.directory().display()));
    }
    note_wait(run)?;
    Ok(Exit::Status(submission.wait()?.code().unwrap_or(1) as u8))
}

/// sbatch has printed its reason. It exits 0 without a job for `#SBATCH --test-only`.
fn exit_of_unqueued(submission: ScriptSubmission) -> anyhow::Result<Exit> {
    anyhow::ensure!(submission.wait()?.success(), "sbatch did not accept the script");
    output::note("sbatch has queued no job.");
    Ok(Exit::Success)
}

pub fn run_here(file: &Path, flags: &JobFlags, json: bool) -> anyhow::Result<Exit> {
    let mut new = ScriptJob::read(file, flags, &NodeChoiceFlags::default())?;
    if !Refusal::all_in(&new.text).is_empty() {
        let message = format!("{} is not run, since sbatch would refuse it.", file.display());
        return Err(BadInput(message).into());
    }
    if new.job.task(0).resources().time.is_some() {
        let message =
            "a batch script runs here for as long as its allocation lasts. Leave out --time.";
        return Err(BadInput(message.to_owned()).into());
    }
    let scheduler = LocalScheduler::new(&mut new.job)?;
    let run = new.record(flags)?;
    let submission =
        LocalScheduler::open(&run, new.chosen.leave_out_others(&run)?, &new.chosen.tasks)?;
    super::run::run_tasks(&run, &scheduler, submission, &new.chosen, json)
}
