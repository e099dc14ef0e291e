//! Text in which `$NAME` and `${NAME}` stand for environment variables, and `$$` for a dollar sign.

use std::fmt;

use rankwise_model::env::Env;
use serde::{Deserialize, Serialize};

/// A text whose variables are expanded later than its placeholders, on the node where it is used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expandable(String);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the variable {0} is not set")]
pub struct UnsetVariable(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Literal(&'a str),
    Variable(&'a str),
    /// The start of a form that only a shell knows, such as `${NAME:-default}`.
    ShellSyntax(&'a str),
}

impl<'a> Piece<'a> {
    /// Returns the piece at the start of `text`, and its length there.
    pub(crate) fn first_of(text: &'a str) -> (Self, usize) {
        let Some(rest) = text.strip_prefix('$') else {
            let length = text.find('$').unwrap_or(text.len());
            return (Self::Literal(&text[..length]), length);
        };
        if let Some(braced) = rest.strip_prefix('{') {
            let name = leading_name(braced);
            return if !name.is_empty() && braced[name.len()..].starts_with('}') {
                (Self::Variable(name), name.len() + 3)
            } else {
                (Self::ShellSyntax(&text[..name.len() + 2]), name.len() + 2)
            };
        }
        match leading_name(rest) {
            "" => (Self::Literal("$"), if rest.starts_with('$') { 2 } else { 1 }),
            name => (Self::Variable(name), name.len() + 1),
        }
    }

    /// Spells the piece so that no text that is put after it can change its meaning.
    pub(crate) fn spelling(self) -> Result<String, String> {
        match self {
            Self::Literal(text) => Ok(Expandable::literal(text).0),
            Self::Variable(name) => Ok(format!("${{{name}}}")),
            Self::ShellSyntax(start) => Err(format!(
                "{start}...}} needs a shell, since rankwise expands only $NAME and ${{NAME}}. To \
                 pass a dollar sign to the program, write $$."
            )),
        }
    }
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && leading_name(name) == name
}

fn leading_name(text: &str) -> &str {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return "";
    }
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

impl Expandable {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Returns the text that expands to exactly `text`.
    pub fn literal(text: &str) -> Self {
        Self(text.replace('$', "$$"))
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut rest = self.0.as_str();
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let (piece, length) = Piece::first_of(rest);
            rest = &rest[length..];
            Some(piece)
        })
    }

    /// Returns the names of the variables that the text refers to.
    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.pieces().filter_map(|piece| match piece {
            Piece::Variable(name) => Some(name),
            Piece::Literal(_) | Piece::ShellSyntax(_) => None,
        })
    }

    /// Returns the expanded text if it refers to no variable.
    pub fn as_literal(&self) -> Option<String> {
        self.expand(&Env::default()).ok()
    }

    /// Expands the variables. Their values are neither split into words nor expanded again.
    pub fn expand(&self, env: &Env) -> Result<String, UnsetVariable> {
        let text = |piece| match piece {
            Piece::Literal(text) | Piece::ShellSyntax(text) => Ok(text),
            Piece::Variable(name) => env.get(name).ok_or_else(|| UnsetVariable(name.to_owned())),
        };
        self.pieces().map(text).collect()
    }
}

impl fmt::Display for Expandable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, UnsetVariable> {
        Expandable::new(text).expand(&[("A", "a $B"), ("EMPTY", "")].into_iter().collect())
    }

    #[test]
    fn both_spellings_are_expanded_once() {
        assert_eq!(expanded("$A/${A}x[$EMPTY]").unwrap(), "a $B/a $Bx[]");
    }

    #[test]
    fn a_doubled_or_lone_dollar_sign_stays() {
        assert_eq!(expanded("$$A $1 5$ $é $$$A $").unwrap(), "$A $1 5$ $é $a $B $");
    }

    #[test]
    fn an_unset_variable_is_named() {
        assert_eq!(expanded("$A$Ab"), Err(UnsetVariable("Ab".to_owned())));
    }

    #[test]
    fn a_literal_comes_out_as_it_is() {
        for text in ["$A", "${A}", "$$", "${A:-b}", "$"] {
            assert_eq!(Expandable::literal(text).as_literal().unwrap(), text);
        }
    }
}
