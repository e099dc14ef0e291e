//! The table of results, which `bench` and `report` share, and its CSV form.

use itertools::Itertools;
use rankwise_analysis::format::{percent, rate};
use rankwise_analysis::{Analysis, Basis, ComparisonOutcome, Interval, Row};
use rankwise_model::bench::Measurement;
use rankwise_model::telemetry::Conditions;

use crate::acceptance::checks_csv;
use crate::table::Table;

const IN_CACHE: &str = "in-cache";

/// One line of the table.
pub(crate) struct ResultLine<'a> {
    pub row: &'a Row,
    /// The measurement behind the row, where `bench` lists each one by itself. Such a line has a
    /// column for the check, and the state of the GPU.
    pub measurement: Option<&'a Measurement>,
}

/// Makes the table of results that may be pooled over repeats, ranks and methods.
pub(crate) fn pooled_results_table(rows: &[Row]) -> Table {
    let lines = rows.iter().map(|row| ResultLine { row, measurement: None }).collect_vec();
    results_table(&lines, false)
}

/// Makes the table. `with_methods` adds the kernel or routine behind each measurement.
pub(crate) fn results_table(lines: &[ResultLine], with_methods: bool) -> Table {
    let has_several_runs = !lines.iter().map(|line| &line.row.run).all_equal();
    // A list of measurements has the same columns on every device, so that scripts can count them.
    let is_list = lines.iter().any(|line| line.measurement.is_some());
    let is_sampled = lines.iter().any(|line| line.conditions().is_some());

    let mut table =
        Table::of(lines).text("run", |line| has_several_runs.then(|| line.row.run.clone()));
    for name in parameter_names(lines.iter().map(|line| line.row)) {
        table = table.text(name, |line| line.row.params.get(name).map(str::to_owned));
    }
    table
        .text("code", |line| line.row.code_version.map(code_label))
        .text("device", |line| line.device())
        .text("benchmark", |line| line.row.key.benchmark.clone())
        .text("metric", |line| line.row.key.metric.clone())
        .text("size", |line| line.row.size.clone())
        .number("median", |line| line.median())
        .keep_if(is_list)
        .text("unit", |line| line.row.key.unit.clone())
        .text("median of", |line| (!is_list).then(|| sample_size(line.row)))
        .number("worst rank", |line| worst_rank(line.row))
        .number("spread", |line| line.row.spread.map(percent))
        .keep_if(is_list)
        .explain("the highest value minus the lowest, as a share of the median")
        .text("confidence interval", |line| confidence_interval(line.row))
        .explain(
            "the range that holds the true median, with that confidence; 95% takes six repeats",
        )
        .number("of limit", |line| limit(line.row))
        .keep_if(is_list)
        .bars(|line| line.row.share_of_limit)
        .explain(
            "the median as a share of the peak of the memory bus, the FMA units or the PCIe link; \
             in-cache means that the data fitted in the cache, so the rate is not the memory's",
        )
        .text("check", |line| {
            Some(if line.measurement?.verified { "ok" } else { "WRONG" }.to_owned())
        })
        .number("MHz", |line| Some(format!("{:.0}", line.conditions()?.clock_mhz?)))
        .keep_if(is_sampled)
        .number("W", |line| Some(format!("{:.0}", line.conditions()?.power_w?)))
        .keep_if(is_sampled)
        .number("per W", |line| line.measurement?.per_watt().map(rate))
        .keep_if(is_sampled)
        .text("throttled", |line| line.throttled())
        .keep_if(is_sampled)
        .text("method", |line| with_methods.then_some(line.measurement?.method.clone()))
        .number("baseline", |line| Some(rate(line.row.baseline?.median)))
        .number("change", |line| Some(format!("{:+.1}%", 100.0 * line.row.baseline?.change)))
        .text("outcome", |line| Some(line.row.baseline?.outcome.to_string()))
        .highlight(|line| line.row.median.is_none() || is_regression(line.row))
        .build()
        .without_empty_columns()
}

impl ResultLine<'_> {
    fn conditions(&self) -> Option<&Conditions> {
        self.measurement?.conditions.as_ref()
    }

    fn device(&self) -> Option<String> {
        match self.measurement {
            Some(measurement) => Some(measurement.device.to_string()),
            None => self.row.key.device.clone(),
        }
    }

    /// Writes the median, or why there is none unless the column "check" shows that.
    fn median(&self) -> Option<String> {
        match self.row.median {
            Some(median) => Some(rate(median)),
            None if self.measurement.is_some() => None,
            None if self.row.key.benchmark.is_some() => Some("WRONG".to_owned()),
            None => Some("failed".to_owned()),
        }
    }

    fn throttled(&self) -> String {
        let is_known = self.conditions().is_some_and(|during| !during.throttled.is_empty());
        if is_known && self.row.throttled.is_empty() {
            "no".to_owned()
        } else {
            self.row.throttled.join(", ")
        }
    }
}

