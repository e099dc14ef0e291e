//! The CPUs of each rank.

use std::collections::VecDeque;

use itertools::Itertools;
use rankwise_model::hardware::{CpuSet, Topology};

use super::lists;

pub(super) struct CpuRequest<'a> {
    pub ranks: usize,
    pub cpus_per_task: Option<usize>,
    pub uses_one_thread_per_core: bool,
    /// The value of `--cpu-bind`, or nothing.
    pub binding: &'a str,
    /// The value of `--distribution`, or nothing.
    pub distribution: &'a str,
}

/// What a rank's CPUs are rounded up to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Threads,
    Cores,
    NumaNodes,
    Sockets,
}

impl CpuRequest<'_> {
    /// Returns `None` if the ranks do not fit into `allowed`, or if the flags are not modelled.
    pub fn place(&self, topology: &Topology, allowed: &CpuSet) -> Option<Vec<CpuSet>> {
        if self.ranks > allowed.len() {
            return None;
        }
        let is_remark = |word: &str| ["v", "verbose", "q", "quiet"].contains(&word);
        let binding = self.binding.split(',').filter(|word| !is_remark(word)).join(",");
        let unbound = || Some(vec![allowed.clone(); self.ranks]);
        let level = match binding.split_once([':', '=']).unwrap_or((&binding, "")) {
            (kind @ ("map_cpu" | "mask_cpu"), list) => {
                let sets = lists::for_each_rank(list, kind == "mask_cpu", self.ranks)?;
                return sets
                    .iter()
                    .all(|set| !set.is_empty() && set.is_subset(allowed))
                    .then_some(sets);
            }
            ("no" | "none", _) => return unbound(),
            ("thread" | "threads", _) => Level::Threads,
            ("core" | "cores", _) => Level::Cores,
            ("ldom" | "ldoms", _) => Level::NumaNodes,
            ("socket" | "sockets", _) => Level::Sockets,
            ("", _) => match self.automatic_level(topology, allowed) {
                Some(level) => level,
                None => return unbound(),
            },
            _ => return None,
        };
        let round_up = |cpus: CpuSet| match level {
            Level::Threads => cpus,
            Level::Cores => {
                topology.cores_in(allowed).iter().filter(|core| core.intersects(&cpus)).collect()
            }
            Level::NumaNodes => &topology.locality(&cpus).numa_nodes & allowed,
            Level::Sockets => &topology.locality(&cpus).sockets & allowed,
        };
        Some(self.distribute(topology, allowed, level)?.into_iter().map(round_up).collect())
    }

    /// Without `--cpu-bind`, Slurm binds only if the ranks exactly fill the step's sockets, cores or
    /// threads. `--cpus-per-task` makes them do so.
    fn automatic_level(&self, topology: &Topology, allowed: &CpuSet) -> Option<Level> {
        if self.cpus_per_task.is_some()
            || self.uses_one_thread_per_core
            || self.ranks == allowed.len()
        {
            Some(Level::Threads)
        } else if self.ranks == topology.core_count(allowed) {
            Some(Level::Cores)
        } else {
            (self.ranks == topology.sockets.len()).then_some(Level::Sockets)
        }
    }

    /// Deals the CPUs out: by default to one socket after the other, and with `block` in their order.
    fn distribute(
        &self,
        topology: &Topology,
        allowed: &CpuSet,
        level: Level,
    ) -> Option<Vec<CpuSet>> {
        let wanted = self.cpus_per_task.unwrap_or(1);
        let cores = topology.cores_in(allowed);
        let threads_per_core = if self.uses_one_thread_per_core { 1 } else { cores.first()?.len() };
        // Releases differ in what they do with the rest of a core that a rank uses in part.
        if wanted > 1 && !wanted.is_multiple_of(threads_per_core) {
            return None;
        }
        let has_core_for_each = wanted == 1 && level != Level::Threads && self.ranks <= cores.len();
        let usable_threads = if has_core_for_each { 1 } else { threads_per_core };
        let cpus_in = |part: &CpuSet| -> VecDeque<u32> {
            let cores = cores.iter().filter(|core| core.intersects(part));
            cores.flat_map(|core| core.iter().take(usable_threads)).collect()
        };
        let mut free: Vec<VecDeque<u32>> =
            match self.distribution.split([':', ',']).nth(1).unwrap_or("*") {
                "block" => vec![cpus_in(allowed)],
                "cyclic" | "*" => {
                    topology.sockets.iter().map(|socket| cpus_in(&socket.cpus)).collect()
                }
                _ => return None,
            };
        let mut socket = 0;
        let mut take_for_rank = || {
            let mut cpus = CpuSet::default();
            for _ in 0..wanted {
                socket = (socket..free.len()).chain(0..socket).find(|&it| !free[it].is_empty())?;
                cpus.extend(free[socket].pop_front());
            }
            socket = (socket + 1) % free.len();
            Some(cpus)
        };
        (0..self.ranks).map(|_| take_for_rank()).collect()
    }
}

#[cfg(test)]
mod tests {

    use rankwise_testkit::Machine;

    use super::*;

    /// The masks are those that slurmd 24.11 computes for such a node.
    #[test]
    fn the_masks_are_those_of_srun() {
        let node = Machine::with_adjacent_siblings([2, 1, 1, 8, 2]).topology;
        for (ranks, cpus_per_task, binding, distribution, uses_one_thread_per_core, masks) in [
            (4, Some(8), "", "", false, "0xff,0xff0000,0xff00,0xff000000"),
            (4, Some(4), "v,cores", "", false, "0xf,0xf0000,0xf0,0xf00000"),
            (4, Some(4), "cores", "block:block", false, "0xf,0xf0,0xf00,0xf000"),
            (3, Some(10), "cores", "", false, "0x3ff,0x3ff0000,0x3c00fc00"),
            (4, Some(2), "", "", true, "0x5,0x50000,0x50,0x500000"),
            (4, Some(2), "cores", "", true, "0xf,0xf0000,0xf0,0xf00000"),
            (4, Some(1), "", "", false, "0x1,0x10000,0x2,0x20000"),
            (4, None, "cores", "", false, "0x3,0x30000,0xc,0xc0000"),
            (4, None, "threads", "", false, "0x1,0x10000,0x2,0x20000"),
            (4, None, "sockets", "", false, "0xffff,0xffff0000,0xffff,0xffff0000"),
            (2, None, "", "", false, "0xffff,0xffff0000"),
            (3, None, "", "", false, "0xffffffff,0xffffffff,0xffffffff"),
            (4, None, "map_cpu:1*2,0x10", "", false, "0x2,0x2,0x10000,0x2"),
            (2, None, "mask_cpu:f0,0xf", "", false, "0xf0,0xf"),
        ] {
            let request = CpuRequest {
                ranks,
                cpus_per_task,
                uses_one_thread_per_core,
                binding,
                distribution,
            };
            let placed = request.place(&node, &node.cpus()).unwrap();
            assert_eq!(placed.iter().map(CpuSet::to_mask).join(","), masks);
        }
    }
}
