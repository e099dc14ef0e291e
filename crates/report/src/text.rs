//! A report for the terminal.

use itertools::Itertools;
use rankwise_analysis::{Analysis, RunData};
use rankwise_model::finding::Finding;

use crate::acceptance::acceptance_text;
use crate::sheets::{placement_sheet, results_sheet, scaling_sheet};
use crate::table::{Sheet, printable};
use crate::watched::gpus_sheet;

const FINDINGS_OF_A_KIND: usize = 10;
const MOST_RESULTS: usize = 200;
const MOST_GPUS_OR_RANKS: usize = 32;

pub fn report_text(analysis: &Analysis) -> String {
    let title = |run_data: &RunData| {
        [Some(&run_data.name), run_data.command.as_ref()].into_iter().flatten().join(": ")
    };
    let lines = analysis.runs.iter().map(title).chain([analysis.summary()]);
    let (shown, more) = some_findings(analysis, FINDINGS_OF_A_KIND);
    let findings = shown.into_iter().map(Finding::to_string).chain(more);
    let paragraphs = [lines.collect_vec(), findings.collect()]
        .map(|lines| lines.iter().map(|line| printable(line) + "\n").collect());
    let tables = [
        analysis.acceptance.as_ref().map(acceptance_text).unwrap_or_default(),
        shortened(results_sheet(&analysis.rows), MOST_RESULTS, "results; --csv"),
        shortened(scaling_sheet(&analysis.curves), MOST_RESULTS, "points; --json"),
    ];
    let scenes = analysis
        .runs
        .iter()
        .filter(|run_data| run_data.tasks.len() == 1 || run_data.started.is_none());
    let scenes = scenes
        .flat_map(|run_data| run_data.tasks.iter().flat_map(|trial| &trial.data))
        .flat_map(|data| {
            let ranks = Some(placement_sheet(data))
                .filter(|sheet| sheet.rows.len() > 1 || analysis.rows.is_empty());
            [
                shortened(gpus_sheet(data.gpus()), MOST_GPUS_OR_RANKS, "GPUs; --json"),
                shortened(ranks.unwrap_or_default(), MOST_GPUS_OR_RANKS, "ranks; --json"),
            ]
        });
    paragraphs
        .into_iter()
        .chain(tables)
        .chain(scenes)
        .filter(|part: &String| !part.is_empty())
        .join("\n")
}

/// So many of each kind, and a line for each kind that has more.
pub(crate) fn some_findings(analysis: &Analysis, most: usize) -> (Vec<&Finding>, Vec<String>) {
    let kinds = analysis.findings.iter().enumerate().into_group_map_by(|(_, finding)| finding.code);
    let shown =
        kinds.values().flat_map(|kind| kind.iter().take(most)).sorted_by_key(|(place, _)| place);
    let long = kinds.iter().filter(|(_, kind)| kind.len() > most).sorted_by_key(|(code, _)| **code);
    let more =
        long.map(|(code, kind)| format!("And {} more {code}; --json has all.", kind.len() - most));
    (shown.map(|&(_, finding)| finding).collect(), more.collect())
}

fn shortened(mut sheet: Sheet, most: usize, what_and_where: &str) -> String {
    let more = sheet.rows.len().saturating_sub(most);
    sheet.rows.truncate(most);
    sheet.plain()
        + &if more > 0 {
            format!("And {more} more {what_and_where} has all.\n")
        } else {
            String::new()
        }
}
