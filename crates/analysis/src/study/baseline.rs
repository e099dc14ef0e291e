//! Compares a run's results with an earlier one's.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};

use super::causes::Reference;
use super::comparison::{Comparison, ComparisonOutcome, FEWEST_VALUES};
use super::unjudged::{self, undirected_metrics};
use super::{
    MetricKey, Params, Row, RunData, Suspicion, TaskSummary, about_results, and_more, rows,
};
use crate::format::{counted, first_few, rate};

/// The chance that noise alone makes a regression of one result, and of any.
const FALSE_ALARM: (f64, f64) = (0.01, 0.05);

/// What a result must share with the one that it is compared with.
type Identity = (Params, MetricKey, Option<String>, u32);

fn identity(row: &Row) -> Identity {
    (row.params.sorted(), row.key.clone(), row.size.clone(), row.ranks.unwrap_or(1))
}

pub(super) struct Baseline<'a> {
    run_data: &'a RunData,
    rows: IndexMap<Identity, Row>,
}

impl<'a> Baseline<'a> {
    /// Where the baseline has a result from several versions of the code, the latest one counts.
    pub(super) fn new(run_data: &'a RunData) -> Self {
        let rows = rows(run_data).into_iter().filter(|row| row.median.is_some());
        let rows = rows.sorted_by_key(|row| row.code_version);
        Self { run_data, rows: rows.map(|row| (identity(&row), row)).collect() }
    }

    /// Gives each of `new` that has a like here its comparison.
    pub(super) fn compare(&self, run_data: &RunData, new: &mut [Row]) -> Vec<Suspicion> {
        let judged = new.iter().filter(|row| row.is_headline).count();
        let chance = FALSE_ALARM.0.min(FALSE_ALARM.1 / judged as f64);
        for row in new.iter_mut().filter(|row| row.is_headline || row.better.is_none()) {
            row.baseline =
                self.rows.get(&identity(row)).and_then(|old| Comparison::new(row, old, chance));
        }
        self.slower(run_data, new).into_iter().chain(self.broken(run_data, new)).collect()
    }

    /// Says what the comparison of `new` has left unjudged, which may be everything.
    pub(super) fn omissions(&self, new: &[Row], has_regression: bool) -> Vec<Finding> {
        let is_wall_time_used = new.iter().any(|row| row.key.is_wall_time() && is_judged(row));
        let consequence = "is not judged against the baseline";
        let undirected =
            unjudged::finding(&undirected_metrics(new), consequence, is_wall_time_used);
        let nothing = (!has_regression && !new.iter().any(is_judged)).then(|| {
            Finding::new(
                Severity::Error,
                Code::NotComparable,
                "the run",
                format!("none of its results could be judged against {}", self.run_data.name),
                "Choose a baseline with the same parameters, metrics, sizes and numbers of ranks.",
            )
        });
        undirected.into_iter().chain(nothing).collect()
    }

    fn slower(&self, run_data: &RunData, new: &[Row]) -> Vec<Suspicion> {
        let mut worse = IndexMap::<_, Vec<_>>::new();
        for row in new {
            if let Some(was) =
                row.baseline.filter(|was| was.outcome == ComparisonOutcome::Regression)
            {
                worse.entry((&row.params, row.code_version)).or_default().push((row, was));
            }
        }
        let finding = |own: Vec<(&Row, Comparison)>| {
            let &(row, was) = own.iter().max_by(|a, b| a.1.shortfall.total_cmp(&b.1.shortfall))?;
            let how = if was.is_of_means { " on average" } else { "" };
            let seen = format!(
                "{} is{how} {:.1}% worse than in the baseline: a median of {} against {}{}",
                row.key,
                100.0 * was.shortfall,
                row.key.amount(row.median?),
                rate(was.median),
                and_more(own.len())
            );
            let before = &self.rows[&identity(row)].tasks;
            let reference = Reference::of(before.iter().map(|&trial| &self.run_data.tasks[trial]));
            let trial = row.typical_trial();
            let differences = reference.compare(Code::Regression, &run_data.tasks[trial], &row.key);
            let subject = about_results(&row.params, row.code_version);
            Some((differences.finding(Severity::Error, subject, &seen), trial))
        };
        worse.into_values().filter_map(finding).collect()
    }

