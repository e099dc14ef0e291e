//! `rankwise resume`: runs the tasks again that have ended without success.

use rankwise_exec::{JobRun, JobStatus, LocalScheduler, Submitter};

use super::script;
use super::show::{Format, show};
use crate::exit::{BadInput, Exit};
use crate::flags::{EnvFlags, JsonFlag, LimitFlags, NodeChoiceFlags, RunFlags};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise resume
  rankwise resume 20261231T064005Z --time 4h
  rankwise resume --exclude gpu07 --env NCCL_DEBUG=INFO

Later resumes keep these flags. An empty value, as in --reservation '', takes a name or a list back.")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    /// Run the tasks here [default: run or submit them as last time]
    #[arg(long, conflicts_with = "submit")]
    here: bool,

    /// Submit the tasks to the scheduler
    #[arg(long)]
    submit: bool,

    #[command(flatten)]
    json: JsonFlag,

    #[command(flatten)]
    env: EnvFlags,

    #[command(flatten)]
    limits: LimitFlags,

    #[command(flatten)]
    nodes: NodeChoiceFlags,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut run = JobRun::open_to_run(args.run.record()?)?;
    let status = JobStatus::query(&run)?;
    if let Some(finding) = &status.scheduler_warning {
        anyhow::bail!(
            "the scheduler did not say which tasks have ended, so nothing was resumed: {}",
            finding.message
        );
    }
    let tasks = status.tasks_to_resume();
    if tasks.is_empty() {
        output::note("Nothing to resume: no task has ended without success.");
        show(&status, &status.tasks, Format::of_flag(args.json.is_set()))?;
        return Ok(Exit::Success);
    }
    let batch = status.next_batch;
    let submits = args.submit || status.was_submitted() && !args.here;
    if !submits && args.nodes.is_given() {
        return Err(BadInput(
            "these tasks would run here, where nodes cannot be chosen. Add --submit, or leave out \
             --exclude, --nodelist and --reservation."
                .to_owned(),
        )
        .into());
    }
    let earlier = status.overrides();
    let excluded = earlier.exclude.clone().unwrap_or(run.job.node_choice().exclude);
    run.apply_overrides(
        args.nodes.overrides(excluded).over(args.limits.overrides()).over(earlier),
    )?;
    run.add_variables(args.env.variables())?;
    if let Some(script) = &run.job.script {
        script::note_changes(&run, script)?;
        if submits {
            return script::submit_again(&run, script, batch, &tasks, args.json.is_set());
        }
    }
    if submits {
        let submitter = Submitter::check(&run, &tasks)?;
        let mut submission = submitter.open(&run, batch)?;
        submission.set_up()?;
        super::submit::submit(&run, &submitter, submission, args.json.is_set())
    } else {
        let scheduler = LocalScheduler::new(&mut run.job)?;
        let mut submission = LocalScheduler::open(&run, batch, &tasks)?;
        submission.set_up()?;
        super::run::run_tasks(&run, &scheduler, submission, &tasks, args.json.is_set())
    }
}
