//! Compares a run's results with those of an earlier run.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity};

use super::comparison::{Comparison, ComparisonOutcome, MIN_VALUES};
use super::reference::{Reference, Suspect};
use super::rows::{Row, rows};
use super::run::RunData;
use super::unjudged::{missing_direction, undirected_metrics};
use crate::format::{and_more_results, first_few, percent, rate};
use crate::params::Params;
use crate::task::{MetricKey, TaskSummary};

/// The probability that noise alone makes a regression of one result.
const ALPHA_PER_RESULT: f64 = 0.01;
/// The probability that noise alone makes a regression of any result of a run.
const ALPHA_PER_RUN: f64 = 0.05;

/// The properties that a result must share with the one that it is compared with.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    params: Params,
    key: MetricKey,
    size: Option<String>,
    ranks: u32,
}

impl Identity {
    fn of(row: &Row) -> Self {
        let ranks = row.ranks.unwrap_or(1);
        Self { params: row.params.sorted(), key: row.key.clone(), size: row.size.clone(), ranks }
    }
}

pub(super) struct Baseline<'a> {
    pub run: &'a RunData,
    rows: IndexMap<Identity, Row>,
}

impl<'a> Baseline<'a> {
    /// Indexes the baseline's results. Of several versions of the code, the latest counts.
    pub(super) fn new(run: &'a RunData) -> Self {
        let rows = rows(run).into_iter().filter(|row| row.median.is_some());
        let rows = rows.sorted_by_key(|row| row.code_version);
        Self { run, rows: rows.map(|row| (Identity::of(&row), row)).collect() }
    }

    pub(super) fn into_rows(self) -> Vec<Row> {
        self.rows.into_values().collect()
    }

    /// Gives each row that the baseline also has its comparison, and returns the regressions.
    pub(super) fn compare(&self, run: &RunData, rows: &mut [Row]) -> Vec<Suspect> {
        let judged = rows.iter().filter(|row| row.is_headline).count();
        let alpha = ALPHA_PER_RESULT.min(ALPHA_PER_RUN / judged as f64);
        for row in rows.iter_mut().filter(|row| row.is_headline || row.better.is_none()) {
            let old = self.rows.get(&Identity::of(row)).and_then(Row::sample);
            if let Some((new, old)) = row.sample().zip(old) {
                row.baseline =
                    Some(Comparison::new(&new, &old, row.better, row.key.jitter(), alpha));
            }
        }
        let mut regressions = self.worse_results(run, rows);
        regressions.extend(self.lost_results(run, rows));
        regressions
    }

    /// Reports what the comparison of `rows` has left unjudged, which may be everything.
    pub(super) fn omissions(
        &self,
        is_check: bool,
        rows: &[Row],
        has_regression: bool,
    ) -> Vec<Finding> {
        let is_judged =
            |row: &Row| row.baseline.is_some_and(|it| it.outcome != ComparisonOutcome::Unjudged);
        let is_wall_time_used = rows.iter().any(|row| row.key.is_wall_time() && is_judged(row));
        let consequence = "is not judged against the baseline";
        let undirected =
            missing_direction(&undirected_metrics(rows), consequence, is_wall_time_used);
        let mut findings = Vec::from_iter(undirected);
        if !has_regression && !rows.iter().any(is_judged) {
            let advice = if is_check {
                "Choose a check of the same nodes in the same mode. A passive check has no rates."
            } else {
                "Choose a baseline with the same parameters, metrics, sizes and numbers of ranks."
            };
            findings.push(Finding::new(
                Severity::Error,
                Code::NotComparable,
                Entity::ThisRun,
                format!("none of its results could be judged against {}", self.run.name),
                advice,
            ));
        }
        findings
    }

    /// Returns one finding for each set of parameters with regressions, about the worst of them.
    fn worse_results(&self, run: &RunData, rows: &[Row]) -> Vec<Suspect> {
        let mut by_params = IndexMap::<_, Vec<_>>::new();
        for row in rows {
            if let Some(comparison) = row.baseline
                && comparison.outcome == ComparisonOutcome::Regression
            {
                by_params
                    .entry((&row.params, row.code_version))
                    .or_default()
                    .push((row, comparison));
            }
        }
        let suspect = |regressions: Vec<(&Row, Comparison)>| {
            let &(row, comparison) =
                regressions.iter().max_by(|(_, a), (_, b)| a.shortfall.total_cmp(&b.shortfall))?;
            let symptom = format!(
                "{} is{} {} worse than in the baseline, with a median of {} against {}{}",
                row.key,
                if comparison.is_of_means { " on average" } else { "" },
                percent(comparison.shortfall),
                row.key.amount(row.median?),
                rate(comparison.median),
                and_more_results(regressions.len() - 1)
            );
            let old_tasks = &self.rows[&Identity::of(row)].tasks;
            let reference = Reference::of(old_tasks.iter().map(|&task| &self.run.tasks[task]));
            let task = row.typical_task();
            let differences = reference.compare(Code::Regression, &run.tasks[task], &row.key);
            let subject = row.params.subject_of_results(row.code_version);
            Some(Suspect { task, finding: differences.finding(Severity::Error, subject, &symptom) })
        };
        by_params.into_values().filter_map(suspect).collect()
    }

