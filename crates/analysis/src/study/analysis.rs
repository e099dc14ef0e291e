//! Applies every rule to a set of runs.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use rankwise_model::bench::Measurement;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::{Curve, State};

use super::baseline::Baseline;
use super::check_baseline::CheckBaseline;
use super::nodes::{checks_of_run, judge_nodes, take_checks};
use super::reference::Suspect;
use super::rows::{Row, rows};
use super::run::RunData;
use super::scaling::{ScalingCurve, ScalingStudy};
use super::slow_repeats::slow_repeats;
use super::sweep::{Best, Sweep};
use crate::acceptance::Acceptance;
use crate::cost::CostReport;
use crate::secrets::{Masker, Secrets};
use crate::task::TaskSummary;

/// The results of some runs, and all that follows from them.
pub struct Analysis {
    pub runs: Vec<RunData>,
    pub cost: CostReport,
    /// The run that the others are compared with.
    pub baseline: Option<BaselineResults>,
    /// The outcome of that comparison, in a sentence or two.
    baseline_summary: Option<String>,
    pub rows: Vec<Row>,
    pub curves: Vec<ScalingCurve>,
    pub sweeps: Vec<Sweep>,
    /// The verdicts on nodes, if any run has tested single nodes.
    pub acceptance: Option<Acceptance>,
    /// The rates of the baseline's checks, and how the parts have changed since.
    pub check_baseline: CheckBaseline,
    /// The findings, with the most severe first.
    pub findings: Vec<Finding>,
    /// The tasks that findings compare with others.
    pub suspects: Vec<TaskRef>,
    /// Masks the runs' secrets in the formats that are made for sharing.
    pub masker: Arc<Masker>,
}

/// The results of the baseline that are drawn beside those of the runs.
pub struct BaselineResults {
    pub name: String,
    pub curves: Vec<ScalingCurve>,
    pub sweep: Option<Sweep>,
    /// The metrics' curves of its first task that succeeded, if all its tasks are repeats.
    pub metric_curves: Vec<(String, Curve)>,
}

impl BaselineResults {
    fn of(baseline: Baseline) -> Self {
        let run = baseline.run;
        let has_one_combination = run.tasks.iter().map(|it| it.params.without_seeds()).all_equal();
        let example = run.tasks.iter().find(|task| task.outcome.state == State::Succeeded);
        Self {
            name: run.name.clone(),
            curves: ScalingStudy::of(run, &baseline.into_rows()).curves,
            sweep: Sweep::of(run),
            metric_curves: match example {
                Some(task) if has_one_combination => task.curves.clone(),
                _ => Vec::new(),
            },
        }
    }
}

/// The position of a run in [`Analysis::runs`], and of a task in that run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TaskRef {
    pub run: usize,
    pub task: usize,
}

impl Analysis {
    pub fn new(mut runs: Vec<RunData>, baseline: Option<&RunData>) -> Self {
        let acceptance = judge_nodes(runs.iter_mut().map(take_checks));
        let earlier = baseline.and_then(|run| judge_nodes([checks_of_run(run)]));
        let check_baseline = match (&acceptance, earlier) {
            (Some(now), Some(earlier)) => CheckBaseline::new(earlier, now),
            _ => CheckBaseline::default(),
        };
        // A check records no allocation.
        let with_costs = runs.iter().filter(|run| !run.is_check);
        let mut analysis = Self {
            runs: Vec::new(),
            baseline: None,
            baseline_summary: None,
            rows: Vec::new(),
            curves: Vec::new(),
            sweeps: Vec::new(),
            acceptance,
            check_baseline,
            cost: CostReport::of(&with_costs.map(|run| (&*run.name, &*run.costs)).collect_vec()),
            findings: Vec::new(),
            suspects: Vec::new(),
            masker: Arc::new(masker(runs.iter().chain(baseline))),
        };
        let baseline = baseline.map(Baseline::new);
        let has_several_runs = runs.len() > 1;
        for run in runs {
            analysis.add_run(run, baseline.as_ref(), has_several_runs);
        }
        if let Some(baseline) = baseline {
            let findings = baseline.run.findings.iter().map(|it| baseline.run.name_in(it.clone()));
            analysis.findings.extend(findings.map(|finding| finding.within(Entity::Baseline)));
            analysis.findings.extend(analysis.check_baseline.regressions());
            let has_regression = analysis.has(Code::Regression);
            let of_checks =
                analysis.check_baseline.changes.iter().map(|it| it.outcome).collect_vec();
            analysis.baseline_summary =
                Some(baseline.summary(&analysis.rows, &of_checks, has_regression));
            analysis.baseline = Some(BaselineResults::of(baseline));
        }
        analysis.findings.extend(analysis.acceptance.iter().flat_map(Acceptance::findings));
        analysis.findings.sort_by_key(|finding| Reverse(finding.severity));
        analysis
    }

