//! `rankwise resume`: runs again what is over and did not succeed.

use rankwise_exec::{JobRun, JobStatus, Plan, Submitter};

use super::show::{Format, show};
use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, LimitFlags, RunFlags};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise resume
  rankwise resume 20261231T064005Z --time 4h")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    /// Run the tasks here [default: as they were run last]
    #[arg(long, conflicts_with = "submit")]
    here: bool,

    /// Hand the tasks to the scheduler
    #[arg(long)]
    submit: bool,

    #[command(flatten)]
    json: JsonFlag,

    #[command(flatten)]
    limits: LimitFlags,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut run = JobRun::open_to_run(args.run.record()?)?;
    let survey = JobStatus::take(&run)?;
    if let Some(finding) = survey.findings.first() {
        anyhow::bail!(
            "which tasks are over cannot be told without the scheduler: {}",
            finding.message
        );
    }
    let tasks = survey.to_resume();
    if tasks.is_empty() {
        output::note("Nothing to resume.");
        return show(&survey, &survey.tasks, Format::of_flag(args.json.is_set()))
            .map(|()| Exit::Success);
    }
    let (batch, was_submitted, mut amendments) =
        (survey.next_batch, survey.was_submitted(), survey.amendments());
    amendments.extend(args.limits.overrides());
    run.job.apply_overrides(amendments).map_err(BadInput)?;
    if args.submit || was_submitted && !args.here {
        let submission = Submitter::check(&run.job, &tasks)?;
        let mut round = submission.open(&run, batch)?;
        round.set_up()?;
        super::submit::submit(&run, &submission, round, args.json.is_set())
    } else {
        let plan = Plan::new(&mut run.job)?;
        let mut round = plan.open(&run, batch, &tasks)?;
        round.set_up()?;
        super::run::drive(&run, &plan, round, &tasks, args.json.is_set())
    }
}
