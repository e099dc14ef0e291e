//! Merges a report's findings of one kind, so that one cause does not fill the terminal or the page.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use serde::Serialize;

/// The terminal shows this many messages that have the same advice.
const MAX_LINES_PER_ADVICE: usize = 3;
const MAX_LINES_PER_GROUP: usize = 10;
const MAX_SUBJECTS: usize = 3;

/// The findings with one code and one severity.
#[derive(Serialize)]
pub(crate) struct FindingGroup<'a> {
    severity: Severity,
    code: Code,
    count: usize,
    cases: Vec<Case<'a>>,
    /// The number of findings that [`FindingGroup::truncated`] has removed.
    omitted: usize,
}

/// The findings that have the same message. The advice is that of the first.
#[derive(Serialize)]
struct Case<'a> {
    subjects: String,
    message: &'a str,
    advice: &'a str,
    #[serde(skip)]
    findings: Vec<&'a Finding>,
}

impl<'a> FindingGroup<'a> {
    pub(crate) fn of(findings: &'a [Finding]) -> Vec<Self> {
        let mut groups = IndexMap::<_, IndexMap<_, Vec<_>>>::new();
        for finding in findings {
            let by_message = groups.entry((finding.severity, finding.code)).or_default();
            by_message.entry(&finding.message).or_default().push(finding);
        }
        let groups = groups.into_iter().map(|((severity, code), by_message)| Self {
            severity,
            code,
            count: by_message.values().map(Vec::len).sum(),
            cases: by_message.into_values().map(Case::of).collect(),
            omitted: 0,
        });
        groups.collect()
    }

    #[must_use]
    pub(crate) fn truncated(mut self, max_cases: usize) -> Self {
        self.omitted = self.cases.iter().skip(max_cases).map(|case| case.findings.len()).sum();
        self.cases.truncate(max_cases);
        self
    }

    /// Writes the cases that tell something new, and one line for the rest.
    pub(crate) fn lines(&self) -> Vec<String> {
        let Self { severity, code, .. } = self;
        let mut shown = Vec::<&Case>::new();
        let mut rest = Vec::new();
        for case in &self.cases {
            let alike = shown.iter().filter(|other| other.advice == case.advice).count();
            if alike < MAX_LINES_PER_ADVICE && shown.len() < MAX_LINES_PER_GROUP {
                shown.push(case);
            } else {
                rest.extend(&case.findings);
            }
        }
        let line = |Case { subjects, message, advice, .. }: &Case| {
            format!("{severity}[{code}] {subjects}: {message}. {advice}")
        };
        let mut lines = shown.into_iter().map(line).collect_vec();
        if !rest.is_empty() {
            lines.push(format!(
                "... and {} more with the code {code} ({}); --json lists them all",
                rest.len(),
                subjects(&rest)
            ));
        }
        lines
    }
}

impl<'a> Case<'a> {
    fn of(findings: Vec<&'a Finding>) -> Self {
        let Finding { message, advice, .. } = findings[0];
        Self { subjects: subjects(&findings), message, advice, findings }
    }
}

/// Lists the first subjects. Semicolons part them, since a subject may have commas of its own.
fn subjects(findings: &[&Finding]) -> String {
    let first = findings.iter().take(MAX_SUBJECTS).map(|finding| &finding.subject).join("; ");
    match findings.len().saturating_sub(MAX_SUBJECTS) {
        0 => first,
        more => format!("{first}; and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::finding::Entity;

    use super::*;

    #[test]
    fn equal_messages_share_a_line_and_similar_ones_are_cut_short() {
        let finding = |task, code, message: String| {
            Finding::new(Severity::Warning, code, Entity::Task(task), message, "Act.")
        };
        let equal = (0..5).map(|task| finding(task, Code::Unbound, "it is not bound".into()));
        let similar = (0..5).map(|task| finding(task, Code::SlowRepeat, format!("{task}% slower")));
        let findings = equal.interleave(similar).collect_vec();
        let lines = FindingGroup::of(&findings).iter().flat_map(FindingGroup::lines).collect_vec();
        assert_eq!(
            lines,
            [
                "warning[unbound] task 0; task 1; task 2; and 2 more: it is not bound. Act.",
                "warning[slow-repeat] task 0: 0% slower. Act.",
                "warning[slow-repeat] task 1: 1% slower. Act.",
                "warning[slow-repeat] task 2: 2% slower. Act.",
                "... and 2 more with the code slow-repeat (task 3; task 4); --json lists them all",
            ]
        );
    }
}
