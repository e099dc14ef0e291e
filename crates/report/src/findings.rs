//! Shortens a report's list of findings.

use std::collections::BTreeMap;

use rankwise_model::finding::Finding;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct FindingList<'a> {
    pub shown: Vec<&'a Finding>,
    /// A line for each code that has more findings than are shown.
    pub omissions: Vec<String>,
}

impl<'a> FindingList<'a> {
    pub(crate) fn new(findings: &'a [Finding], max_per_code: usize) -> Self {
        let mut counts = BTreeMap::new();
        let mut shown = Vec::new();
        for finding in findings {
            let count = counts.entry(finding.code).or_insert(0);
            *count += 1;
            if *count <= max_per_code {
                shown.push(finding);
            }
        }
        let too_many = counts.into_iter().filter(|&(_, count)| count > max_per_code);
        let omissions = too_many.map(|(code, count)| {
            format!(
                "... and {} more with the code {code}; --json lists them all",
                count - max_per_code
            )
        });
        Self { shown, omissions: omissions.collect() }
    }
}
