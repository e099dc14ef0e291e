//! What `lint` prints, as text or as JSON.

use itertools::Itertools;
use rankwise_lint::placement::Placement;
use rankwise_model::binding::Binding;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::GpuRef;
use rankwise_report::predicted_table;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Results {
    pub findings: Vec<Finding>,
    /// Each placement comes with the name of its script.
    pub placements: Vec<(String, Placement)>,
}

impl Results {
    pub fn to_text(&self) -> String {
        let tables =
            self.placements.iter().map(|(script, Placement { line, ranks, is_certain, .. })| {
                let condition =
                    if *is_certain { "" } else { ", if the job has the node to itself" };
                format!(
                    "{script}:{line}: the ranks of the first node{condition}\n{}\n",
                    predicted_table(ranks)
                )
            });
        tables.chain(self.findings.iter().map(|finding| format!("{finding}\n"))).collect()
    }

    pub fn to_json(&self) -> Value {
        let mut document = json!({"findings": self.findings});
        if !self.placements.is_empty() {
            let placements =
                self.placements.iter().map(|(script, placement)| placement_json(script, placement));
            document["placements"] = placements.collect();
        }
        document
    }
}

fn placement_json(script: &str, placement: &Placement) -> Value {
    let ranks = placement.ranks.iter().enumerate().map(|(local_rank, binding)| {
        let gpus = binding.gpus.iter().map(GpuRef::address).collect_vec();
        let Binding { cpus, threads, .. } = binding;
        json!({"local_rank": local_rank, "cpus": cpus, "threads": threads, "gpus": gpus})
    });
    json!({"location": format!("{script}:{}", placement.line), "ranks": ranks.collect_vec()})
}
