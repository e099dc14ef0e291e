//! Reads Matrix Market's coordinate files.

use itertools::Itertools;

use super::matrix::Stored;
use crate::failure::Result;
use crate::line_reader::LineReader;

/// The memory for an entry while it is sorted on the host, which is more than the device needs.
const BYTES_EACH: u64 = 32;

/// Reads a matrix. Memory grows only with the entries that are really there, up to `available`
/// bytes.
pub(super) fn read(mut lines: LineReader, available: u64) -> Result<Stored> {
    while lines.advance()? && lines.line.trim().is_empty() {}
    let banner = lines.line.to_lowercase();
    let ["%%matrixmarket" | "%matrixmarket", "matrix", layout, field, symmetry] =
        banner.split_whitespace().collect_vec()[..]
    else {
        return Err(lines.error(
            "should be a header such as \"%%MatrixMarket matrix coordinate real general\"",
        ));
    };
    let mirror = match (layout, field, symmetry) {
        ("coordinate", "real" | "double" | "integer" | "pattern", "general") => None,
        ("coordinate", "real" | "double" | "integer" | "pattern", "symmetric" | "hermitian") => {
            Some(1.0)
        }
        ("coordinate", "real" | "double" | "integer", "skew-symmetric") => Some(-1.0),
        _ => {
            return Err(lines.error(format!(
                "declares a {layout} {field} {symmetry} matrix, and only real coordinate matrices are supported"
            )));
        }
    };
    lines.advance_to_data(false)?;
    let mut tokens = lines.line.split_whitespace();
    let mut size = |what| lines.parse::<u64>(tokens.next(), what);
    let rows = size("the number of rows")?;
    let columns = size("the number of columns")?;
    let count = size("the number of entries")?;
    lines.check_counts(
        &[rows, columns, count.saturating_mul(if mirror.is_some() { 2 } else { 1 })],
        BYTES_EACH,
        available,
    )?;
    if count == 0 {
        return Err(lines.error("declares a matrix without entries"));
    }
    if mirror.is_some() && rows != columns {
        return Err(lines.error("declares a symmetric matrix that is not square"));
    }

    let mut entries = Vec::new();
    for done in 0..count {
        if !lines.advance_to_data(false)? {
            return Err(
                lines.error(format!("is missing; the file ends after {done} of {count} entries"))
            );
        }
        let mut tokens = lines.line.split_whitespace();
        let row = lines.index(tokens.next(), "the row", rows)?;
        let column = lines.index(tokens.next(), "the column", columns)?;
        // Fortran writes its exponents with a D.
        let mut value = || {
            lines.parse::<f64>(
                tokens.next().map(|token| token.replace(['d', 'D'], "e")).as_deref(),
                "the value",
            )
        };
        let value = if field == "pattern" { 1.0 } else { value()? };
        if !value.is_finite() {
            return Err(lines.error("has a value that is not finite"));
        }
        if tokens.next().is_some_and(|token| !token.starts_with('%')) {
            return Err(lines.error("has more numbers than one entry takes"));
        }
        entries.push((row, column, value));
        if let Some(sign) = mirror
            && row != column
        {
            entries.push((column, row, sign * value));
        }
    }
    if lines.advance_to_data(false)? {
        return Err(lines.error(format!("has more entries than the header's total of {count}")));
    }
    Ok(Stored::from_entries(rows as usize, columns as usize, entries))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SKEW: &str = "%%MatrixMarket matrix coordinate real skew-symmetric\n% a comment\n\n3 3 2\n3 1 4.0\n2 1 -2D0\n";

    fn read_text(text: &str) -> Result<Stored, String> {
        read(LineReader::new(std::io::Cursor::new(text.to_owned())), 1 << 30)
            .map_err(|failure| failure.to_string())
    }

    #[test]
    fn a_matrix_is_mirrored_ordered_and_scaled_however_it_was_saved() {
        for text in [
            SKEW,
            &format!("\u{feff}{}", SKEW.replace('\n', "\r\n")),
            &SKEW.to_uppercase().replace(' ', "\t"),
        ] {
            let Stored { starts, columns, values, .. } = read_text(text).unwrap();
            assert_eq!(
                (starts, columns, values),
                (vec![0, 2, 3, 4], vec![1, 2, 0, 0], vec![0.5, -1.0, -0.5, 1.0])
            );
        }
    }

    #[test]
    fn damage_is_named_by_its_line() {
        let edits = [
            ("real", "complex"),
            ("3 3 2", "3 3 99999999999"),
            ("3 3 2", "3 3 999999999"),
            ("3 3 2", "3 3 999999"),
            ("3 3 2", "3 3 1"),
            ("3 1 4.0", "4 1 4.0"),
            ("3 1 4.0", "3 0 4.0"),
            ("4.0", "4,0"),
            ("4.0", &"x".repeat(999)),
            ("4.0", "nan"),
            (" 4.0", ""),
        ];
        let messages = edits.map(|(old, new)| {
            let message = read_text(&SKEW.replace(old, new)).map(drop).unwrap_err();
            format!("{old:?} -> {:?}: {message}", format!("{new:.20}"))
        });
        insta::assert_snapshot!(messages.join("\n"));
    }
}
