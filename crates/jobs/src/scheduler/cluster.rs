//! A cluster's limits, and the sizes of its nodes.

use std::collections::HashMap;
use std::num::NonZeroU32;

use itertools::Itertools;

use crate::{Capacity, Memory, Resources};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    pub name: Option<String>,
    /// The most tasks in one job array. It is 0 if the site has turned arrays off.
    pub(super) max_array_size: u32,
    pub(super) node_types: Vec<NodeType>,
    /// The nodes by name. They are read only for a job that names nodes.
    pub nodes: HashMap<String, Node>,
}

/// The default cluster serves for a preview on a machine without a scheduler.
impl Default for Cluster {
    fn default() -> Self {
        // This is Slurm's default MaxArraySize.
        Self { name: None, max_array_size: 1001, node_types: Vec::new(), nodes: HashMap::new() }
    }
}

impl Cluster {
    /// Returns the node that holds the most ranks, among those that a task may get.
    pub(super) fn largest_node(&self, resources: &Resources) -> Option<Capacity> {
        self.eligible_nodes(resources).max_by_key(|&node| resources.ranks_on(node))
    }

    /// Tells whether any node that a task may get has a GPU.
    pub fn has_gpus_for(&self, resources: &Resources) -> bool {
        self.eligible_nodes(resources).any(|node| node.gpus > 0)
    }

    /// Returns the GPUs per node that a task can count on when it takes whole nodes. If it is unknown
    /// which nodes the task's partition reaches, and they differ, the error lists the possible counts.
    pub fn gpus_of_whole_node(&self, resources: &Resources) -> Result<u32, Vec<u32>> {
        let partitions = resources.partition.as_deref();
        let is_known = self.node_types.iter().any(|node| node.is_in(partitions));
        let counts = self.eligible_nodes(resources).map(|node| node.gpus).filter(|&gpus| gpus > 0);
        let counts = counts.sorted().dedup().collect_vec();
        if counts.len() > 1 && !is_known {
            return Err(counts);
        }
        Ok(counts.last().copied().unwrap_or(0))
    }

    pub fn partitions_with_gpus(&self) -> Vec<&str> {
        let with_gpus = self.node_types.iter().filter(|node| node.capacity(None).gpus > 0);
        with_gpus.filter_map(|node| node.partition.as_deref()).unique().collect()
    }

    fn eligible_nodes(&self, resources: &Resources) -> impl Iterator<Item = Capacity> {
        // A constraint that no node has is an amount or an expression, and is ignored.
        let features = resources.constraint.iter().flat_map(|list| list.split(':'));
        let features = features
            .filter(|feature| self.node_types.iter().any(|node| node.has_feature(feature)))
            .collect_vec();
        self.node_types_in(resources.partition.as_deref())
            .into_iter()
            .filter(move |node| features.iter().all(|feature| node.has_feature(feature)))
            .map(|node| node.capacity(resources.gpu_type.as_deref()))
    }

    /// Returns the partitions' own nodes, or else the nodes without a partition, or else all nodes,
    /// since a routing queue of PBS may pass its jobs on to any other queue.
    fn node_types_in(&self, partitions: Option<&str>) -> Vec<&NodeType> {
        let all = self.node_types.iter();
        let own = all.clone().filter(|node| node.is_in(partitions)).collect_vec();
        let unassigned = all.clone().filter(|node| node.partition.is_none()).collect_vec();
        [own, unassigned].into_iter().find(|nodes| !nodes.is_empty()).unwrap_or(all.collect())
    }
}

/// Nodes of one partition that have the same size and features.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeType {
    /// A node without a partition serves the partitions that have no nodes of their own.
    pub partition: Option<String>,
    pub is_default_partition: bool,
    /// The features, separated by commas.
    pub features: String,
    pub cores: u32,
    pub gpus: Vec<GpuCount>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct GpuCount {
    pub gpu_type: Option<String>,
    pub count: u32,
}

impl NodeType {
    /// `partitions` is a list with commas, or `None` for the default partition.
    fn is_in(&self, partitions: Option<&str>) -> bool {
        match partitions {
            Some(list) => list.split(',').any(|name| self.partition.as_deref() == Some(name)),
            None => self.is_default_partition,
        }
    }

    fn has_feature(&self, feature: &str) -> bool {
        self.features.split(',').any(|own| own.eq_ignore_ascii_case(feature))
    }

    fn capacity(&self, gpu_type: Option<&str>) -> Capacity {
        let is_wanted =
            |gpus: &&GpuCount| gpu_type.is_none() || gpus.gpu_type.as_deref() == gpu_type;
        let gpus = self.gpus.iter().filter(is_wanted).map(|gpus| gpus.count).sum();
        Capacity { cores: self.cores, gpus }
    }
}

/// The GPUs of one partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionGpus {
    /// The partition's name, or `None` for the nodes that belong to no partition.
    pub partition: Option<String>,
    pub is_default: bool,
    pub gpus: u32,
    /// The number of GPUs that a job could get now.
    pub idle: u32,
}

impl PartitionGpus {
    /// Adds up the counts of single nodes, and sorts the partitions by name.
    pub(super) fn sum(nodes: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let nodes = nodes.into_iter().filter(|node| node.gpus > 0);
        let mut partitions: Vec<Self> = Vec::new();
        for node in nodes.sorted_by_key(|node| node.partition.clone()) {
            match partitions.last_mut() {
                Some(sum) if sum.partition == node.partition => {
                    sum.gpus += node.gpus;
                    sum.idle += node.idle;
                }
                _ => partitions.push(node),
            }
        }
        partitions
    }
}

/// One node, as a task that names it needs to know it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Node {
    /// One of the node's partitions, or `None` if it is in the default partition.
    pub(super) partition: Option<String>,
    /// The cores to ask for. It is 0 if an exclusive job gets all cores without asking, as under
    /// Slurm, which may reserve some for itself.
    pub(super) cores: u32,
    pub(super) gpus: u32,
    /// The node's state if a job would wait for it forever, such as "drained (bad DIMM)".
    pub unavailable_state: Option<String>,
}

impl Node {
    /// Asks for the whole node wherever `resources` leaves a choice.
    pub(super) fn fill_in(&self, mut resources: Resources) -> Resources {
        resources.nodes = Some(NonZeroU32::MIN);
        resources.partition = resources.partition.or(self.partition.clone());
        resources.exclusive.get_or_insert(true);
        if resources.is_exclusive() {
            resources.memory.get_or_insert(Memory::ALL);
            let share = NonZeroU32::new(self.cores / resources.rank_count());
            resources.cores_per_rank = resources.cores_per_rank.or(share);
            if resources.gpus_per_rank.is_none() && self.gpus > 0 {
                resources.gpus_per_node.get_or_insert(self.gpus);
            }
        }
        resources
    }
}