    /// Reports the tasks that now fail, or that a failure has cost a result, so that they do not pass
    /// for unchanged. A run that was simply asked for fewer results has lost nothing.
    fn lost_results(&self, run: &RunData, rows: &[Row]) -> Vec<Suspect> {
        let missing: HashMap<_, _> =
            self.missing_from(rows).map(|it| (&it.params, &it.key)).collect();
        let old_failures = self.run.tasks.iter().filter(|task| task.has_failed());
        let failed_before: HashSet<_> = old_failures.map(|task| task.params.sorted()).collect();
        let had_results: HashSet<_> = self.rows.keys().map(|identity| &identity.params).collect();
        let mut reported = HashSet::new();
        let mut suspects = Vec::new();
        for (position, task) in run.tasks.iter().enumerate() {
            let params = task.params.sorted();
            let worked_before = had_results.contains(&params) && !failed_before.contains(&params);
            let message = match missing.get(&params) {
                _ if reported.contains(&params) => continue,
                _ if task.has_failed() && worked_before => {
                    format!("{} did not succeed, but it did in the baseline", task.name())
                }
                Some(key) if may_have_lost_results(task) => {
                    format!("there is no result for {key}, but the baseline has one")
                }
                _ => continue,
            };
            let subject = task.params.subject_of_results(None);
            let advice = "See the other findings for the cause.";
            let finding = Finding::new(Severity::Error, Code::Regression, subject, message, advice);
            suspects.push(Suspect { task: position, finding });
            reported.insert(params);
        }
        suspects
    }

    /// Returns the baseline's headline results that have no value in `rows`.
    fn missing_from(&self, rows: &[Row]) -> impl Iterator<Item = &Identity> {
        let present: HashSet<_> =
            rows.iter().filter(|row| row.median.is_some()).map(Identity::of).collect();
        let headlines = self.rows.iter().filter(|(_, row)| row.is_headline);
        headlines.map(|(identity, _)| identity).filter(move |identity| !present.contains(identity))
    }

    /// Sums up the comparison of `rows`, and of the rates of checks, in a sentence or two.
    pub(super) fn summary(
        &self,
        rows: &[Row],
        of_checks: &[ComparisonOutcome],
        has_regression: bool,
    ) -> String {
        let headlines = rows.iter().filter(|row| row.is_headline);
        let comparisons = headlines.clone().filter_map(|row| row.baseline).collect_vec();
        let outcomes = comparisons.iter().map(|it| &it.outcome).chain(of_checks);
        let with = |outcome| outcomes.clone().filter(|&&it| it == outcome).count();
        let counts = [
            (with(ComparisonOutcome::Regression), "regression", ""),
            (with(ComparisonOutcome::Improvement), "improvement", ""),
            (with(ComparisonOutcome::WithinNoise), "result", " within noise"),
            (with(ComparisonOutcome::Inconclusive), "result", " that may have changed"),
            (rows.iter().filter(|row| row.better.is_none()).count(), "result", " not judged"),
            (headlines.count() - comparisons.len(), "result", " only in this run"),
            (self.missing_from(rows).count(), "result", " only in the baseline"),
        ];
        let mut counts = counts
            .into_iter()
            .filter(|&(count, ..)| count > 0)
            .map(|(count, noun, qualifier)| counted(count, noun) + qualifier)
            .join(", ");
        if counts.is_empty() {
            counts += "no results";
        }

        let name = &self.run.name;
        let undirected = undirected_metrics(rows);
        let mut summary = if has_regression {
            format!("Worse than {name}: {counts}.")
        } else if let Some(reason) = why_inconclusive(&comparisons, of_checks) {
            format!("The comparison with {name} is inconclusive: {counts}. {reason}")
        } else if undirected.is_empty() {
            format!("No worse than {name}: {counts}.")
        } else {
            format!("The comparison with {name} is incomplete: {counts}.")
        };
        if !undirected.is_empty() {
            summary += &format!(" Not judged, for lack of a direction: {}.", first_few(undirected));
        }
        summary
    }
}

fn may_have_lost_results(task: &TaskSummary) -> bool {
    let is_loss = |finding: &Finding| {
        finding.severity == Severity::Error
            || matches!(finding.code, Code::MissingMetric | Code::CutOff)
    };
    task.has_failed() || task.findings.iter().any(is_loss)
}

fn why_inconclusive(comparisons: &[Comparison], of_checks: &[ComparisonOutcome]) -> Option<String> {
    let inconclusive =
        || comparisons.iter().filter(|it| it.outcome == ComparisonOutcome::Inconclusive);
    if inconclusive().any(|comparison| !comparison.is_noise_known) {
        Some(format!("Run both with --repeats {MIN_VALUES} or more to measure the noise."))
    } else if inconclusive().next().is_some() {
        Some("The noise is too large for this number of repeats; raise --repeats.".to_owned())
    } else if of_checks.contains(&ComparisonOutcome::Inconclusive) {
        Some("Run the check again to see whether the change stays.".to_owned())
    } else if comparisons.is_empty() && of_checks.is_empty() {
        Some("Only results with the same parameters, size and ranks are compared.".to_owned())
    } else {
        None
    }
}
