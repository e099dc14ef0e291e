//! The layout of `nvidia-smi dmon`, whose columns differ from driver to driver.

use itertools::Itertools;
use rankwise_model::telemetry::Quantity::*;

use super::column::{Column, Field, is_missing};
use super::layout::Layout;
use crate::dmon::all_columns;

const MIB_IN_MB: f64 = 1.048_576;

/// No node has this many GPUs, so a row with a higher index is a program's own output.
const MAX_GPUS: u32 = 32;

/// dmon prints whole numbers. Only for these GPM metrics, which NVML gives as floating-point
/// numbers, and for unknown columns is a fraction accepted too.
const GPM_HEADINGS: [&str; 6] = ["gract", "smutil", "mmaact", "dram", "pcirx", "pcitx"];

/// The headings besides those that `rankwise watch` writes too.
const MORE_HEADINGS: [(&str, Field); 9] = [
    ("date", Field::Date),
    ("time", Field::Time),
    ("gpu", Field::Gpu),
    ("temp", Field::number(TemperatureC)),
    // These come from --gpm-metrics.
    ("gract", Field::number(BusyPct)),
    ("smutil", Field::number(SmActivePct)),
    ("mmaact", Field::number(TensorActivePct)),
    ("pcirx", Field::Number(PcieRxMbPerS, MIB_IN_MB)),
    ("pcitx", Field::Number(PcieTxMbPerS, MIB_IN_MB)),
];

struct Dmon(Vec<Column>);

pub(super) fn layout(line: &str) -> Option<Box<dyn Layout>> {
    let headings = tokens(line.trim_start().strip_prefix('#')?);
    let known = || {
        let written = all_columns().map(|column| (column.heading, Field::number(column.quantity)));
        written.chain(MORE_HEADINGS)
    };
    let columns = headings.map(|heading| Column::new(heading, known())).collect_vec();
    // pmon's headings look alike, but it has a row for each process.
    let is_dmon = columns.iter().any(|column| column.field == Field::Gpu)
        && columns.iter().any(|column| column.field.is_value())
        && columns.iter().all(|column| column.heading != "pid");
    is_dmon.then(|| Box::new(Dmon(columns)) as _)
}

/// Splits a line at spaces, and at the commas of `dmon --format csv`.
fn tokens(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || c == ',').filter(|token| !token.is_empty())
}

impl Layout for Dmon {
    fn name(&self) -> &'static str {
        "a dmon log"
    }

    fn columns(&self) -> &[Column] {
        &self.0
    }

    /// A job's log has the program's own tables of numbers between dmon's rows. A row differs
    /// from them in how it starts, and in having no fractions.
    fn cells(&self, line: &str) -> Option<Vec<String>> {
        let cells = tokens(line).collect_vec();
        let mut with_columns = self.0.iter().zip(&cells);
        let is_row = cells.first()?.chars().all(|c| c.is_ascii_digit() || c == ':')
            && with_columns.clone().take(2).all(|(column, cell)| can_start_row(column, cell))
            && !with_columns.any(|(column, cell)| has_whole_numbers(column) && is_fraction(cell));
        is_row.then(|| cells.into_iter().map(str::to_owned).collect())
    }
}

fn can_start_row(column: &Column, cell: &str) -> bool {
    match column.field {
        Field::Date => cell.len() >= "YYYYMMDD".len(),
        Field::Time => cell.contains(':'),
        Field::Gpu => cell.parse::<u32>().is_ok_and(|index| index < MAX_GPUS),
        _ => is_missing(cell) || !cell.starts_with(char::is_alphabetic),
    }
}

fn has_whole_numbers(column: &Column) -> bool {
    column.field.is_value() && !GPM_HEADINGS.contains(&column.heading.as_str())
}

fn is_fraction(cell: &str) -> bool {
    cell.contains(['.', 'e', 'E']) && cell.parse::<f64>().is_ok()
}
