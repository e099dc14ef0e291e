//! The tables of parts. Kinds of part that have different rates get tables of their own, so that
//! none is too wide for a terminal.

use itertools::Itertools;
use rankwise_analysis::format::rate;
use rankwise_analysis::{Acceptance, NodeVerdict, PartVerdict, Verdict};
use rankwise_model::check::{CheckMetric, Part, PartKind};
use strum::VariantArray;

use super::MAX_ROWS_IN_FULL;
use super::reasons::part_reasons;
use crate::table::Table;

type PartRow<'a> = (&'a NodeVerdict, &'a PartVerdict);

/// The kinds of part in each table.
const TABLES: [&[PartKind]; 5] = [
    &[PartKind::Gpu, PartKind::Cpu],
    &[PartKind::Interconnect, PartKind::Network],
    &[PartKind::Storage],
    &[PartKind::Port, PartKind::System],
    &[PartKind::Task],
];

/// Makes the tables of the parts that tell more than their node's row does.
pub(crate) fn part_tables(acceptance: &Acceptance) -> Vec<Table> {
    let rows = |kinds: &'static [PartKind]| {
        acceptance.parts().filter(move |(_, it)| kinds.contains(&it.part.kind))
    };
    let devices = rows(TABLES[0]).count();
    let tables = TABLES.map(|kinds| {
        let shows_rates = rows(kinds).count().max(devices) <= MAX_ROWS_IN_FULL;
        table(
            true,
            rows(kinds).filter(|(_, judged)| {
                let has_rates = !judged.part.ratings.is_empty();
                let is_notable =
                    judged.verdict != Verdict::Pass || !part_reasons(judged).is_empty();
                match judged.part.kind {
                    PartKind::Gpu | PartKind::Cpu => shows_rates || is_notable,
                    PartKind::Task => has_rates && (shows_rates || is_notable),
                    _ => has_rates && shows_rates || is_notable,
                }
            }),
        )
    });
    tables.into_iter().filter(|table| table.row_count() > 0).collect()
}

/// Makes the tables of all parts of one node that were put under load.
pub(crate) fn all_part_tables(node: &NodeVerdict) -> Vec<Table> {
    let loaded = node.parts.iter().filter(|it| !it.part.ratings.is_empty()).collect_vec();
    let tables = TABLES.map(|kinds| {
        table(false, loaded.iter().filter(|it| kinds.contains(&it.part.kind)).map(|&it| (node, it)))
    });
    tables.into_iter().filter(|table| table.row_count() > 0).collect()
}

/// Makes a table of parts. One that `stands_alone` also names each part's node and reasons.
fn table<'a>(stands_alone: bool, rows: impl Iterator<Item = PartRow<'a>>) -> Table {
    let mut table = Table::of(rows)
        .text("node", |(node, _)| stands_alone.then(|| node.host.clone()))
        .text("part", |(_, judged)| judged.part.name.clone())
        .text("verdict", |(_, judged)| judged.verdict.to_string())
        .number("memory tested", |(_, judged)| judged.part.tested_memory.clone());
    for metric in CheckMetric::VARIANTS {
        table = table
            .number(&metric.to_string(), |(_, judged)| {
                Some(rate(judged.part.ratings.get(metric)?.value))
            })
            .unit(metric.unit());
    }
    table
        .number("power/limit", |(_, judged)| burn_power(&judged.part))
        .explain("during the burn test")
        .number("temp", |(_, judged)| {
            Some(format!("{:.0} C", judged.part.during_burn.as_ref()?.temperature_c?))
        })
        .prose("reason", |(_, judged)| stands_alone.then(|| part_reasons(judged)))
        .highlight(|(_, judged)| judged.verdict == Verdict::Fail)
        .caution(|(_, judged)| judged.verdict == Verdict::NotTested)
        .build()
        .without_empty_columns()
}

fn burn_power(part: &Part) -> Option<String> {
    let watts = part.during_burn.as_ref()?.power_w?;
    Some(match part.ras.power_limit_w {
        Some(limit) => format!("{watts:.0}/{limit:.0} W"),
        None => format!("{watts:.0} W"),
    })
}
