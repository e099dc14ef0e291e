//! The input of the rules: the ranks of one node, and what their job was allocated there.

use itertools::Itertools;
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
use serde::{Deserialize, Serialize};

use crate::{locality, warning};

/// Who has decided a rank's binding. The advice for a poor binding depends on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PlacedBy {
    /// The rank was not started under `bind`.
    #[default]
    Others,
    /// `bind` planned the binding, so the pool allows nothing better.
    Rankwise,
    /// The user gave `bind` affinity lists.
    Lists,
    /// `bind` had to keep the launcher's binding.
    Launcher,
}

/// The CPUs and GPUs that the job has on the node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Allocation {
    pub cpus: CpuSet,
    pub gpus: Vec<GpuRef>,
    /// The number of GPUs according to Slurm, which may be more than could be identified.
    pub gpu_count: usize,
    /// Whether each rank has a device cgroup, so that one index means a different GPU to each.
    pub gpus_are_isolated: bool,
}

pub(crate) struct Rank<'a> {
    pub number: u32,
    pub binding: &'a Binding,
    /// The CPUs that the rank's threads may run on. OpenMP can bind them to fewer than the rank has.
    pub thread_cpus: CpuSet,
    /// The value of `OMP_NUM_THREADS`. The program may run more threads than that.
    pub omp_num_threads: Option<u32>,
    pub placed_by: PlacedBy,
}

impl<'a> Rank<'a> {
    pub(crate) fn new(number: u32, binding: &'a Binding, placed_by: PlacedBy) -> Self {
        let thread_cpus = binding.cpus.clone();
        Self { number, binding, thread_cpus, omp_num_threads: binding.threads, placed_by }
    }

    pub(crate) fn observed(observed: &'a ObservedBinding) -> Self {
        let mut rank = Self::new(observed.rank, &observed.binding, PlacedBy::Others);
        if !observed.threads.is_empty() {
            rank.thread_cpus = observed.threads.iter().map(|thread| &thread.cpus).collect();
        }
        rank
    }

    pub(super) fn threads(&self) -> usize {
        self.binding.threads.unwrap_or(1) as usize
    }
}

pub(super) struct Node<'a> {
    pub topology: &'a Topology,
    pub allocation: &'a Allocation,
    pub ranks: &'a [Rank<'a>],
}

impl Node<'_> {
    /// Returns whether `rank` is free to move over all of the job's cores. For a node's only rank,
    /// that matters only if it can leave the sockets of its GPUs.
    pub fn is_unbound(&self, rank: &Rank) -> bool {
        let cpus = &rank.binding.cpus;
        let can_leave_gpus = || {
            let sockets = locality::of_gpus(self.topology, &rank.binding.gpus).sockets;
            cpus.intersects(&sockets) && !cpus.is_subset(&sockets)
        };
        matches!(rank.placed_by, PlacedBy::Others | PlacedBy::Launcher)
            && self.allocation.cpus.is_subset(cpus)
            && self.topology.core_count(&self.allocation.cpus) > 1
            && (self.ranks.len() > 1 || rank.placed_by == PlacedBy::Others && can_leave_gpus())
    }

    pub fn gpu_count(&self) -> usize {
        self.allocation.gpu_count.max(self.allocation.gpus.len())
    }

    pub fn placed_by(&self) -> PlacedBy {
        self.ranks.iter().map(|rank| rank.placed_by).all_equal_value().unwrap_or_default()
    }

    /// Returns the advice that fits whoever placed the ranks. `if_planned` is for `bind`'s own plan.
    pub fn advice<'a>(&self, if_planned: &'a str) -> &'a str {
        match self.placed_by() {
            PlacedBy::Others => "Start the program as: rankwise bind -- PROGRAM",
            PlacedBy::Rankwise => if_planned,
            PlacedBy::Lists if self.ranks.iter().all(|rank| rank.binding.cpus.len() == 1) => {
                "Correct or remove --cpu-affinity and --gpu-affinity. Each number in --cpu-affinity \
                 is read as one CPU; if you mean NUMA nodes, add --cpu-cores-per-rank N with N above 1."
            }
            PlacedBy::Lists => {
                "Remove --cpu-affinity and --gpu-affinity so that rankwise bind chooses, or print \
                 lists that fit this node with: rankwise plan --format hpl"
            }
            PlacedBy::Launcher => {
                "Remove the launcher's binding options (--cpu-bind, --gpu-bind, --gpus-per-task), \
                 so that rankwise bind can assign both cores and GPUs."
            }
        }
    }

    /// Returns one warning for all ranks that have a `problem`. Its message describes the first.
    pub fn check_each_rank(
        &self,
        code: Code,
        advice: &str,
        problem: impl Fn(&Rank) -> Option<String>,
    ) -> Option<Finding> {
        let (ranks, mut messages): (Vec<u32>, Vec<String>) =
            self.ranks.iter().filter_map(|rank| Some((rank.number, problem(rank)?))).unzip();
        let message = match ranks[..] {
            [] => return None,
            [_] => messages.remove(0),
            [first, ..] => format!("in rank {first}, for example, {}", messages[0]),
        };
        Some(warning::about_ranks(code, ranks, message, advice))
    }
}
