//! The flag that chooses some of a job's tasks.

use std::ops::RangeInclusive;
use std::str::FromStr;

use rankwise_exec::{JobRun, Submission};
use rankwise_jobs::Job;
use rankwise_model::job::TaskList;

use super::RunFlags;
use crate::exit::BadInput;

// A command says what it does with the tasks by replacing the help with `mut_arg("task", ..)`.
#[derive(clap::Args)]
pub struct TaskFlag {
    /// Only these tasks, such as 7 or 0-3,7
    #[arg(long, value_name = "TASKS")]
    task: Vec<TaskRanges>,
}

#[derive(Clone)]
struct TaskRanges(Vec<RangeInclusive<u32>>);

impl FromStr for TaskRanges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|it| !it.is_empty())
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges.map(Self).ok_or("write the tasks' numbers as status shows them, such as 7 or 0-3,7")
    }
}

/// Some or all of a job's tasks. There is at least one.
pub struct TaskChoice {
    pub tasks: TaskList,
    /// The user has named the tasks, and has not left the choice to the command.
    pub is_named: bool,
}

impl TaskChoice {
    /// Records which tasks of a new run are left out, and returns the number of its first real batch.
    pub fn leave_out_others(&self, run: &JobRun) -> rankwise_exec::Result<u32> {
        let others = (0..run.job.task_count()).filter(|&task| !self.tasks.contains(task));
        Submission::leave_out(run, 0, others.collect())
    }
}

impl TaskFlag {
    /// Returns the tasks that the flag names, or else all.
    pub fn of_job(&self, job: &Job) -> Result<TaskChoice, BadInput> {
        let ranges = || self.task.iter().flat_map(|ranges| &ranges.0);
        let last = job.task_count() - 1;
        if let Some(index) = ranges().map(|range| *range.end()).find(|&index| index > last) {
            return Err(BadInput(format!(
                "there is no task {index}; the job has the tasks 0 to {last}"
            )));
        }
        let is_named = !self.task.is_empty();
        let mut is_chosen = vec![!is_named; job.task_count() as usize];
        for range in ranges() {
            is_chosen[*range.start() as usize..=*range.end() as usize].fill(true);
        }
        Ok(TaskChoice {
            tasks: (0..=last).filter(|&task| is_chosen[task as usize]).collect(),
            is_named,
        })
    }

    /// Returns the tasks that the flag names, or else the one that a job id such as `4711_3` stands
    /// for, or else all.
    pub fn of_run(&self, run: &JobRun, flags: &RunFlags) -> Result<TaskChoice, BadInput> {
        match flags.array_task(run) {
            Some(task) if self.task.is_empty() => {
                Ok(TaskChoice { tasks: [task as u32].into_iter().collect(), is_named: true })
            }
            _ => self.of_job(&run.job),
        }
    }

    /// Returns whether the flag names a task that a run without a job does not have.
    pub fn names_later_task(&self) -> bool {
        self.task.iter().flat_map(|ranges| &ranges.0).any(|range| *range.end() > 0)
    }
}
