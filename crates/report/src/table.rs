//! The one table type, which is written as text and CSV here, and as HTML by the page's template.

use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Table {
    columns: Vec<Column>,
    row_count: usize,
    /// The number of rows that [`Table::truncated`] has removed.
    omitted_rows: usize,
    /// For each row, whether the page shows it in the colour of an error.
    highlights: Vec<bool>,
    /// For each row, whether the page shows it in the colour of a warning.
    cautions: Vec<bool>,
}

#[derive(Debug, Default, Serialize)]
struct Column {
    heading: String,
    /// The unit of all cells, which stands below the heading.
    unit: String,
    /// The text of each cell, which is empty where a row has no value.
    cells: Vec<String>,
    is_numeric: bool,
    /// The page may break the cells into lines.
    is_prose: bool,
    /// The text that the terminal and the page show in an empty cell.
    placeholder: &'static str,
    is_kept_if_empty: bool,
    /// The column's entry in the key below the page's table.
    explanation: Option<String>,
    /// For each row, the length in percent of a bar that the page draws in the cell.
    bars: Vec<Option<f64>>,
}

impl Table {
    /// Starts a table with a row for each item.
    pub(crate) fn of<R>(rows: impl IntoIterator<Item = R>) -> Builder<R> {
        let rows = Vec::from_iter(rows);
        Builder { table: Self { row_count: rows.len(), ..Self::default() }, rows }
    }

    /// Makes a table without headings, whose columns only line the text up.
    pub fn list<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut builder = Self::of(rows);
        for position in 0..N {
            builder = builder.note("", |row| row[position].clone());
        }
        builder.build()
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(crate) fn omitted_rows(&self) -> usize {
        self.omitted_rows
    }

    #[must_use]
    pub(crate) fn without_empty_columns(mut self) -> Self {
        let has_values = |column: &Column| column.cells.iter().any(|cell| !cell.is_empty());
        self.columns.retain(|column| column.is_kept_if_empty || has_values(column));
        self
    }

    #[must_use]
    pub(crate) fn truncated(mut self, max_rows: usize) -> Self {
        self.omitted_rows = self.row_count.saturating_sub(max_rows);
        self.row_count -= self.omitted_rows;
        self.highlights.truncate(max_rows);
        self.cautions.truncate(max_rows);
        for column in &mut self.columns {
            column.cells.truncate(max_rows);
            column.bars.truncate(max_rows);
        }
        self
    }

    /// Writes aligned columns without borders, which suits `grep`. No rows give no text.
    pub fn to_text(&self) -> String {
        if self.row_count == 0 {
            return String::new();
        }
        let mut layout = comfy_table::Table::new();
        layout.load_style(presets::NOTHING);
        if self.columns.iter().any(|column| !column.heading.is_empty()) {
            layout.add_row(self.columns.iter().map(|column| printable(&column.heading)));
        }
        if self.columns.iter().any(|column| !column.unit.is_empty()) {
            layout.add_row(self.columns.iter().map(|column| &column.unit));
        }
        for row in 0..self.row_count {
            layout.add_row(self.columns.iter().map(|column| match column.cells[row].as_str() {
                "" => column.placeholder.to_owned(),
                text => printable(text),
            }));
        }
        for (column, layout) in self.columns.iter().zip(layout.column_iter_mut()) {
            layout.set_padding((0, 2));
            if column.is_numeric {
                layout.set_cell_alignment(CellAlignment::Right);
            }
        }
        layout.trim_fmt() + "\n"
    }

    pub(crate) fn to_csv(&self, delimiter: u8) -> csv::Result<String> {
        let mut writer = CsvWriter::new(delimiter);
        writer.write_row(self.columns.iter().map(|column| column.heading.as_str()))?;
        for row in 0..self.row_count {
            writer.write_row(self.columns.iter().map(|column| column.cells[row].as_str()))?;
        }
        writer.finish()
    }
}

/// Writes CSV row by row, which also suits data that is too long to keep as a [`Table`].
pub(crate) struct CsvWriter(csv::Writer<Vec<u8>>);

impl CsvWriter {
    pub(crate) fn new(delimiter: u8) -> Self {
        Self(csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new()))
    }

    pub(crate) fn write_row<'a>(
        &mut self,
        cells: impl IntoIterator<Item = &'a str>,
    ) -> csv::Result<()> {
        self.0.write_record(cells.into_iter().map(escape_formula))
    }

    pub(crate) fn finish(self) -> csv::Result<String> {
        let bytes = self.0.into_inner().map_err(csv::IntoInnerError::into_error)?;
        Ok(String::from_utf8(bytes).expect("all cells were text"))
    }
}

