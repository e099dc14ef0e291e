//! A report for the terminal.

use itertools::Itertools;
use rankwise_analysis::{Analysis, Params, Row, RunData, Sweep};
use rankwise_model::counted;

use crate::acceptance::{acceptance_text, changes_table, checks_heading};
use crate::cost::{cost_table, next_request_advice, point_costs_table};
use crate::findings::FindingGroup;
use crate::placement::placement_table;
use crate::profile::{profile_summary, task_shares_table};
use crate::results::pooled_results_table;
use crate::scaling::scaling_table;
use crate::sweep::{best_task_facts, combinations_table};
use crate::table::{Table, printable};
use crate::watch::gpus_table;

const MAX_RESULTS: usize = 200;
/// The combinations are sorted where there is a best one, so the first few tell the most.
const MAX_RANKED_COMBINATIONS: usize = 30;
const MAX_POINT_COSTS: usize = 16;
const MAX_GPUS_OR_RANKS: usize = 32;

pub fn report_text(analysis: &Analysis) -> String {
    let of_checks = checks_heading(&analysis.runs);
    let named = analysis.runs.iter().filter(|run| of_checks.is_none() || !run.is_check);
    let headings = named.flat_map(|run| heading(run, analysis.sweep_of(run)));
    let findings = FindingGroup::of(&analysis.findings);
    let mut sections = vec![
        lines(headings.chain(of_checks.clone()).chain([analysis.summary()])),
        lines(findings.iter().flat_map(FindingGroup::lines)),
        first_rows(changes_table(&analysis.check_baseline), MAX_RESULTS, "--csv"),
        analysis.acceptance.as_ref().map(acceptance_text).unwrap_or_default(),
        results(analysis),
        first_rows(scaling_table(&analysis.curves), MAX_RESULTS, "--json"),
    ];
    sections.push(first_rows(task_shares_table(analysis), MAX_GPUS_OR_RANKS, "--json"));
    // GPUs and ranks are listed for a single task, and for other tools' files, which have no start.
    let detailed = analysis.runs.iter().filter(|run| run.tasks.len() == 1 || run.started.is_none());
    for task in detailed.flat_map(|run| &run.tasks) {
        sections.push(profile_summary(&task.diagnosis));
        let Some(data) = &task.data else { continue };
        sections.push(first_rows(gpus_table(data.gpus()), MAX_GPUS_OR_RANKS, "--json"));
        let ranks = placement_table(data.ranks());
        if ranks.row_count() > 1 || analysis.rows.is_empty() {
            sections.push(first_rows(ranks, MAX_GPUS_OR_RANKS, "--json"));
        }
    }
    sections.push(first_rows(
        point_costs_table(&analysis.cost.points, Params::clone),
        MAX_POINT_COSTS,
        "--json",
    ));
    sections.push(
        cost_table(&analysis.cost.total).to_text() + &lines(next_request_advice(&analysis.cost)),
    );
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

/// Names a run, and its best combination and task.
fn heading(run: &RunData, sweep: Option<&Sweep>) -> Vec<String> {
    let mut lines = vec![match &run.command {
        Some(command) => format!("{}: {command}", run.name),
        None => run.name.clone(),
    }];
    if let Some(sweep) = sweep {
        lines.extend([sweep.headline(), sweep.lead_sentences()].into_iter().flatten());
        lines.extend(best_task_facts(sweep).iter().map(|fact| fact.join(": ")));
    }
    lines
}

/// Writes the combinations of a sweep, and the rows of results unless they would only repeat them.
fn results(analysis: &Analysis) -> String {
    let sweeps = analysis.sweeps.iter().filter(|it| it.best.is_some() || !it.seeds.is_empty());
    let sweeps = sweeps.collect_vec();
    let table_of = |sweep: &&Sweep| {
        let title = if analysis.runs.len() > 1 {
            lines([format!("{}:", sweep.run)])
        } else {
            String::new()
        };
        let max_rows = if sweep.best.is_some() { MAX_RANKED_COMBINATIONS } else { MAX_RESULTS };
        title + &first_rows(combinations_table(sweep, Params::clone), max_rows, "--csv")
    };
    let mut tables = sweeps.iter().map(table_of).collect_vec();
    let is_covered = |row: &Row| sweeps.iter().any(|sweep| covers(sweep, row));
    if !analysis.rows.iter().all(is_covered) || !sweeps.iter().all(|it| lists_all_combinations(it))
    {
        tables.push(first_rows(pooled_results_table(&analysis.rows), MAX_RESULTS, "--csv"));
    }
    tables.join("\n")
}

/// Checks that the sweep's table says all that the row does.
fn covers(sweep: &Sweep, row: &Row) -> bool {
    let is_single_value =
        row.values.len() == 1 && row.key.benchmark.is_none() && row.baseline.is_none();
    is_single_value && sweep.run == row.run && sweep.rankings.iter().any(|it| it.key == row.key)
}

/// A combination that lacks the first metric is not in the table.
fn lists_all_combinations(sweep: &Sweep) -> bool {
    sweep.rankings.iter().all(|it| it.combinations.len() <= sweep.rankings[0].combinations.len())
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line) + "\n").collect()
}

/// Writes the start of a table, and names the `flag` that gives the rest.
fn first_rows(table: Table, max_rows: usize, flag: &str) -> String {
    let table = table.truncated(max_rows);
    let mut text = table.to_text();
    if table.omitted_rows() > 0 {
        let more = counted(table.omitted_rows(), "more row");
        text += &format!("... and {more}; {flag} lists them all\n");
    }
    text
}
