//! Brings the entries of all ranks to rank 0.

use itertools::Itertools;
use rankwise_model::finding::Entity;
use rankwise_model::run::Entry;
use serde::{Deserialize, Serialize};

/// The entries that one rank has not yet sent to rank 0.
#[derive(Serialize, Deserialize)]
pub(super) struct RankEntries {
    pub host: String,
    pub entries: Vec<Entry>,
}

/// Joins the entries of all ranks, which are in the order of the ranks. The findings come last. A
/// finding that several ranks have made appears once, and its subject names them.
pub(super) fn merge(ranks: &[RankEntries]) -> Vec<Entry> {
    let mut merged = Vec::new();
    let mut findings = Vec::new();
    for (rank, RankEntries { entries, .. }) in (0..).zip(ranks) {
        for entry in entries {
            match entry {
                Entry::Finding(finding) => findings.push((finding, rank)),
                other => merged.push(other.clone()),
            }
        }
    }
    let ranks_by_finding = findings.iter().copied().unique().into_group_map();
    for finding in findings.iter().map(|&(finding, _)| finding).unique() {
        let reporters: &Vec<u32> = &ranks_by_finding[finding];
        let mut finding = finding.clone().within(Entity::Ranks(reporters.clone()));
        if let [rank] = reporters[..] {
            finding = finding.on_host(&ranks[rank as usize].host);
        }
        merged.push(Entry::Finding(finding));
    }
    merged
}

#[cfg(test)]
mod tests {
    use rankwise_model::finding::{Code, Finding, Severity};
    use rankwise_model::hardware::DeviceId;

    use super::*;

    #[test]
    fn an_equal_finding_of_several_ranks_appears_once_and_names_them() {
        let rank = |host: &str, messages: &[&str]| {
            let cpu = || Entity::Device(DeviceId::Cpu);
            let finding = |text| Finding::new(Severity::Info, Code::Unsupported, cpu(), text, "");
            let entries = messages.iter().map(finding).map(Entry::Finding).collect();
            RankEntries { host: host.to_owned(), entries }
        };
        let ranks = [rank("n1", &["a"]), rank("n1", &["a", "a"]), rank("n2", &["b", "b", "a"])];
        let line = |entry| match entry {
            Entry::Finding(finding) => format!("{}: {}", finding.subject, finding.message),
            other => panic!("{other:?}"),
        };
        let lines = merge(&ranks).into_iter().map(line).collect_vec();
        assert_eq!(lines, ["ranks 0-2 cpu: a", "n2 rank 2 cpu: b"]);
    }
}
