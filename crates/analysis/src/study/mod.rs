//! From what runs recorded to what it means: results, what was slow, and what differed there.
//!
//! A run is a [`RunData`] of [`TaskSummary`]s, which are its tasks, or itself. Each is the digest of its
//! [`TaskData`], so a report's memory grows with the results and not with the samples.

mod baseline;
mod causes;
mod comparison;
mod configuration;
mod factors;
mod foreign;
mod metric_kind;
mod nodes;
mod rank_factors;
mod rows;
mod scaling;
mod statistics;
mod stragglers;
mod tally;
mod task_data;
mod task_summary;
mod unjudged;

use std::cmp::Reverse;
use std::sync::Arc;

use baseline::Baseline;
pub use comparison::{Comparison, ComparisonOutcome};
pub use configuration::{Configuration, Topic};
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use metric_kind::MetricKind;
use rankwise_model::bench::{Measurement, Scaling};
use rankwise_model::check::NODE_NAME;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::ranges;
use rankwise_model::job::State;
use rows::rows;
pub use rows::{Basis, Row, bench_rows, measurement_row};
pub use scaling::{ScalingCurve, ScalingPoint};
pub use statistics::Interval;
pub use stragglers::slow_ranks;
pub use task_data::{HostData, TaskData};
pub use task_summary::{MetricKey, MetricValue, Params, TaskSummary};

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
    pub tasks: Vec<TaskSummary>,
    /// Those that are about no one trial.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub secrets: Secrets,
}

pub struct Analysis {
    pub runs: Vec<RunData>,
    pub baseline: Option<String>,
    /// With the baseline, in a sentence.
    comparison: Option<String>,
    pub rows: Vec<Row>,
    pub curves: Vec<ScalingCurve>,
    /// Where runs have tested single nodes.
    pub acceptance: Option<Acceptance>,
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// The trials that findings compare with others.
    pub suspects: Vec<TaskRef>,
    /// For the formats that are made for sharing.
    pub masker: Arc<Masker>,
}

/// The positions of a run in [`Analysis::runs`], and of a task in that run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TaskRef {
    pub run: usize,
    pub task: usize,
}

/// A finding, and the place of the trial that shows it best.
type Suspicion = (Finding, usize);

