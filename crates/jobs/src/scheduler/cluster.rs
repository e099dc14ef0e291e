//! A cluster's limits, and which of its nodes a task may get.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::{SchedulerKind, TaskShape};

use super::Node;
use super::constraint::Constraint;
use crate::{Capacity, Job, Memory, NodeChoice, Resources};

/// A cluster as one job sees it.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub name: Option<String>,
    pub(super) kind: SchedulerKind,
    /// The most tasks in one job array. It is 0 if the site has turned arrays off.
    pub(super) max_array_size: u32,
    /// The nodes by name. There are none if the site hides them, or if the job has no need of them.
    pub nodes: IndexMap<String, Node>,
    /// The partitions of a task that names none, separated by commas.
    pub(super) default_partition: Option<String>,
    pub(super) default_constraint: Option<String>,
    /// The partitions that are not proposed to the user.
    pub(super) hidden_partitions: Vec<String>,
    pub(super) node_choice: NodeChoice,
    /// The scheduler takes a list of more nodes than a job needs, and picks some of them.
    pub(super) picks_from_nodelist: bool,
    /// The ranks that fit on a node according to trial jobs, by [`kind_of_rank`].
    pub(super) tried_ranks_per_node: HashMap<Resources, u32>,
    /// Sentences about what the scheduler does not tell, each with the key that settles it.
    pub assumptions: Vec<String>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            name: None,
            kind: SchedulerKind::default(),
            // This is Slurm's default MaxArraySize.
            max_array_size: 1001,
            nodes: IndexMap::new(),
            default_partition: None,
            default_constraint: None,
            hidden_partitions: Vec::new(),
            node_choice: NodeChoice::default(),
            picks_from_nodelist: true,
            tried_ranks_per_node: HashMap::new(),
            assumptions: Vec::new(),
        }
    }
}

/// Why the number of GPUs on a task's nodes is not known.
#[derive(Debug, PartialEq, Eq)]
pub enum UnknownGpus {
    HiddenNodes,
    /// It is unknown which nodes the partition reaches, and they have one of these numbers.
    OneOf(Vec<u32>),
}

/// Whether something is the reason why a task cannot start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    No,
    /// A reservation, or an option of which nothing is known here, may rule out the other nodes.
    Perhaps,
    Yes,
}

/// Drops the resources that have no bearing on how many ranks fit on a node.
fn kind_of_rank(resources: &Resources) -> Resources {
    Resources { ranks: None, nodes: None, ranks_per_node: None, time: None, ..resources.clone() }
}

impl Cluster {
    /// Returns a cluster for a preview on a machine without a scheduler.
    pub fn unreachable(job: &Job) -> Self {
        Self { node_choice: job.node_choice(), ..Self::default() }
    }

    /// Returns how many of a task's ranks fit on each of its nodes, if that is known.
    pub(super) fn ranks_per_node(&self, resources: &Resources) -> Option<u32> {
        let tried = self.tried_ranks_per_node.get(&kind_of_rank(resources)).copied();
        tried.or_else(|| Some(resources.ranks_on(self.node_to_fill(resources)?)))
    }

    /// Takes the nodes from a later reading of the same cluster.
    pub fn add_nodes_of(&mut self, later: Self) {
        *self =
            Self { tried_ranks_per_node: std::mem::take(&mut self.tried_ranks_per_node), ..later };
    }

    /// Records that the scheduler takes at most so many such ranks on a node, whatever its nodes' sizes.
    pub fn limit_ranks_per_node(&mut self, resources: &Resources, ranks: u32) {
        self.tried_ranks_per_node.insert(kind_of_rank(resources), ranks);
    }

    /// Returns the size of node for which a task's ranks are packed. That is the largest of which there
    /// are enough, or the smallest if the constraint has alternatives, so that all of those stay open.
    pub(super) fn node_to_fill(&self, resources: &Resources) -> Option<Capacity> {
        let sizes = self.eligible_sizes(resources).filter(|&node| resources.ranks_on(node) > 0);
        let sizes = sizes.sorted_by_key(|&node| Reverse((resources.ranks_on(node), node.cores)));
        let sizes = sizes.collect_vec();
        if self.constraint(resources).has_alternatives() {
            return sizes.last().copied();
        }
        let needed = |node| resources.shape(Some(resources.ranks_on(node))).nodes;
        let enough = (1..).zip(&sizes).find(|&(count, &node)| needed(node) <= count);
        enough.map(|(_, node)| node).or(sizes.first()).copied()
    }

