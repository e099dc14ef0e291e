//! Words the most that a job can cost, for a dry run.

use rankwise_analysis::format::hours;
use rankwise_exec::MostCost;
use rankwise_model::job::Hours;
use serde_json::{Value, json};

/// Returns the fields of a report's cost, with `null` for what is unknown or has no limit.
pub fn most_cost_json(most: &MostCost) -> Value {
    let fields = |cost: Option<Hours>| {
        let of_known_nodes = cost.filter(|_| most.knows_nodes);
        json!({
            "node_hours": cost.map(|it| it.node_hours),
            "core_hours": of_known_nodes.map(|it| it.core_hours),
            "gpu_hours": of_known_nodes.map(|it| it.gpu_hours),
        })
    };
    let mut cost = fields(most.total);
    cost["attempts"] = most.attempts.into();
    cost["per_hour"] = fields(Some(most.per_hour));
    cost
}

pub fn most_cost_text(most: &MostCost) -> String {
    let amounts = |Hours { node_hours, core_hours, gpu_hours }| {
        let [nodes, cores, gpus] = [node_hours, core_hours, gpu_hours].map(hours);
        if !most.knows_nodes {
            format!("{nodes} node-hours, with all cores and GPUs of those nodes")
        } else if gpu_hours > 0.0 {
            format!("{nodes} node-hours, {cores} core-hours and {gpus} GPU-hours")
        } else {
            format!("{nodes} node-hours and {cores} core-hours")
        }
    };
    match (most.total, most.attempts) {
        (Some(total), 1) => format!("The run can cost at most {}.", amounts(total)),
        (Some(total), attempts) => {
            format!(
                "With {attempts} attempts for each task, the run can cost at most {}.",
                amounts(total)
            )
        }
        (None, _) => format!(
            "The job has no time limit of its own. If every task takes an hour, the run costs {}.",
            amounts(most.per_hour)
        ),
    }
}
