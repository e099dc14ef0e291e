//! Whether a node has all that it should: GPUs, cores, memory and fabric ports.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{Expectations, NodeInventory};
use rankwise_model::finding::{Code, Finding, Severity};

use super::{NodeVerdict, middle};

struct Count {
    what: &'static str,
    of: fn(&NodeInventory) -> u32,
    expected: fn(&Expectations) -> Option<u32>,
    code: Code,
}

const COUNTS: [Count; 5] = [
    Count { what: "GPUs", of: |has| has.gpus, expected: |due| due.gpus, code: Code::MissingPart },
    Count {
        what: "cores",
        of: |has| has.cores,
        expected: |due| due.cores,
        code: Code::MissingPart,
    },
    Count {
        what: "GiB of memory",
        of: |has| has.memory_gib,
        expected: |due| due.memory_gib,
        code: Code::MissingPart,
    },
    Count {
        what: "fabric ports up",
        of: |has| has.ports_up,
        expected: |due| due.fabric_ports,
        code: Code::LinkDown,
    },
    Count {
        what: "Gbit/s to the fabric",
        of: |has| has.fabric_gbit_per_s,
        expected: |_| None,
        code: Code::LinkDown,
    },
];

/// What makes nodes alike. A port that is down is still there.
fn build(has: &NodeInventory) -> (String, usize) {
    (has.processor.clone(), has.ports_up as usize + has.ports_down.len())
}

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let all = nodes.iter().filter_map(|node| node.fittings.clone()).into_group_map_by(build);
    let usual = |like: &[NodeInventory]| {
        let lenient = |has: &NodeInventory| NodeInventory {
            memory_gib: has.least_like_memory_gib(),
            ..has.clone()
        };
        let like = like.iter().map(lenient).collect_vec();
        COUNTS.each_ref().map(|count| middle(&like.iter().map(count.of).collect_vec()))
    };
    let usual: HashMap<_, _> = all.iter().map(|(build, like)| (build, usual(like))).collect();
    for NodeVerdict { fittings, findings, expected, .. } in nodes {
        let Some(has) = fittings else { continue };
        let down = if has.ports_down.is_empty() {
            String::new()
        } else {
            format!(" ({} down)", has.ports_down.join(", "))
        };
        let lacks = COUNTS.iter().zip(usual[&build(has)]).filter_map(|(count, usual)| {
            let (own, is_port) = ((count.of)(has), count.code == Code::LinkDown);
            // A cluster may have several kinds of node.
            let (severity, instead) = match (count.expected)(expected) {
                Some(due) if own < due => (Severity::Error, format!("{due} are expected")),
                None if own < usual => (
                    if is_port && !down.is_empty() { Severity::Error } else { Severity::Warning },
                    format!("like nodes have {usual} or more"),
                ),
                _ => return None,
            };
            let message = format!(
                "it has {own} {}{}, and {instead}",
                count.what,
                if is_port { &down } else { "" }
            );
            Some(Finding::new(
                severity,
                count.code,
                "",
                message,
                "Unless it was built so, look for the part that has failed.",
            ))
        });
        findings.extend(lacks.unique_by(|finding| {
            if finding.code == Code::LinkDown { String::new() } else { finding.message.clone() }
        }));
        if !down.is_empty()
            && expected.fabric_ports.is_none()
            && findings.iter().all(|finding| finding.code != Code::LinkDown)
        {
            let message = format!("it has {} fabric ports up{down}", has.ports_up);
            findings.push(Finding::new(
                Severity::Warning,
                Code::LinkDown,
                "",
                message,
                "If those have no cable, say so with fabric-ports in --expect.",
            ));
        }
    }
}
