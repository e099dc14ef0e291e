//! Plots the results of a run that is no study beside the baseline's.

use itertools::Itertools;
use rankwise_analysis::{Analysis, Comparison, Interval, Row};

use crate::figure::{Axis, Figure, Mark, Series, Style};

const MAX_RESULTS: usize = 24;
/// The two marks of a result lie this fraction of a row above and below its middle.
const OFFSET: f64 = 0.17;

/// Shows each result as a percentage of the baseline's, so that all units fit on one axis.
pub(super) fn figure(analysis: &Analysis) -> Option<Figure> {
    let compared = analysis.rows.iter().filter_map(|row| Some((row, row.baseline?)));
    let mut compared = compared.filter(|(_, baseline)| baseline.median > 0.0).collect_vec();
    let mut note = "Points are medians. Bars are their 95% confidence intervals, or the range of fewer than six values."
            .to_owned();
    if compared.len() > MAX_RESULTS {
        note += &format!(
            " These are the {MAX_RESULTS} largest changes among {} results.",
            compared.len()
        );
        compared.sort_by(|(_, a), (_, b)| b.change.abs().total_cmp(&a.change.abs()));
        compared.truncate(MAX_RESULTS);
    }
    let mut new = Vec::new();
    let mut old = Vec::new();
    for (place, (row, baseline)) in (0..).map(f64::from).zip(&compared) {
        new.push(mark(row, baseline, place - OFFSET, row.median?, row.interval));
        old.push(mark(row, baseline, place + OFFSET, baseline.median, baseline.interval));
    }
    let series = vec![
        Series::marks(Style::Measured(0), new).named("this run".to_owned()),
        Series::marks(Style::Baseline(1), old).named("baseline".to_owned()),
    ];
    let percentages = series.iter().flat_map(Series::points).map(|(percent, _)| percent);
    let x = Axis::of_results("% of the baseline's median", percentages);
    let y = Axis::of_categories("", compared.iter().map(|(row, _)| label(analysis, row)));
    let title = "Results against the baseline".to_owned();
    (!compared.is_empty()).then(|| Figure {
        name: "baseline".to_owned(),
        title,
        x,
        y,
        series,
        note,
    })
}

fn mark(row: &Row, baseline: &Comparison, y: f64, median: f64, interval: Option<Interval>) -> Mark {
    let point = |value: f64| (100.0 * value / baseline.median, y);
    Mark {
        at: point(median),
        interval: interval.map(|interval| [point(interval.low), point(interval.high)]),
        tooltip: format!("{}: {}", row.key, row.key.amount(median)),
    }
}

fn label(analysis: &Analysis, row: &Row) -> String {
    let run = if analysis.runs.len() > 1 { &row.run } else { "" };
    format!("{run} {} {}", analysis.masker.params(&row.params), row.key).trim().to_owned()
}
