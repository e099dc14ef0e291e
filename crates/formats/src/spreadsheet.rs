//! CSV as a spreadsheet may have saved it: with another delimiter, quotes, or a decimal comma.

use itertools::Itertools;

use crate::reader::{number, unexpected};

/// The character between the cells of a CSV file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Delimiter(u8);

impl Default for Delimiter {
    fn default() -> Self {
        Self(b',')
    }
}

impl Delimiter {
    pub(crate) fn detect(line: &str) -> Self {
        line.bytes().find(|byte| b",;\t".contains(byte)).map(Self).unwrap_or_default()
    }

    pub(crate) fn cells(self, line: &str) -> Vec<String> {
        // Building a CSV parser takes far longer than reading a line, and logs have millions.
        if !line.contains('"') {
            return line.split(char::from(self.0)).map(|cell| cell.trim().to_owned()).collect();
        }
        let mut rows = csv::ReaderBuilder::new()
            .has_headers(false)
            .delimiter(self.0)
            .trim(csv::Trim::All)
            .from_reader(line.as_bytes())
            .into_records();
        rows.next().and_then(Result::ok).iter().flatten().map(str::to_owned).collect()
    }
}

/// The decimal mark of a row's numbers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Notation {
    /// `1,234.5`
    DecimalPoint,
    /// `1.234,5`
    DecimalComma,
    /// The row's cells do not tell, or contradict each other.
    Unknown,
}

impl Notation {
    /// Finds the notation from those `cells` that can be read in only one way.
    pub(crate) fn detect<'a>(delimiter: Delimiter, cells: impl Iterator<Item = &'a str>) -> Self {
        let mut notations = cells.filter_map(|cell| match (parse(cell, '.'), parse(cell, ',')) {
            (Some(_), None) => Some(Self::DecimalPoint),
            (None, Some(_)) => Some(Self::DecimalComma),
            _ => None,
        });
        match notations.all_equal_value() {
            Ok(notation) => notation,
            // The tools themselves write commas between cells, and decimal points.
            Err(None) if delimiter == Delimiter::default() => Self::DecimalPoint,
            Err(_) => Self::Unknown,
        }
    }

    pub(crate) fn number(self, cell: &str) -> Result<f64, String> {
        let number = match (self, parse(cell, '.'), parse(cell, ',')) {
            (Self::Unknown, Some(with_point), Some(with_comma)) if with_point != with_comma => {
                return Err(format!(
                    "has {cell:?}, which could be {with_point} or {with_comma}; save the file with \
                     decimal points, and with commas between the cells"
                ));
            }
            (Self::DecimalComma, _, with_comma) => with_comma,
            (_, with_point, with_comma) => with_point.or(with_comma),
        };
        number.ok_or_else(|| unexpected(cell, "a number"))
    }
}

/// Reads a number whose digits before `decimal_mark` may be in groups of three.
fn parse(cell: &str, decimal_mark: char) -> Option<f64> {
    let is_separator = |c: char| matches!(c, '.' | ',' | '\'' | '’') || c.is_whitespace();
    let (whole, fraction) = cell.split_once(decimal_mark).unwrap_or((cell, ""));
    let groups = whole.split(is_separator).collect_vec();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_leading_group = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if !is_leading_group || rest.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let point = if fraction.is_empty() { "" } else { "." };
    number(&format!("{}{point}{fraction}", groups.concat())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(row: &str) -> Result<Vec<f64>, String> {
        let delimiter = if row.contains(';') { Delimiter(b';') } else { Delimiter::default() };
        let cells = delimiter.cells(row);
        let notation = Notation::detect(delimiter, cells.iter().map(String::as_str));
        cells.iter().map(|cell| notation.number(cell)).collect()
    }

    #[test]
    fn one_plain_cell_settles_how_the_row_is_read() {
        assert_eq!(numbers("33.411;1,5;7,2E+08").unwrap(), [33411.0, 1.5, 7.2e8]);
        assert_eq!(numbers("33.411;0.125;1,234").unwrap(), [33.411, 0.125, 1234.0]);
        assert_eq!(numbers("1.234.567;1,234;1\u{a0}234,5").unwrap(), [1234567.0, 1.234, 1234.5]);
        assert_eq!(numbers("33.411,\"1,234\"").unwrap(), [33.411, 1234.0]);
    }

    #[test]
    fn a_number_that_could_be_either_is_refused() {
        for row in ["33.411;7", "33.411;1,5;1.5"] {
            assert!(numbers(row).unwrap_err().contains("could be 33.411 or 33411"), "{row}");
        }
    }
}
