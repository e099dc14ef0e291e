//! Says what a run ran, and where.

use rankwise_analysis::format::first_few;
use rankwise_analysis::{Masker, NodeGroup, RunData};
use rankwise_model::counted;

use crate::figure::shortened;

const MAX_NODE_GROUPS: usize = 4;
const MAX_HOST_LIST_CHARS: usize = 60;

/// Returns the name and the value of each fact that is known.
pub(crate) fn facts(run: &RunData) -> Vec<[String; 2]> {
    let known = &run.provenance;
    let mut hardware: Vec<_> = known.hardware.iter().take(MAX_NODE_GROUPS).map(nodes).collect();
    let more: usize = known.hardware.iter().skip(MAX_NODE_GROUPS).map(|it| it.hosts.0.len()).sum();
    if more > 0 {
        hardware.push(counted(more, "other node"));
    }
    let started = run.started.map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string());
    let facts = [
        ("Command", known.program.clone().or(run.command.clone()).unwrap_or_default()),
        ("Hardware", hardware.join("; ")),
        ("MPI", first_few(&known.mpi)),
        ("Modules", known.modules.join(", ")),
        ("Code", first_few(&known.code)),
        ("Started", started.unwrap_or_default()),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    known.map(|(name, value)| [name.to_owned(), value]).collect()
}

/// Returns the name by which people know a run: its job's, or else its directory's.
pub(crate) fn title(run: &RunData) -> &str {
    run.provenance.job.as_deref().unwrap_or(&run.name)
}

/// Writes the facts as a paragraph for the foot of a figure.
pub(crate) fn statement(run: &RunData, masker: &Masker) -> String {
    const MAX_FACT_CHARS: usize = 240;
    let sentence = |[name, value]: [String; 2]| {
        format!(" {name}: {}.", shortened(&value, MAX_FACT_CHARS, masker))
    };
    format!("{}.{}", title(run), String::from_iter(facts(run).into_iter().map(sentence)))
}

fn nodes(NodeGroup { hosts, each }: &NodeGroup) -> String {
    let mut text = counted(hosts.0.len(), "node");
    let names = hosts.to_string();
    if names.len() <= MAX_HOST_LIST_CHARS {
        text += &format!(" ({names})");
    }
    match each {
        Some(hardware) if hosts.0.len() > 1 => format!("{text}, each with {hardware}"),
        Some(hardware) => format!("{text} with {hardware}"),
        None => text,
    }
}