    /// What no longer runs, or has lost a result, must not pass for unchanged. A run that was simply
    /// asked for less has not.
    fn broken(&self, run_data: &RunData, new: &[Row]) -> Vec<Suspicion> {
        let lost: HashMap<_, _> =
            self.lacking_in(new).map(|((point, key, ..), _)| (point, key)).collect();
        let failed_before: HashSet<_> = self
            .run_data
            .tasks
            .iter()
            .filter(|trial| trial.has_failed())
            .map(|trial| trial.params.sorted())
            .collect();
        let had_results: HashSet<_> = self.rows.keys().map(|(point, ..)| point).collect();
        let harm = |trial: &TaskSummary| {
            let point = trial.params.sorted();
            if trial.has_failed() && had_results.contains(&point) && !failed_before.contains(&point)
            {
                return Some(format!("{} did not succeed", trial.name()));
            }
            let is_loss = |finding: &Finding| {
                finding.severity == Severity::Error
                    || matches!(finding.code, Code::MissingMetric | Code::CutOff)
            };
            let key = lost
                .get(&point)
                .filter(|_| trial.has_failed() || trial.findings.iter().any(is_loss))?;
            Some(format!("there is no result for {key}"))
        };
        let harmed = run_data
            .tasks
            .iter()
            .enumerate()
            .filter_map(|(place, trial)| Some((place, &trial.params, harm(trial)?)));
        let finding = |(place, point, what)| {
            let message = format!("{what}, unlike in the baseline");
            (
                Finding::new(
                    Severity::Error,
                    Code::Regression,
                    about_results(point, None),
                    message,
                    "The other findings say why.",
                ),
                place,
            )
        };
        harmed.unique_by(|&(_, point, _)| point).map(finding).collect()
    }

    fn lacking_in(&self, new: &[Row]) -> impl Iterator<Item = (&Identity, &Row)> {
        let present: HashSet<_> =
            new.iter().filter(|row| row.median.is_some()).map(identity).collect();
        self.rows
            .iter()
            .filter(move |(identity, row)| row.is_headline && !present.contains(*identity))
    }

    pub(super) fn summary(&self, new: &[Row], has_regression: bool) -> String {
        let judged = new.iter().filter(|row| row.is_headline);
        let comparisons = judged.clone().filter_map(|row| row.baseline);
        let outcomes = comparisons.clone().counts_by(|was| was.outcome);
        let undirected = undirected_metrics(new);
        let unmatched = [
            (new.iter().filter(|row| row.better.is_none()).count(), "not judged"),
            (judged.filter(|row| row.baseline.is_none()).count(), "only in this run"),
            (self.lacking_in(new).count(), "only in the baseline"),
        ];
        let unmatched = unmatched
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, place)| format!("{} {place}", counted(count, "result")));
        let counts = outcomes
            .iter()
            .sorted()
            .map(|(&outcome, &count)| counted_outcome(outcome, count))
            .chain(unmatched)
            .join(", ");
        let (name, counts) =
            (&self.run_data.name, if counts.is_empty() { "no results" } else { &counts });
        let why = if comparisons
            .clone()
            .any(|was| was.outcome == ComparisonOutcome::Inconclusive && !was.knows_noise)
        {
            format!("It takes {FEWEST_VALUES} repeats or more on each side to know the noise.")
        } else if outcomes.contains_key(&ComparisonOutcome::Inconclusive) {
            "The noise is too large for so few repeats.".to_owned()
        } else if outcomes.is_empty() {
            "Only results with the same parameters, size and ranks are compared.".to_owned()
        } else {
            String::new()
        };
        let mut sentence = match &*why {
            _ if has_regression => format!("Worse than {name}: {counts}."),
            "" if undirected.is_empty() => format!("No worse than {name}: {counts}."),
            "" => format!("Comparison with {name} is incomplete: {counts}."),
            why => format!("Comparison with {name} is inconclusive: {counts}. {why}"),
        };
        if !undirected.is_empty() {
            sentence +=
                &format!(" Not judged, for lack of a direction: {}.", first_few(undirected));
        }
        sentence
    }
}

fn counted_outcome(outcome: ComparisonOutcome, count: usize) -> String {
    match outcome {
        ComparisonOutcome::Regression => counted(count, "regression"),
        ComparisonOutcome::Improvement => counted(count, "improvement"),
        ComparisonOutcome::WithinNoise => counted(count, "result") + " within noise",
        ComparisonOutcome::Inconclusive => counted(count, "inconclusive result"),
        ComparisonOutcome::Unjudged => counted(count, "result") + " not judged",
    }
}

fn is_judged(row: &Row) -> bool {
    row.baseline.is_some_and(|was| was.outcome != ComparisonOutcome::Unjudged)
}
