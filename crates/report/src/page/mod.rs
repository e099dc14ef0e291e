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
use rankwise_model::finding::Severity;

use crate::sheets::{results_sheet, scaling_sheet};
use crate::study::Outcome;
use crate::table::Sheet;
use crate::watched::gpus_sheet;
use crate::{Report, RunData, TaskData, Trial};

const FINDINGS_OF_A_KIND: usize = 25;
const MOST_RESULTS: usize = 5000;
const MOST_SCENES: usize = 6;
const MOST_GPU_ROWS: usize = 64;

impl Report {
    /// `read` gives the evidence in a trial's folder.
    pub fn page(&self, read: impl Fn(&Path) -> TaskData) -> Result<String, minijinja::Error> {
        let scene = |(run, trial): (&RunData, &Trial)| {
            let read = trial.folder.as_deref().filter(|_| trial.evidence.is_none()).map(&read);
            let title = [
                (self.dossiers.len() > 1).then(|| run.name.clone()),
                (run.trials.len() > 1).then(|| trial.name()),
            ];
            scene(
                &title.into_iter().flatten().join(", "),
                trial.evidence.as_deref().or(read.as_ref())?,
            )
        };
        let shortened = |mut sheet: Sheet| {
            let more = sheet.rows.len().saturating_sub(MOST_RESULTS);
            sheet.rows.truncate(MOST_RESULTS);
            context! { more, ..Value::from_serialize(sheet) }
        };
        let marks = self.rows.iter().take(MOST_RESULTS).map(|row| {
            let is_bad = row.median.is_none() || row.baseline.is_some_and(|was| was.outcome == Outcome::Regression);
            context! { is_bad, share => row.share_of_limit.map(|share| (100.0 * share).min(100.0).round()) }
        });
        let ((severity, verdict), (findings, more_findings)) =
            (self.verdict(), self.some_findings(FINDINGS_OF_A_KIND));
        let content = context! {
            severity, verdict, findings, more_findings,
            runs => self.dossiers,
            results => shortened(results_sheet(&self.masked_rows().collect_vec())),
            acceptance => self.acceptance.as_ref().map(|nodes| context! { summary => nodes.summary(), ..shortened(nodes.sheet()) }),
            marks => marks.collect_vec(),
            scaling => shortened(scaling_sheet(&self.curves)),
            studies => scaling::plots(&self.curves),
            scenes => self.notable_trials().filter_map(scene).take(MOST_SCENES).collect_vec(),
            style => Value::from_safe_string(include_str!("page.css").to_owned()),
            version => env!("CARGO_PKG_VERSION"),
        };
        // The name's ending turns escaping on.
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        // Every text passes through here, so no part of the page can forget to mask.
        let masker = Arc::clone(&self.masker);
        templates.set_formatter(move |page, state, value| match value.as_str() {
            Some(text) if !value.is_safe() => {
                escape_formatter(page, state, &masker.text(text).into())
            }
            _ => escape_formatter(page, state, value),
        });
        templates.render_named_str("page.html", include_str!("page.html"), content)
    }

    /// Those that findings are about, then each run's largest.
    fn notable_trials(&self) -> impl Iterator<Item = (&RunData, &Trial)> {
        let places = self
            .dossiers
            .iter()
            .enumerate()
            .map(|(run, dossier)| (run, dossier.trials.iter().enumerate()));
        let warned = places.clone().flat_map(|(run, trials)| {
            let is_warned = |trial: &Trial| {
                trial.findings.iter().any(|finding| finding.severity > Severity::Info)
            };
            let warned = trials.filter(move |(_, trial)| is_warned(trial) || trial.task.is_none());
            warned
                .unique_by(|(_, trial)| (&trial.point, &trial.title))
                .map(move |(place, _)| (run, place))
        });
        let largest = places.filter_map(|(run, trials)| {
            Some((
                run,
                trials.min_by_key(|(_, trial)| (trial.has_failed(), Reverse(trial.ranks)))?.0,
            ))
        });
        let point = |&(run, place): &(usize, usize)| (run, &self.dossiers[run].trials[place].point);
        let others = warned.chain(largest).filter(move |own| {
            !self.suspects.iter().take(MOST_SCENES).any(|suspect| point(suspect) == point(own))
        });
        let chosen = self.suspects.iter().copied().chain(others).unique();
        chosen.map(|(run, place)| (&self.dossiers[run], &self.dossiers[run].trials[place]))
    }
}

fn scene(title: &str, evidence: &TaskData) -> Option<Value> {
    let ((nodes, more_nodes), count) = (nodes::pictures(evidence), evidence.gpus().count());
    let gpus = (count <= MOST_GPU_ROWS).then(|| gpus_sheet(evidence.gpus()));
    (!nodes.is_empty() || count > 0).then(
        || context! { title, nodes, more_nodes, gpus, timelines => timelines::plots(evidence) },
    )
}