    /// Tells whether nodes that are drained or down keep a task from starting.
    pub fn blames_unavailable_nodes(&self, resources: &Resources, shape: TaskShape) -> Blame {
        let mut fitting = self.eligible_nodes(resources);
        fitting.retain(|node| {
            let size = node.capacity(resources.gpu_type.as_deref());
            // A rank without `cores-per-rank` may do with one thread of a core.
            let has_cores = resources.cores_per_rank.is_none()
                || resources.ranks_on(size) >= shape.ranks_per_node;
            has_cores && size.gpus >= shape.gpus_per_node.unwrap_or(0)
        });
        let available = fitting.iter().filter(|node| node.unavailable_state.is_none()).count();
        // The scheduler adds other nodes to a list that is too short.
        let needed = match self.node_choice.nodelist.0.len() {
            0 => shape.nodes as usize,
            listed => listed.min(shape.nodes as usize),
        };
        if fitting.len() < needed || available == fitting.len() {
            Blame::No
        } else if available < needed {
            Blame::Yes
        } else {
            Blame::Perhaps
        }
    }

    pub fn is_excluded(&self, name: &String) -> bool {
        self.node_choice.exclude.0.contains(name)
    }

    /// Tells whether any node that a task may get has a GPU.
    pub fn has_gpus_for(&self, resources: &Resources) -> bool {
        self.eligible_sizes(resources).any(|node| node.gpus > 0)
    }

    /// Returns the GPUs per node that a task can count on when it takes whole nodes.
    pub fn gpus_of_whole_node(&self, resources: &Resources) -> Result<u32, UnknownGpus> {
        if self.nodes.is_empty() {
            return Err(UnknownGpus::HiddenNodes);
        }
        let counts = self.eligible_sizes(resources).map(|node| node.gpus).filter(|&gpus| gpus > 0);
        let counts = counts.sorted().collect_vec();
        if !counts.iter().all_equal() && self.nodes_of_partition(resources).is_empty() {
            return Err(UnknownGpus::OneOf(counts.into_iter().dedup().collect()));
        }
        let nodes = resources.nodes.map_or(1, u32::from) as usize;
        let has_alternatives = self.constraint(resources).has_alternatives();
        let position = if has_alternatives { 0 } else { counts.len().saturating_sub(nodes) };
        Ok(counts.get(position).copied().unwrap_or(0))
    }

    /// Returns the most cores and the most GPUs of any node that a task may get.
    pub(super) fn largest_node(&self, resources: &Resources) -> Option<Capacity> {
        let sizes = self.eligible_nodes(resources).into_iter().map(|node| node.capacity(None));
        sizes.reduce(|one, other| Capacity {
            cores: one.cores.max(other.cores),
            gpus: one.gpus.max(other.gpus),
        })
    }

    pub fn partitions_with_gpus(&self) -> Vec<&str> {
        let with_gpus = self.nodes.values().filter(|node| node.gpu_count() > 0);
        let partitions = with_gpus.flat_map(|node| &node.partitions).unique();
        partitions.filter(|it| !self.hidden_partitions.contains(it)).map(String::as_str).collect()
    }

    /// Asks for the whole of the node that a task names, wherever `resources` leaves a choice.
    pub(super) fn fill_in_named_node(&self, mut resources: Resources) -> Resources {
        let Some(name) = &resources.node_name else { return resources };
        let node = self.nodes.get(name).cloned().unwrap_or_default();
        resources.nodes = Some(NonZeroU32::MIN);
        if !self.default_partition.as_ref().is_some_and(|partition| node.is_in(partition)) {
            let own = node.partitions.iter().min_by_key(|it| self.hidden_partitions.contains(it));
            resources.partition = resources.partition.or(own.cloned());
        }
        resources.exclusive.get_or_insert(true);
        if resources.is_exclusive() {
            resources.memory.get_or_insert(Memory::ALL);
            // Under Slurm, an exclusive job gets all cores without asking.
            if self.kind == SchedulerKind::Pbs {
                let share = NonZeroU32::new(node.cores / resources.rank_count());
                resources.cores_per_rank = resources.cores_per_rank.or(share);
            }
            if resources.gpus_per_rank.is_none() && node.gpu_count() > 0 {
                resources.gpus_per_node.get_or_insert(node.gpu_count());
            }
        }
        resources
    }

    /// Returns the job's choice of nodes in a form that the scheduler takes for a task of this shape.
    pub(super) fn node_choice_for(&self, resources: &Resources, shape: TaskShape) -> NodeChoice {
        let mut choice = self.node_choice.clone();
        if resources.node_name.is_some() {
            choice.nodelist = resources.node_name.iter().collect();
        } else if choice.nodelist.0.len() > shape.nodes as usize
            && !self.picks_from_nodelist
            && !self.nodes.is_empty()
        {
            let listed: HashSet<_> = std::mem::take(&mut choice.nodelist.0).into_iter().collect();
            choice.exclude = self.nodes.keys().filter(|&name| !listed.contains(name)).collect();
        }
        choice
    }

    fn constraint<'a>(&'a self, resources: &'a Resources) -> Constraint<'a> {
        let text = resources.constraint.as_ref().or(self.default_constraint.as_ref());
        match (text, self.kind) {
            (None, _) => Constraint::All(Vec::new()),
            (Some(text), SchedulerKind::Slurm) => Constraint::of_expression(text),
            (Some(text), SchedulerKind::Pbs) => Constraint::of_chunk(text),
        }
    }

