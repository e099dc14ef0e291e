//! A number that is taken from what a task printed or wrote.

use std::fmt;
use std::io::{self, BufRead};
use std::str::FromStr;

use rankwise_model::bench::{Better, WeakScaling, median};
use rankwise_model::finding::Finding;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Text, plain_lines};

/// A number to take from each task that succeeds.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    /// A regular expression for a part of one line. Its first group is the number.
    #[schemars(with = "String")]
    pattern: Pattern,
    /// The file to read, relative to {output}. Default: what the command printed.
    #[schemars(with = "Option<String>")]
    pub file: Option<Text>,
    /// The value to take if the pattern matches several times.
    #[serde(default)]
    take: Take,
    /// The direction in which the value is better. A report judges the metric only if this is set.
    #[schemars(with = "Option<String>", extend("enum" = ["lower", "higher"]))]
    pub better: Option<Better>,
    pub unit: Option<String>,
    /// The course of a rate under perfect weak scaling: GFLOP/s is "linear", and timesteps/s is
    /// "flat".
    #[serde(rename = "weak-scaling", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("enum" = ["linear", "flat"]))]
    pub weak_scaling: Option<WeakScaling>,
    /// The keys in a later release's record that this release could not read.
    #[serde(skip)]
    unknown_keys: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Take {
    #[default]
    Last,
    Min,
    Max,
    Median,
}

/// A regular expression that has been checked. It is kept as text, since a compiled one takes a
/// thousand times as much memory.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
struct Pattern(String);

impl Pattern {
    const MAX_BYTES: usize = 4096;

    fn compile(&self) -> Regex {
        Regex::new(&self.0).expect("the pattern was checked when it was read")
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > Self::MAX_BYTES {
            return Err(format!(
                "a pattern can have at most {} bytes. Shorten it.",
                Self::MAX_BYTES
            ));
        }
        let regex = Regex::new(text).map_err(|error| {
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("'{text}' is not a regular expression: {cause}.")
        })?;
        if regex.captures_len() < 2 {
            return Err(format!(
                r"the pattern '{text}' has no group. Put the number in parentheses, as in 'loss=(\S+)'."
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Metric {
    pub fn new(pattern: &str) -> Result<Self, String> {
        Ok(Self {
            pattern: pattern.parse()?,
            file: None,
            take: Take::Last,
            better: None,
            unit: None,
            weak_scaling: None,
            unknown_keys: Vec::new(),
        })
    }

    /// Returns the regular expression as the user wrote it.
    pub fn pattern(&self) -> &str {
        self.pattern.0.as_str()
    }

    pub(crate) fn with_unknown_keys(self, unknown_keys: Vec<String>) -> Self {
        Self { unknown_keys, ..self }
    }

    /// Reads the metric from a log or a file. The inner error says why there is no number. A `nan`
    /// is never passed over for an earlier or smaller value, since the run that printed it went
    /// wrong.
    pub fn take_from(&self, text: impl BufRead) -> io::Result<Result<f64, String>> {
        if !self.unknown_keys.is_empty() {
            let keys = self.unknown_keys.join(", ");
            return Ok(Err(format!("only a later release of rankwise knows its keys ({keys})")));
        }
        let regex = &self.pattern.compile();
        let mut values = Vec::new();
        let mut unreadable = None;
        plain_lines::read(text, |line| {
            // Most lines do not match, and finding that out is faster than looking for groups.
            if !regex.is_match(line.text) || Finding::is_line(line.text) {
                return;
            }
            for found in regex.captures_iter(line.text) {
                let group = found.iter().skip(1).flatten().next();
                let Some(group) = group.filter(|group| line.own.contains(&group.start())) else {
                    continue;
                };
                if self.take == Take::Last {
                    unreadable = None;
                    values.clear();
                }
                let word = String::from_utf8_lossy(group.as_bytes());
                match parse_number(&word) {
                    Ok(value) => self.keep(value, &mut values),
                    Err(why) => unreadable = Some((quoted(&word), why)),
                }
            }
        })?;
        Ok(match (unreadable, median(values)) {
            (Some((word, why)), _) => {
                Err(format!("the pattern '{}' captured {word}, {why}", self.pattern))
            }
            (None, None) => Err(format!("no line matches the pattern '{}'", self.pattern)),
            (None, Some(value)) => Ok(value),
        })
    }

    /// Adds a value to those kept so far. Only a median needs more than one.
    fn keep(&self, value: f64, values: &mut Vec<f64>) {
        match (self.take, values.first_mut()) {
            (Take::Min, Some(least)) => *least = least.min(value),
            (Take::Max, Some(most)) => *most = most.max(value),
            _ => values.push(value),
        }
    }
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
}

/// Reads a number as programs print it: before punctuation or a percent sign, with commas between
/// the thousands, or with Fortran's exponent.
fn parse_number(word: &str) -> Result<f64, NumberError> {
    let is_padding = |c: char| c.is_whitespace() || c.is_control() || c == '"' || c == '\'';
    let word = word
        .trim_start_matches(is_padding)
        .trim_end_matches(|c| is_padding(c) || ",;:.)]}|%".contains(c));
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

    fn taken(take: Take, text: &[u8]) -> Result<f64, String> {
        Metric { take, ..Metric::new(r"loss=(\S+)").unwrap() }.take_from(text).unwrap()
    }

    #[test]
    fn each_way_of_taking_gives_its_number() {
        let text =
            b"\xff loss=4, x\r\nloss=1.0D+01\rloss=-1e0 loss=3.\nwarning[idle-gpu] loss=99\n";
        let all = [Take::Last, Take::Min, Take::Max, Take::Median].map(|take| taken(take, text));
        assert_eq!(all, [Ok(3.0), Ok(-1.0), Ok(10.0), Ok(3.5)]);
    }

    #[test]
    fn a_run_that_diverged_does_not_report_an_earlier_value() {
        for take in [Take::Last, Take::Min] {
            assert!(taken(take, b"loss=0.5\nloss=nan\n").unwrap_err().contains("\"nan\""));
        }
        assert_eq!(taken(Take::Last, b"loss=?\nloss=2\n"), Ok(2.0));
        assert!(taken(Take::Last, b"").unwrap_err().starts_with("no line matches"));
    }

    #[test]
    fn the_reason_for_a_missing_value_quotes_no_text_that_could_be_a_secret() {
        let reason = |log: &[u8]| taken(Take::Last, log).unwrap_err();
        assert!(reason(b"loss=1.5ms").contains("captured \"1.5ms\""));
        assert!(reason(b"loss=-Infinity").contains("captured \"-Infinity\""));
        assert!(
            reason(b"loss=hunter2").contains("captured a text of 7 characters, which is not a")
        );
    }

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

    #[test]
    fn colours_hide_no_value_and_no_finding() {
        let text = b"loss=0.9\n\x1b[1mloss\x1b[0m=0.5\x1b[0m\n\x1b[33mwarning[idle-gpu] loss=9\n";
        assert_eq!(taken(Take::Last, text), Ok(0.5));
    }

    #[test]
    fn no_number_is_cut_in_a_line_of_megabytes() {
        let metric = Metric { take: Take::Min, ..Metric::new(r"loss=(\S+)").unwrap() };
        // A mebibyte ends at each character of the value in turn.
        for padding in (1 << 20) - 12..1 << 20 {
            let text = " ".repeat(padding) + "loss=123456 end";
            let text = io::BufReader::new(text.as_bytes());
            assert_eq!(metric.take_from(text).unwrap(), Ok(123_456.0));
        }
    }
}
