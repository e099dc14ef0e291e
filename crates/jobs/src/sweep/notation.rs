//! The ways to write a parameter's values as one string, in a job file or after `--sweep`.
//!
//! Many users know Hydra's syntax, so each of its forms either means what it means there or is
//! refused.

use itertools::Itertools;

use super::decimals::{self, Decimal, End};
use super::random::{Distribution, Interval};
use super::{Axis, MAX_TASKS};
use crate::Value;
use crate::value::comma_list::{split, unquoted};

const FUNCTIONS: [&str; 5] = ["range", "choice", "uniform", "loguniform", "int"];
/// Hydra's other functions, and what other tools call ours.
const UNSUPPORTED_FUNCTIONS: [&str; 10] = [
    "interval",
    "glob",
    "sort",
    "shuffle",
    "tag",
    "float",
    "str",
    "bool",
    "randint",
    "log_uniform",
];

/// The values of one parameter.
#[derive(Debug, Clone, PartialEq)]
pub struct Notation(pub(crate) Source);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Source {
    Grid(Axis),
    Random(Distribution),
}

impl Notation {
    /// Parses what follows `NAME=` on the command line, where a list needs no brackets.
    pub fn of_flag(name: &str, written: &str) -> Result<Self, String> {
        if let Some(list) = written.strip_suffix(',').filter(|list| !list.ends_with('\\')) {
            // A trailing comma makes a list of what looks like a range, such as a date. In
            // `amp=--amp,` it is followed by the empty value that turns the flag off.
            let mut values = values_of(&split(list)?, |item| Ok(vec![value(item)?]))?;
            if values.iter().all(Value::is_option) {
                values.push(Value::Text(String::new()));
            }
            return Ok(Self::grid(values));
        }
        if is_slurm_ranges(written) && written.contains('-') {
            return Axis::parse_ranges(written).map(|axis| Self(Source::Grid(axis)));
        }
        let items = split(written)?;
        if let [item] = items[..]
            && let Some(distribution) = distribution(item)?
        {
            return Ok(Self(Source::Random(distribution)));
        }
        let range_or_value = |item: &str| {
            // A time limit has colons, and may have a dash.
            if name == "time" || !looks_like_range(item, items.len() == 1) {
                return Ok(vec![value(item)?]);
            }
            span(item)?.ok_or_else(|| {
                format!(
                    "{item} is not a range like 1-16:4 or 0.1-0.5:0.1. To pass the text itself, \
                     add a comma: {name}={written},"
                )
            })
        };
        values_of(&items, range_or_value).map(Self::grid)
    }

    /// Parses a string in a job file, which holds ranges or a distribution but never a plain value.
    pub(crate) fn of_string(written: &str) -> Result<Self, String> {
        if is_slurm_ranges(&written.replace(' ', "")) {
            return Axis::parse_ranges(written).map(|axis| Self(Source::Grid(axis)));
        }
        if let Some(distribution) = distribution(written.trim())? {
            return Ok(Self(Source::Random(distribution)));
        }
        let items = split(written)?;
        let range_or_number = |item: &str| {
            let value = value(item)?;
            if items.len() > 1 && Decimal::parse(item).is_some() {
                return Ok(vec![value]);
            }
            span(item)?.ok_or_else(|| {
                format!(
                    "{written:?} is neither a range such as \"1-16:4\" or \"0.1-0.5:0.1\", nor a \
                     distribution such as \"uniform(0, 1)\". For a single value, write \
                     [{written:?}]."
                )
            })
        };
        values_of(&items, range_or_number).map(Self::grid)
    }

    fn grid(values: Vec<Value>) -> Self {
        Self(Source::Grid(Axis::List(values.iter().collect())))
    }
}

fn is_slurm_ranges(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || "-:,%".contains(c))
}

/// Splits `f(a, b)` into the function's name and the text of its arguments.
fn call(item: &str) -> Option<(&str, &str)> {
    let (function, arguments) = item.strip_suffix(')')?.split_once('(')?;
    Some((function.trim(), arguments.trim()))
}

/// Returns the values of all items. `of_other` reads those that call no function.
fn values_of(
    items: &[&str],
    of_other: impl Fn(&str) -> Result<Vec<Value>, String>,
) -> Result<Vec<Value>, String> {
    let mut values = Vec::new();
    for item in items {
        values.extend(match call(item) {
            Some(("range", arguments)) => range(arguments)?,
            Some(("choice", arguments)) => choices(arguments)?,
            _ => of_other(item)?,
        });
        if values.len() > MAX_TASKS as usize {
            return Err(format!("a job can have at most {MAX_TASKS} tasks. Use fewer values."));
        }
    }
    Ok(values)
}

