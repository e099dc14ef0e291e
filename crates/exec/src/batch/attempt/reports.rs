//! Reads what an attempt's ranks have left behind: their entries, and their tool's reports.

use std::fs::File;
use std::io::{BufReader, ErrorKind};

use rankwise_analysis::{Diagnosis, TaskData};
use rankwise_jobs::tool::{self, RankReport, RankResult};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{RankExit, Tool, ToolResult};
use rankwise_model::run::{Entry, Termination};
use rankwise_process::signals::{SIGKILL, SIGTERM};
use rankwise_record::{AttemptFolder, Samples};

/// `status` shows at most this many of the ranks' findings. The rest stay in the ranks' entries.
const MAX_FINDINGS: usize = 20;

#[derive(Default)]
pub(super) struct RankEntries {
    /// The end of the rank that failed first.
    pub first_failure: Option<Termination>,
    /// The last exit of a rank that has failed without having been told to stop.
    pub last_exit: Option<RankExit>,
    /// The signal of which a rank has crashed. A fault-tolerant program's SIGKILL does not count.
    pub crash_signal: Option<i32>,
    /// The first error that fails the task, whatever the launcher's exit status is.
    pub error: Option<String>,
    pub findings: Vec<Finding>,
}

impl RankEntries {
    pub(super) fn read(folder: &AttemptFolder) -> Self {
        let mut entries = Self::default();
        let mut data = TaskData::default();
        let outcome = folder.entries().read(Samples::None, |entry| match entry {
            Entry::End(end) => entries.add_end(end),
            Entry::Exit(exit) => {
                let signal = exit.termination.signal.filter(|it| ![SIGKILL, SIGTERM].contains(it));
                entries.crash_signal = entries.crash_signal.or(signal);
                let exits = entries.last_exit.take().into_iter().chain([exit]);
                entries.last_exit = exits.max_by_key(|exit| exit.termination.at);
            }
            Entry::Finding(_) | Entry::Profile(_) | Entry::Gpu(_) | Entry::Rank(_) => {
                data.add(entry)
            }
            _ => {}
        });
        data.finish();
        for finding in Diagnosis::of(&data).merge_findings(&data.findings) {
            entries.add_finding(finding);
        }
        if let Err(error) = outcome {
            entries.error.get_or_insert(format!("the ranks' records cannot be read: {error}"));
        }
        entries
    }

    fn add_end(&mut self, end: Termination) {
        if !end.is_clean() && self.first_failure.is_none_or(|first| end.at < first.at) {
            self.first_failure = Some(end);
        }
    }

    fn add_finding(&mut self, finding: Finding) {
        if self.error.is_none() && fails_task(&finding) {
            self.error = Some(finding.message.clone());
            self.findings.push(finding);
        } else if self.findings.len() < MAX_FINDINGS && !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

/// Returns whether a finding is one of the errors that a supervisor records about its command.
fn fails_task(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        && [Code::LeftRunning, Code::BackgroundFailed, Code::WrongMpi, Code::UnsetVariable]
            .contains(&finding.code)
}

/// Reads each rank's report. A clean report proves nothing about a command that `was_interrupted`.
pub(super) fn read_tool_reports(
    tool: Tool,
    ranks: u32,
    folder: &AttemptFolder,
    was_interrupted: bool,
) -> ToolResult {
    let read = |rank| {
        let report = RankReport::new(tool, &folder.reports(), rank);
        let result =
            File::open(report.text_file()).and_then(|file| report.read(BufReader::new(file)));
        RankResult::Inconclusive(match result {
            Ok(RankResult::Clean) if was_interrupted => {
                "the command was stopped before its end".to_owned()
            }
            Ok(result) => return result,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                "the tool wrote no report (the log says why)".to_owned()
            }
            Err(error) => format!("the tool's report cannot be read: {error}"),
        })
    };
    tool::summarize(tool, (0..ranks).map(read))
}
