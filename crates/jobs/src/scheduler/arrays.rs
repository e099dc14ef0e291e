//! Divides tasks into job arrays.

use std::collections::VecDeque;
use std::num::NonZeroU32;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::{TaskList, TaskShape};

use super::Cluster;
use crate::{Job, Resources};

/// Tasks that ask for the same resources, and no more of them than the site allows in one array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobArray {
    pub tasks: TaskList,
    pub resources: Resources,
    pub shape: TaskShape,
}

/// Divides `tasks` into arrays, in the order in which those should start.
pub fn arrays(job: &Job, tasks: &TaskList, cluster: &Cluster) -> Vec<JobArray> {
    // With one array for each set of resources, all repeats of one set would run before the next set,
    // and drift over time would look like an effect of the resources.
    let splits_repeats = !job.representatives().map(|task| task.resources()).all_equal();
    let mut groups: IndexMap<(u32, Resources), TaskList> = IndexMap::new();
    for task in tasks.iter().map(|index| job.task(index)) {
        let mut resources = task.resources();
        if let Some(name) = &resources.node_name {
            resources = cluster.nodes.get(name).cloned().unwrap_or_default().fill_in(resources);
        }
        let repeat = if splits_repeats { task.repeat } else { 0 };
        groups.entry((repeat, resources)).or_default().push(task.index);
    }
    let shape_of = |resources: &Resources| {
        resources.shape(cluster.largest_node(resources).map(|node| resources.ranks_on(node)))
    };
    let max_ranks_per_node = job.fullest_node_of_rank_sweep(shape_of);
    let site_limit = job.array_size.map_or(u32::MAX, NonZeroU32::get);
    let max_size = site_limit.min(cluster.max_array_size).max(1);

    let mut arrays = Vec::new();
    for ((_, resources), tasks) in groups {
        let mut shape = shape_of(&resources);
        // Only an exclusive job needs a limit: on a shared node, the allocation grows with the ranks.
        if resources.is_exclusive()
            && let Some(ranks) = max_ranks_per_node
            && let Some(node) = cluster.largest_node(&resources)
        {
            shape.cores_per_rank.get_or_insert((node.cores / ranks).max(1));
        }
        for chunk in &tasks.iter().chunks(max_size as usize) {
            arrays.push(JobArray { tasks: chunk.collect(), resources: resources.clone(), shape });
        }
    }
    arrays
}

/// Enforces `at-once` across arrays, since an array's own throttle holds only within that array.
///
/// There are `at-once` slots. Each array takes one for each task that it can have running, and depends
/// on the jobs that held those slots before.
pub struct Throttle {
    /// The number of slots. Without a limit there are none, and no job waits.
    slots: usize,
    /// The id of the job that holds each slot in use, the oldest first.
    holders: VecDeque<String>,
}

impl Throttle {
    pub fn new(at_once: Option<NonZeroU32>) -> Self {
        Self { slots: at_once.map_or(0, |limit| limit.get() as usize), holders: VecDeque::new() }
    }

    /// Returns the jobs that must end before an array of this many tasks starts.
    pub fn dependencies(&self, tasks: usize) -> Vec<String> {
        self.holders.iter().take(self.slots_to_free(tasks)).dedup().cloned().collect()
    }

    /// Gives the slots to an array that has been queued.
    pub fn add(&mut self, tasks: usize, job_id: &str) {
        self.holders.drain(..self.slots_to_free(tasks));
        self.holders.extend(std::iter::repeat_n(job_id.to_owned(), tasks.min(self.slots)));
    }

    fn slots_to_free(&self, tasks: usize) -> usize {
        tasks.min(self.slots).saturating_sub(self.slots - self.holders.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queues arrays of these sizes as the jobs 0, 1 and so on, and returns what each depends on.
    fn dependencies(at_once: u32, sizes: &[usize]) -> Vec<String> {
        let mut throttle = Throttle::new(NonZeroU32::new(at_once));
        let mut all = Vec::new();
        for (job_id, &tasks) in sizes.iter().enumerate() {
            all.push(throttle.dependencies(tasks).join(":"));
            throttle.add(tasks, &job_id.to_string());
        }
        all
    }

    #[test]
    fn small_arrays_run_side_by_side_and_never_exceed_the_limit() {
        assert_eq!(dependencies(3, &[1, 1, 1, 1, 2, 9, 1]), ["", "", "", "0", "1:2", "3:4", "5"]);
        assert_eq!(dependencies(1, &[1, 5, 1]), ["", "0", "1"]);
        assert_eq!(dependencies(0, &[1, 5]), ["", ""]);
    }
}
