//! Tracks which cores and GPUs the running tasks have. Nothing here does I/O.

use std::collections::BTreeSet;

use itertools::Itertools;
use rankwise_jobs::Capacity;

use super::resource_request::{GpuPart, ResourceRequest, Sharing};

/// A task's part of one node, as indices. `None` stands for all cores or all GPUs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Slot {
    pub node: usize,
    pub cores: Option<Vec<usize>>,
    pub gpus: Option<Vec<usize>>,
    /// The task's part of each of those GPUs.
    gpu_part: GpuPart,
}

pub(crate) struct Slots {
    nodes: Vec<Capacity>,
    /// The cores that are nearest to each GPU. They are known only on a single machine.
    cores_near_gpus: Vec<Vec<usize>>,
    taken: Vec<Slot>,
    /// The nodes that have failed a preflight check.
    faulty: BTreeSet<usize>,
    /// The task that started last must run alone.
    is_exclusive: bool,
}

impl Slots {
    pub(crate) fn new(nodes: Vec<Capacity>, cores_near_gpus: Vec<Vec<usize>>) -> Self {
        Self {
            nodes,
            cores_near_gpus,
            taken: Vec::new(),
            faulty: BTreeSet::new(),
            is_exclusive: false,
        }
    }

    /// Takes a slot on each node of a task, or returns `None` if the task has to wait. A task that
    /// does not fit even on idle nodes gets all that there is.
    pub(crate) fn take(&mut self, request: ResourceRequest) -> Option<Vec<Slot>> {
        let is_idle = self.taken.is_empty();
        if !is_idle && (self.is_exclusive || request.runs_alone()) {
            return None;
        }
        let wanted = request.shape.nodes as usize;
        let can_avoid_faulty = self.nodes.len() - self.faulty.len() >= wanted;
        let mut slots = (0..self.nodes.len())
            .filter(|node| !(can_avoid_faulty && self.faulty.contains(node)))
            .filter(|&node| {
                request.sharing == Sharing::SameNodes || self.taken_on(node).count() == 0
            })
            .filter_map(|node| self.free_slot(node, request))
            .take(wanted)
            .collect_vec();
        let fits = slots.len() == wanted;
        if !fits {
            if !is_idle {
                return None;
            }
            slots = (0..wanted)
                .map(|node| Slot { node, cores: None, gpus: None, gpu_part: GpuPart::WHOLE })
                .collect();
        }
        self.is_exclusive = request.runs_alone() || !fits;
        self.taken.extend(slots.iter().cloned());
        Some(slots)
    }

    /// Gives this node to no more tasks that can do without it. It would fail one after another.
    pub(crate) fn avoid(&mut self, node: usize) {
        self.faulty.insert(node);
    }

    pub(crate) fn release(&mut self, slots: &[Slot]) {
        self.taken.retain(|slot| !slots.contains(slot));
    }

    fn taken_on(&self, node: usize) -> impl Iterator<Item = &Slot> {
        self.taken.iter().filter(move |slot| slot.node == node)
    }

    fn free_slot(&self, node: usize, request: ResourceRequest) -> Option<Slot> {
        let shape = request.shape;
        let gpu_part = request.gpu_part.unwrap_or(GpuPart::WHOLE);
        let capacity = self.nodes[node];
        let first = |all: Vec<usize>, count: u32| all.get(..count as usize).map(<[_]>::to_vec);
        let free_gpus = self.gpus_with_room(node, gpu_part);
        let gpus = match shape.gpus_per_node {
            Some(count) => Some(first(free_gpus, count)?),
            None => None,
        };
        let Some(cores_per_rank) = shape.cores_per_rank else {
            let fits = capacity.cores >= shape.ranks_per_node;
            return fits.then_some(Slot { node, cores: None, gpus, gpu_part });
        };
        let mut free_cores =
            unused(capacity.cores, self.taken_on(node).flat_map(|slot| &slot.cores));
        self.sort_by_nearness(&mut free_cores, gpus.as_deref().unwrap_or_default());
        let cores = first(free_cores, cores_per_rank.saturating_mul(shape.ranks_per_node))?;
        Some(Slot { node, cores: Some(cores), gpus, gpu_part })
    }

    /// Returns the GPUs of which this `part` is free, the least used first.
    fn gpus_with_room(&self, node: usize, part: GpuPart) -> Vec<usize> {
        let mut used = vec![0; self.nodes[node].gpus as usize];
        for slot in self.taken_on(node) {
            for &gpu in slot.gpus.iter().flatten() {
                used[gpu] += slot.gpu_part.0;
            }
        }
        let with_room = used.iter().positions(|used| used + part.0 <= GpuPart::WHOLE.0);
        with_room.sorted_by_key(|&gpu| used[gpu]).collect()
    }

