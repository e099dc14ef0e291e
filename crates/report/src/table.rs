//! The look of every table: columns that line up, and nothing that gets in the way of `grep`.

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

/// The columns at the positions in `numeric` are aligned to the right.
pub fn plain_table(rows: impl IntoIterator<Item = Vec<String>>, numeric: &[usize]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numeric.contains(&position) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Users' text, without what a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A table for the terminal or the page.
#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Sheet {
    pub headings: Vec<String>,
    pub numeric: Vec<bool>,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    pub(crate) fn text(&mut self, heading: &str, cells: impl Iterator<Item = Option<String>>) {
        self.column(heading, false, cells.collect());
    }

    pub(crate) fn numbers(&mut self, heading: &str, cells: impl Iterator<Item = Option<String>>) {
        self.column(heading, true, cells.collect());
    }

    /// One that would be empty is left out.
    fn column(&mut self, heading: &str, is_numeric: bool, cells: Vec<Option<String>>) {
        if cells.iter().flatten().any(|cell| !cell.is_empty()) {
            self.headings.push(printable(heading));
            self.numeric.push(is_numeric);
            self.rows.resize(cells.len(), Vec::new());
            for (row, cell) in self.rows.iter_mut().zip(cells) {
                row.push(printable(cell.as_deref().filter(|cell| !cell.is_empty()).unwrap_or("-")));
            }
        }
    }

    pub(crate) fn plain(self) -> String {
        let numeric = self.numeric.iter().positions(|&is| is).collect_vec();
        if self.rows.is_empty() {
            String::new()
        } else {
            plain_table([self.headings].into_iter().chain(self.rows), &numeric)
        }
    }
}
