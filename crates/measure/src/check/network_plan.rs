//! Decides whether the network can be tested, and says what became of that test on each node.

use itertools::Itertools;
use rankwise_model::check::{NodeCheck, Part, PartKind, Stage, UntestedCheck};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use serde::{Deserialize, Serialize};

use super::network::NetworkError;
use super::network_parts::{RankResults, network_part, network_parts};
use super::request::CheckRequest;

/// A node's ranks take turns, so more of them than it can have GPUs would only take long.
const MAX_RANKS_PER_NODE: usize = 16;

/// What rank 0 decides once it has the checks of all ranks.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum NetworkPlan {
    /// There is no other node to talk to.
    OneNode,
    Impossible(String),
    Measure {
        from_gpus: bool,
    },
}

impl NetworkPlan {
    /// Chooses from the checks of a launch of `size` ranks.
    pub(super) fn choose(checks: &[NodeCheck], size: u32) -> Self {
        let ranks_by_host = checks.iter().counts_by(|check| &check.host);
        // The checks that stand for silent ranks have no plan.
        let answered = checks.iter().filter(|check| check.plan.is_some()).count();
        if ranks_by_host.len() < 2 {
            return Self::OneNode;
        }
        if answered < size as usize {
            return Self::Impossible("MPI needs all ranks, and some have not answered".to_owned());
        }
        if ranks_by_host.values().any(|&ranks| ranks > MAX_RANKS_PER_NODE) {
            return Self::Impossible("it needs one rank for each node or for each GPU".to_owned());
        }
        // A GPU that is in use must be left alone, and a faulty one could end or hang all ranks.
        let has_sound_gpus = |host: &&String| {
            let parts = checks.iter().filter(|check| check.host == **host).flat_map(|it| &it.parts);
            let gpus = parts.filter(|part| part.kind == PartKind::Gpu);
            let by_name = gpus.into_group_map_by(|gpu| &gpu.name);
            !by_name.is_empty() && by_name.values().all(|reports| reports.iter().any(is_sound))
        };
        Self::Measure { from_gpus: ranks_by_host.keys().all(has_sound_gpus) }
    }
}

fn is_sound(gpu: &&Part) -> bool {
    gpu.untested.is_none() && gpu.findings.iter().all(|it| it.severity < Severity::Error)
}

/// Returns a check with the network's part for each node of `checks`.
pub(super) fn network_checks(
    request: &CheckRequest,
    checks: &[NodeCheck],
    plan: &NetworkPlan,
    outcome: Option<Result<Vec<RankResults>, NetworkError>>,
) -> Vec<NodeCheck> {
    let is_required = request.named_stages.contains(&Stage::Network)
        || !request.expected.network.is_empty() && *plan != NetworkPlan::OneNode;
    let not_offered = |reason: String| {
        if is_required {
            return Part { untested: Some(reason), ..network_part() };
        }
        let untested_checks = vec![UntestedCheck::new("the network between nodes", reason)];
        // A part named "network" would be shown as having passed.
        Part { untested_checks, ..Part::system() }
    };
    let tested = checks.iter().filter(|check| check.plan.is_some());
    let hosts = tested.map(|check| check.host.as_str()).unique();
    let on_all_nodes = |part: Part| hosts.map(|host| (host, part.clone())).collect();
    let parts: Vec<_> = match (&outcome, plan) {
        (Some(Ok(ranks)), _) => network_parts(ranks),
        (Some(Err(NetworkError::NoMpi(error))), _) => on_all_nodes(not_offered(format!(
            "{}. {}",
            error.problem,
            error.advice.trim_end_matches('.')
        ))),
        (Some(Err(NetworkError::Broken(reason))), _) => on_all_nodes(broken(reason)),
        (None, NetworkPlan::Impossible(reason)) => on_all_nodes(not_offered(reason.clone())),
        (None, _) if is_required => on_all_nodes(not_offered(
            "it needs a launcher that starts it on several nodes, and a shared record".to_owned(),
        )),
        (None, _) => Vec::new(),
    };
    let check_of = |(host, mut part): (&str, Part)| {
        // Only nodes of one type are compared.
        let inventories = checks.iter().filter(|it| it.host == host).flat_map(|it| &it.inventory);
        if let Some(inventory) = inventories.last() {
            part.model.clone_from(&inventory.processor);
            part.units = inventory.ports_up + inventory.ports_down.len() as u32;
        }
        NodeCheck { host: host.to_owned(), parts: vec![part], ..request.empty_check() }
    };
    parts.into_iter().map(check_of).collect()
}

/// One rank that hangs or dies stops all, so this points to no one node and fails none.
fn broken(reason: &str) -> Part {
    let message = format!("the test of the network did not end, since {reason}");
    let advice =
        "Look for errors of MPI above. To find the node, test half of the nodes at a time.";
    let finding =
        Finding::new(Severity::Warning, Code::NetworkFailed, Subject::default(), &message, advice);
    Part { untested: Some(message), findings: vec![finding], ..network_part() }
}

#[cfg(test)]
mod tests {
    use rankwise_model::check::TestPlan;

    use super::*;

    fn rank(host: &str, gpu_is_tested: bool) -> NodeCheck {
        let untested = (!gpu_is_tested).then(String::new);
        let gpu = Part { name: "gpu0".to_owned(), untested, ..Part::default() };
        let plan = Some(TestPlan::default());
        NodeCheck { host: host.to_owned(), parts: vec![gpu], plan, ..NodeCheck::default() }
    }

    #[test]
    fn gpus_send_messages_only_if_some_rank_has_passed_each() {
        let choose = |checks: &[NodeCheck]| NetworkPlan::choose(checks, checks.len() as u32);
        let shared_out = [rank("n1", true), rank("n1", false), rank("n2", true)];
        assert_eq!(choose(&shared_out), NetworkPlan::Measure { from_gpus: true });
        let one_in_use = [rank("n1", true), rank("n2", false)];
        assert_eq!(choose(&one_in_use), NetworkPlan::Measure { from_gpus: false });
        assert_eq!(choose(&shared_out[..2]), NetworkPlan::OneNode);
    }

    #[test]
    fn mpi_is_not_started_without_all_ranks() {
        let silent = NodeCheck { host: "n3".to_owned(), ..NodeCheck::default() };
        let checks = [rank("n1", true), rank("n2", true), silent];
        assert!(matches!(NetworkPlan::choose(&checks, 3), NetworkPlan::Impossible(_)));
    }
}
