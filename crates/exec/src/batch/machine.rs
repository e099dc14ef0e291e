//! The cores and GPUs that tasks may use on this machine.

use itertools::Itertools;
use rankwise_jobs::Capacity;
use rankwise_linux::Sysroot;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{CpuSet, Topology};
use rankwise_model::job::TaskShape;
use rankwise_placement::{
    EnvChanges, LaunchContext, Planner, Pool, Request, restrict_visible_gpus,
};

use crate::error::{Error, Result};

pub(crate) struct Machine {
    topology: Topology,
    pool: Pool,
    /// The hardware threads of each core in the pool.
    cores: Vec<CpuSet>,
    env: Env,
}

impl Machine {
    pub(super) fn read(context: LaunchContext) -> Result<Self> {
        let topology = rankwise_topology::read(&Sysroot::from_environment())
            .map_err(|error| Error::Failed(error.to_string()))?;
        let pool = Pool::of_job(&topology, &context);
        Ok(Self { cores: topology.cores_in(&pool.cpus), topology, pool, env: context.env })
    }

    pub(super) fn capacity(&self) -> Capacity {
        Capacity { cores: self.cores.len() as u32, gpus: self.pool.gpus.len() as u32 }
    }

    /// Returns for each GPU the indices of the cores that `bind` would give to its rank.
    pub(super) fn cores_near_gpus(&self) -> Vec<Vec<usize>> {
        let Self { topology, pool, env, cores } = self;
        let planner = Planner { topology, pool, request: &Request::default(), env };
        let plan = planner.plan(pool.gpus.len() as u32);
        let ranks = plan.iter().flat_map(|plan| &plan.ranks);
        ranks
            .map(|rank| cores.iter().positions(|core| core.intersects(&rank.cpus)).collect())
            .collect()
    }

    pub(super) fn cpus_of(&self, cores: &[usize]) -> CpuSet {
        cores.iter().map(|&core| &self.cores[core]).collect()
    }

    /// Returns the variables that hide all other GPUs from a task.
    pub(super) fn show_only(&self, gpus: &[usize]) -> EnvChanges {
        restrict_visible_gpus(
            &self.topology,
            &self.env,
            gpus.iter().map(|&gpu| &self.pool.gpus[gpu]),
        )
    }
}

/// Warns of a task that asks for more than there is. It still runs, so that a job that was written
/// for a cluster can be tried on a smaller machine.
pub(super) fn shortage(
    shape: TaskShape,
    Capacity { cores, gpus }: Capacity,
    host: String,
) -> Option<Finding> {
    let wanted_gpus = shape.gpus_per_node.unwrap_or(0);
    let wanted_cores = shape.ranks.saturating_mul(shape.cores_per_rank.unwrap_or(1));
    let too_few = |unit: &str, wanted: u32, available: u32| {
        format!("a task asks for {wanted} {unit}, but can use only {available} on this machine")
    };
    let (code, message) = if gpus == 0 && wanted_gpus > 0 {
        let message = "the job asks for GPUs, but this machine has none, so it runs without";
        (Code::NoGpu, message.to_owned())
    } else if gpus < wanted_gpus {
        (Code::SharedGpu, too_few("GPUs", wanted_gpus, gpus))
    } else if cores < wanted_cores {
        (Code::TooFewCores, too_few("cores", wanted_cores, cores))
    } else {
        return None;
    };
    let advice = "Do not compare its run times with those on a node that is large enough.";
    Some(Finding::new(Severity::Warning, code, Entity::Host(host), message, advice))
}

#[cfg(test)]
mod tests {
    use rankwise_jobs::Resources;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machine_that_is_too_small_gets_a_warning() {
        let resources = json!({"ranks": 4, "cores-per-rank": 2, "gpus-per-rank": 1});
        let shape = serde_json::from_value::<Resources>(resources).unwrap().shape_on(1);
        let warning = |(cores, gpus)| shortage(shape, Capacity { cores, gpus }, "n1".to_owned());
        assert!(warning((8, 4)).is_none());
        let warnings = [(8, 0), (8, 2), (4, 4)].map(|machine| warning(machine).unwrap());
        insta::assert_snapshot!(warnings.iter().join("\n"));
    }
}
