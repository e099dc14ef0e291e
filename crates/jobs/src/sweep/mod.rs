//! The values of each task's parameters.
//!
//! Tasks are numbered like nested loops: over repeats, then random samples, then cases, then each
//! axis in the order of the file. So every combination has one result before any has two.

mod decimals;
mod launch;
mod notation;
mod random;

use std::collections::BTreeSet;
use std::fmt::Display;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::launch::{Binding, SweptLaunch};
pub use self::notation::Notation;
pub(crate) use self::notation::Source;
pub(crate) use self::random::Distribution;
use crate::cases::Cases;
use crate::value::Values;
use crate::{Text, Value};

pub const MAX_TASKS: u32 = 1_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sweep {
    pub repeats: u32,
    pub cases: Cases,
    /// The values that were drawn at random, with a row for each sample.
    #[serde(default, skip_serializing_if = "Cases::is_empty")]
    pub samples: Cases,
    pub axes: IndexMap<String, Axis>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Axis {
    List(Values),
    Ranges(Vec<Range>),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Range {
    first: u64,
    last: u64,
    step: u64,
    /// The width to which numbers are padded with zeros, as in "001-120".
    digits: usize,
}

pub(crate) fn too_many_tasks(count: impl Display) -> String {
    format!(
        "this makes {count} tasks, but a job can have at most {MAX_TASKS}. Split the job, or let \
         each task do more."
    )
}

impl Sweep {
    fn combinations(&self) -> u64 {
        let rows = self.cases.len().max(1) as u64 * self.samples.len().max(1) as u64;
        self.axes.values().map(Axis::len).fold(rows, u64::saturating_mul)
    }

    pub(crate) fn len(&self) -> u64 {
        self.combinations().saturating_mul(self.repeats.into())
    }

    /// Returns the repeat and the values of one task.
    pub(crate) fn at(&self, index: u32) -> (u32, Vec<(&str, Value)>) {
        let mut rest = u64::from(index);
        let mut values = Vec::new();
        let mut digit = |base: u64| {
            let digit = rest % base;
            rest /= base;
            digit
        };
        for (name, axis) in self.axes.iter().rev() {
            values.push((name.as_str(), axis.at(digit(axis.len()))));
        }
        for rows in [&self.cases, &self.samples] {
            values.extend(rows.row(digit(rows.len().max(1) as u64) as usize).rev());
        }
        values.reverse();
        (rest as u32, values)
    }

    /// Returns the names of the parameters that any task has.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.samples.names().chain(self.cases.names()).chain(self.axes.keys().map(String::as_str))
    }

    pub(crate) fn is_in_every_task(&self, name: &str) -> bool {
        self.axes.contains_key(name)
            || self.samples.is_in_any_row(name)
            || self.cases.is_in_every_row(name)
    }

    pub(crate) fn is_in_any_task(&self, name: &str) -> bool {
        self.is_in_every_task(name) || self.cases.is_in_any_row(name)
    }

    /// Returns every value with its parameter's name.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, Value)> {
        let of_axes = self
            .axes
            .iter()
            .flat_map(|(name, axis)| axis.values().map(move |value| (name.as_str(), value)));
        of_axes.chain(self.cases.cells()).chain(self.samples.cells())
    }

    /// Returns the byte offset and the name of each placeholder in `text`, dotted ones included.
    pub(crate) fn placeholders_in<'t>(
        &self,
        text: &'t Text,
    ) -> impl Iterator<Item = (usize, &'t str)> {
        text.placeholders_among(|name| self.is_in_any_task(name))
    }

    /// Returns the parameters whose values are options such as `--amp`, or else empty. Only for those
    /// is it safe to leave an empty argument out: after `--suffix`, that would shift the others.
    pub(crate) fn on_off_flags(&self) -> BTreeSet<String> {
        let mut has_only_options = IndexMap::new();
        for (name, value) in self.cases.cells().chain(self.samples.cells()) {
            if !value.is_empty() {
                *has_only_options.entry(name).or_insert(true) &= value.is_option();
            }
        }
        for (name, axis) in &self.axes {
            // This ends at the first number, so a long range costs nothing.
            let mut filled = axis.values().filter(|value| !value.is_empty()).peekable();
            has_only_options
                .insert(name, filled.peek().is_some() && filled.all(|it| it.is_option()));
        }
        let flags = has_only_options.into_iter().filter(|&(_, is_flag)| is_flag);
        flags.map(|(name, _)| name.to_owned()).collect()
    }
}

impl Axis {
    /// Parses ranges as `sbatch --array` takes them: "1-16:4" is 1, 5, 9 and 13.
    pub(crate) fn parse_ranges(text: &str) -> Result<Self, String> {
        if let Some((ranges, limit)) = text.split_once('%') {
            return Err(format!(
                "a range cannot have Slurm's limit %{limit}. Write \"{ranges}\" here, and at-once \
                 = {limit} at the top of the file."
            ));
        }
        match text.split(',').map(Range::parse).collect() {
            Some(ranges) => Ok(Self::Ranges(ranges)),
            None => Err(format!(
                "{text:?} is not an ascending range such as \"1-16:4\". For a single value, write \
                 [{text:?}]."
            )),
        }
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::List(values) => values.len() as u64,
            Self::Ranges(ranges) => ranges.iter().map(Range::len).fold(0, u64::saturating_add),
        }
    }

    fn values(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|position| self.at(position))
    }

    pub(crate) fn at(&self, mut position: u64) -> Value {
        let ranges = match self {
            Self::List(values) => return values.at(position as usize),
            Self::Ranges(ranges) => ranges,
        };
        for range @ &Range { first, step, digits, .. } in ranges {
            if position < range.len() {
                let number = format!("{:0digits$}", first + position * step);
                return if digits > 0 { Value::Text(number) } else { Value::Literal(number) };
            }
            position -= range.len();
        }
        unreachable!("the position is below the length")
    }
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (ends, step) = text.split_once(':').unwrap_or((text, "1"));
        // "1:16" is some languages' range, and must not pass for the one value 1.
        let (first, last) = ends.split_once('-').or((ends == text).then_some((ends, ends)))?;
        let first = first.trim();
        let number = |text: &str| text.trim().parse().ok();
        let digits = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
        let range =
            Self { first: number(first)?, last: number(last)?, step: number(step)?, digits };
        (range.first <= range.last && range.step > 0).then_some(range)
    }

    fn len(&self) -> u64 {
        ((self.last - self.first) / self.step).saturating_add(1)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn values(text: &str) -> Result<String, String> {
        Axis::parse_ranges(text).map(|axis| (0..axis.len()).map(|at| axis.at(at)).join(" "))
    }

    #[test]
    fn ranges_mean_what_they_mean_to_slurm() {
        assert_eq!(values("1-16:4").unwrap(), "1 5 9 13");
        assert_eq!(values("0-12:4, 20,30-31").unwrap(), "0 4 8 12 20 30 31");
        assert_eq!(values("08-10").unwrap(), "08 09 10");
    }

    #[test]
    fn what_only_looks_like_a_range_is_refused() {
        assert!(values("0-12%4").unwrap_err().contains("at-once = 4"));
        for text in ["", "5-1", "1-4:0", "1:16", "1..4", "0.1-0.5", "adam", "1,"] {
            assert!(values(text).is_err(), "{text}");
        }
    }
}
