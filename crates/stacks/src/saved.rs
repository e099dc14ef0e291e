//! Gets the best stacks that there are of a task: its ranks' present ones, or else saved ones.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_model::run::Entry;
use rankwise_model::stacks::{RankState, StackGroup, Stacks};
use rankwise_record::{AttemptFolder, Entries, Error, Samples, StackFiles};

use crate::merge::{merge, unknown_ranks};
use crate::snapshot::StackSnapshot;

/// A node takes requests about a second after its ranks have started.
const START_PAUSE: Duration = Duration::from_millis(200);
const MAX_START_PAUSES: u32 = 6;

pub struct TaskStacks {
    pub stacks: Stacks,
    pub source: Source,
    /// The job step of a user's batch script that these ranks belong to.
    pub step: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Now,
    /// The supervisors have saved the stacks as their ranks were stopped or killed.
    Stop,
    Hang,
}

/// Returns whether a watched command may still have ranks, which is so until its record has an end.
pub fn may_be_running(files: &StackFiles) -> bool {
    let has_nodes = files.hosts().is_ok_and(|hosts| !hosts.is_empty());
    has_nodes
        || Entries(files.directory()).read(Samples::None, drop).is_ok_and(|unended| unended > 0)
}

pub fn current_or_saved(files: &StackFiles, is_running: bool) -> Result<Option<TaskStacks>, Error> {
    let has_answer = |stacks: &Stacks| stacks.groups.iter().any(StackGroup::has_answered);
    let now = |stacks| TaskStacks { stacks, source: Source::Now, step: None };
    let current = if is_running { current(files) } else { Ok(None) };
    match current {
        Ok(Some(stacks)) if has_answer(&stacks) => Ok(Some(now(stacks))),
        // Another user may read the record, but cannot ask.
        current => match saved(files)? {
            Some(saved) => Ok(Some(saved)),
            None => {
                let is_silent =
                    |stacks: &Stacks| stacks.groups.iter().any(|it| it.state == RankState::Silent);
                Ok(current?.filter(is_silent).map(now))
            }
        },
    }
}

/// Returns the stacks of each job step that a user's batch script is running. If there is none, it
/// returns the script's own, or the saved ones.
pub fn of_script(attempt: &AttemptFolder, is_running: bool) -> Result<Vec<TaskStacks>, Error> {
    let steps = attempt.steps().unwrap_or_default().into_iter();
    let steps = steps.map(|step| (Some(step), attempt.stacks_of_step(step)));
    let wanted =
        steps.filter(|(_, files)| is_running && has_live_ranks(files) || !files.hangs().is_empty());
    let ask = |(step, files): (Option<u32>, StackFiles)| {
        let is_running = is_running && (step.is_none() || has_live_ranks(&files));
        Ok(current_or_saved(&files, is_running)?.map(|found| TaskStacks { step, ..found }))
    };
    let answers: Vec<Result<_, Error>> = thread::scope(|scope| {
        let all = [(None, attempt.stacks())].into_iter().chain(wanted);
        let asking = all.map(|target| scope.spawn(move || ask(target))).collect_vec();
        asking.into_iter().map(|it| it.join().expect("asking does not panic")).collect()
    });
    let found: Vec<TaskStacks> = answers.into_iter().flatten_ok().try_collect()?;
    let worth = |it: &TaskStacks| {
        (!is_launching(&it.stacks), it.source == Source::Now, it.source == Source::Stop)
    };
    Ok(found.into_iter().max_set_by_key(worth))
}

fn has_live_ranks(files: &StackFiles) -> bool {
    let answers = files.hosts().unwrap_or_default().into_iter().filter_map(|it| files.answer(&it));
    answers.flat_map(|answer| answer.stacks.groups).any(|group| group.state != RankState::Exited)
}

/// Returns whether no rank shows anything but a wait for a launcher.
fn is_launching(stacks: &Stacks) -> bool {
    let mut answered = stacks.groups.iter().filter(|group| group.has_answered());
    answered.all(|group| group.state == RankState::Launching)
}

fn current(files: &StackFiles) -> Result<Option<Stacks>, Error> {
    for _ in 0..MAX_START_PAUSES {
        if !files.hosts()?.is_empty() {
            return Ok(Some(StackSnapshot::collect(files, files.request()?)?.stacks));
        }
        thread::sleep(START_PAUSE);
    }
    Ok(None)
}

fn saved(files: &StackFiles) -> Result<Option<TaskStacks>, Error> {
    // A rank that gets a checkpoint signal, and SIGTERM minutes later, saves its stack twice.
    let mut by_supervisor = BTreeMap::new();
    Entries(files.directory()).read(Samples::None, |entry| {
        if let Entry::Stacks(stacks) = entry {
            let first_rank = stacks.groups.iter().flat_map(|group| group.ranks.first()).min();
            // A batch script that waits for srun is a rank 0 too.
            by_supervisor.insert((first_rank.copied(), is_launching(&stacks)), stacks);
        }
    })?;
    let at_stop = merge(by_supervisor.into_values());
    let is_whole = !at_stop.groups.is_empty() && unknown_ranks(&at_stop).is_empty();
    Ok(match files.hangs().pop() {
        Some(hang) if !is_whole && (!hang.has_resumed || at_stop.groups.is_empty()) => {
            Some(TaskStacks { stacks: hang.stacks, source: Source::Hang, step: None })
        }
        _ => (!at_stop.groups.is_empty()).then_some(TaskStacks {
            stacks: at_stop,
            source: Source::Stop,
            step: None,
        }),
    })
}