    /// Puts each GPU's nearest free core first, then each one's second, and so on.
    fn sort_by_nearness(&self, free_cores: &mut [usize], gpus: &[usize]) {
        let mut near =
            gpus.iter().filter_map(|&gpu| self.cores_near_gpus.get(gpu)).cloned().collect_vec();
        for cores in &mut near {
            cores.retain(|core| free_cores.contains(core));
        }
        free_cores.sort_by_cached_key(|core| {
            let positions = near.iter().filter_map(|cores| cores.iter().position(|it| it == core));
            positions.min().unwrap_or(usize::MAX)
        });
    }
}

/// Returns the indices below `count` that are in none of the `used` lists.
fn unused<'a>(count: u32, used: impl Iterator<Item = &'a Vec<usize>>) -> Vec<usize> {
    let mut is_free = vec![true; count as usize];
    for &index in used.flatten() {
        is_free[index] = false;
    }
    is_free.into_iter().positions(|free| free).collect()
}

#[cfg(test)]
mod tests {
    use rankwise_model::job::TaskShape;

    use super::*;

    fn request(ranks: u32, nodes: u32, cores: u32, gpus: u32) -> ResourceRequest {
        let shape = TaskShape {
            ranks,
            nodes,
            ranks_per_node: ranks / nodes,
            cores_per_rank: Some(cores),
            gpus_per_rank: Some(gpus),
            gpus_per_node: Some(gpus * ranks / nodes),
        };
        ResourceRequest { shape, sharing: Sharing::SameNodes, gpu_part: None }
    }

    #[test]
    fn tasks_get_the_cores_of_their_gpus_until_none_is_left() {
        let near = vec![vec![4, 5], vec![2, 3], vec![0, 1]];
        let mut slots = Slots::new(vec![Capacity { cores: 6, gpus: 3 }], near);
        let first = slots.take(request(2, 1, 1, 1)).unwrap();
        assert_eq!([&first[0].cores, &first[0].gpus], [&Some(vec![2, 4]), &Some(vec![0, 1])]);
        assert_eq!(slots.take(request(1, 1, 2, 1)).unwrap()[0].cores, Some(vec![0, 1]));
        assert_eq!(slots.take(request(1, 1, 1, 1)), None);
        slots.release(&first);
        assert_eq!(slots.take(request(1, 1, 1, 1)).unwrap()[0].gpus, Some(vec![0]));
    }

    #[test]
    fn a_faulty_node_goes_only_to_a_task_that_needs_all_nodes() {
        let mut slots = Slots::new(vec![Capacity { cores: 1, gpus: 0 }; 2], Vec::new());
        slots.avoid(0);
        let first = slots.take(request(1, 1, 1, 0)).unwrap();
        assert_eq!((first[0].node, slots.take(request(1, 1, 1, 0))), (1, None));
        slots.release(&first);
        assert_eq!(slots.take(request(2, 2, 1, 0)).unwrap().len(), 2);
    }

    #[test]
    fn parts_of_gpus_are_spread_until_each_gpu_is_full() {
        let mut slots = Slots::new(vec![Capacity { cores: 9, gpus: 2 }], Vec::new());
        let third =
            ResourceRequest { gpu_part: Some(GpuPart::of(1.0 / 3.0)), ..request(1, 1, 1, 1) };
        let taken = std::iter::from_fn(|| slots.take(third)).flatten().collect_vec();
        let gpus = taken.iter().flat_map(|slot| slot.gpus.clone().unwrap()).collect_vec();
        assert_eq!(gpus, [0, 1, 0, 1, 0, 1]);
        slots.release(&taken[..4]);
        assert_eq!(slots.take(request(1, 1, 1, 1)), None);
    }

    #[test]
    fn a_task_that_is_alone_or_too_large_waits_for_all_and_all_wait_for_it() {
        for big in [ResourceRequest::alone(request(1, 1, 1, 0).shape), request(2, 2, 9, 0)] {
            let mut slots = Slots::new(vec![Capacity { cores: 2, gpus: 0 }; 2], Vec::new());
            let small = slots.take(request(1, 1, 1, 0)).unwrap();
            assert_eq!(slots.take(big), None);
            slots.release(&small);
            let taken = slots.take(big).unwrap();
            assert_eq!(slots.take(request(1, 1, 1, 0)), None);
            slots.release(&taken);
            assert!(slots.take(request(2, 2, 2, 0)).is_some());
        }
    }
}
