//! Judges a task's entries by the rules of `rankwise report`.

use std::time::Duration;

use rankwise_analysis::{TaskData, TaskSummary, load};
use rankwise_model::finding::Finding;
use rankwise_model::run::Entry;
use rankwise_record::{AttemptFolder, EntryFollower};

use super::nodes::Nodes;
use super::{Outlet, whole_run};

/// Profiles are recorded no more often than this.
const PAUSE: Duration = Duration::from_secs(10);
/// A rank has three files. Beyond 64 ranks, following them all would load the file system.
const MAX_FOLLOWED_FILES: usize = 3 * 64;

pub(crate) enum Judgement {
    Running(Vec<Finding>),
    /// The task has too many ranks to be judged while it runs.
    TooLarge,
    Ended(Vec<Finding>, Nodes),
}

pub(crate) fn judge_running_task(folder: &AttemptFolder, outlet: &Outlet<Judgement>) {
    let mut follower = EntryFollower::new(folder.path());
    let mut appended = TaskData::default();
    loop {
        if folder.entries().file_count() > MAX_FOLLOWED_FILES {
            return outlet.send(Judgement::TooLarge);
        }
        // The feed of the tasks says so if the record cannot be read.
        let _ = follower.read_new(|entry| appended.add(entry));
        let mut data = appended.clone();
        for profile in follower.snapshots() {
            data.add(Entry::Profile(profile.clone().into()));
        }
        data.finish();
        outlet.send(Judgement::Running(TaskSummary::new(data).findings));
        if !outlet.is_wanted_after(PAUSE) {
            return;
        }
    }
}

pub(crate) fn judge_ended_task(folder: &AttemptFolder, outlet: &Outlet<Judgement>) {
    let data = load::task_data(folder.path());
    let nodes = whole_run::nodes(&data);
    outlet.send(Judgement::Ended(TaskSummary::new(data).findings, nodes));
}
