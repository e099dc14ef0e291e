//! Collects the findings of all rules about one script.

use std::collections::{BTreeMap, HashMap};

use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};

use crate::script::Script;
use crate::suppression::Suppressions;

/// Nobody reads more findings of one kind than this.
const MAX_PER_CODE: usize = 20;

pub(crate) struct Report<'a> {
    script_name: &'a str,
    suppressions: Suppressions,
    findings: BTreeMap<(u32, Code), Finding>,
    counts: HashMap<(Code, Severity), usize>,
}

impl<'a> Report<'a> {
    pub fn on(script: &'a Script) -> Self {
        Self {
            script_name: &script.name,
            suppressions: Suppressions::of(script),
            findings: BTreeMap::new(),
            counts: HashMap::new(),
        }
    }

    /// Reports that Slurm refuses the script, or that the job certainly fails.
    pub fn error(&mut self, code: Code, line: u32, message: impl ToString, advice: impl ToString) {
        self.add(Severity::Error, code, line, message, advice);
    }

    /// Reports that the job does something else than it seems to, at any site.
    pub fn warning(
        &mut self,
        code: Code,
        line: u32,
        message: impl ToString,
        advice: impl ToString,
    ) {
        self.add(Severity::Warning, code, line, message, advice);
    }

    /// Reports what is a mistake only at some sites, or with some programs.
    pub fn info(&mut self, code: Code, line: u32, message: impl ToString, advice: impl ToString) {
        self.add(Severity::Info, code, line, message, advice);
    }

    pub fn add(
        &mut self,
        severity: Severity,
        code: Code,
        line: u32,
        message: impl ToString,
        advice: impl ToString,
    ) {
        self.add_finding(line, Finding::new(severity, code, Subject::default(), message, advice));
    }

    /// Of several findings with one code on one line, the first of the most severe is kept.
    pub fn add_finding(&mut self, line: u32, finding: Finding) {
        let Finding { severity, code, .. } = finding;
        let is_repeated =
            self.findings.get(&(line, code)).is_some_and(|it| it.severity >= severity);
        let count = self.counts.entry((code, severity)).or_default();
        if is_repeated || *count == MAX_PER_CODE || self.suppressions.covers(line, code) {
            return;
        }
        *count += 1;
        let place = Entity::File { path: self.script_name.to_owned(), line: Some(line) };
        let location = Some(place.to_string());
        self.findings.insert((line, code), finding.within(place).at(location));
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings.into_values().collect()
    }
}

/// Returns a warning for what is certain, and an info otherwise.
pub(crate) fn warning_if(is_certain: bool) -> Severity {
    if is_certain { Severity::Warning } else { Severity::Info }
}
