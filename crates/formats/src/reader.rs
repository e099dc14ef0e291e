//! The interface of a format's reader, and what all readers share.

use crate::item::Item;

/// Reads one format line by line, and ignores the lines of other formats.
///
/// An error means that a line is in this format, but damaged. Its text continues "line 7 ...".
pub(crate) trait Reader {
    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String>;

    /// Reads a last line that has no newline, and so may have been cut off.
    fn read_unterminated(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.read(line, emit)
    }

    /// Emits the items that the reader has held back.
    fn finish(&mut self, _emit: &mut dyn FnMut(Item)) {}

    /// Returns the format's name, once the reader has seen its header.
    fn detected_format(&self) -> Option<&'static str> {
        None
    }
}

pub(crate) fn number(cell: &str) -> Result<f64, String> {
    let number = cell.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| unexpected(cell, "a number"))
}

/// Describes a line that has `found` in place of something else.
pub(crate) fn unexpected(found: &str, expected: &str) -> String {
    format!("has {found:?} where {expected} should be")
}

/// Describes a row with too few or too many values.
pub(crate) fn wrong_width(values: usize, columns: usize) -> String {
    let values = rankwise_model::counted(values, "value");
    let columns = rankwise_model::counted(columns, "column");
    format!("has {values}, but the header has {columns}")
}
