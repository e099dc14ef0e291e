//! A report for the terminal.

use itertools::Itertools;
use rankwise_model::finding::Finding;

use crate::sheets::{placement_sheet, results_sheet, scaling_sheet};
use crate::table::{Sheet, printable};
use crate::watched::gpus_sheet;
use crate::{Acceptance, Report, RunData};

const FINDINGS_OF_A_KIND: usize = 10;
const MOST_RESULTS: usize = 200;
const MOST_GPUS_OR_RANKS: usize = 32;

impl Report {
    pub fn text(&self) -> String {
        let title = |dossier: &RunData| {
            [Some(&dossier.name), dossier.command.as_ref()].into_iter().flatten().join(": ")
        };
        let lines = self.dossiers.iter().map(title).chain([self.verdict().1]);
        let (shown, more) = self.some_findings(FINDINGS_OF_A_KIND);
        let findings = shown.into_iter().map(Finding::to_string).chain(more);
        let paragraphs = [lines.collect_vec(), findings.collect()]
            .map(|lines| lines.iter().map(|line| printable(line) + "\n").collect());
        let tables = [
            self.acceptance.as_ref().map(Acceptance::text).unwrap_or_default(),
            shortened(results_sheet(&self.rows), MOST_RESULTS, "results; --csv"),
            shortened(scaling_sheet(&self.curves), MOST_RESULTS, "points; --json"),
        ];
        let scenes = self
            .dossiers
            .iter()
            .filter(|dossier| dossier.trials.len() == 1 || dossier.started.is_none());
        let scenes = scenes
            .flat_map(|dossier| dossier.trials.iter().flat_map(|trial| &trial.evidence))
            .flat_map(|evidence| {
                let ranks = Some(placement_sheet(evidence))
                    .filter(|sheet| sheet.rows.len() > 1 || self.rows.is_empty());
                [
                    shortened(gpus_sheet(evidence.gpus()), MOST_GPUS_OR_RANKS, "GPUs; --json"),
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
    pub(crate) fn some_findings(&self, most: usize) -> (Vec<&Finding>, Vec<String>) {
        let kinds = self.findings.iter().enumerate().into_group_map_by(|(_, finding)| finding.code);
        let shown = kinds
            .values()
            .flat_map(|kind| kind.iter().take(most))
            .sorted_by_key(|(place, _)| place);
        let long =
            kinds.iter().filter(|(_, kind)| kind.len() > most).sorted_by_key(|(code, _)| **code);
        let more = long
            .map(|(code, kind)| format!("And {} more {code}; --json has all.", kind.len() - most));
        (shown.map(|&(_, finding)| finding).collect(), more.collect())
    }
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
