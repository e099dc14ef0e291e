//! The values of `--sweep`. Many users know Hydra's syntax, so each of its forms either means what
//! it means there or is refused.

use itertools::Itertools;
use rankwise_jobs::keys::{Either, Scalar};
use rankwise_jobs::{MAX_TASKS, Value};

/// Hydra's functions other than `range` and `choice`.
const UNSUPPORTED_FUNCTIONS: [&str; 9] =
    ["interval", "glob", "sort", "shuffle", "tag", "int", "float", "str", "bool"];
const BRACKETS: [(char, char); 3] = [('[', ']'), ('(', ')'), ('{', '}')];
const QUOTES: [char; 2] = ['\'', '"'];

#[derive(Debug, Clone)]
pub(super) struct SweepFlag {
    pub name: String,
    values: Values,
}

#[derive(Debug, Clone)]
enum Values {
    /// Ranges in Slurm's syntax, which the resolver reads as it does in a job file.
    Ranges(String),
    List(Vec<Value>),
}

impl SweepFlag {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (name, written) =
            text.split_once('=').ok_or("write a name and its values, as in lr=0.1,0.01.")?;
        let values =
            if let Some(list) = written.strip_suffix(',').filter(|list| !list.ends_with('\\')) {
                // A trailing comma makes a list of what looks like a range, such as a date.
                Values::List(values_of(&split(list)?)?)
            } else if is_slurm_ranges(written) {
                Values::Ranges(written.to_owned())
            } else {
                let items = split(written)?;
                // A time limit has colons, and may have a dash.
                if name != "time" {
                    refuse_other_ranges(&items, text)?;
                }
                Values::List(values_of(&items)?)
            };
        Ok(Self { name: name.to_owned(), values })
    }

    /// Returns the values as a job file would have them.
    pub(super) fn axis(&self) -> Either<Scalar, Vec<Scalar>> {
        match &self.values {
            Values::Ranges(text) => Either::Short(Scalar::Value(Value::Text(text.clone()))),
            Values::List(values) => {
                Either::Long(values.iter().cloned().map(Scalar::Value).collect())
            }
        }
    }
}

fn is_slurm_ranges(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.contains('-')
        && text.chars().all(|c| c.is_ascii_digit() || "-:,%".contains(c))
}

/// Splits at the commas that are outside brackets and quotes, and have no backslash before them.
fn split(text: &str) -> Result<Vec<&str>, String> {
    let mut items = Vec::new();
    let mut start = 0;
    // The brackets and the quote that are still to be closed.
    let mut awaited = Vec::new();
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        // An apostrophe inside a word opens no quote.
        let starts_word = || !text[..at].ends_with(char::is_alphanumeric);
        if character == '\\' {
            characters.next();
        } else if awaited.last() == Some(&character) {
            awaited.pop();
        } else if awaited.last().is_some_and(|last| QUOTES.contains(last)) {
            continue;
        } else if QUOTES.contains(&character) && starts_word() {
            awaited.push(character);
        } else if let Some((_, close)) = BRACKETS.iter().find(|(open, _)| *open == character) {
            awaited.push(*close);
        } else if character == ',' && awaited.is_empty() {
            items.push(&text[start..at]);
            start = at + 1;
        }
    }
    if let Some(missing) = awaited.last() {
        return Err(format!("a closing {missing} is missing. Add it, or put the value in quotes."));
    }
    items.push(&text[start..]);
    Ok(items.into_iter().map(str::trim).collect())
}

fn values_of(items: &[&str]) -> Result<Vec<Value>, String> {
    let mut values = Vec::new();
    for item in items {
        let call = item.strip_suffix(')').and_then(|call| call.split_once('('));
        match call.map(|(function, arguments)| (function.trim(), arguments)) {
            Some(("range", arguments)) => values.extend(range(&split(arguments)?)?),
            Some(("choice", arguments)) => {
                values.extend(
                    split(arguments)?.into_iter().map(value).collect::<Result<Vec<_>, _>>()?,
                );
            }
            _ => values.push(value(item)?),
        }
        if values.len() > MAX_TASKS as usize {
            return Err(format!("a job can have at most {MAX_TASKS} tasks. Use fewer values."));
        }
    }
    Ok(values)
}

fn value(item: &str) -> Result<Value, String> {
    for quote in QUOTES {
        if let Some(text) = item.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return Ok(Value::Text(text.replace(&format!("\\{quote}"), &quote.to_string())));
        }
    }
    if let Some((function, _)) = item.split_once('(')
        && (UNSUPPORTED_FUNCTIONS.contains(&function) || ["range", "choice"].contains(&function))
    {
        return Err(format!(
            "Hydra's {function}() is not supported here. Write the values as a list such as \
             1,2,4, or quote the text to pass it to the program."
        ));
    }
    Ok(Value::guess(&item.replace("\\,", ",")))
}

