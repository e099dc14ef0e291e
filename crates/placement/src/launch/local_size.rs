//! How many ranks a node has, for the launchers that do not say it outright.

use rankwise_model::env::Env;

pub(super) fn under_slurm(env: &Env) -> Option<u32> {
    // This comes first: a batch script can inherit the other from the step that submitted it.
    let listed = env.get("SLURM_GTIDS").map(|ranks| ranks.split(',').count() as u32);
    let counts = env.get("SLURM_STEP_TASKS_PER_NODE");
    listed.or_else(|| tasks_on(env.parse("SLURM_NODEID").unwrap_or(0), counts?))
}

/// `2(x3),1` means three nodes with two tasks, then one with one.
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

/// Flux gives only the totals, which settle it where the ranks divide evenly.
pub(super) fn under_flux(env: &Env) -> Option<u32> {
    let ranks: u32 = env.parse("FLUX_JOB_SIZE")?;
    let nodes = env.parse("FLUX_JOB_NNODES")?;
    ranks.checked_div(nodes).filter(|_| ranks.is_multiple_of(nodes))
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
