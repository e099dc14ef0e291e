//! Finds a metric's values with a regular expression.

use std::fmt;
use std::str::FromStr;

use regex::bytes::{Captures, Match, Regex};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::number::read_number;
use super::observation::{Observation, STEP_NAMES};
use crate::plain_lines::Line;

/// A group with this name holds the value. Another named group then counts the steps.
const VALUE_GROUP: &str = "value";

/// A regular expression that has been checked. It is kept as text, since a compiled one takes a
/// thousand times as much memory.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub(super) struct Pattern(String);

impl Pattern {
    const MAX_BYTES: usize = 4096;

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn compile(&self) -> Matcher {
        let regex = Regex::new(&self.0).expect("the pattern was checked when it was read");
        let names = || regex.capture_names().flatten();
        let names_value = names().any(|name| name == VALUE_GROUP);
        let step_group =
            names().find(|&name| names_value && name != VALUE_GROUP).map(str::to_owned);
        Matcher { regex, names_value, step_group }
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

#[derive(Clone)]
pub(super) struct Matcher {
    regex: Regex,
    names_value: bool,
    step_group: Option<String>,
}

impl Matcher {
    /// Returns the name of the group that is taken for the value, if that name is one of a step count.
    pub(super) fn step_taken_as_value(&self) -> Option<&'static str> {
        let first = self.regex.capture_names().nth(1)??;
        let has_other_group = self.regex.captures_len() > 2;
        STEP_NAMES.into_iter().find(|&name| name == first && has_other_group && !self.names_value)
    }

    pub(super) fn observe(&self, line: &Line, mut each: impl FnMut(Observation)) {
        // Most lines do not match, and finding that out is faster than looking for groups.
        if !self.regex.is_match(line.text) {
            return;
        }
        let number = |group: Match| read_number(&String::from_utf8_lossy(group.as_bytes()));
        for groups in self.regex.captures_iter(line.text) {
            if let Some(group) = self.value_group(&groups)
                && line.own.contains(&group.start())
            {
                let name = self.step_group.as_deref();
                let step = name.and_then(|name| Some((name, number(groups.name(name)?).ok()?)));
                each(Observation { value: number(group), step });
            }
        }
    }

    fn value_group<'a>(&self, groups: &Captures<'a>) -> Option<Match<'a>> {
        if self.names_value {
            groups.name(VALUE_GROUP)
        } else {
            groups.iter().skip(1).flatten().next()
        }
    }
}
