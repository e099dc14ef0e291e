//! Divides tasks into job arrays.

use std::collections::VecDeque;
use std::num::NonZeroU32;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::{TaskList, TaskShape};

use super::Cluster;
use crate::{Job, Resources};

/// Tasks that ask for the same, and no more of them than the site takes at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Array {
    pub tasks: TaskList,
    pub resources: Resources,
    pub shape: TaskShape,
}

/// The arrays come in the order in which they should start.
pub fn arrays(job: &Job, tasks: &TaskList, cluster: &Cluster) -> Vec<Array> {
    // With one array for each kind of task, all repeats of one kind would run before the next kind,
    // and drift over time would look like an effect of the resources.
    let has_kinds = !job.representatives().map(|task| task.resources()).all_equal();
    let mut alike: IndexMap<(u32, Resources), TaskList> = IndexMap::new();
    for task in tasks.iter().map(|index| job.task(index)) {
        let mut wanted = task.resources();
        if let Some(name) = &wanted.node_name {
            wanted = cluster.nodes.get(name).cloned().unwrap_or_default().filling(wanted);
        }
        let round = if has_kinds { task.repeat } else { 0 };
        alike.entry((round, wanted)).or_default().push(task.index);
    }
    let shape_of = |wanted: &Resources| {
        wanted.shape(cluster.roomiest(wanted).map(|node| wanted.ranks_on(node)))
    };
    let fullest = job.fullest_node_of_rank_sweep(shape_of);
    let size =
        job.array_size.map_or(cluster.array_size, |size| size.get().min(cluster.array_size)).max(1);

    let mut arrays = Vec::new();
    for ((_, resources), tasks) in alike {
        let mut shape = shape_of(&resources);
        // On part of a node, the allocation itself grows with the ranks.
        if let Some(ranks) = fullest.filter(|_| resources.is_exclusive())
            && let Some(node) = cluster.roomiest(&resources)
        {
            shape.cores_per_rank.get_or_insert((node.cores / ranks).max(1));
        }
        let mut rest = tasks.iter().peekable();
        while rest.peek().is_some() {
            let tasks = rest.by_ref().take(size as usize).collect();
            arrays.push(Array { tasks, resources: resources.clone(), shape });
        }
    }
    arrays
}

/// Keeps `at-once` across arrays, since an array's own cap holds only for that array.
///
/// Each array takes as many slots as it can have running tasks, and waits for their last holders.
pub struct Slots {
    at_once: Option<NonZeroU32>,
    /// The job that holds each slot that is in use, the oldest first.
    holders: VecDeque<String>,
}

impl Slots {
    pub fn new(at_once: Option<NonZeroU32>) -> Self {
        Self { at_once, holders: VecDeque::new() }
    }

    /// Returns how many slots `tasks` need, and how many of those have a holder.
    fn needed(&self, tasks: usize) -> (usize, usize) {
        let Some(all) = self.at_once.map(|most| most.get() as usize) else { return (0, 0) };
        let needed = tasks.min(all);
        (needed, needed.saturating_sub(all - self.holders.len()))
    }

    /// Returns the jobs that must be over before an array of so many tasks starts.
    pub fn predecessors(&self, tasks: usize) -> Vec<String> {
        self.holders.iter().take(self.needed(tasks).1).dedup().cloned().collect()
    }

    /// Gives the slots to the array that has been queued as `job`.
    pub fn take(&mut self, tasks: usize, job: &str) {
        let (needed, held) = self.needed(tasks);
        self.holders.drain(..held);
        self.holders.extend(std::iter::repeat_n(job.to_owned(), needed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The arrays are named 0, 1, and so on.
    fn dependencies(at_once: u32, sizes: &[usize]) -> Vec<String> {
        let mut slots = Slots::new(NonZeroU32::new(at_once));
        let queue = |(job, &tasks): (usize, &usize)| {
            let predecessors = slots.predecessors(tasks).join(":");
            slots.take(tasks, &job.to_string());
            predecessors
        };
        sizes.iter().enumerate().map(queue).collect()
    }

    #[test]
    fn small_arrays_run_side_by_side_and_never_exceed_the_cap() {
        assert_eq!(dependencies(3, &[1, 1, 1, 1, 2, 9, 1]), ["", "", "", "0", "1:2", "3:4", "5"]);
        assert_eq!(dependencies(1, &[1, 5, 1]), ["", "0", "1"]);
        assert_eq!(dependencies(0, &[1, 5]), ["", ""]);
    }
}