/// Adds columns to a table. Each is a function from a row to a `String` or an `Option<String>`.
pub(crate) struct Builder<R> {
    rows: Vec<R>,
    table: Table,
}

impl<R> Builder<R> {
    /// Adds a left-aligned column, with a dash where a row has no value.
    pub(crate) fn text<C: Into<Option<String>>>(
        self,
        heading: &str,
        cell: impl Fn(&R) -> C,
    ) -> Self {
        self.note(heading, cell).adjust_last(|column| column.placeholder = "-")
    }

    /// Adds a right-aligned column, with a dash where a row has no value.
    pub(crate) fn number<C: Into<Option<String>>>(
        self,
        heading: &str,
        cell: impl Fn(&R) -> C,
    ) -> Self {
        self.text(heading, cell).adjust_last(|column| column.is_numeric = true)
    }

    /// Adds a column like [`Builder::text`] for phrases, which the page may break into lines.
    pub(crate) fn prose<C: Into<Option<String>>>(
        self,
        heading: &str,
        cell: impl Fn(&R) -> C,
    ) -> Self {
        self.text(heading, cell).adjust_last(|column| column.is_prose = true)
    }

    /// Adds a left-aligned column that stays blank where a row has no value.
    pub(crate) fn note<C: Into<Option<String>>>(
        mut self,
        heading: &str,
        cell: impl Fn(&R) -> C,
    ) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).into().unwrap_or_default()).collect();
        self.table.columns.push(Column { heading: heading.to_owned(), cells, ..Column::default() });
        self
    }

    /// Exempts the last column from [`Table::without_empty_columns`].
    pub(crate) fn keep_if(self, condition: bool) -> Self {
        self.adjust_last(|column| column.is_kept_if_empty = condition)
    }

    /// Names the unit of the last column.
    pub(crate) fn unit(self, unit: impl ToString) -> Self {
        self.adjust_last(|column| column.unit = unit.to_string())
    }

    /// Explains the last column in the page's key.
    pub(crate) fn explain(self, explanation: &str) -> Self {
        self.adjust_last(|column| column.explanation = Some(explanation.to_owned()))
    }

    /// Makes the page draw a bar in the last column, for a fraction from 0 to 1.
    pub(crate) fn bars(self, fraction: impl Fn(&R) -> Option<f64>) -> Self {
        let percent = |row| Some((100.0 * fraction(row)?).min(100.0).round());
        let bars = self.rows.iter().map(percent).collect_vec();
        self.adjust_last(|column| column.bars = bars)
    }

    pub(crate) fn highlight(mut self, is_bad: impl Fn(&R) -> bool) -> Self {
        self.table.highlights = self.rows.iter().map(is_bad).collect();
        self
    }

    pub(crate) fn caution(mut self, is_doubtful: impl Fn(&R) -> bool) -> Self {
        self.table.cautions = self.rows.iter().map(is_doubtful).collect();
        self
    }

    pub(crate) fn build(self) -> Table {
        self.table
    }

    fn adjust_last(mut self, adjust: impl FnOnce(&mut Column)) -> Self {
        adjust(self.table.columns.last_mut().expect("a column was added first"));
        self
    }
}

/// Replaces the control characters in a user's text, so that a terminal does not act on them.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Puts a quote before a cell that a spreadsheet would otherwise run as a formula.
fn escape_formula(cell: &str) -> String {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !cell.parse::<f64>().is_ok_and(f64::is_finite) {
        format!("'{cell}")
    } else {
        cell.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_negative_numbers_stay_numbers() {
        let cells = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-inf", "-0.5", "+1e3", "a=b"];
        assert_eq!(
            cells.map(escape_formula),
            ["'=1+1", "' @SUM(A1)", "'-2+3", "'\tx", "'-inf", "-0.5", "+1e3", "a=b"]
        );
    }

    #[test]
    fn text_and_csv_show_the_same_cells() {
        let table = Table::of([("a\x1bb", Some(10)), ("c,d", None), ("e", Some(3))])
            .text("name", |(name, _)| name.to_string())
            .number("count", |(_, count)| count.map(|count| count.to_string()))
            .text("empty", |_| None)
            .build()
            .without_empty_columns()
            .truncated(2);
        assert_eq!(table.to_text(), "name  count\na b      10\nc,d       -\n");
        assert_eq!(table.to_csv(b',').unwrap(), "name,count\na\x1bb,10\n\"c,d\",\n");
        assert_eq!(table.omitted_rows(), 1);
    }
}
