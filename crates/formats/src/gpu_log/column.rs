//! What the columns of a log mean, and how a row's cells become a sample.

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::telemetry::{Quantity, Sample};

use super::time;
use crate::item::{Caveat, Item};
use crate::reader::wrong_width;
use crate::spreadsheet::Notation;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Field {
    Date,
    Time,
    DateAndTime,
    /// A GPU's index, or anything else that tells GPUs apart.
    Gpu,
    /// A number, with the factor that converts it to the quantity's unit.
    Number(Quantity, f64),
    /// A cell that is `Active` or `Not Active`.
    Flag(Quantity),
    Other,
}

impl Field {
    pub(super) const fn number(quantity: Quantity) -> Self {
        Self::Number(quantity, 1.0)
    }

    pub(super) fn is_value(self) -> bool {
        matches!(self, Self::Number(..) | Self::Flag(_))
    }
}

pub(super) struct Column {
    pub heading: String,
    pub field: Field,
    /// Decides between columns that give the same field: the lower number wins.
    precedence: usize,
}

impl Column {
    /// Looks `heading` up among a tool's `known` headings, which are in the order of precedence.
    pub(super) fn new<'a>(
        heading: &str,
        known: impl IntoIterator<Item = (&'a str, Field)>,
    ) -> Self {
        let found = known.into_iter().find_position(|(name, _)| name.eq_ignore_ascii_case(heading));
        let (precedence, (_, field)) = found.unwrap_or((usize::MAX, ("", Field::Other)));
        Self { heading: heading.to_owned(), field, precedence }
    }
}

/// A row's cells with their columns.
pub(super) struct Row<'a>(Vec<(&'a Column, &'a str)>);

impl<'a> Row<'a> {
    pub(super) fn new(columns: &'a [Column], cells: &'a [String]) -> Result<Self, String> {
        if cells.len() != columns.len() {
            return Err(wrong_width(cells.len(), columns.len()));
        }
        Ok(Self(columns.iter().zip(cells.iter().map(String::as_str)).collect()))
    }

    pub(super) fn without_last_cell(mut self) -> Self {
        self.0.pop();
        self
    }

    pub(super) fn cell(&self, field: Field) -> Option<&'a str> {
        let matching = self.0.iter().filter(|(column, _)| column.field == field);
        matching.min_by_key(|(column, _)| column.precedence).map(|&(_, cell)| cell)
    }

    /// Returns `None` if the log has no times. `previous` is the time of the GPU's previous row.
    pub(super) fn time(&self, previous: Timestamp) -> Result<Option<Timestamp>, String> {
        let (date, time) = match (self.cell(Field::DateAndTime), self.cell(Field::Time)) {
            (Some(both), _) => both.split_once([' ', 'T']).unwrap_or(("", both)),
            (None, Some(time)) => (self.cell(Field::Date).unwrap_or_default(), time),
            (None, None) => return Ok(None),
        };
        let time = time::parse(date, time, previous);
        time.map(Some).ok_or_else(|| "has an invalid date or time".to_owned())
    }

    /// Parses the row's values. Those that no GPU can have are left out, and emitted as caveats.
    pub(super) fn sample(
        &self,
        notation: Notation,
        emit: &mut dyn FnMut(Item),
    ) -> Result<Sample, String> {
        let given = self.0.iter().filter(|(_, cell)| !is_missing(cell));
        let mut sample = Sample::new();
        for &(column, cell) in given.sorted_by_key(|(column, _)| column.precedence) {
            match column.field {
                Field::Number(quantity, factor) => {
                    let value = factor * notation.number(without_unit(cell))?;
                    if quantity.is_possible(value) {
                        sample.entry(quantity).or_insert(value);
                    } else {
                        let what = format!("{} = {cell}", column.heading);
                        emit(Item::Caveat(Caveat::ImpossibleValue(what)));
                    }
                }
                // Thermal slowdown has two flags, and either of them counts.
                Field::Flag(quantity) => {
                    let flag = sample.entry(quantity).or_default();
                    *flag = flag.max(f64::from(cell.eq_ignore_ascii_case("active")));
                }
                _ => {}
            }
        }
        Ok(sample)
    }
}

/// Tells whether a cell means that the GPU gave no value, as `N/A` and `[Not Supported]` do.
pub(super) fn is_missing(cell: &str) -> bool {
    let placeholders = ["", "-", "N/A", "ERR!"];
    cell.starts_with('[') || placeholders.iter().any(|text| cell.eq_ignore_ascii_case(text))
}

/// Turns `300.00 W` into `300.00`. A cell without a number stays whole, for the error message.
pub(super) fn without_unit(cell: &str) -> &str {
    let is_unit = |c: char| c.is_alphabetic() || c.is_whitespace() || c == '%';
    match cell.trim_end_matches(is_unit) {
        "" => cell,
        number => number,
    }
}
