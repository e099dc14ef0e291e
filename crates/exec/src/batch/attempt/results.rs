//! What an attempt leaves behind: its tool's reports, and what its ranks saw.

use std::fs::File;
use std::io::{BufReader, ErrorKind};

use rankwise_jobs::tool::{self, RankReport, RankResult};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{Tool, ToolResult};
use rankwise_model::run::{Entry, Termination};
use rankwise_record::{AttemptFolder, Samples};

/// Of one attempt, for `status`. The rest stay with the ranks' entries.
const MOST_FINDINGS: usize = 20;

#[derive(Default)]
pub(crate) struct Seen {
    /// A launcher reports the highest status, which is often that of a rank that it killed.
    pub first_failure: Option<Termination>,
    /// Why the task has failed, whatever its launcher's status is.
    pub fault: Option<String>,
    pub findings: Vec<Finding>,
}

/// These are the errors that a supervisor records.
fn fails_task(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        && [Code::LeftRunning, Code::BackgroundFailed, Code::WrongMpi, Code::UnsetVariable]
            .contains(&finding.code)
}

pub(crate) fn seen_by_ranks(folder: &AttemptFolder) -> Seen {
    let mut seen = Seen::default();
    let read = folder.entries().read(Samples::None, |entry| match entry {
        Entry::End(end)
            if !end.is_clean() && seen.first_failure.is_none_or(|first| end.at < first.at) =>
        {
            seen.first_failure = Some(end);
        }
        Entry::Finding(finding) if seen.fault.is_none() && fails_task(&finding) => {
            seen.fault = Some(finding.message.clone());
            seen.findings.push(finding);
        }
        Entry::Finding(finding)
            if seen.findings.len() < MOST_FINDINGS && !seen.findings.contains(&finding) =>
        {
            seen.findings.push(finding);
        }
        _ => {}
    });
    if let Err(error) = read {
        seen.fault.get_or_insert(format!("what its ranks have recorded cannot be read: {error}"));
    }
    seen
}

/// How much of its work a command has done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    CutShort,
}

pub(crate) fn inspect(
    tool: Tool,
    ranks: u32,
    folder: &AttemptFolder,
    extent: Extent,
) -> ToolResult {
    let read = |rank| {
        let report = RankReport::new(tool, &folder.reports(), rank);
        let reading =
            File::open(report.text_file()).and_then(|file| report.read(BufReader::new(file)));
        reading.unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotFound => {
                RankResult::Inconclusive("it left no report; the log says why".to_owned())
            }
            _ => RankResult::Inconclusive(format!("its report cannot be read: {error}")),
        })
    };
    let of_whole = |reading| match (reading, extent) {
        (RankResult::Clean, Extent::CutShort) => {
            RankResult::Inconclusive("it was stopped before its end".to_owned())
        }
        (reading, _) => reading,
    };
    tool::summarize(tool, (0..ranks).map(read).map(of_whole))
}
