//! `rankwise resume`: runs the tasks that have ended without success, or that an edit of the job
//! file has added.

use rankwise_exec::{JobRun, JobStatus, LocalScheduler, Submission, Submitter, reserve_snapshot};
use rankwise_model::hardware::{HostList, ranges};
use rankwise_model::job::{JobOverrides, TaskList};

use super::edited_job::{EditedJob, note_edits};
use super::script;
use super::show::{Format, show};
use super::update::Update;
use crate::exit::{BadInput, Exit};
use crate::flags::{
    EnvFlags, JsonFlag, LimitFlags, NodeChoiceFlags, RunFlags, TaskChoice, TaskFlag, run_argument,
};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise resume
  rankwise resume 20261231T064005Z --time 4h
  rankwise resume lr-sweep --update
  rankwise resume --task 8
  rankwise resume --exclude gpu07 --env NCCL_DEBUG=INFO

Later resumes keep these flags. An empty value, as in --reservation '', takes a name or a list back.")]
#[command(mut_arg("task", |flag| flag.help("Run only these tasks, such as 7 or 0-3,7, even if they have succeeded")))]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    task: TaskFlag,

    /// Take the job file and any snapshot's code as they are now, and also run the tasks that are new
    #[arg(long)]
    update: bool,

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

/// What the record says about the run before this resume.
struct Before {
    unsuccessful: TaskList,
    unfinished: TaskList,
    next_batch: u32,
    was_submitted: bool,
    overrides: JobOverrides,
    /// The nodes that have failed a preflight check since the last resume.
    failed_nodes: HostList,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let record = args.run.record()?;
    let revision = record.latest_revision();
    let mut run = JobRun::open_to_run(record, revision)?;
    if run.release_if_ready()? {
        output::note("The runs that this one waits for have succeeded, so its jobs are released.");
    }
    let before = Before::read(&run)?;
    let had_snapshot = run.job.snapshot.is_some();
    let edited = args.update.then(|| EditedJob::read(&run)).transpose()?;
    let mut update = match &edited {
        Some(edited) => Update::of_edits(edited, &mut run, &before.unfinished)?,
        None => {
            note_edits(&run);
            None
        }
    };
    let chosen = choose_tasks(args, &run, &before, update.as_ref())?;
    if update.is_some() && !(chosen.tasks.is_empty() && had_snapshot) {
        reserve_snapshot(&run.record, &mut run.job)?;
    }
    if chosen.tasks.is_empty() {
        let update = update.filter(|update| !update.changes.keys.is_empty());
        return resume_nothing(args, run, before, update.as_ref());
    }
    let submits = args.submit || before.was_submitted && !args.here;
    if submits && !before.was_submitted && run.job.has_found_gpus() {
        // The job takes all GPUs of its nodes, which are no longer those of this machine.
        if update.is_none() {
            update = Some(Update::without_edits(&mut run)?);
        }
        run.job.forget_found_gpus();
    }
    apply_flags(args, &mut run, &before, update.as_ref(), submits)?;
    start(args, run, &chosen, before.next_batch, update.as_ref(), submits)
}

impl Before {
    fn read(run: &JobRun) -> anyhow::Result<Self> {
        let status = JobStatus::query(run)?;
        if let Some(finding) = &status.scheduler_warning {
            anyhow::bail!(
                "the scheduler did not say which tasks have ended, so nothing was resumed: {}",
                finding.message
            );
        }
        let unfinished = status.tasks.iter().filter(|task| !task.outcome.state.is_final());
        Ok(Self {
            unsuccessful: status.tasks_without_success(),
            unfinished: unfinished.map(|task| task.index).collect(),
            next_batch: status.next_batch,
            was_submitted: status.was_submitted(),
            overrides: status.overrides(),
            failed_nodes: status.failed_nodes(),
        })
    }
}

fn choose_tasks(
    args: &Args,
    run: &JobRun,
    before: &Before,
    update: Option<&Update>,
) -> Result<TaskChoice, BadInput> {
    let chosen = args.task.of_run(run, &args.run)?;
    if !chosen.is_named {
        let added = update.into_iter().flat_map(|update| update.changes.added_tasks.iter());
        let due =
            before.unsuccessful.iter().chain(added).filter(|&task| !run.job.has_dropped(task));
        return Ok(TaskChoice { tasks: due.collect(), is_named: false });
    }
    if let Some(task) = chosen.tasks.iter().find(|&task| run.job.has_dropped(task)) {
        return Err(BadInput(format!(
            "the job file no longer has task {task}. Put its values back, and add --update."
        )));
    }
    let unfinished = ranges(chosen.tasks.iter().filter(|&task| before.unfinished.contains(task)));
    if !unfinished.is_empty() {
        return Err(BadInput(format!(
            "a task cannot be resumed while it is queued or running. Stop it first with: rankwise cancel {} --task {unfinished}",
            run_argument(run.record.directory())
        )));
    }
    Ok(chosen)
}