    fn eligible_sizes(&self, resources: &Resources) -> impl Iterator<Item = Capacity> {
        let nodes = self.eligible_nodes(resources).into_iter();
        nodes.map(|node| node.capacity(resources.gpu_type.as_deref()))
    }

    fn eligible_nodes(&self, resources: &Resources) -> Vec<&Node> {
        if let Some(name) = &resources.node_name {
            return self.nodes.get(name).into_iter().collect();
        }
        let constraint = self.constraint(resources);
        // A feature that no node has is an amount, or one that a site's plugin replaces.
        let mut unknown = constraint.features();
        unknown.retain(|feature| !self.nodes.values().any(|node| node.has_feature(feature)));
        let excluded: HashSet<_> = self.node_choice.exclude.0.iter().collect();
        let listed: HashSet<_> = self.node_choice.nodelist.0.iter().collect();
        let memory = resources.memory.and_then(Memory::mebibytes).map(u64::from);

        let mut eligible = Vec::new();
        for (name, node) in self.nodes_in_reach(resources) {
            let is_chosen =
                !excluded.contains(name) && (listed.is_empty() || listed.contains(name));
            if is_chosen
                && node.mebibytes.is_none_or(|size| Some(size) >= memory)
                && constraint.holds(&|it| node.has_feature(it) || unknown.contains(&it))
            {
                eligible.push(node);
            }
        }
        eligible
    }

    /// Returns the partition's own nodes, or else the nodes without a partition, or else all nodes,
    /// since a routing queue of PBS may pass its jobs on to any other queue.
    fn nodes_in_reach(&self, resources: &Resources) -> Vec<(&String, &Node)> {
        let mut nodes = self.nodes_of_partition(resources);
        // Under Slurm, a node without a partition takes no jobs.
        if nodes.is_empty() && self.kind == SchedulerKind::Pbs {
            nodes.extend(self.nodes.iter().filter(|(_, node)| node.partitions.is_empty()));
        }
        if nodes.is_empty() {
            nodes.extend(&self.nodes);
        }
        nodes
    }

    fn nodes_of_partition(&self, resources: &Resources) -> Vec<(&String, &Node)> {
        let partition = resources.partition.as_ref().or(self.default_partition.as_ref());
        self.nodes.iter().filter(|(_, node)| partition.is_some_and(|it| node.is_in(it))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::node::GpuCount;

    /// Returns a cluster with one large node, and three small ones that have more memory.
    fn cluster() -> Cluster {
        let node = |feature: &str, cores, gpus, mebibytes| Node {
            partitions: vec!["all".to_owned()],
            features: vec![feature.to_owned()],
            cores,
            gpus: vec![GpuCount { gpu_type: None, count: gpus }],
            mebibytes: Some(mebibytes),
            ..Node::default()
        };
        let mut nodes = IndexMap::from([("b".to_owned(), node("big", 32, 8, 1024))]);
        nodes.extend((1..=3).map(|number| (format!("s{number}"), node("small", 16, 2, 4096))));
        Cluster { nodes, default_partition: Some("all".to_owned()), ..Cluster::default() }
    }

    fn resources(keys: &str) -> Resources {
        toml::from_str(&keys.replace(", ", "\n")).unwrap()
    }

    #[test]
    fn ranks_are_packed_for_the_largest_nodes_that_the_task_can_get() {
        for (keys, ranks_per_node) in [
            ("ranks = 32", 32),
            ("ranks = 48", 16),
            ("ranks = 32, memory = '2G'", 16),
            ("ranks = 32, constraint = 'small'", 16),
            ("ranks = 32, constraint = 'big|small'", 16),
            ("ranks = 32, constraint = 'added-by-a-plugin'", 32),
            ("ranks = 8, gpus-per-rank = 1", 8),
            ("ranks = 999", 32),
        ] {
            assert_eq!(cluster().ranks_per_node(&resources(keys)), Some(ranks_per_node), "{keys}");
        }
        let mut without_big = cluster();
        without_big.node_choice.exclude = "b".parse().unwrap();
        assert_eq!(without_big.ranks_per_node(&resources("ranks = 32")), Some(16));
    }

    #[test]
    fn whole_nodes_have_as_many_gpus_as_enough_of_them_have() {
        let gpus = |keys| cluster().gpus_of_whole_node(&resources(keys));
        assert_eq!([gpus(""), gpus("nodes = 2")], [Ok(8), Ok(2)]);
        let hidden = Cluster::default().gpus_of_whole_node(&resources(""));
        assert_eq!(hidden, Err(UnknownGpus::HiddenNodes));
    }

    #[test]
    fn only_a_task_that_would_fit_on_a_drained_node_waits_for_it() {
        let mut cluster = cluster();
        cluster.nodes["b"].unavailable_state = Some("drained".to_owned());
        let waits = |gpus| {
            let resources = resources(&format!("gpus-per-node = {gpus}"));
            cluster.blames_unavailable_nodes(&resources, resources.shape_on(1))
        };
        assert_eq!([2, 8, 9].map(waits), [Blame::Perhaps, Blame::Yes, Blame::No]);
    }
}