    fn add_run(&mut self, run: RunData, baseline: Option<&Baseline>, names_run: bool) {
        let mut rows = rows(&run);
        let mut suspects = Vec::new();
        let mut remarks = Vec::new();
        if let Some(baseline) = baseline {
            suspects = baseline.compare(&run, &mut rows);
            let are_checks_compared = rows.is_empty() && !self.check_baseline.changes.is_empty();
            if !are_checks_compared {
                remarks = baseline.omissions(run.is_check, &rows, !suspects.is_empty());
            }
        }
        let scaling = ScalingStudy::of(&run, &rows);
        scaling.annotate(&mut rows);
        suspects.extend(scaling.suspects);
        suspects.extend(slow_repeats(&run, &rows));
        remarks.extend(scaling.unjudged);
        let sweep = Sweep::of(&run);
        // The comparison with a baseline has asked for the missing directions already.
        if baseline.is_none() {
            remarks.extend(sweep.as_ref().and_then(Sweep::unjudged));
        }

        let mut findings = Vec::new();
        for Suspect { task, finding } in suspects {
            self.suspects.push(TaskRef { run: self.runs.len(), task });
            findings.push(finding);
        }
        for mut finding in findings.into_iter().chain(remarks).chain(run.recorded_findings()) {
            if names_run {
                finding = finding.within(Entity::Run(run.name.clone()));
            }
            self.findings.push(run.name_in(finding));
        }
        self.rows.extend(rows);
        self.curves.extend(scaling.curves);
        self.sweeps.extend(sweep);
        self.runs.push(run);
    }

    /// Names a task among those of all runs. The name is empty if there is no other.
    pub fn task_title(&self, run: &RunData, task: &TaskSummary) -> String {
        let run_name = (self.runs.len() > 1).then(|| run.name.clone());
        let task_name = (run.tasks.len() > 1).then(|| task.name());
        run_name.into_iter().chain(task_name).join(", ")
    }

    /// Masks the tokens and passwords of the runs in `text`.
    pub fn masked(&self, text: &str) -> String {
        self.masker.text(text)
    }

    /// Returns the rows with their secret parameters masked.
    pub fn masked_rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().map(|row| Row { params: self.masker.params(&row.params), ..row.clone() })
    }

    /// Returns the measurements of each task whose data is kept.
    pub fn measurements(&self) -> impl Iterator<Item = &[Measurement]> {
        let tasks = self.runs.iter().flat_map(|run| &run.tasks);
        tasks.filter_map(|task| Some(&task.data.as_ref()?.results[..]))
    }

    /// Checks for an error with this code.
    pub fn has(&self, code: Code) -> bool {
        self.findings.iter().any(|it| it.code == code && it.severity == Severity::Error)
    }

    /// Returns the severity of the most severe finding.
    pub fn severity(&self) -> Severity {
        self.findings.first().map_or(Severity::Info, |finding| finding.severity)
    }

    pub fn sweep_of(&self, run: &RunData) -> Option<&Sweep> {
        self.sweeps.iter().find(|sweep| sweep.run == run.name)
    }

    /// Returns the best combination of the first run that has one.
    pub fn best(&self) -> Option<&Best> {
        self.sweeps.iter().find_map(|sweep| sweep.best.as_ref())
    }

    /// Sums up the comparison with the baseline, the warnings and errors, and the tasks' states.
    pub fn summary(&self) -> String {
        let mut sentences = Vec::from_iter(self.baseline_summary.clone());
        let problems = self.findings.iter().filter(|finding| finding.severity > Severity::Info);
        let codes = problems.map(|finding| finding.code);
        let counts = codes.clone().counts();
        if !counts.is_empty() {
            let labels = codes.unique().map(|code| match counts[&code] {
                1 => code.to_string(),
                count => format!("{code} ({count})"),
            });
            sentences.push(format!("Needs a look: {}.", labels.format(", ")));
        } else if self.baseline.is_none() && self.best().is_none() {
            sentences.push("Nothing stands out.".to_owned());
        }
        let tasks = self.runs.iter().flat_map(|run| &run.tasks).filter(|it| it.index.is_some());
        let states = tasks.counts_by(|task| task.outcome.state);
        if !states.is_empty() {
            let states = states.iter().sorted().map(|(state, count)| format!("{count} {state}"));
            sentences.push(format!("Tasks: {}.", states.format(", ")));
        }
        sentences.join(" ")
    }
}

fn masker<'a>(runs: impl Iterator<Item = &'a RunData> + Clone) -> Masker {
    let mut secrets = Secrets::default();
    for run in runs.clone() {
        secrets.include(&run.secrets);
    }
    for task in runs.flat_map(|run| &run.tasks) {
        secrets.learn_params(&task.params);
    }
    Masker::new(secrets)
}
