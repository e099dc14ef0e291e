//! `rankwise list`: shows the runs of a project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_analysis::load::BestResult;
use rankwise_exec::{ListedRun, RunContent, Source, list_runs};
use rankwise_model::counted;
use rankwise_model::finding::Finding;
use rankwise_model::job::{Hours, State};
use rankwise_record::{SearchPath, runs_in};
use rankwise_report::{RunLine, runs_table};
use serde::Serialize;

use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, RunNamer};
use crate::output;

/// Without `--all`, an older run is shown only if it has not ended.
const MAX_ROWS: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise list
  rankwise list --all --run-dir /scratch/study
  rankwise list --json")]
pub struct Args {
    /// Show every run, however many there are
    #[arg(short, long)]
    all: bool,

    /// Look for runs here, not in rankwise-runs
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,

    #[command(flatten)]
    json: JsonFlag,
}

/// Scripts rely on these fields: add to them, and remove none.
#[derive(Serialize)]
struct Document<'a> {
    runs: Vec<Run<'a>>,
    findings: &'a [Finding],
}

#[derive(Default, Serialize)]
struct Run<'a> {
    name: Option<&'a str>,
    run_dir: PathBuf,
    started: Option<Timestamp>,
    /// `job`, or else the subcommand that has recorded the run.
    kind: Option<&'a str>,
    state: String,
    tasks: Option<&'a BTreeMap<State, usize>>,
    best: Option<&'a BestResult>,
    cost: Option<Hours>,
    error: Option<&'a str>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let folder = folder_of_runs(args.run_dir.as_deref())?;
    let listing = list_runs(&runs_in(&folder, |_| true)?, Source::CacheOrRecord);
    if args.json.is_set() {
        let runs = listing.runs.iter().map(Run::new).collect();
        output::print_json(&Document { runs, findings: &listing.warnings })?;
        return Ok(Exit::Success);
    }
    if listing.runs.is_empty() {
        output::note(format_args!("There are no runs in {}.", folder.display()));
    }
    print(&listing.runs, args.all)?;
    for warning in &listing.warnings {
        output::note(warning);
    }
    Ok(Exit::Success)
}

/// Returns `--run-dir`, which must exist, or else the nearest `rankwise-runs`.
pub fn folder_of_runs(run_dir: Option<&Path>) -> Result<PathBuf, BadInput> {
    match run_dir {
        Some(folder) if !folder.is_dir() => {
            Err(BadInput(format!("--run-dir {} is not a directory", folder.display())))
        }
        _ => Ok(SearchPath::new(run_dir).nearest_folder().to_owned()),
    }
}

fn print(runs: &[ListedRun], shows_all: bool) -> anyhow::Result<()> {
    let is_going = |run: &ListedRun| run.content.as_ref().is_ok_and(|it| !it.has_ended());
    let shown =
        runs.iter().enumerate().filter(|(row, run)| shows_all || *row < MAX_ROWS || is_going(run));
    let shown = shown.map(|(_, run)| run).collect_vec();
    let namer = RunNamer::new();
    let lines = shown.iter().map(|run| line(&namer, &run.directory, run.content.as_ref().ok()));
    let mut text = runs_table(&lines.collect_vec());
    if shown.len() < runs.len() {
        text += &format!(
            "... and {}; --all shows them\n",
            counted(runs.len() - shown.len(), "older run")
        );
    }
    output::print(&text)?;
    for error in shown.iter().filter_map(|run| run.content.as_ref().err()) {
        output::note(format_args!("warning: {}", error.replace(char::is_control, " ")));
    }
    Ok(())
}

pub fn line<'a>(namer: &RunNamer, directory: &Path, run: Option<&'a RunContent>) -> RunLine<'a> {
    let age = |run: &RunContent| Timestamp::now().duration_since(run.header.started).as_secs_f64();
    RunLine {
        argument: namer.argument(directory).to_string(),
        name: run.map(|run| run.name.as_str()),
        age_seconds: run.map(age),
        overview: run.map(|run| &run.overview),
        is_uncertain: run.is_some_and(|run| run.is_uncertain),
        bytes: None,
    }
}

impl<'a> Run<'a> {
    fn new(ListedRun { directory, content }: &'a ListedRun) -> Self {
        // JSON cannot hold a name that is not UTF-8, and one such run must not hide the others.
        let absolute = std::path::absolute(directory).unwrap_or_else(|_| directory.clone());
        let run_dir = absolute.to_string_lossy().into_owned().into();
        match content {
            Ok(run) => Self {
                name: Some(&run.name),
                run_dir,
                started: Some(run.header.started),
                kind: if run.is_job { Some("job") } else { run.header.subcommand() },
                state: run.state().map_or("unknown".to_owned(), |state| state.to_string()),
                tasks: Some(&run.overview.tasks),
                best: run.overview.best.as_ref(),
                cost: Some(run.overview.cost),
                error: None,
            },
            Err(error) => Self {
                run_dir,
                state: "unreadable".to_owned(),
                error: Some(error),
                ..Self::default()
            },
        }
    }
}