fn value(item: &str) -> Result<Value, String> {
    if let Some(text) = unquoted(item) {
        return Ok(Value::Text(text));
    }
    match item.split_once('(') {
        Some((function, _)) if FUNCTIONS.contains(&function) => Err(format!(
            "{function}() is not supported in this place. Give it a key of its own, or quote the \
             text to pass it to the program."
        )),
        Some((function, _)) if UNSUPPORTED_FUNCTIONS.contains(&function) => Err(format!(
            "{function}() is not supported. Write a list of values, range(0,4), choice(a,b), \
             uniform(0,1), loguniform(1e-5,1e-2) or int(uniform(1,8)), or quote the text to pass \
             it to the program."
        )),
        _ => Ok(Value::guess(&item.replace("\\,", ","))),
    }
}

fn choices(arguments: &str) -> Result<Vec<Value>, String> {
    if arguments.is_empty() {
        return Err("choice() has no values. Write them as in choice(adam,sgd).".to_owned());
    }
    split(arguments)?.into_iter().map(value).collect()
}

/// Returns `None` for an item that does not name a distribution.
fn distribution(item: &str) -> Result<Option<Distribution>, String> {
    let (numbers, is_whole) = match call(item) {
        Some(("choice", arguments)) if split(item)?.len() == 1 => {
            return Ok(Some(Distribution::Choice(choices(arguments)?)));
        }
        Some(("int", inner)) => (call(inner), true),
        other => (other, false),
    };
    let Some((function @ ("uniform" | "loguniform"), bounds)) = numbers else { return Ok(None) };
    let bounds = bounds.split(',').map(|bound| bound.trim().parse());
    let Some((Ok(low), Ok(high))) = bounds.collect_tuple() else {
        return Err(format!("{function}() takes two numbers, as in {function}(0.1,0.5)."));
    };
    let interval = Interval { low, high, is_logarithmic: function == "loguniform", is_whole };
    let interval = interval.check().map_err(|why| format!("{item} cannot be drawn: {why}."))?;
    Ok(Some(Distribution::Numbers(interval)))
}

/// Returns the values of `range()`, which end before its bound as in Python.
fn range(arguments: &str) -> Result<Vec<Value>, String> {
    let numbers: Option<Vec<_>> = arguments.split(',').map(Decimal::parse).collect();
    let (first, bound, step) = match numbers.unwrap_or_default()[..] {
        [bound] if bound.is_whole() => (Decimal::ZERO, bound, Decimal::ONE),
        [first, bound] if first.is_whole() && bound.is_whole() => (first, bound, Decimal::ONE),
        [first, bound, step] if !step.is_zero() => (first, bound, step),
        _ => {
            return Err("range() takes whole numbers, or any numbers with a step that is not 0, \
                        as in range(0,4) or range(0,1,0.25)."
                .to_owned());
        }
    };
    let values = decimals::range(first, End::Excluded(bound), step)?;
    if values.is_empty() {
        return Err(format!(
            "range({arguments}) has no values, since it starts at or past its end."
        ));
    }
    Ok(values)
}

/// Splits `1e-4-1e-2` into its two numbers, at the one `separator` that belongs to neither.
fn ends_of(text: &str, separator: &str) -> Option<(Decimal, Decimal)> {
    // A number has at most two minus signs.
    text.match_indices(separator).take(3).find_map(|(at, _)| {
        Some((Decimal::parse(&text[..at])?, Decimal::parse(&text[at + separator.len()..])?))
    })
}

/// Returns the values of `FIRST-LAST:STEP`, or `None` if the item is no such ascending range. Only
/// whole numbers can do without a step.
fn span(item: &str) -> Result<Option<Vec<Value>>, String> {
    // Whole numbers keep their leading zeros.
    if item.starts_with('0')
        && let Ok(axis) = Axis::parse_ranges(item)
        && axis.len() <= MAX_TASKS.into()
    {
        return Ok(Some(axis.values().collect()));
    }
    let (ends, step) = item.split_once(':').map_or((item, None), |(ends, step)| (ends, Some(step)));
    let Some((first, last)) = ends_of(ends, "-") else { return Ok(None) };
    let step = match step {
        Some(step) => Decimal::parse(step).filter(|step| step.is_positive()),
        None => (first.is_whole() && last.is_whole()).then_some(Decimal::ONE),
    };
    let Some(step) = step else { return Ok(None) };
    let values = decimals::range(first, End::Included(last), step)?;
    Ok((!values.is_empty()).then_some(values))
}