/// Returns the values of `range()`, which end before `stop` as in Python. A range that is too long
/// for a job is cut just past that limit.
fn range(arguments: &[&str]) -> Result<Vec<Value>, String> {
    let numbers: Vec<i64> =
        arguments.iter().map(|word| word.parse()).try_collect().unwrap_or_default();
    let (start, stop, step) = match numbers[..] {
        [stop] => (0, stop, 1),
        [start, stop] => (start, stop, 1),
        [start, stop, step] if step != 0 => (start, stop, step),
        _ => {
            return Err("range() takes whole numbers, as in range(0,4) or range(0,10,2). Write \
                        other values as a list such as 0.1,0.2,0.3."
                .to_owned());
        }
    };
    let values = std::iter::successors(Some(start), |number| number.checked_add(step))
        .take_while(|&number| if step > 0 { number < stop } else { number > stop })
        .take(MAX_TASKS as usize + 1)
        .map(|number| Value::Literal(number.to_string()))
        .collect_vec();
    if values.is_empty() {
        return Err(format!(
            "range({}) has no values, since it ends before {stop}.",
            arguments.join(",")
        ));
    }
    Ok(values)
}

/// Refuses `0.1-0.5:0.1`, `1..4` and `1:10:2`, which would each become a single task.
fn refuse_other_ranges(items: &[&str], flag: &str) -> Result<(), String> {
    let is_number = |word: &str| word.parse::<f64>().is_ok_and(f64::is_finite);
    let is_span = |word: &str| {
        let mut separators = word.match_indices("..").chain(word.match_indices('-'));
        separators.any(|(at, sign)| is_number(&word[..at]) && is_number(&word[at + sign.len()..]))
    };
    let is_range = |item: &str| match item.split_once(':') {
        None => is_span(item),
        // A list of such items, as in 16:9,4:3, is meant as it stands.
        Some((first, rest)) => {
            rest.split(':').all(is_number)
                && (is_span(first) || is_number(first) && items.len() == 1)
        }
    };
    match items.iter().find(|item| is_range(item)) {
        None => Ok(()),
        Some(item) => Err(format!(
            "{item} is not a range of whole numbers like 1-16:4. Write the values as a list such \
             as 0.1,0.2,0.3. To pass the text itself, add a comma: {flag},"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(flag: &str) -> Result<String, String> {
        Ok(match SweepFlag::parse(flag)?.values {
            Values::Ranges(text) => format!("ranges {text}"),
            Values::List(values) => values.iter().join(" | "),
        })
    }

    #[test]
    fn values_mean_what_they_mean_to_hydra() {
        for (flag, expected) in [
            ("x=[1,2],[3,[4,5]]", "[1,2] | [3,[4,5]]"),
            ("x={a:1,b:']'}, Adam(1,2)", "{a:1,b:']'} | Adam(1,2)"),
            (r#"x='a,b',"(",c\,d,it's,:)"#, "a,b | ( | c,d | it's | :)"),
            ("x=range(0,4)", "0 | 1 | 2 | 3"),
            ("x=range(2),range(3, -2, -2)", "0 | 1 | 3 | 1 | -1"),
            ("x=choice(a,[1,2])", "a | [1,2]"),
        ] {
            assert_eq!(values(flag).as_deref(), Ok(expected), "{flag}");
        }
    }

    #[test]
    fn numbers_ranges_and_times_are_not_mistaken_for_each_other() {
        for (flag, expected) in [
            ("x=1-16:4,20", "ranges 1-16:4,20"),
            ("x=1e-3,-1,-2.5e-1,resnet-50", "1e-3 | -1 | -2.5e-1 | resnet-50"),
            ("x=2024-01,", "2024-01"),
            ("x=0.1-0.5,", "0.1-0.5"),
            ("x=16:9,4:3", "16:9 | 4:3"),
            ("time=1:30:00", "1:30:00"),
        ] {
            assert_eq!(values(flag).as_deref(), Ok(expected), "{flag}");
        }
    }

    #[test]
    fn what_would_silently_mean_something_else_is_refused() {
        for written in ["0.1-0.5:0.1", "1e-4-1e-2", "1..4", "1:10:2", "-5-5", "0.1-0.5,1"] {
            assert!(
                values(&format!("x={written}")).unwrap_err().contains("not a range"),
                "{written}"
            );
        }
        for (written, cause) in [
            ("range(0,1,0.1)", "whole numbers"),
            ("range(0,4,0)", "whole numbers"),
            ("range(4,0)", "no values"),
            ("range(9223372036854775807)", "at most"),
            ("interval(0,1)", "not supported"),
            ("choice(range(2))", "not supported"),
            ("[1,2", "closing ] is missing"),
        ] {
            assert!(values(&format!("x={written}")).unwrap_err().contains(cause), "{written}");
        }
    }
}
