//! The table of the parts' rates against their own in the baseline.

use rankwise_analysis::format::rate;
use rankwise_analysis::{CheckBaseline, ComparisonOutcome};

use super::MAX_ROWS_IN_FULL;
use crate::table::Table;

/// Makes the table. A long one leaves out the rates that have stayed within the noise.
pub(crate) fn changes_table(baseline: &CheckBaseline) -> Table {
    let shows_all = baseline.changes.len() <= MAX_ROWS_IN_FULL;
    let changes = baseline.changes.iter();
    Table::of(changes.filter(|it| shows_all || it.outcome != ComparisonOutcome::WithinNoise))
        .text("node", |it| it.host.clone())
        .text("part", |it| it.part.clone())
        .text("metric", |it| it.metric.to_string())
        .number("value", |it| rate(it.value))
        .text("unit", |it| it.metric.unit().to_string())
        .number("baseline", |it| rate(it.baseline))
        .number("change", |it| format!("{:+.1}%", 100.0 * it.change))
        .text("outcome", |it| it.outcome.to_string())
        .highlight(|it| it.outcome == ComparisonOutcome::Regression)
        .build()
}
