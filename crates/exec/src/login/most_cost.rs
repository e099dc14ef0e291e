//! The most that a job can cost: every task takes all its attempts, each up to its time limit.

use rankwise_jobs::Job;
use rankwise_jobs::scheduler::user_script::ScriptRequest;
use rankwise_jobs::scheduler::{Cluster, Demand, JobArray, RequestKind};
use rankwise_model::job::{Footprint, Hours};

use super::layout::read_cluster;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MostCost {
    pub attempts: u32,
    /// This is `None` if a task has no time limit.
    pub total: Option<Hours>,
    /// The cost of one hour of every task.
    pub per_hour: Hours,
    /// This is false if tasks take whole nodes of an unknown size. Only the node-hours count then.
    pub knows_nodes: bool,
}

impl MostCost {
    pub(super) fn of_arrays(job: &Job, arrays: &[JobArray], cluster: &Cluster) -> Self {
        let demands = arrays.iter().map(|array| (Demand::of_array(job, array), array.tasks.len()));
        Self::new(job, &Vec::from_iter(demands), cluster)
    }

    pub fn of_script(request: &ScriptRequest) -> Self {
        let directives =
            request.script.directives(request.text).with_command_line(&request.options());
        let demands =
            Demand::of_script(&directives).into_iter().map(|it| (it, request.tasks.len()));
        Self::new(request.job, &Vec::from_iter(demands), &Cluster::default())
    }

    /// Each demand comes with the number of its tasks.
    fn new(job: &Job, demands: &[(Demand, usize)], cluster: &Cluster) -> Self {
        let lacks_nodes =
            cluster.nodes.is_empty() && demands.iter().any(|(demand, _)| demand.depends_on_nodes());
        let with_nodes =
            lacks_nodes.then(|| read_cluster(job, RequestKind::Estimate).ok()).flatten();
        let cluster = with_nodes.as_ref().unwrap_or(cluster);

        let attempts = job.attempts();
        let mut most = Self {
            attempts,
            total: Some(Hours::default()),
            per_hour: Hours::default(),
            knows_nodes: true,
        };
        for (demand, tasks) in demands {
            let footprint = demand.footprint_on(cluster);
            most.knows_nodes &= footprint.is_some();
            let footprint = footprint.unwrap_or(Footprint::uniform(demand.nodes(), 0, 0));
            let of_all_tasks = |seconds: f64| footprint.held_for(seconds * *tasks as f64);
            most.per_hour = most.per_hour + of_all_tasks(3600.0);
            most.total = most.total.zip(demand.limit).map(|(total, limit)| {
                total + of_all_tasks(limit.as_secs_f64() * f64::from(attempts))
            });
        }
        most
    }
}
