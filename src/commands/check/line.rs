//! The one line of a passive or a quick check, which can serve as Slurm's reason for a drain.

use itertools::Itertools;
use rankwise_analysis::{Acceptance, Verdict};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity};

/// A longer explanation is cut, since `sinfo -R` shows reasons in a table.
const MAX_REASON_CHARS: usize = 200;

pub fn verdict_line(acceptance: &Acceptance, findings: &[Finding]) -> String {
    let of_severity = |severity| findings.iter().filter(move |it| it.severity == severity);
    let parts = || acceptance.parts().map(|(_, judged)| &judged.part);
    let verdict = acceptance.nodes.iter().map(|it| it.verdict).max().unwrap_or(Verdict::NotTested);
    let mut line =
        format!("rankwise: {} {verdict}", acceptance.nodes.iter().map(|it| &it.host).format(","));
    if verdict == Verdict::Fail {
        let errors = of_severity(Severity::Error).collect_vec();
        if let Some((first, others)) = errors.split_first() {
            line += &format!(": {}", shortened(&reason(first)));
            if !others.is_empty() {
                line += &format!(" (and {})", counted(others.len(), "more error"));
            }
        }
        return line;
    }
    if let Some((part, why)) = parts().find_map(|part| Some((part, part.untested.as_ref()?))) {
        line += &format!(": {}", shortened(&format!("{}: {why}", part.name)));
    }
    let warnings = of_severity(Severity::Warning).map(|it| it.code);
    let warnings = warnings.filter(|&code| code != Code::NotTested);
    let untested = parts().flat_map(|part| &part.untested_checks).map(|check| &check.name);
    for (label, list) in
        [("warnings", warnings.unique().join(", ")), ("not tested", untested.unique().join(", "))]
    {
        if !list.is_empty() {
            line += &format!("; {label}: {list}");
        }
    }
    line
}

fn reason(finding: &Finding) -> String {
    let part = finding.subject.entities().iter().filter(|it| !matches!(it, Entity::Host(_)));
    let words = part.map(ToString::to_string).chain([finding.code.to_string()]).join(" ");
    format!("{words}: {}", finding.message)
}

/// A message may quote a driver or a file's name, which can have line breaks.
fn shortened(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let text = words.filter(|word| !word.is_empty()).join(" ");
    match text.char_indices().nth(MAX_REASON_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
