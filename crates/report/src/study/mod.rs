//! From what runs recorded to what it means: results, what was slow, and what differed there.
//!
//! A run is a [`RunData`] of [`Trial`]s, which are its tasks, or itself. Each is the digest of its
//! [`TaskData`], so a report's memory grows with the results and not with the samples.

mod baseline;
mod causes;
mod circumstances;
mod comparison;
mod configuration;
mod evidence;
mod metric_kind;
mod nodes;
mod rows;
mod scaling;
mod seats;
mod sightings;
mod statistics;
mod stragglers;
mod tally;
mod trial;
mod unjudged;

use std::cmp::Reverse;
use std::sync::Arc;

use baseline::Baseline;
pub(crate) use comparison::Outcome;
pub use configuration::{Configuration, Topic};
pub(crate) use evidence::Host;
pub use evidence::TaskData;
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use metric_kind::MetricKind;
use rankwise_model::bench::Scaling;
use rankwise_model::check::NODE_NAME;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::ranges;
use rankwise_model::job::State;
pub(crate) use rows::{Basis, Row, rows};
pub(crate) use scaling::{Curve, Step};
pub use trial::{Key, Point, Trial, Value};

use crate::secrets::Masker;
use crate::{Acceptance, Secrets};

/// One run, or one file of another tool.
#[derive(Debug, Default, serde::Serialize)]
pub struct RunData {
    pub name: String,
    /// Its secrets are masked.
    pub command: Option<String>,
    pub started: Option<Timestamp>,
    pub scaling: Option<Scaling>,
    #[serde(skip)]
    pub trials: Vec<Trial>,
    /// Those that are about no one trial.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub secrets: Secrets,
}

pub struct Report {
    pub(crate) dossiers: Vec<RunData>,
    pub(crate) baseline: Option<String>,
    /// With the baseline, in a sentence.
    comparison: Option<String>,
    pub(crate) rows: Vec<Row>,
    pub(crate) curves: Vec<Curve>,
    /// Where runs have tested single nodes.
    pub acceptance: Option<Acceptance>,
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// The trials that findings compare with others, by their dossier's place and their own.
    pub(crate) suspects: Vec<(usize, usize)>,
    /// For the formats that are made for sharing.
    pub(crate) masker: Arc<Masker>,
}

/// A finding, and the place of the trial that shows it best.
type Suspicion = (Finding, usize);

impl Report {
    pub fn new(dossiers: Vec<RunData>, baseline: Option<&RunData>) -> Self {
        let (mut all_rows, mut curves, mut findings, mut suspects) =
            (vec![], vec![], vec![], vec![]);
        let old = baseline.map(Baseline::new);
        for (place, dossier) in dossiers.iter().enumerate() {
            let mut rows = rows(dossier);
            let mut suspicions = Vec::new();
            let mut omissions = Vec::new();
            if let Some(old) = &old {
                suspicions = old.compare(dossier, &mut rows);
                omissions = old.omissions(&rows, !suspicions.is_empty());
            }
            let study = scaling::study(dossier, &rows);
            suspicions.extend(study.suspicions);
            suspicions.extend(stragglers::slow_repeats(dossier, &rows));
            suspects.extend(suspicions.iter().map(|&(_, trial)| (place, trial)));
            let own = suspicions.into_iter().map(|(finding, _)| finding);
            let own = own.chain(omissions).chain(study.questions).chain(dossier.own_findings());
            findings.extend(own.map(|finding| {
                if dossiers.len() > 1 { about(&dossier.name, finding) } else { finding }
            }));
            all_rows.extend(rows);
            curves.extend(study.curves);
        }
        findings.extend(
            baseline
                .into_iter()
                .flat_map(|old| &old.findings)
                .map(|finding| about("the baseline", finding.clone())),
        );
        let acceptance = nodes::acceptance(&dossiers);
        findings.extend(acceptance.iter().flat_map(Acceptance::findings));
        findings.sort_by_key(|finding| Reverse(finding.severity));
        let masker = Arc::new(masker(dossiers.iter().chain(baseline)));
        let baseline = baseline.map(|old| old.name.clone());
        let has_regression = findings.iter().any(|finding| finding.code == Code::Regression);
        let comparison = old.map(|old| old.summary(&all_rows, has_regression));
        Self {
            dossiers,
            baseline,
            comparison,
            rows: all_rows,
            curves,
            acceptance,
            findings,
            suspects,
            masker,
        }
    }

    /// Masks the tokens and passwords of the report's runs in `text`.
    pub fn masked(&self, text: &str) -> String {
        self.masker.text(text)
    }