impl Analysis {
    pub fn new(runs: Vec<RunData>, baseline: Option<&RunData>) -> Self {
        let (mut all_rows, mut curves, mut findings, mut suspects) =
            (vec![], vec![], vec![], vec![]);
        let old = baseline.map(Baseline::new);
        for (place, run_data) in runs.iter().enumerate() {
            let mut rows = rows(run_data);
            let mut suspicions = Vec::new();
            let mut omissions = Vec::new();
            if let Some(old) = &old {
                suspicions = old.compare(run_data, &mut rows);
                omissions = old.omissions(&rows, !suspicions.is_empty());
            }
            let study = scaling::study(run_data, &rows);
            suspicions.extend(study.suspicions);
            suspicions.extend(stragglers::slow_repeats(run_data, &rows));
            suspects.extend(
                suspicions.iter().map(|&(_, position)| TaskRef { run: place, task: position }),
            );
            let own = suspicions.into_iter().map(|(finding, _)| finding);
            let own = own.chain(omissions).chain(study.questions).chain(run_data.own_findings());
            findings.extend(own.map(|finding| {
                if runs.len() > 1 { about(&run_data.name, finding) } else { finding }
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
        let acceptance = nodes::acceptance(&runs);
        findings.extend(acceptance.iter().flat_map(Acceptance::findings));
        findings.sort_by_key(|finding| Reverse(finding.severity));
        let masker = Arc::new(masker(runs.iter().chain(baseline)));
        let baseline = baseline.map(|old| old.name.clone());
        let has_regression = findings.iter().any(|finding| finding.code == Code::Regression);
        let comparison = old.map(|old| old.summary(&all_rows, has_regression));
        Self {
            runs,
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
    pub fn masked_rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().map(|row| Row { params: self.masker.point(&row.params), ..row.clone() })
    }

    /// Returns the measurements of each task whose data is kept.
    pub fn measurements(&self) -> impl Iterator<Item = &[Measurement]> {
        let tasks = self.runs.iter().flat_map(|run_data| &run_data.tasks);
        tasks.filter_map(|trial| Some(&trial.data.as_ref()?.results[..]))
    }

    pub fn has(&self, code: Code) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.code == code && finding.severity == Severity::Error)
    }

    /// Returns the severity of the gravest finding.
    pub fn severity(&self) -> Severity {
        self.findings.first().map_or(Severity::Info, |finding| finding.severity)
    }

    /// Sums the analysis up in a sentence or two.
    pub fn summary(&self) -> String {
        let serious = self.findings.iter().filter(|finding| finding.severity > Severity::Info);
        let counts = serious.clone().counts_by(|finding| finding.code);
        let kinds = serious.map(|finding| finding.code).unique().map(|code| match counts[&code] {
            1 => code.to_string(),
            count => format!("{code} ({count})"),
        });
        let found = Some(kinds.format(", ").to_string()).filter(|kinds| !kinds.is_empty());
        let found = found
            .map_or("Nothing stands out.".to_owned(), |kinds| format!("Needs a look: {kinds}."));
        let tasks = self.runs.iter().flat_map(|run_data| &run_data.tasks);
        let states =
            tasks.filter(|trial| trial.index.is_some()).counts_by(|trial| trial.outcome.state);
        let tasks =
            states.into_iter().sorted().map(|(state, count)| format!("{count} {state}")).join(", ");
        let sentences = [
            self.comparison.clone(),
            Some(found).filter(|_| self.baseline.is_none() || !counts.is_empty()),
            (!tasks.is_empty()).then(|| format!("Tasks: {tasks}.")),
        ];
        sentences.into_iter().flatten().join(" ")
    }
}

fn masker<'a>(runs: impl Iterator<Item = &'a RunData> + Clone) -> Masker {
    let mut secrets = Secrets::default();
    for run_data in runs.clone() {
        secrets.include(&run_data.secrets);
    }
    for trial in runs.flat_map(|run_data| &run_data.tasks) {
        secrets.learn_point(&trial.params);
    }
    Masker::new(secrets)
}

impl RunData {
    /// Returns the values of the job's metrics, or of another tool's figures, so that a report can be
    /// told how to judge them.
    pub fn metrics_mut(&mut self) -> impl Iterator<Item = &mut MetricValue> {
        let values = self.tasks.iter_mut().flat_map(|trial| &mut trial.values);
        values.filter(|value| value.key.is_users_metric())
    }

    /// What was recorded, and what each trial shows by itself. Repeats with the same finding share it.
    fn own_findings(&self) -> impl Iterator<Item = Finding> {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for trial in &self.tasks {
            for finding in &trial.findings {
                alike.entry((&trial.params, &trial.launch, finding)).or_default().push(trial);
            }
        }
        let of_trials = alike.into_iter().map(|((point, _, finding), tasks)| match tasks[..] {
            _ if self.tasks.len() == 1 => finding.clone(),
            [only] => about(&only.name(), finding.clone()),
            _ => about(
                &point.after(format!(
                    "tasks {}",
                    ranges(tasks.iter().filter_map(|trial| trial.index))
                )),
                finding.clone(),
            ),
        });
        let open = self
            .tasks
            .iter()
            .filter(|trial| matches!(trial.outcome.state, State::Pending | State::Running))
            .count();
        let open = (open > 0).then(|| {
            let message = format!("{open} of its {} tasks are not over", self.tasks.len());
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
            .tasks
            .iter()
            .filter(|trial| trial.params.get(NODE_NAME).is_none())
            .filter_map(TaskSummary::failure);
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
fn about_results(point: &Params, code_version: Option<u32>) -> String {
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
