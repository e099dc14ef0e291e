//! A report as one HTML page, which needs no script and no network.

mod nodes;
mod plot;
mod scaling;
mod timelines;

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use minijinja::{Environment, Value, context, escape_formatter};
use rankwise_analysis::{Analysis, ComparisonOutcome, RunData, TaskData, TaskSummary};
use rankwise_model::finding::Severity;

use crate::acceptance::{acceptance_sheet, acceptance_summary};
use crate::sheets::{results_sheet, scaling_sheet};
use crate::table::Sheet;
use crate::text::some_findings;
use crate::watched::gpus_sheet;

const FINDINGS_OF_A_KIND: usize = 25;
const MOST_RESULTS: usize = 5000;
const MOST_SCENES: usize = 6;
const MOST_GPU_ROWS: usize = 64;

/// `read` gives the evidence in a trial's folder.
pub fn html_page(
    analysis: &Analysis,
    read: impl Fn(&Path) -> TaskData,
) -> Result<String, minijinja::Error> {
    let scene = |(run, trial): (&RunData, &TaskSummary)| {
        let read = trial.folder.as_deref().filter(|_| trial.data.is_none()).map(&read);
        let title = [
            (analysis.runs.len() > 1).then(|| run.name.clone()),
            (run.tasks.len() > 1).then(|| trial.name()),
        ];
        scene(&title.into_iter().flatten().join(", "), trial.data.as_deref().or(read.as_ref())?)
    };
    let shortened = |mut sheet: Sheet| {
        let more = sheet.rows.len().saturating_sub(MOST_RESULTS);
        sheet.rows.truncate(MOST_RESULTS);
        context! { more, ..Value::from_serialize(sheet) }
    };
    let marks = analysis.rows.iter().take(MOST_RESULTS).map(|row| {
            let is_bad = row.median.is_none() || row.baseline.is_some_and(|was| was.outcome == ComparisonOutcome::Regression);
            context! { is_bad, share => row.share_of_limit.map(|share| (100.0 * share).min(100.0).round()) }
        });
    let (findings, more_findings) = some_findings(analysis, FINDINGS_OF_A_KIND);
    let content = context! {
        severity => analysis.severity(),
    verdict => analysis.summary(),
    findings, more_findings,
        runs => analysis.runs,
        results => shortened(results_sheet(&analysis.masked_rows().collect_vec())),
        acceptance => analysis.acceptance.as_ref().map(|nodes| context! { summary => acceptance_summary(nodes), ..shortened(acceptance_sheet(nodes)) }),
        marks => marks.collect_vec(),
        scaling => shortened(scaling_sheet(&analysis.curves)),
        studies => scaling::plots(&analysis.curves),
        scenes => notable_tasks(analysis, ).filter_map(scene).take(MOST_SCENES).collect_vec(),
        style => Value::from_safe_string(include_str!("page.css").to_owned()),
        version => env!("CARGO_PKG_VERSION"),
    };
    // The name's ending turns escaping on.
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // Every text passes through here, so no part of the page can forget to mask.
    let masker = Arc::clone(&analysis.masker);
    templates.set_formatter(move |page, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(page, state, &masker.text(text).into()),
        _ => escape_formatter(page, state, value),
    });
    templates.render_named_str("page.html", include_str!("page.html"), content)
}

/// Those that findings are about, then each run's largest.
fn notable_tasks(analysis: &Analysis) -> impl Iterator<Item = (&RunData, &TaskSummary)> {
    let places = analysis
        .runs
        .iter()
        .enumerate()
        .map(|(run, run_data)| (run, run_data.tasks.iter().enumerate()));
    let warned = places.clone().flat_map(|(run, tasks)| {
        let is_warned = |trial: &TaskSummary| {
            trial.findings.iter().any(|finding| finding.severity > Severity::Info)
        };
        let warned = tasks.filter(move |(_, trial)| is_warned(trial) || trial.index.is_none());
        warned
            .unique_by(|(_, trial)| (&trial.params, &trial.launch))
            .map(move |(place, _)| (run, place))
    });
    let largest = places.filter_map(|(run, tasks)| {
        Some((run, tasks.min_by_key(|(_, trial)| (trial.has_failed(), Reverse(trial.ranks)))?.0))
    });
    let suspects = || analysis.suspects.iter().map(|suspect| (suspect.run, suspect.task));
    let point = |&(run, place): &(usize, usize)| (run, &analysis.runs[run].tasks[place].params);
    let others = warned.chain(largest).filter(move |own| {
        !suspects().take(MOST_SCENES).any(|suspect| point(&suspect) == point(own))
    });
    let chosen = suspects().chain(others).unique();
    chosen.map(|(run, place)| (&analysis.runs[run], &analysis.runs[run].tasks[place]))
}

fn scene(title: &str, data: &TaskData) -> Option<Value> {
    let ((nodes, more_nodes), count) = (nodes::pictures(data), data.gpus().count());
    let gpus = (count <= MOST_GPU_ROWS).then(|| gpus_sheet(data.gpus()));
    (!nodes.is_empty() || count > 0)
        .then(|| context! { title, nodes, more_nodes, gpus, timelines => timelines::plots(data) })
}
