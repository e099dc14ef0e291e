//! `rankwise resume`: runs the tasks that have ended without success, or that an edit of the job
//! file has added.

use rankwise_exec::{JobRun, JobStatus, LocalScheduler, Submission, Submitter, reserve_snapshot};
use rankwise_jobs::{JobChanges, ResolvedJob};
use rankwise_model::hardware::ranges;
use rankwise_model::job::{JobOverrides, TaskList};

use super::edited_job::{EditedJob, note_edits};
use super::script;
use super::show::{Format, show};
use crate::exit::{BadInput, Exit};
use crate::flags::{
    EnvFlags, JsonFlag, LimitFlags, NodeChoiceFlags, RunFlags, TaskChoice, TaskFlag, resolve,
    run_argument,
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
}

/// A revision of the job that has yet to be stored.
struct Update<'a> {
    resolved: ResolvedJob<'a>,
    changes: JobChanges,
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
    let update = match &edited {
        Some(edited) => Update::apply(edited, &mut run, &before)?,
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
        })
    }
}

impl<'a> Update<'a> {
    /// Gives the run its edited job, for this process only. Returns `None` if nothing has changed,
    /// and there is no snapshot to take again.
    fn apply(
        edited: &'a EditedJob,
        run: &mut JobRun,
        before: &Before,
    ) -> anyhow::Result<Option<Self>> {
        let (resolved, changes) = edited.revise(run, resolve)?;
        let job = &resolved.job;
        if !run.record.is_as_private_as(&job.read_from)? {
            let message = "the job now has a file that fewer users may read than this run, so its record would \
                           show that file to them. Start a new run.";
            return Err(BadInput(message.to_owned()).into());
        }
        if changes.keys.is_empty() {
            output::note(format_args!("{} has not changed.", edited.file.display()));
            if job.snapshot.is_none() {
                return Ok(None);
            }
        } else {
            output::note(format_args!("{}.", edited.describe(&changes)));
        }
        let stay_as_they_are = before
            .unfinished
            .iter()
            .filter(|&task| changes.affect_results() || job.has_dropped(task));
        let outdated = ranges(stay_as_they_are);
        if !outdated.is_empty() {
            output::note(format_args!(
                "warning: the tasks that are queued or running still have the job as it was. To stop them, run: \
                 rankwise cancel {} --task {outdated}",
                run_argument(run.record.directory())
            ));
        }
        run.job = job.clone();
        Ok(Some(Self { resolved, changes }))
    }

    /// Stores the revision, once a batch of this process keeps other resumes from doing the same.
    fn store(&self, run: &JobRun, submission: &mut Submission) -> anyhow::Result<()> {
        Ok(run.store_revision(&self.resolved.job.env).map_err(|error| submission.abort(error))?)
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
        run.apply_overrides(update.changes.supersede(before.overrides))?;
        update.store(&run, &mut Submission::without_tasks(&run, before.next_batch)?)?;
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
    let earlier = match update {
        Some(update) => update.changes.supersede(earlier),
        None => earlier,
    };
    let excluded = earlier.exclude.clone().unwrap_or(run.job.node_choice().exclude);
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
    let submitter =
        (submits && run.job.script.is_none()).then(|| Submitter::check(&run, tasks)).transpose()?;
    run.hold_until_ready()?;
    if run.job.is_held && !submits {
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
        if update.is_some() {
            run.job.check_metric_files_differ().map_err(BadInput)?;
        }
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
    }
    output::notes(&submission.set_up()?);
    if let Some(update) = update.filter(|_| !run.job.setup.is_empty()) {
        update.resolved.check_files().map_err(|problem| submission.abort(problem))?;
    }
    Ok(submission)
}
