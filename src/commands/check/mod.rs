//! `rankwise check`: pass, fail or not tested, for every GPU and node.

mod args;
mod expectations;
mod full;
mod guard;
mod line;
mod prometheus;

use std::path::PathBuf;
use std::time::Duration;

pub use args::Args;
use rankwise_analysis::Acceptance;
use rankwise_measure::check::node_name;
use rankwise_model::check::CheckMode;
use rankwise_model::finding::Finding;
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use serde::Serialize;

use crate::exit::{BadInput, Exit};

/// The timeout for reading or writing a file, so that a hung file system does not hang the check.
const FILE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
struct Document<'a> {
    passed: bool,
    /// The one line of a passive or a quick check.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    acceptance: &'a Acceptance,
    findings: Vec<Finding>,
    run_dir: Option<String>,
}

impl<'a> Document<'a> {
    fn new(acceptance: &'a Acceptance, directory: Option<PathBuf>) -> Self {
        Self {
            passed: acceptance.is_passed(),
            reason: None,
            acceptance,
            findings: acceptance.findings(),
            run_dir: directory.map(|directory| directory.display().to_string()),
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let context = LaunchContext::own()?;
    let identity = RankIdentity::detect(&context, RankOverrides::default())?;
    let request = args.request(node_name(&context, &identity), &context.env)?;
    let is_full = args.mode() == CheckMode::Full;
    let ranks_meet = is_full && args.location().is_some();
    if args.prometheus.is_some() && !ranks_meet && identity.local_size > Some(1) {
        let problem = "--prometheus needs one rank on each node with --passive, --quick or \
                       --no-record, since those ranks do not share their results";
        return Err(BadInput(problem.to_owned()).into());
    }
    if is_full {
        full::run(args, &request, &context, &identity)
    } else {
        guard::run(args, &request, identity.unique_name(&context.env))
    }
}
