//! The passive and the quick check, which print one line and cannot hang.

use std::path::PathBuf;

use jiff::Timestamp;
use rankwise_analysis::Acceptance;
use rankwise_measure::check::{self, CheckRequest};
use rankwise_model::check::NodeCheck;
use rankwise_model::run::{Entry, Termination};
use rankwise_process::{call_within, own_argv};
use rankwise_record::{Location, Recorder};

use super::args::Args;
use super::{Document, FILE_TIMEOUT, line, prometheus};
use crate::exit::{BadInput, Exit};
use crate::output;

/// A guard has no results to save, so a signal simply ends it. Ranks with the same `launch` name
/// share a record.
pub fn run(args: &Args, request: &CheckRequest, launch: Option<String>) -> anyhow::Result<Exit> {
    let checks = [check::run_within(request, args.guard_time_limit()).map_err(BadInput)?];
    let directory = args.location().and_then(|place| record(place, launch, checks[0].clone()));
    if let Some(file) = &args.prometheus {
        prometheus::write(file, &request.node_name, &checks);
    }

    let acceptance = Acceptance::judge(checks);
    let mut document = Document::new(&acceptance, directory);
    let line = line::verdict_line(&acceptance, &document.findings);
    document.reason = Some(line.clone());
    let text = if args.json.is_set() { serde_json::to_string(&document)? } else { line };
    output::print(&format!("{text}\n"))?;
    // Slurm drains a node whose Prolog fails, which a GPU that is only busy must not cause.
    Ok(if acceptance.exclude.is_empty() { Exit::Success } else { Exit::Failure })
}

/// Returns the record's directory. The verdict stands even if the file system hangs.
fn record(location: Location, launch: Option<String>, check: NodeCheck) -> Option<PathBuf> {
    let write = move || {
        let on_finding = |finding: &_| output::note(finding);
        let mut recorder = Recorder::begin(&location, own_argv(), launch, &on_finding);
        recorder.add(Entry::NodeCheck(check.into()));
        let end = Termination { at: Timestamp::now(), signal: None, status: None };
        recorder.end(Some(end)).directory
    };
    call_within(FILE_TIMEOUT, write)
        .inspect_err(|error| {
            output::note(format_args!("warning: cannot write the record: {error}"))
        })
        .ok()?
}
