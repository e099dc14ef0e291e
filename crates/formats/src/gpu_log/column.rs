//! What the columns of a log mean, and how a row's cells become a sample.

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::telemetry::{Quantity, Sample};

use super::time;
use crate::spreadsheet::Notation;
use crate::{Caveat, Item};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Field {
    Date,
    Time,
    DateAndTime,
    /// A GPU's index, or anything else that tells GPUs apart.
    Gpu,
    /// A number, with the factor that converts it to the quantity's unit.
    Number(Quantity, f64),
    /// `Active` or `Not Active`.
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
    /// Of two columns that give the same thing, the one with the lower number is read.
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
            return Err(crate::wrong_width(cells.len(), columns.len()));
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

    /// `None` if the log has no times. `previous` is the time of the GPU's row before this one.
    pub(super) fn time(&self, previous: Timestamp) -> Result<Option<Timestamp>, String> {
        let (date, time) = match (self.cell(Field::DateAndTime), self.cell(Field::Time)) {
            (Some(both), _) => both.split_once([' ', 'T']).unwrap_or(("", both)),
            (None, Some(time)) => (self.cell(Field::Date).unwrap_or_default(), time),
            (None, None) => return Ok(None),
        };
        let time = time::parse(date, time, previous);
        time.map(Some).ok_or_else(|| "has no date or time that can be read".to_owned())
    }

    /// Values that no GPU can have are left out, and handed to `each` as caveats.
    pub(super) fn sample(
        &self,
        notation: Notation,
        each: &mut dyn FnMut(Item),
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
                        each(Item::Caveat(Caveat::ImpossibleValue(what)));
                    }
                }
                // Heat has two flags, and either of them counts.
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

/// Whether a cell says that the GPU gave no value, as `N/A` and `[Not Supported]` do.
pub(super) fn is_missing(cell: &str) -> bool {
    let words = ["", "-", "N/A", "ERR!"];
    cell.starts_with('[') || words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Turns `300.00 W` into `300.00`. A cell without a number stays whole, for the error message.
pub(super) fn without_unit(cell: &str) -> &str {
    let is_unit = |c: char| c.is_alphabetic() || c.is_whitespace() || c == '%';
    match cell.trim_end_matches(is_unit) {
        "" => cell,
        number => number,
    }
}