/// Says what a median is taken over, such as "20 passes", "5 repeats" or "1 of 5 repeats".
fn sample_size(row: &Row) -> String {
    let lacks_repeats = row.repeats > 1 && row.repeats_with_value < row.repeats;
    let mut parts = Vec::new();
    if row.values.len() > 1 && !(lacks_repeats && row.basis == Basis::Repeats) {
        parts.push(format!("{} {}", row.values.len(), row.basis));
    }
    if lacks_repeats {
        parts.push(format!("{} of {} repeats", row.repeats_with_value, row.repeats));
    }
    parts.join(", ")
}

fn worst_rank(row: &Row) -> Option<String> {
    if row.basis != Basis::Ranks {
        return None;
    }
    let best_first =
        |a: &f64, b: &f64| row.better.map_or(a.total_cmp(b), |it| it.best_first(*a, *b));
    row.values.iter().copied().max_by(best_first).map(rate)
}

fn confidence_interval(row: &Row) -> Option<String> {
    if row.basis != Basis::Repeats {
        return None;
    }
    let Interval { low, high, confidence } = row.interval?;
    Some(format!(
        "{} to {} ({}% confidence)",
        rate(low),
        rate(high),
        confidence_percent(confidence)
    ))
}

/// Rounds down, which never claims more confidence than there is.
pub(crate) fn confidence_percent(confidence: f64) -> f64 {
    (100.0 * confidence + 1e-9).floor()
}

/// Writes the share of the hardware's limit. A cache's rate has no share of the memory's limit.
fn limit(row: &Row) -> Option<String> {
    if row.in_cache { Some(IN_CACHE.to_owned()) } else { row.share_of_limit.map(percent) }
}

fn is_regression(row: &Row) -> bool {
    row.baseline.is_some_and(|comparison| comparison.outcome == ComparisonOutcome::Regression)
}

pub(crate) fn code_label(code_version: u32) -> String {
    format!("version {code_version}")
}

fn parameter_names<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<&'a str> {
    rows.flat_map(|row| &row.params.0).map(|(name, _)| name.as_str()).unique().collect()
}

type CsvCell = fn(&Row) -> Option<String>;

/// The CSV's columns after the parameters. Scripts rely on them: add at the end, and remove none.
const CSV_COLUMNS: [(&str, CsvCell); 27] = [
    ("device", |row| row.key.device.clone()),
    ("benchmark", |row| row.key.benchmark.clone()),
    ("metric", |row| Some(row.key.metric.clone())),
    ("size", |row| row.size.clone()),
    ("median", |row| Some(row.median?.to_string())),
    ("unit", |row| Some(row.key.unit.clone())),
    ("count", |row| Some(row.values.len().to_string())),
    ("basis", |row| Some(row.basis.to_string())),
    ("spread", |row| Some(row.spread?.to_string())),
    ("low", |row| Some(row.interval?.low.to_string())),
    ("high", |row| Some(row.interval?.high.to_string())),
    ("confidence", |row| Some(row.interval?.confidence.to_string())),
    ("share_of_limit", |row| Some(row.share_of_limit?.to_string())),
    ("baseline", |row| Some(row.baseline?.median.to_string())),
    ("change", |row| Some(row.baseline?.change.to_string())),
    ("outcome", |row| Some(row.baseline?.outcome.to_string())),
    ("run", |row| Some(row.run.clone())),
    ("repeats", |row| Some(row.repeats.to_string())),
    ("repeats_with_value", |row| Some(row.repeats_with_value.to_string())),
    ("code_version", |row| Some(row.code_version?.to_string())),
    ("cache", |row| row.in_cache.then(|| IN_CACHE.to_owned())),
    ("throttled", |row| Some(row.throttled.join(", "))),
    ("mean", |row| Some(row.pooled.mean?.to_string())),
    ("stdev", |row| Some(row.pooled.stdev?.to_string())),
    ("mean_of", |row| Some(row.pooled.mean_of.to_string())),
    ("speedup", |row| Some(row.speedup?.to_string())),
    ("efficiency", |row| Some(row.efficiency?.to_string())),
];

/// Writes the results for a spreadsheet, with every digit, and with secrets masked. Runs that have
/// only checked nodes get the columns of checks.
pub fn results_csv(analysis: &Analysis, delimiter: u8) -> csv::Result<String> {
    if let Some(acceptance) = &analysis.acceptance
        && analysis.rows.is_empty()
    {
        return checks_csv(analysis, acceptance, delimiter);
    }
    let mut table = Table::of(analysis.masked_rows());
    for name in parameter_names(analysis.rows.iter()) {
        let is_taken = CSV_COLUMNS.iter().any(|&(heading, _)| heading == name);
        let heading = if is_taken { format!("param_{name}") } else { name.to_owned() };
        table = table.text(&heading, |row| row.params.get(name).map(str::to_owned));
    }
    for (heading, cell) in CSV_COLUMNS {
        table = table.text(heading, cell);
    }
    table.build().to_csv(delimiter)
}
