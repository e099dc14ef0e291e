//! How many ranks a node has, under the launchers that have no variable for it.

use rankwise_model::env::Env;

pub(super) fn under_slurm(env: &Env) -> Option<u32> {
    // SLURM_GTIDS comes first: a batch script can inherit the counts of the step that submitted it.
    let listed = env.get("SLURM_GTIDS").map(|ranks| ranks.split(',').count() as u32);
    let counts = env.get("SLURM_STEP_TASKS_PER_NODE");
    listed.or_else(|| tasks_on(env.parse("SLURM_NODEID").unwrap_or(0), counts?))
}

/// Returns one node's task count. `2(x3),1` means three nodes with two tasks, then one with one.
fn tasks_on(mut node: u32, counts: &str) -> Option<u32> {
    for run in counts.split(',') {
        let (tasks, nodes) =
            run.strip_suffix(')').and_then(|r| r.split_once("(x")).unwrap_or((run, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(rest) => node = rest,
            None => return tasks.parse().ok(),
        }
    }
    None
}

/// Flux sets only the totals, which give the local size if the ranks divide evenly among the nodes.
pub(super) fn under_flux(env: &Env) -> Option<u32> {
    let ranks: u32 = env.parse("FLUX_JOB_SIZE")?;
    let nodes = env.parse("FLUX_JOB_NNODES")?;
    if ranks.is_multiple_of(nodes) { ranks.checked_div(nodes) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_short_form_gives_each_nodes_count() {
        let counts: Vec<_> = (0..6).map(|node| tasks_on(node, "2(x3),1,4")).collect();
        assert_eq!(counts, [Some(2), Some(2), Some(2), Some(1), Some(4), None]);
    }
}
