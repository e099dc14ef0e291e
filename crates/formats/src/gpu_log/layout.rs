//! The part of a log's format that differs from tool to tool.

use super::column::Column;
use crate::spreadsheet::Notation;

/// One tool's table, as its header describes it.
pub(super) trait Layout {
    fn name(&self) -> &'static str;

    fn columns(&self) -> &[Column];

    /// Returns a cell for each column, or `None` if `line` is other text.
    fn cells(&self, line: &str) -> Option<Vec<String>>;

    fn notation(&self, _cells: &[String]) -> Notation {
        Notation::DecimalPoint
    }
}
