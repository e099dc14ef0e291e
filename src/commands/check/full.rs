//! The full check, in which the ranks of a launch collect their results.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rankwise_analysis::Acceptance;
use rankwise_measure::check::{self, CheckRequest, Collected, Collector};
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::Finding;
use rankwise_placement::{LaunchContext, RankIdentity};
use rankwise_process::stop::{Stop, StopSignals};

use super::args::Args;
use super::{Document, expectations, prometheus};
use crate::exit::{BadInput, Exit};
use crate::output;

pub fn run(
    args: &Args,
    request: &CheckRequest,
    context: &LaunchContext,
    identity: &RankIdentity,
) -> anyhow::Result<Exit> {
    let stop = StopSignals::take_over()?.defer();
    let Some(Collected { checks, directory }) = test(args, request, context, identity, &stop)?
    else {
        // A launcher would end the other nodes' tests if this rank failed now.
        return Ok(Exit::Success);
    };
    let acceptance = Acceptance::judge(checks);
    let mut document = Document::new(&acceptance, directory);
    document.passed &= stop.signal().is_none();
    print(args, &document)?;
    if let Some(signal) = stop.signal() {
        return Ok(Exit::Signal(signal));
    }
    if let Some(file) = &args.save_expect {
        expectations::write(file, &acceptance)?;
    }
    Ok(if document.passed { Exit::Success } else { Exit::Failure })
}

/// Tests this rank's share of the node, and returns all checks unless another rank reports them.
fn test(
    args: &Args,
    request: &CheckRequest,
    context: &LaunchContext,
    identity: &RankIdentity,
    stop: &Stop,
) -> anyhow::Result<Option<Collected>> {
    // The spinner is drawn only on a terminal.
    let bar = ProgressBar::new_spinner();
    bar.set_style(ProgressStyle::with_template("{elapsed:>3} {wide_msg}")?);
    bar.enable_steady_tick(Duration::from_millis(500));
    let on_stage = |stage| bar.set_message(stage);
    let on_finding = |finding: &Finding| bar.suspend(|| output::note(finding));
    let export = args.prometheus.as_ref().map(|file| {
        |checks: &[NodeCheck]| bar.suspend(|| prometheus::write(file, &request.node_name, checks))
    });
    let location = args.location();
    let collector =
        Collector::begin(request, location.as_ref(), identity, &context.env, stop, &on_finding);
    let own = check::run(request, context, identity, stop, &on_stage);
    let collected = own.map(|own| collector.finish(own, &on_stage, export));
    bar.finish_and_clear();
    Ok(collected.map_err(BadInput)?)
}

fn print(args: &Args, document: &Document) -> anyhow::Result<()> {
    for finding in &document.findings {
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
