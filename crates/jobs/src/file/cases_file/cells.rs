//! Reads the value in a cell, in which a spreadsheet may have written a number in its own way.

use std::sync::LazyLock;

use regex::Regex;

use crate::Value;

/// These are `1,5`, `0,001` and `1,00E-03`, but also the GPUs `0,1`.
static WITH_COMMA: LazyLock<Regex> = LazyLock::new(|| regex(r"^-?\d+,\d+([eE][-+]?\d+)?$"));
/// These can be nothing but numbers with a decimal comma.
static DECIMAL_COMMA: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^-?(0,0\d+|\d+,\d+[eE][-+]?\d+)$"));
static GROUPED_DIGITS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^-?[1-9]\d{0,2}([,'’ \u{a0}\u{202f}]\d{3})+([.,]\d+)?$"));
static GROUPED_BY_POINTS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"));
/// Accountants write -0.25 as `(0.25)` or `0.25-`.
static ACCOUNTING_NEGATIVE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(\(\d+([.,]\d+)?\)|\d+([.,]\d+)?-)$"));
const SPREADSHEET_ERRORS: [&str; 7] =
    ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What a comma between digits means in one file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comma {
    DecimalMark,
    Text,
    /// The file has another delimiter, as files have where the comma is the decimal mark.
    Ambiguous,
}

pub(super) fn proves_decimal_comma(cell: &str) -> bool {
    cell.contains(',') && DECIMAL_COMMA.is_match(cell)
}

pub(super) fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || WITH_COMMA.is_match(cell)
}

pub(super) fn value(cell: &str, comma: Comma) -> Result<Value, String> {
    let keep_as_text = || format!("To pass the text as it is, write '{cell}' with single quotes.");
    let between = |quote| cell.strip_prefix(quote)?.strip_suffix(quote);
    if cell.contains('\0') {
        Err("a program cannot be given a NUL character. Remove it.".to_owned())
    } else if let Some(text) = between('\'').or(between('"')) {
        Ok(Value::Text(text.to_owned()))
    } else if SPREADSHEET_ERRORS.contains(&cell) {
        Err(format!("{cell} is a spreadsheet's error, not a value. Correct its formula."))
    } else if comma == Comma::DecimalMark && WITH_COMMA.is_match(cell) {
        Ok(Value::guess(&cell.replace(',', ".")))
    } else if GROUPED_DIGITS.is_match(cell)
        || comma == Comma::DecimalMark && GROUPED_BY_POINTS.is_match(cell)
    {
        Err(format!(
            "{cell} seems to have a thousands separator, which programs do not read. Write numbers \
             like 1000 and 1.5. {}",
            keep_as_text()
        ))
    } else if comma == Comma::Ambiguous && WITH_COMMA.is_match(cell) {
        let number = cell.replace(',', ".");
        Err(format!("{cell} may be one number or two. For one, write {number}. {}", keep_as_text()))
    } else if ACCOUNTING_NEGATIVE.is_match(cell) {
        let number = cell.trim_matches(['(', ')', '-']);
        Err(format!("{cell} may be a negative number. If so, write -{number}. {}", keep_as_text()))
    } else {
        let number = (!cell.is_ascii()).then(|| cell.chars().map(to_ascii).collect::<String>());
        Ok(Value::guess(number.as_deref().filter(|it| is_number(it)).unwrap_or(cell)))
    }
}

/// Replaces the minus sign of typeset documents, and the wide characters of East Asian keyboards.
fn to_ascii(character: char) -> char {
    match character {
        '−' => '-',
        '！'..='～' => char::from((character as u32 - '！' as u32) as u8 + b'!'),
        other => other,
    }
}