/// Recognizes also `1..4` and `1:10:2`, which must not silently become a single task.
fn looks_like_range(item: &str, is_only_item: bool) -> bool {
    let is_number = |word| Decimal::parse(word).is_some();
    let has_ends = |word| ends_of(word, "-").or(ends_of(word, "..")).is_some();
    match item.split_once(':') {
        None => has_ends(item),
        // A list of such items, as in 16:9,4:3, is meant as it stands.
        Some((first, rest)) => {
            rest.split(':').all(is_number) && (has_ends(first) || is_number(first) && is_only_item)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(Notation(source): Notation) -> String {
        match source {
            Source::Grid(axis) => (0..axis.len()).map(|at| axis.at(at)).join(" | "),
            Source::Random(Distribution::Choice(values)) => values.iter().join(" or "),
            Source::Random(Distribution::Numbers(it)) => {
                format!("{} to {}, {} {}", it.low, it.high, it.is_logarithmic, it.is_whole)
            }
        }
    }

    fn of_flag(written: &str) -> Result<String, String> {
        Notation::of_flag("x", written).map(shown)
    }

    #[test]
    fn values_mean_what_they_mean_to_hydra() {
        for (written, expected) in [
            ("[1,2],[3,[4,5]]", "[1,2] | [3,[4,5]]"),
            ("{a:1,b:']'}, Adam(1,2)", "{a:1,b:']'} | Adam(1,2)"),
            (r#"'a,b',"(",c\,d,it's,:)"#, "a,b | ( | c,d | it's | :)"),
            ("choice(a,b),choice(c)", "a | b | c"),
        ] {
            assert_eq!(of_flag(written).as_deref(), Ok(expected), "{written}");
        }
    }

    #[test]
    fn a_job_file_and_a_flag_have_the_same_ranges_and_distributions() {
        for (written, expected) in [
            ("1-16:4,20", "1 | 5 | 9 | 13 | 20"),
            ("0.1-0.5:0.1", "0.1 | 0.2 | 0.3 | 0.4 | 0.5"),
            ("0-1:0.25, 1.50", "0.0 | 0.25 | 0.5 | 0.75 | 1.0 | 1.50"),
            ("1e-4-3.5e-4:1e-4", "0.0001 | 0.0002 | 0.0003"),
            ("-1--0.4:0.5", "-1.0 | -0.5"),
            ("-1-1", "-1 | 0 | 1"),
            ("1e3-2e3:500", "1000 | 1500 | 2000"),
            ("range(2),range(3, -2, -2)", "0 | 1 | 3 | 1 | -1"),
            ("range(0,0.3,0.1)", "0.0 | 0.1 | 0.2"),
            ("choice(a, [1,2])", "a or [1,2]"),
            ("uniform(-1, 1)", "-1 to 1, false false"),
            ("int(loguniform(16,1e3))", "16 to 1000, true true"),
        ] {
            assert_eq!(of_flag(written).as_deref(), Ok(expected), "{written}");
            assert_eq!(Notation::of_string(written).map(shown), of_flag(written));
        }
    }

    #[test]
    fn numbers_ranges_times_and_flags_are_not_mistaken_for_each_other() {
        for (written, expected) in [
            ("1e-3,-1,-2.5e-1,resnet-50", "1e-3 | -1 | -2.5e-1 | resnet-50"),
            ("2024-01,", "2024-01"),
            ("0.1-0.5,", "0.1-0.5"),
            ("16:9,4:3", "16:9 | 4:3"),
            ("--amp,", "--amp | "),
            ("-1,", "-1"),
        ] {
            assert_eq!(of_flag(written).as_deref(), Ok(expected), "{written}");
        }
        assert_eq!(Notation::of_flag("time", "1:30:00").map(shown).unwrap(), "1:30:00");
    }

    #[test]
    fn what_would_silently_mean_something_else_is_refused() {
        for written in ["1e-4-1e-2", "1..4", "1:10:2", "0.1-0.5,1", "0.5-0.1:0.1", "0.1-1:0"] {
            assert!(of_flag(written).unwrap_err().contains("not a range"), "{written}");
            assert!(Notation::of_string(written).is_err(), "{written}");
        }
        for (written, cause) in [
            ("range(0.1,0.5)", "with a step"),
            ("range(0,4,0)", "with a step"),
            ("range(4,0)", "no values"),
            ("range(9223372036854775807)", "at most"),
            ("0-1:1e-30", "at most"),
            ("0-1:1e-300", "38 digits"),
            ("interval(0,1)", "uniform(0,1)"),
            ("choice(range(2))", "not supported"),
            ("uniform(0,1),2", "not supported"),
            ("uniform(0)", "two numbers"),
            ("uniform(0,nan)", "finite"),
            ("loguniform(-5,-2)", "not their logarithms"),
            ("int(uniform(0,0.5))", "whole numbers"),
            ("[1,2", "closing ] is missing"),
        ] {
            assert!(of_flag(written).unwrap_err().contains(cause), "{written}");
        }
    }
}