fn resume_nothing(
    args: &Args,
    mut run: JobRun,
    before: Before,
    update: Option<&Update>,
) -> anyhow::Result<Exit> {
    if let Some(update) = update {
        run.apply_overrides(run.supersede(before.overrides, &update.changes)?)?;
        update.store(&run, &mut Submission::without_tasks(&run, before.next_batch)?)?;
        // The last task that had failed may just have been dropped.
        run.release_waiting_runs();
    }
    output::note("Nothing to resume: no task has ended without success.");
    let status = JobStatus::query(&run)?;
    show(&status, &status.tasks, Format::of_flag(args.json.is_set()))?;
    Ok(Exit::Success)
}

fn apply_flags(
    args: &Args,
    run: &mut JobRun,
    before: &Before,
    update: Option<&Update>,
    submits: bool,
) -> anyhow::Result<()> {
    if !submits && args.nodes.is_given() {
        return Err(BadInput(
            "these tasks would run here, where nodes cannot be chosen. Add --submit, or leave out \
             --exclude, --nodelist and --reservation."
                .to_owned(),
        )
        .into());
    }
    let earlier = before.overrides.clone();
    let mut earlier = match update {
        Some(update) => run.supersede(earlier, &update.changes)?,
        None => earlier,
    };
    let mut excluded = earlier.exclude.clone().unwrap_or(run.job.node_choice().exclude);
    let failed = &before.failed_nodes;
    if submits && !failed.0.is_empty() && !args.nodes.takes_back_exclusions() {
        output::note(format_args!(
            "note: {failed} failed a preflight check, and will be excluded. To take back all \
             exclusions, add --exclude ''."
        ));
        excluded = excluded.0.iter().chain(&failed.0).collect();
        earlier.exclude = Some(excluded.clone());
    }
    run.apply_overrides(
        args.nodes.overrides(excluded).over(args.limits.overrides()).over(earlier),
    )?;
    Ok(run.add_variables(args.env.variables())?)
}

fn start(
    args: &Args,
    mut run: JobRun,
    chosen: &TaskChoice,
    batch: u32,
    update: Option<&Update>,
    submits: bool,
) -> anyhow::Result<Exit> {
    let json = args.json.is_set();
    let tasks = &chosen.tasks;
    // A trial of a held job would say less about the job.
    let submitter = match update {
        _ if !submits || run.job.script.is_some() => None,
        Some(_) => Some(Submitter::check_new(&mut run.job, tasks, run.record.directory())?),
        None => Some(Submitter::check(&run, tasks)?),
    };
    run.hold_until_ready()?;
    if run.job.is_held() && !submits {
        let message = "this run comes after another that has yet to succeed, so its tasks cannot run here now.";
        return Err(BadInput(message.to_owned()).into());
    }
    if let Some(script) = &run.job.script {
        script::note_changes(&run, script)?;
        if submits {
            return script::submit_again(&run, script, batch, tasks, json);
        }
    }
    if let Some(submitter) = submitter {
        let batch = leave_out_added_tasks(&run, batch, tasks, update)?;
        let submission = prepare(&run, submitter.open(&run, batch)?, update)?;
        return super::submit::submit(&run, &submitter, submission, json);
    }
    let scheduler = LocalScheduler::new(&mut run.job)?;
    if update.is_some() {
        scheduler.check(&run.job)?;
    }
    let batch = leave_out_added_tasks(&run, batch, tasks, update)?;
    let submission = prepare(&run, LocalScheduler::open(&run, batch, tasks)?, update)?;
    super::run::run_tasks(&run, &scheduler, submission, chosen, json)
}

/// Records the new tasks that `--task` has not chosen, and returns the number of the next batch.
fn leave_out_added_tasks(
    run: &JobRun,
    batch: u32,
    chosen: &TaskList,
    update: Option<&Update>,
) -> rankwise_exec::Result<u32> {
    let added = update.into_iter().flat_map(|update| update.changes.added_tasks.iter());
    Submission::leave_out(run, batch, added.filter(|&task| !chosen.contains(task)).collect())
}

fn prepare<'a>(
    run: &JobRun,
    mut submission: Submission<'a>,
    update: Option<&Update>,
) -> anyhow::Result<Submission<'a>> {
    if let Some(update) = update {
        update.store(run, &mut submission)?;
        if update.changes.keys.contains("metrics") {
            // This stores the new values of the earlier tasks, so that no later command waits for that.
            let _ = JobStatus::query(run);
        }
    }
    output::notes(&submission.set_up()?);
    if let Some(update) = update.filter(|_| !run.job.setup.is_empty()) {
        update.check_files().map_err(|problem| submission.abort(problem))?;
    }
    Ok(submission)
}
