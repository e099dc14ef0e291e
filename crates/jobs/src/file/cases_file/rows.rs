//! Finds the table in a CSV file: its delimiter, its header and its rows.

use csv::{Position, ReaderBuilder, StringRecord, Trim};

use crate::file::text_file::line_at;

/// Where they divide a file equally well, the last one wins: a comma may be a part of a number.
const DELIMITERS: [u8; 4] = *b"|,;\t";
/// The delimiter and the header are chosen from this many rows at the top.
const ROWS_TO_INSPECT: usize = 50;

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    text: &'a str,
    pub delimiter: u8,
}

pub(super) struct Row<'a> {
    /// The cells, without blanks around them.
    pub cells: StringRecord,
    /// The row as it is written, with its quotes.
    pub text: &'a str,
    pub is_last: bool,
    /// All of the file up to the row.
    before: &'a str,
}

impl<'a> Table<'a> {
    /// Chooses the delimiter that gives the most rows the same number of cells as the header.
    pub(super) fn find(text: &'a str) -> Self {
        let fit = |table: &Self| {
            let mut widths = table.rows().take(ROWS_TO_INSPECT).map(|row| row.cells.len());
            let header = widths.next().filter(|&width| width > 1)?;
            Some(widths.filter(|&width| width == header).count())
        };
        let tables = DELIMITERS.into_iter().map(|delimiter| Self { text, delimiter });
        let best = tables.filter(|table| fit(table).is_some()).max_by_key(fit);
        best.unwrap_or(Self { text, delimiter: b',' })
    }

    /// Returns the header and the rows below it. Titles, which fill one cell, are left out above a
    /// header that fills several.
    pub(super) fn rows(self) -> impl Iterator<Item = Row<'a>> {
        let mut top = self.filled_rows().take(ROWS_TO_INSPECT).enumerate();
        let first_wide = top.find(|(_, row)| row.filled_cells() > 1);
        let header = first_wide.filter(|(_, row)| row.has_only_words());
        self.filled_rows().skip(header.map_or(0, |(position, _)| position))
    }

    /// Returns the rows that are not empty, a comment, Markdown's fence or Excel's note on the delimiter.
    fn filled_rows(self) -> impl Iterator<Item = Row<'a>> {
        let mut reader = ReaderBuilder::new()
            .delimiter(self.delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(self.text.as_bytes());
        let is_filler = |c: char| c.is_whitespace() || c == char::from(self.delimiter);
        let last_filled = self.text.trim_end_matches(is_filler).len();
        let all = std::iter::from_fn(move || {
            let mut cells = StringRecord::new();
            // Text in memory gives no error, since rows may differ in length.
            reader.read_record(&mut cells).ok().filter(|&has_row| has_row)?;
            let start = cells.position().map_or(0, Position::byte) as usize;
            let end = reader.position().byte() as usize;
            let text = self.text[start..end].trim_start_matches('\n');
            let is_last = end >= last_filled;
            Some(Row { cells, text, is_last, before: &self.text[..end - text.len()] })
        });
        all.filter(|row| {
            let is_note =
                row.text.trim_start_matches('"').starts_with("sep=") || row.text.starts_with("```");
            // A quote that is left open takes all later rows with it, and must be reported.
            let is_comment = row.text.starts_with("# ") && !row.has_open_quote();
            // This is how Python writes a row whose only cell is empty.
            let is_empty_value = row.text.trim_end() == "\"\"";
            (row.filled_cells() > 0 || is_empty_value) && !is_note && !is_comment
        })
    }
}

impl Row<'_> {
    /// This reads the file up to the row, so it is meant for messages.
    pub(super) fn line(&self) -> usize {
        line_at(self.before, self.before.len())
    }

    pub(super) fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub(super) fn has_open_quote(&self) -> bool {
        self.text.trim_end().contains('\n') && self.text.matches('"').count() % 2 == 1
    }

    fn has_only_words(&self) -> bool {
        self.cells.iter().all(|cell| cell.parse::<f64>().is_err())
    }
}