    /// Returns the rows with their secret parameters masked.
    pub(crate) fn masked_rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().map(|row| Row { params: self.masker.point(&row.params), ..row.clone() })
    }

    pub fn has(&self, code: Code) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.code == code && finding.severity == Severity::Error)
    }

    /// It all in a sentence or two, and how grave that is.
    pub(crate) fn verdict(&self) -> (Severity, String) {
        let serious = self.findings.iter().filter(|finding| finding.severity > Severity::Info);
        let counts = serious.clone().counts_by(|finding| finding.code);
        let kinds = serious.map(|finding| finding.code).unique().map(|code| match counts[&code] {
            1 => code.to_string(),
            count => format!("{code} ({count})"),
        });
        let found = Some(kinds.format(", ").to_string()).filter(|kinds| !kinds.is_empty());
        let found = found
            .map_or("Nothing stands out.".to_owned(), |kinds| format!("Needs a look: {kinds}."));
        let trials = self.dossiers.iter().flat_map(|dossier| &dossier.trials);
        let states =
            trials.filter(|trial| trial.task.is_some()).counts_by(|trial| trial.verdict.state);
        let tasks =
            states.into_iter().sorted().map(|(state, count)| format!("{count} {state}")).join(", ");
        let sentences = [
            self.comparison.clone(),
            Some(found).filter(|_| self.baseline.is_none() || !counts.is_empty()),
            (!tasks.is_empty()).then(|| format!("Tasks: {tasks}.")),
        ];
        let severity = self.findings.first().map_or(Severity::Info, |finding| finding.severity);
        (severity, sentences.into_iter().flatten().join(" "))
    }
}

fn masker<'a>(dossiers: impl Iterator<Item = &'a RunData> + Clone) -> Masker {
    let mut secrets = Secrets::default();
    for dossier in dossiers.clone() {
        secrets.include(&dossier.secrets);
    }
    for trial in dossiers.flat_map(|dossier| &dossier.trials) {
        secrets.learn_point(&trial.point);
    }
    Masker::new(secrets)
}

impl RunData {
    /// Returns the values of the job's metrics, or of another tool's figures, so that a report can be
    /// told how to judge them.
    pub fn metrics_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let values = self.trials.iter_mut().flat_map(|trial| &mut trial.values);
        values.filter(|value| value.key.is_users_metric())
    }

    /// What was recorded, and what each trial shows by itself. Repeats with the same finding share it.
    fn own_findings(&self) -> impl Iterator<Item = Finding> {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for trial in &self.trials {
            for finding in &trial.findings {
                alike.entry((&trial.point, &trial.title, finding)).or_default().push(trial);
            }
        }
        let of_trials = alike.into_iter().map(|((point, _, finding), trials)| match trials[..] {
            _ if self.trials.len() == 1 => finding.clone(),
            [only] => about(&only.name(), finding.clone()),
            _ => about(
                &point.after(format!(
                    "tasks {}",
                    ranges(trials.iter().filter_map(|trial| trial.task))
                )),
                finding.clone(),
            ),
        });
        let open = self
            .trials
            .iter()
            .filter(|trial| matches!(trial.verdict.state, State::Pending | State::Running))
            .count();
        let open = (open > 0).then(|| {
            let message = format!("{open} of its {} tasks are not over", self.trials.len());
            Finding::new(
                Severity::Info,
                Code::CutOff,
                "the job",
                message,
                "rankwise status --wait waits for them.",
            )
        });
        // The table of nodes has those of tasks that stand for one.
        let failures = self
            .trials
            .iter()
            .filter(|trial| trial.point.get(NODE_NAME).is_none())
            .filter_map(Trial::failure);
        self.findings.iter().cloned().chain(open).chain(failures).chain(of_trials)
    }
}

/// Says in the subject of a finding which run or task it belongs to.
fn about(whole: &str, finding: Finding) -> Finding {
    let text = finding.subject.to_string();
    let subject = if ["the job", "the run"].contains(&text.as_str()) {
        whole.to_owned()
    } else if text.contains(whole) {
        text
    } else {
        format!("{whole}, {}", text)
    };
    Finding { subject: subject.into(), ..finding }
}

/// The subject of a finding about the results of one point.
fn about_results(point: &Point, code_version: Option<u32>) -> String {
    let point = if point.0.is_empty() { "the run".to_owned() } else { point.to_string() };
    match code_version {
        Some(version) => format!("{point} with version {version} of the code"),
        None => point,
    }
}

/// What a finding adds after the worst of so many results.
fn and_more(results: usize) -> String {
    match results {
        ..=1 => String::new(),
        2 => " (and 1 more result)".to_owned(),
        _ => format!(" (and {} more results)", results - 1),
    }
}
