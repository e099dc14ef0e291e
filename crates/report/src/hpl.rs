//! The table that `hpl` prints after HPL's own output.

use rankwise_analysis::format::rate;
use rankwise_model::bench::HplResult;

use crate::table::Table;

pub fn hpl_table(results: &[HplResult]) -> String {
    Table::of(results)
        .text("metric", |result| result.metric().to_owned())
        .text("size", |result| result.size())
        .number("seconds", |result| Some(format!("{:.2}", result.seconds?)))
        .number("GFLOP/s", |result| match result.checked_rate() {
            Some(gflop_per_s) => rate(gflop_per_s),
            None if result.passed.is_some() => "WRONG".to_owned(),
            None => "unchecked".to_owned(),
        })
        .number("residual", |result| result.residual.map(rate))
        .build()
        .without_empty_columns()
        .to_text()
}
