//! `rankwise stacks`: shows where each rank of a job or of a watched command is.

use std::path::Path;
use std::thread;

use itertools::Itertools;
use rankwise_exec::JobRun;
use rankwise_record::{AttemptFolder, JobRecord};
use rankwise_report::{StacksDocument, stacks_text};
use rankwise_stacks::{Source, TaskStacks, current_or_saved};

use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, RunFlags, TaskFlag};
use crate::output;

/// Without `--task`, no more than this many of a sweep's tasks are shown.
const MAX_TASKS: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise stacks
  rankwise stacks lr-sweep --task 7 --all")]
#[command(mut_arg("task", |flag| flag.short('t').help("Show only these tasks, such as 7 or 0-3,7")))]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    task: TaskFlag,

    /// Show the stacks of this attempt, counted from 1 [default: the latest]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,

    /// Show every group and every frame
    #[arg(short, long)]
    all: bool,

    #[command(flatten)]
    json: JsonFlag,
}

/// A task's attempt, or a watched command.
struct Target {
    task: Option<u32>,
    /// The attempt's folder, or the directory of the watched run.
    folder: AttemptFolder,
    is_running: bool,
    is_script: bool,
}

impl Target {
    fn stacks(&self) -> Result<Vec<TaskStacks>, rankwise_record::Error> {
        if self.is_script {
            rankwise_stacks::of_script(&self.folder, self.is_running)
        } else {
            current_or_saved(&self.folder.stacks(), self.is_running).map(Vec::from_iter)
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let directory = args.run.directory()?;
    let targets = if JobRecord::is_in(&directory) {
        tasks_of_job(&JobRun::open(JobRecord::open(&directory)?)?, args)?
    } else {
        vec![watched_command(&directory, args)?]
    };
    let found = thread::scope(|scope| {
        let asking = targets.iter().map(|target| scope.spawn(|| target.stacks())).collect_vec();
        asking.into_iter().map(|it| it.join().expect("asking does not panic")).collect_vec()
    });
    let mut shown = Vec::new();
    for (target, stacks) in targets.iter().zip(found) {
        shown.extend(stacks?.into_iter().map(|stacks| (target.task, stacks)));
    }
    if !targets.iter().any(|target| target.is_running) {
        args.run.note_other_jobs(&directory);
    }
    if shown.is_empty() {
        let reason = if targets.iter().any(|target| target.is_running) {
            "no rank has started yet. Try again in a moment"
        } else {
            "no profiled rank is running, and no stacks were saved. They are saved when ranks hang, \
             are cancelled or reach their time limit"
        };
        anyhow::bail!("{}: {reason}.", directory.display());
    }
    if args.json.is_set() {
        output::print_json(&StacksDocument::new(&shown))?;
    } else {
        print(&shown, targets.len() > 1, args.all)?;
    }
    Ok(Exit::Success)
}

fn print(
    shown: &[(Option<u32>, TaskStacks)],
    names_tasks: bool,
    is_complete: bool,
) -> anyhow::Result<()> {
    let mut texts = shown.iter().map(|(task, TaskStacks { stacks, source, step })| {
        let task = task.filter(|_| names_tasks).map(|task| format!("task {task}"));
        let step = step.filter(|_| shown.len() > 1).map(|step| format!("job step {step}"));
        let title = task.into_iter().chain(step).join(", ");
        let heading = (!title.is_empty()).then(|| format!("==> {title} <==\n"));
        let moment = match source {
            Source::Now => "",
            Source::Stop => "These stacks were saved when the ranks were stopped.\n\n",
            Source::Hang => "These stacks were saved while the ranks hung.\n\n",
        };
        format!("{}{moment}{}", heading.unwrap_or_default(), stacks_text(stacks, is_complete))
    });
    output::print(&texts.join("\n"))
}

fn watched_command(directory: &Path, args: &Args) -> Result<Target, BadInput> {
    if args.task.names_later_task() || args.attempt > Some(1) {
        return Err(BadInput(format!(
            "{} is no job, so it has no tasks or attempts",
            directory.display()
        )));
    }
    let folder = AttemptFolder::at(directory.to_owned());
    let is_running = rankwise_stacks::may_be_running(&folder.stacks());
    Ok(Target { task: None, folder, is_running, is_script: false })
}

/// Reads only the record, since the scheduler may take longer to answer than the ranks.
fn tasks_of_job(run: &JobRun, args: &Args) -> anyhow::Result<Vec<Target>> {
    if !run.job.is_profiled() {
        let message =
            "the job has no stacks, since it runs with a tool, or with watch or profile turned off";
        return Err(BadInput(message.to_owned()).into());
    }
    let attempt_counts = run.record.attempt_counts(run.job.task_count())?;
    let (mut running, mut stopped) = (Vec::new(), Vec::new());
    let chosen = args.task.of_run(run, &args.run)?;
    for task in chosen.tasks.iter() {
        let attempts = attempt_counts[task as usize];
        let number = args.attempt.unwrap_or(attempts);
        if !(1..=attempts).contains(&number) {
            continue;
        }
        let folder = run.record.attempt(task, number);
        let attempt = folder.read()?;
        let end = attempt.end.or(attempt.exit);
        let is_script = run.job.script.is_some();
        let target = Target { task: Some(task), folder, is_running: end.is_none(), is_script };
        match end {
            None => running.push(target),
            Some(end)
                if end.outcome.cause.is_some() || chosen.is_named || attempt_counts.len() == 1 =>
            {
                stopped.push(target)
            }
            Some(_) => {}
        }
    }
    let mut targets = if running.is_empty() { stopped } else { running };
    if targets.len() > MAX_TASKS {
        targets.sort_by_cached_key(|it| {
            it.folder.hangs_of_all_steps().iter().all(|it| it.has_resumed)
        });
        output::note(format_args!(
            "These are {MAX_TASKS} of {} tasks, with those first that hang. Choose another with --task.",
            targets.len()
        ));
        targets.truncate(MAX_TASKS);
    }
    Ok(targets)
}
