//! A report as one HTML page, which needs no script and no network.

mod checks;
mod flame_graph;
mod nodes;
mod time;

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use minijinja::{Environment, Value, context, escape_formatter};
use rankwise_analysis::{Analysis, Masker, RunData, TaskData};

use crate::acceptance::checks_heading;
use crate::charts::{Charts, timelines};
use crate::cost::{cost_table, next_request_advice, point_costs_table};
use crate::figure::{Embedded, Figure};
use crate::findings::FindingGroup;
use crate::notable::{NotableTask, notable_tasks};
use crate::provenance;
use crate::results::pooled_results_table;
use crate::scaling::scaling_table;
use crate::sweep::{best_task_facts, combinations_table};
use crate::watch::gpus_table;

const MAX_CASES_PER_FINDING: usize = 25;
const MAX_TABLE_ROWS: usize = 5000;
/// A sweep's figures show all its combinations, so its tables can be short.
const MAX_SWEEP_ROWS: usize = 200;
const MAX_GPU_ROWS: usize = 64;

/// Writes the page. `read_task` reads a task's folder again, if the analysis has not kept its data.
pub fn html_page(
    analysis: &Analysis,
    read_task: impl Fn(&Path) -> TaskData,
) -> Result<String, minijinja::Error> {
    let masker = &*analysis.masker;
    let acceptance = analysis.acceptance.as_ref();
    let acceptance =
        acceptance.map(|it| checks::section(it, &analysis.check_baseline, MAX_TABLE_ROWS));
    let checks_heading = checks_heading(&analysis.runs);
    let runs = analysis.runs.iter().filter(|run| checks_heading.is_none() || !run.is_check);
    let findings = FindingGroup::of(&analysis.findings).into_iter();
    let charts = Charts::of(analysis);
    let max_results = if analysis.sweeps.is_empty() { MAX_TABLE_ROWS } else { MAX_SWEEP_ROWS };
    let tasks = notable_tasks(analysis, read_task);
    let content = context! {
        runs => runs.map(|run| run_section(analysis, run)).collect_vec(),
        checks_heading,
        baseline => analysis.baseline.as_ref().map(|baseline| &baseline.name),
        severity => analysis.severity(),
        verdict => analysis.summary(),
        main_figures => embedded(&charts.main, masker),
        findings => findings.map(|group| group.truncated(MAX_CASES_PER_FINDING)).collect_vec(),
        acceptance,
        scaling => scaling_table(&analysis.curves).truncated(MAX_TABLE_ROWS),
        other_figures => embedded(&charts.others, masker),
        results => pooled_results_table(&analysis.masked_rows().collect_vec()).truncated(max_results),
        cost => context! {
            table => cost_table(&analysis.cost.total),
            advice => next_request_advice(&analysis.cost),
            points => point_costs_table(&analysis.cost.points, |params| masker.params(params)).truncated(MAX_SWEEP_ROWS),
        },
        time => sections(&tasks, |task| time::section(task.diagnosis, &task.data.profile)),
        processes => sections(&tasks, |task| process_section(&task.data, masker)),
        gpus => sections(&tasks, |task| gpu_section(&task.data, masker)),
        placement => placement_sections(&tasks),
        style => Value::from_safe_string(include_str!("page.css").to_owned()),
        version => env!("CARGO_PKG_VERSION"),
    };

    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // Every text passes through here, so no part of the page can forget to mask secrets.
    let masker = Arc::clone(&analysis.masker);
    templates.set_formatter(move |page, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(page, state, &masker.text(text).into()),
        _ => escape_formatter(page, state, value),
    });
    // The extension of the template's name turns HTML escaping on.
    templates.render_named_str("page.html", include_str!("page.html"), content)
}

/// Gathers what a run ran, and the verdict and the table of its sweep.
fn run_section(analysis: &Analysis, run: &RunData) -> Value {
    let sweep = analysis.sweep_of(run).map(|sweep| {
        let table = combinations_table(sweep, |params| analysis.masker.params(params));
        context! {
            headline => sweep.headline(),
            lead => sweep.lead_sentences(),
            facts => best_task_facts(sweep),
            table => table.truncated(MAX_SWEEP_ROWS),
        }
    });
    context! { title => provenance::title(run), name => run.name, facts => provenance::facts(run), sweep }
}

fn embedded(figures: &[Figure], masker: &Masker) -> Vec<Embedded> {
    figures.iter().map(|figure| Embedded::new(figure, masker)).collect()
}

/// Returns the title and the content of each task that has something for a section.
fn sections(tasks: &[NotableTask], content: impl Fn(&NotableTask) -> Option<Value>) -> Vec<Value> {
    tasks
        .iter()
        .filter_map(|task| Some(context! { title => task.title, content => content(task)? }))
        .collect()
}

fn process_section(data: &TaskData, masker: &Masker) -> Option<Value> {
    let figures = embedded(&timelines::of_processes(data), masker);
    (!figures.is_empty()).then(|| context! { figures })
}

fn gpu_section(data: &TaskData, masker: &Masker) -> Option<Value> {
    let count = data.gpus().count();
    let table = (count <= MAX_GPU_ROWS).then(|| gpus_table(data.gpus()));
    (count > 0).then(|| context! { figures => embedded(&timelines::of_gpus(data), masker), table })
}

/// Draws each placement once, for the first task that had it.
fn placement_sections(tasks: &[NotableTask]) -> Vec<Value> {
    let placements =
        tasks.iter().map(|task| (&task.title, nodes::diagrams(&task.data))).collect_vec();
    let drawn = placements.iter().filter(|(_, nodes)| !nodes.diagrams.is_empty());
    drawn
        .unique_by(|(_, nodes)| nodes)
        .map(|(title, content)| context! { title, content })
        .collect()
}
