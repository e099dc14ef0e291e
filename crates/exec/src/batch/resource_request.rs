//! What a task asks of the local scheduler.

use rankwise_jobs::Capacity;
use rankwise_model::job::TaskShape;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ResourceRequest {
    pub shape: TaskShape,
    pub sharing: Sharing,
    /// The part of its one GPU that the task needs, if other tasks may have the rest.
    pub gpu_part: Option<GpuPart>,
}

/// A part of a GPU in millionths, rounded down so that three thirds fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct GpuPart(pub u32);

impl GpuPart {
    pub(super) const WHOLE: Self = Self(1_000_000);

    pub(super) fn fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::WHOLE.0)
    }

    pub(super) fn of(fraction: f64) -> Self {
        Self((fraction * f64::from(Self::WHOLE.0)) as u32)
    }
}

/// The places where other tasks may run at the same time as a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Others may use the remaining cores and GPUs of the task's nodes.
    SameNodes,
    OtherNodes,
    Nowhere,
}

impl ResourceRequest {
    pub(crate) fn alone(shape: TaskShape) -> Self {
        Self { shape, sharing: Sharing::Nowhere, gpu_part: None }
    }

    /// Chooses the cores and GPUs that the job leaves open, for nodes with at least this `capacity`.
    /// In a sweep over ranks, `sweep_ranks_per_node` is the most that any task puts on one node.
    pub(super) fn completed(
        self,
        Capacity { cores, gpus }: Capacity,
        sweep_ranks_per_node: Option<u32>,
    ) -> Self {
        let Self { mut shape, mut sharing, gpu_part } = self;
        if let Some(ranks) = sweep_ranks_per_node {
            // The tasks' times are compared, so they run alone unless the job gives their cores.
            if shape.cores_per_rank.is_none() {
                shape.cores_per_rank = Some((cores / ranks).max(1));
                sharing = Sharing::Nowhere;
            }
            if shape.gpus_per_node.is_none() && gpus > 0 {
                shape.gpus_per_rank = Some(1);
                shape.gpus_per_node = Some(shape.ranks_per_node.min(gpus));
            }
        } else if sharing != Sharing::Nowhere
            && let Some(own_gpus) = shape.gpus_per_node
            && ((1..gpus).contains(&own_gpus) || gpu_part.is_some() && gpus > 0)
        {
            // A task with a part of a node's GPUs gets the same part of its cores.
            let sharers = gpu_part.map_or(1, |part| GpuPart::WHOLE.0 / part.0);
            let cores_per_rank = cores * own_gpus / gpus / sharers / shape.ranks_per_node;
            shape.cores_per_rank.get_or_insert(cores_per_rank.max(1));
        }
        let takes_all_gpus = shape.gpus_per_node.is_none() && gpus > 0;
        if shape.cores_per_rank.is_none() || takes_all_gpus {
            sharing = Sharing::Nowhere;
        }
        Self { shape, sharing, gpu_part }
    }

    pub(crate) fn runs_alone(&self) -> bool {
        self.sharing == Sharing::Nowhere
    }
}

#[cfg(test)]
mod tests {
    use rankwise_jobs::Resources;
    use serde_json::json;

    use super::Sharing::*;
    use super::*;

    #[test]
    fn what_the_job_leaves_open_is_chosen_for_a_node_of_32_cores() {
        let mut table = String::new();
        for (resources, gpus, sharing, sweep) in [
            (json!({}), 4, SameNodes, None),
            (json!({"cores-per-rank": 2}), 0, SameNodes, None),
            (json!({"cores-per-rank": 2}), 4, SameNodes, None),
            (json!({"cores-per-rank": 2, "gpus-per-rank": 0}), 4, SameNodes, None),
            (json!({"gpus-per-rank": 1}), 4, SameNodes, None),
            (json!({"gpus-per-rank": 1}), 4, OtherNodes, None),
            (json!({"gpus-per-rank": 1}), 4, Nowhere, None),
            (json!({"gpus-per-node": 1, "ranks": 16}), 4, SameNodes, None),
            (json!({"gpus-per-rank": 1, "ranks": 4}), 4, SameNodes, None),
            (json!({"ranks": 2}), 4, SameNodes, Some(8)),
            (json!({"ranks": 8}), 4, SameNodes, Some(8)),
            (json!({"cores-per-rank": 1, "ranks": 2}), 0, SameNodes, Some(8)),
        ] {
            let shape = serde_json::from_value::<Resources>(resources.clone()).unwrap().shape_on(1);
            let request = ResourceRequest { shape, sharing, gpu_part: None }
                .completed(Capacity { cores: 32, gpus }, sweep);
            let count = |count: Option<u32>| count.map_or("all".to_owned(), |it| it.to_string());
            let sweep = sweep.map(|ranks| format!(", in a sweep up to {ranks} ranks"));
            table += &format!(
                "{resources} with {gpus} GPUs here, may share {sharing:?}{}\n    \
                 => cores per rank: {}, GPUs: {}, shares {:?}\n",
                sweep.unwrap_or_default(),
                count(request.shape.cores_per_rank),
                count(request.shape.gpus_per_node),
                request.sharing
            );
        }
        insta::assert_snapshot!(table);
    }
}
