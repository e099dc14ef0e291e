//! Which cores and GPUs running tasks have. Nothing here does I/O.

use itertools::Itertools;
use rankwise_jobs::Capacity;
use rankwise_model::job::TaskShape;

/// What a task needs in order to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ResourceRequest {
    pub shape: TaskShape,
    /// Whether no other task may run beside it.
    pub is_alone: bool,
    /// Whether none may run on its nodes.
    pub takes_nodes: bool,
}

impl ResourceRequest {
    pub(crate) fn alone(shape: TaskShape) -> Self {
        Self { shape, is_alone: true, takes_nodes: true }
    }
}

/// A task's part of one node, by positions. `None` is all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Slot {
    pub node: usize,
    pub cores: Option<Vec<usize>>,
    pub gpus: Option<Vec<usize>>,
}

pub(crate) struct Slots {
    nodes: Vec<Capacity>,
    /// For each GPU of a single machine, the cores that `bind` would give it.
    near: Vec<Vec<usize>>,
    taken: Vec<Slot>,
    is_reserved: bool,
}

impl Slots {
    pub(crate) fn new(nodes: Vec<Capacity>, near: Vec<Vec<usize>>) -> Self {
        Self { nodes, near, taken: Vec::new(), is_reserved: false }
    }

    /// `None` while the task has to wait. One that is too large even then gets all there is.
    pub(crate) fn take(&mut self, demand: ResourceRequest) -> Option<Vec<Slot>> {
        let is_idle = self.taken.is_empty();
        if !is_idle && (self.is_reserved || demand.is_alone) {
            return None;
        }
        let wanted = demand.shape.nodes as usize;
        let is_open =
            |&node: &usize| !demand.takes_nodes || self.taken.iter().all(|seat| seat.node != node);
        let free = (0..self.nodes.len())
            .filter(is_open)
            .filter_map(|node| self.seat_on(node, demand.shape));
        let mut seats = free.take(wanted).collect_vec();
        self.is_reserved = demand.is_alone;
        if seats.len() < wanted {
            let whole = |node| Slot { node, cores: None, gpus: None };
            seats = is_idle.then(|| (0..wanted).map(whole).collect())?;
            self.is_reserved = true;
        }
        self.taken.extend(seats.iter().cloned());
        Some(seats)
    }

    pub(crate) fn give_back(&mut self, seats: &[Slot]) {
        self.taken.retain(|seat| !seats.contains(seat));
    }

    fn seat_on(&self, node: usize, shape: TaskShape) -> Option<Slot> {
        let Capacity { cores, gpus } = self.nodes[node];
        let free = |count: u32, of: fn(&Slot) -> &Option<Vec<usize>>| {
            let mut is_free = vec![true; count as usize];
            let taken = self
                .taken
                .iter()
                .filter(|seat| seat.node == node)
                .filter_map(|seat| of(seat).as_ref());
            taken.flatten().for_each(|&position| is_free[position] = false);
            is_free.into_iter().positions(|free| free).collect_vec()
        };
        let first = |all: Vec<usize>, count: u32| all.get(..count as usize).map(<[_]>::to_vec);
        let gpus = match shape.gpus_per_node {
            Some(count) => Some(first(free(gpus, |seat| &seat.gpus), count)?),
            None => None,
        };
        let Some(each) = shape.cores_per_rank else {
            return (cores >= shape.ranks_per_node).then_some(Slot { node, cores: None, gpus });
        };
        // Each GPU's first core, then each one's second, and so on.
        let homes = gpus.iter().flatten().filter_map(|&gpu| self.near.get(gpu)).collect_vec();
        let mut cores = free(cores, |seat| &seat.cores);
        let own_homes = homes
            .iter()
            .map(|home| home.iter().filter(|core| cores.contains(core)).copied().collect_vec())
            .collect_vec();
        cores.sort_by_cached_key(|core| {
            own_homes
                .iter()
                .filter_map(|home| home.iter().position(|own| own == core))
                .min()
                .unwrap_or(usize::MAX)
        });
        Some(Slot {
            node,
            cores: Some(first(cores, each.saturating_mul(shape.ranks_per_node))?),
            gpus,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(ranks: u32, nodes: u32, cores: u32, gpus: u32) -> ResourceRequest {
        let ranks_per_node = ranks / nodes;
        let (cores_per_rank, gpus_per_rank, gpus_per_node) =
            (Some(cores), Some(gpus), Some(gpus * ranks_per_node));
        ResourceRequest {
            shape: TaskShape {
                ranks,
                nodes,
                ranks_per_node,
                cores_per_rank,
                gpus_per_rank,
                gpus_per_node,
            },
            is_alone: false,
            takes_nodes: false,
        }
    }

    #[test]
    fn tasks_get_the_cores_of_their_gpus_until_none_is_left() {
        let mut seats = Slots::new(
            vec![Capacity { cores: 6, gpus: 3 }],
            vec![vec![4, 5], vec![2, 3], vec![0, 1]],
        );
        let first = seats.take(demand(2, 1, 1, 1)).unwrap();
        assert_eq!(first, [Slot { node: 0, cores: Some(vec![2, 4]), gpus: Some(vec![0, 1]) }]);
        assert_eq!(seats.take(demand(1, 1, 2, 1)).unwrap()[0].cores, Some(vec![0, 1]));
        assert_eq!(seats.take(demand(1, 1, 1, 1)), None);
        seats.give_back(&first);
        assert_eq!(seats.take(demand(1, 1, 1, 1)).unwrap()[0].gpus, Some(vec![0]));
    }

    #[test]
    fn a_task_that_is_alone_or_too_large_waits_for_all_and_all_wait_for_it() {
        for big in [ResourceRequest { is_alone: true, ..demand(1, 1, 1, 0) }, demand(2, 2, 9, 0)] {
            let mut seats = Slots::new(vec![Capacity { cores: 2, gpus: 0 }; 2], Vec::new());
            let small = seats.take(demand(1, 1, 1, 0)).unwrap();
            assert_eq!(seats.take(big), None);
            seats.give_back(&small);
            let taken = seats.take(big).unwrap();
            assert_eq!(seats.take(demand(1, 1, 1, 0)), None);
            seats.give_back(&taken);
            assert!(seats.take(demand(2, 2, 2, 0)).is_some());
        }
    }
}
