//! One option for a scheduler.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directive {
    /// With its dashes.
    pub(crate) name: String,
    pub(crate) value: Option<String>,
}

impl Directive {
    pub(crate) fn new(name: &str, value: impl ToString) -> Self {
        Self { name: name.to_owned(), value: Some(value.to_string()) }
    }

    pub(crate) fn those_with_values<'a>(
        all: impl IntoIterator<Item = (&'a str, Option<String>)>,
    ) -> impl Iterator<Item = Self> {
        all.into_iter().filter_map(|(name, value)| Some(Self::new(name, value?)))
    }

    pub(crate) fn flag(name: &str) -> Self {
        Self { name: name.to_owned(), value: None }
    }

    /// Whether it has Slurm signal the job before its time limit.
    pub(crate) fn asks_for_signal(&self) -> bool {
        self.name.len() >= "--si".len() && "--signal".starts_with(&self.name)
    }

    /// `--name`, `--name=value`, `--name value` or `-N value`. All after the name is the value.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_long = text.starts_with("--");
        let end = if is_long { text.find(['=', ' ']).unwrap_or(text.len()) } else { 2 };
        let is_name =
            |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let parts = text
            .split_at_checked(end)
            .filter(|(name, _)| name.starts_with('-') && *name != "--" && is_name(name));
        let Some((name, rest)) = parts.filter(|_| !text.contains(char::is_control)) else {
            return Err(format!("{text:?} is not one option such as \"--mail-type=FAIL\""));
        };
        let starts_option = |word: &str| word.starts_with(|c: char| c == '-' || c.is_alphabetic());
        if rest.split(" -").skip(1).any(starts_option) {
            return Err(format!(
                "{text:?} looks like several options; give a list with one in each string"
            ));
        }
        let value = rest.strip_prefix('=').unwrap_or(rest.trim_start());
        Ok(if rest.is_empty() { Self::flag(name) } else { Self::new(name, value) })
    }
}
