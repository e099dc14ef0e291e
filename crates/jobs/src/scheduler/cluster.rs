//! What a cluster allows, how large its nodes are, and which of them a job has.

use std::collections::HashMap;
use std::num::NonZeroU32;

use itertools::Itertools;
use rankwise_model::job::SchedulerKind;

use crate::{Capacity, Memory, Resources};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    pub name: Option<String>,
    /// The most tasks in one array; 0 where there are no arrays.
    pub array_size: u32,
    pub(super) kinds: Vec<NodeKind>,
    /// Empty unless a job names nodes.
    pub nodes: HashMap<String, NamedNode>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeKind {
    /// `None` for nodes that are tied to none, and serve those that have no nodes of their own.
    pub partition: Option<String>,
    /// Whether its partition is the default.
    pub is_default: bool,
    /// A list with commas.
    pub features: String,
    pub cores: u32,
    /// Counts, with their types if they have any.
    pub gpus: Vec<(Option<String>, u32)>,
}

impl NodeKind {
    fn is_in(&self, partitions: Option<&str>) -> bool {
        let lists_own =
            |all: &str| all.split(',').any(|one| self.partition.as_deref() == Some(one));
        partitions.map_or(self.is_default, lists_own)
    }

    fn has(&self, feature: &str) -> bool {
        self.features.split(',').any(|own| own.eq_ignore_ascii_case(feature))
    }

    fn capacity(&self, gpu_type: &Option<String>) -> Capacity {
        let gpus = self.gpus.iter().filter(|(of, _)| gpu_type.is_none() || of == gpu_type);
        Capacity { cores: self.cores, gpus: gpus.map(|&(_, count)| count).sum() }
    }
}

/// The GPUs of a node, or of all in a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vacancy {
    /// `None` for nodes that are tied to none.
    pub partition: Option<String>,
    pub is_default: bool,
    pub gpus: u32,
    /// Those that a job could have now.
    pub idle: u32,
}

impl Vacancy {
    pub(super) fn by_partition(nodes: impl Iterator<Item = Self>) -> Vec<Self> {
        let sorted =
            nodes.filter(|node| node.gpus > 0).sorted_by_key(|node| node.partition.clone());
        let add = |sum: Self, node: Self| {
            if sum.partition != node.partition {
                return Err((sum, node));
            }
            Ok(Self { gpus: sum.gpus + node.gpus, idle: sum.idle + node.idle, ..sum })
        };
        sorted.coalesce(add).collect()
    }
}

/// One node, for a task that is to have it for itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NamedNode {
    /// One that it is in, unless it is in the default.
    pub(super) partition: Option<String>,
    /// 0 where an exclusive job gets all without asking. Slurm may keep some for itself.
    pub(super) cores: u32,
    pub(super) gpus: u32,
    /// Why a job would wait for it without end.
    pub trouble: Option<String>,
}

impl NamedNode {
    /// `wanted`, with all of this node where that says nothing.
    pub(super) fn filling(&self, mut wanted: Resources) -> Resources {
        wanted.nodes = Some(NonZeroU32::MIN);
        wanted.partition = wanted.partition.or(self.partition.clone());
        if *wanted.exclusive.get_or_insert(true) {
            wanted.memory.get_or_insert(Memory::ALL);
            wanted.cores_per_rank =
                wanted.cores_per_rank.or(NonZeroU32::new(self.cores / wanted.rank_count()));
            if wanted.gpus_per_rank.is_none() && self.gpus > 0 {
                wanted.gpus_per_node.get_or_insert(self.gpus);
            }
        }
        wanted
    }
}

/// For a preview on a machine without a scheduler. The size is Slurm's default.
impl Default for Cluster {
    fn default() -> Self {
        Self { name: None, array_size: 1001, kinds: Vec::new(), nodes: HashMap::new() }
    }
}

impl Cluster {
    /// Of the nodes that a task may get, the kind that holds the most of its ranks.
    pub(super) fn roomiest(&self, wanted: &Resources) -> Option<Capacity> {
        self.nodes_for(wanted).max_by_key(|&node| wanted.ranks_on(node))
    }

    /// On any node that a task may get.
    pub fn most_gpus(&self, wanted: &Resources) -> u32 {
        self.nodes_for(wanted).map(|node| node.gpus).max().unwrap_or(0)
    }

    /// The GPUs that a task can count on when it takes whole nodes. The error has the numbers that it
    /// might get, where nothing says which of these nodes its partition reaches.
    pub fn gpus_of_whole_node(&self, wanted: &Resources) -> Result<u32, Vec<u32>> {
        let partitions = wanted.partition.as_deref();
        let is_known = self.kinds.iter().any(|kind| kind.is_in(partitions));
        let counts = self.nodes_for(wanted).map(|node| node.gpus).filter(|&gpus| gpus > 0);
        match counts.sorted().dedup().collect_vec() {
            counts if counts.len() > 1 && !is_known => Err(counts),
            counts => Ok(counts.last().copied().unwrap_or(0)),
        }
    }

    fn nodes_for(&self, wanted: &Resources) -> impl Iterator<Item = Capacity> {
        // What no node has is an amount or has operators, and nothing is made of those.
        let features = wanted.constraint.iter().flat_map(|all| all.split(':'));
        let features = features.filter(|one| self.kinds.iter().any(|kind| kind.has(one)));
        let features = features.collect_vec();
        let kinds = self.kinds_in(wanted.partition.as_deref()).into_iter();
        let kinds = kinds.filter(move |kind| features.iter().all(|feature| kind.has(feature)));
        kinds.map(|kind| kind.capacity(&wanted.gpu_type))
    }

    /// A queue of PBS may also just pass its jobs on, to any other.
    fn kinds_in(&self, partitions: Option<&str>) -> Vec<&NodeKind> {
        let own = self.kinds.iter().filter(|kind| kind.is_in(partitions)).collect_vec();
        let untied = self.kinds.iter().filter(|kind| kind.partition.is_none()).collect_vec();
        let some = [own, untied].into_iter().find(|kinds| !kinds.is_empty());
        some.unwrap_or_else(|| self.kinds.iter().collect())
    }

    pub fn partitions_with_gpus(&self) -> Vec<&str> {
        let with_gpus =
            self.kinds.iter().filter(|kind| kind.gpus.iter().any(|&(_, count)| count > 0));
        with_gpus.filter_map(|kind| kind.partition.as_deref()).unique().collect()
    }
}

/// The nodes of a job that is running. Its variables describe only the first, or none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub scheduler: SchedulerKind,
    pub job: String,
    pub nodes: Vec<(String, Capacity)>,
    /// Whether the scheduler's CPUs are hardware threads, of which a core has several.
    pub has_threads: bool,
}
