//! Reads a number as programs print it.

/// A word that stands where a number should.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{word}, {problem}")]
pub(super) struct NotANumber {
    /// The word in quotes, or a description of it.
    word: String,
    problem: NumberError,
    /// The word is `nan` or an infinity, which a computation that has diverged prints.
    pub has_diverged: bool,
}

impl NotANumber {
    pub(super) fn in_unreadable_line() -> Self {
        Self {
            word: "a value".to_owned(),
            problem: NumberError::UnreadableLine,
            has_diverged: false,
        }
    }
}

pub(super) fn read_number(word: &str) -> Result<f64, NotANumber> {
    parse_number(word).map_err(|problem| NotANumber {
        word: quoted(word),
        problem,
        has_diverged: without_padding(word).parse().is_ok_and(|value: f64| !value.is_finite()),
    })
}

/// Quotes a word that is nearly a number, such as `nan` or `1.5ms`, and only describes any other.
/// A log can hold secrets, and findings are in files and on pages that others read.
fn quoted(word: &str) -> String {
    const MAX_LETTERS: usize = 3;
    const MAX_CHARACTERS: usize = 40;
    let length = word.chars().count();
    let letters = word.chars().filter(|c| c.is_alphabetic()).count();
    if length <= MAX_CHARACTERS && (letters <= MAX_LETTERS || word.parse::<f64>().is_ok()) {
        format!("{word:?}")
    } else {
        format!("a text of {length} characters")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
enum NumberError {
    #[error("which is not a finite number")]
    NotFinite,
    #[error("in which the comma may be a decimal comma, or separate thousands or values")]
    AmbiguousComma,
    #[error("but its line is not valid JSON; a pattern can read it")]
    UnreadableLine,
}

/// Reads a number as programs print it: before punctuation or a percent sign, with commas between
/// the thousands, or with Fortran's exponent.
fn parse_number(word: &str) -> Result<f64, NumberError> {
    let word = without_padding(word);
    let parsed =
        word.parse::<f64>().or_else(|_| word.replace(['D', 'd'], "e").replace(',', "").parse());
    match parsed {
        Ok(_) if word.contains(',') && !has_thousands_separators(word) => {
            Err(NumberError::AmbiguousComma)
        }
        Ok(value) if value.is_finite() => Ok(value),
        _ => Err(NumberError::NotFinite),
    }
}

fn without_padding(word: &str) -> &str {
    let is_padding = |c: char| c.is_whitespace() || c.is_control() || c == '"' || c == '\'';
    word.trim_start_matches(is_padding)
        .trim_end_matches(|c| is_padding(c) || ",;:.)]}|%".contains(c))
}

/// Returns true for `1,234.5` and `1,234,567`, but not for `1,234`, which is 1.234 in much of the
/// world.
fn has_thousands_separators(number: &str) -> bool {
    let unsigned = number.trim_start_matches(['+', '-']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut groups = whole.split(',');
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.clone().all(|group| group.len() == 3)
        && !fraction.contains(',')
        && (!fraction.is_empty() || groups.count() > 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_programs_print_them() {
        for (printed, value) in [
            ("0.5]", 0.5),
            ("12%", 12.0),
            ("12.5%),", 12.5),
            ("-1,234.5", -1234.5),
            ("1,234,567", 1_234_567.0),
            ("\"0.25\"}", 0.25),
            ("0.5\x08\x08", 0.5),
        ] {
            assert_eq!(parse_number(printed), Ok(value), "{printed}");
        }
        for printed in ["1,234", "0,5", "0,123.5", "1,2.5", "1.234,5", "1234,567.5", "1,2,3"] {
            assert_eq!(parse_number(printed), Err(NumberError::AmbiguousComma), "{printed}");
        }
        for printed in ["nan]", "inf%", "1e999", "12k", "", "1/2"] {
            assert_eq!(parse_number(printed), Err(NumberError::NotFinite), "{printed}");
        }
    }
}
