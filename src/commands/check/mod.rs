//! `rankwise check`: pass, fail or not tested, for every GPU and node.

mod args;
mod expectations;
mod line;
mod prometheus;

use std::time::Duration;

pub use args::Args;
use indicatif::{ProgressBar, ProgressStyle};
use rankwise_analysis::Acceptance;
use rankwise_measure::check::{self, Collected, Collector, OwnCheck};
use rankwise_model::check::{CheckMode, NodeCheck};
use rankwise_model::finding::Finding;
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::stop::{Stop, StopSignals};
use serde::Serialize;

use crate::exit::{BadInput, Exit};
use crate::output;

#[derive(Serialize)]
struct Document<'a> {
    passed: bool,
    /// The one line of a passive or a quick check.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    acceptance: &'a Acceptance,
    findings: &'a [Finding],
    run_dir: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let is_guard = args.mode() != CheckMode::Full;
    // A guard has no results to save, so a signal simply ends it.
    let stop = if is_guard { Stop::default() } else { StopSignals::take_over()?.defer() };
    let Some(Collected { checks, directory }) = test(args, &stop)? else {
        // A launcher would end the other nodes' tests if this rank failed now.
        return Ok(Exit::Success);
    };
    let acceptance = Acceptance::judge(checks);
    let findings = acceptance.findings();
    let document = Document {
        passed: acceptance.is_passed() && stop.signal().is_none(),
        reason: is_guard.then(|| line::verdict_line(&acceptance, &findings)),
        acceptance: &acceptance,
        findings: &findings,
        run_dir: directory.map(|directory| directory.display().to_string()),
    };
    if let Some(line) = &document.reason {
        let text = if args.json.is_set() { &serde_json::to_string(&document)? } else { line };
        output::print(&format!("{text}\n"))?;
        // Slurm drains a node whose Prolog fails, which a GPU that is only busy must not cause.
        return Ok(if acceptance.exclude.is_empty() { Exit::Success } else { Exit::Failure });
    }
    print_in_full(args, &document)?;
    if let Some(signal) = stop.signal() {
        return Ok(Exit::Signal(signal));
    }
    if let Some(file) = &args.save_expect {
        expectations::write(file, &acceptance)?;
    }
    Ok(if document.passed { Exit::Success } else { Exit::Failure })
}

/// Tests this rank's share of the node, and returns all checks unless another rank reports them.
fn test(args: &Args, stop: &Stop) -> anyhow::Result<Option<Collected>> {
    let context = LaunchContext::own()?;
    let identity = RankIdentity::detect(&context, RankOverrides::default())?;
    let request = args.request(check::node_name(&context, &identity), &context.env)?;
    let is_full = args.mode() == CheckMode::Full;
    // The spinner is drawn only on a terminal.
    let bar = if is_full { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{elapsed:>3} {wide_msg}")?);
    bar.enable_steady_tick(Duration::from_millis(500));
    let on_stage = |stage| bar.set_message(stage);
    let on_finding = |finding: &Finding| bar.suspend(|| output::note(finding));
    let location = args.location();
    let ranks_meet = is_full && location.is_some();
    if args.prometheus.is_some() && !ranks_meet && identity.local_size > Some(1) {
        let problem = "--prometheus needs one rank on each node with --passive, --quick or \
                       --no-record, since those ranks do not share their results";
        return Err(BadInput(problem.to_owned()).into());
    }
    let export = args.prometheus.as_ref().map(|file| {
        |checks: &[NodeCheck]| bar.suspend(|| prometheus::write(file, &request.node_name, checks))
    });
    let collector =
        Collector::begin(&request, location.as_ref(), &identity, &context.env, stop, &on_finding);
    let own = if is_full {
        check::run(&request, &context, &identity, stop, &on_stage)
    } else {
        check::run_within(&request, args.guard_time_limit()).map(OwnCheck::from)
    };
    let collected = own.map(|own| collector.finish(own, &on_stage, export));
    bar.finish_and_clear();
    Ok(collected.map_err(BadInput)?)
}

fn print_in_full(args: &Args, document: &Document) -> anyhow::Result<()> {
    for finding in document.findings {
        output::note(finding);
    }
    if args.json.is_set() {
        output::print_json(document)?;
    } else {
        output::print(&rankwise_report::acceptance_text(document.acceptance))?;
    }
    if let Some(directory) = &document.run_dir {
        output::note(format_args!("Recorded in {directory}"));
    }
    Ok(())
}
