//! Which placeholders a text may use.

use itertools::Itertools;

use super::error::nearest;
use crate::Text;
use crate::sweep::Sweep;
use crate::task::{ATTEMPT_PLACEHOLDERS, RUN_PLACEHOLDERS, TASK_PLACEHOLDERS};

/// The moment at which a text is rendered. Each scope has the placeholders of those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Scope {
    Run,
    Task,
    Attempt,
}

/// A placeholder that would have no value.
pub(super) struct PlaceholderError {
    /// The placeholder's byte offset in the text.
    pub at: usize,
    pub message: String,
}

impl Scope {
    pub(super) fn built_in(self) -> impl Iterator<Item = &'static str> {
        let lists: &'static [&[&str]] =
            &[&RUN_PLACEHOLDERS, &TASK_PLACEHOLDERS, &ATTEMPT_PLACEHOLDERS];
        lists[..=self as usize].iter().copied().flatten().copied()
    }

    fn has(self, name: &str, sweep: &Sweep) -> bool {
        self.built_in().any(|own| own == name) || self >= Self::Task && sweep.is_in_every_task(name)
    }

    pub(super) fn check(self, text: &Text, sweep: &Sweep) -> Result<(), PlaceholderError> {
        let mut used = sweep.placeholders_in(text).unique_by(|&(_, name)| name);
        match used.find(|(_, name)| !self.has(name, sweep)) {
            Some((at, name)) => Err(PlaceholderError { at, message: self.explain(name, sweep) }),
            None => Ok(()),
        }
    }

    fn explain(self, name: &str, sweep: &Sweep) -> String {
        if Self::Attempt.has(name, sweep) {
            let when =
                if self == Self::Run { "once for all tasks" } else { "before the task starts" };
            return format!(
                "{{{name}}} has no value here, because this key is used {when}. Remove the \
                 placeholder."
            );
        }
        if sweep.cases.is_in_any_row(name)
            && let Some(row) = sweep.cases.first_row_without(name)
        {
            return format!("{{{name}}} has no value in {row}. Give {name} a value in every row.");
        }
        let prefix = format!("{name}.");
        if let Some(inner) = sweep.names().find(|own| own.starts_with(&prefix)) {
            return format!(
                "the placeholder {{{name}}} is unknown, since a table makes dotted names such as \
                 {{{inner}}}. For random values, write {name} = \"uniform(0, 1)\" or \
                 \"loguniform(1e-5, 1e-2)\". To keep the braces, write {{{{{name}}}}}."
            );
        }
        let known = || sweep.names().chain(Self::Attempt.built_in().map(|name| name as &str));
        let hint = match nearest(name, known()) {
            Some(near) => format!("Did you mean {{{near}}}?"),
            None => format!("The placeholders are {}.", known().unique().join(", ")),
        };
        format!(
            "the placeholder {{{name}}} is unknown. {hint} To keep the braces, write \
             {{{{{name}}}}}."
        )
    }
}
