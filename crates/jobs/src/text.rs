//! Text with `{name}` placeholders.
//!
//! Only a plain name in braces is a placeholder, so JSON, C and `${VAR}` pass unchanged. `{{name}}`
//! stands for `{name}` itself. A value that has been put in is never scanned again.
//!
//! `{model.lr}` and `{layers...}` are placeholders only where there is such a parameter, since
//! Python's f-strings and Jinja look alike.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text(String);

/// After a name, this asks for the items of a list.
pub(crate) const SPREAD: &str = "...";

enum Piece<'a> {
    Plain(&'a str),
    Placeholder(&'a str),
}

pub(crate) fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_') && word.chars().all(is_in_name)
}

/// Recognizes `lr`, `model.lr` and `layers.0.width`.
pub(crate) fn is_dotted_name(word: &str) -> bool {
    let mut parts = word.split('.');
    parts.next().is_some_and(is_name)
        && parts.all(|part| !part.is_empty() && part.chars().all(is_in_name))
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// Returns the name if `text` starts with `{name}`. One with dots must be known.
fn braced<'a>(text: &'a str, is_known: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    let inside = text.strip_prefix('{')?;
    let (name, rest) = inside.split_at(inside.find(|c| !is_in_name(c) && c != '.')?);
    (rest.starts_with('}') && (is_name(name) || is_known(name))).then_some(name)
}

/// Returns the piece at the start of `text`, and its length there.
fn first_piece<'a>(text: &'a str, is_known: &dyn Fn(&str) -> bool) -> (Piece<'a>, usize) {
    let braced = |text| braced(text, is_known);
    let plain = |length| (Piece::Plain(&text[..length]), length);
    if text.starts_with("${") {
        plain(2)
    } else if let Some(name) = braced(text) {
        (Piece::Placeholder(name), name.len() + 2)
    } else if let Some(name) = text.strip_prefix('{').and_then(braced)
        && text[name.len() + 3..].starts_with('}')
    {
        (Piece::Plain(&text[1..name.len() + 3]), name.len() + 4)
    } else {
        let mut later = text.char_indices().skip(1);
        plain(later.find(|&(_, c)| c == '{' || c == '$').map_or(text.len(), |(at, _)| at))
    }
}

impl Text {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Returns the text that renders as exactly `plain`.
    pub fn escape(plain: &str) -> String {
        let mut parts = plain.split('{');
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |done, part| match braced(&format!("{{{part}"), &|_| false) {
            Some(name) if !done.ends_with('$') => {
                format!("{done}{{{{{name}}}{}", &part[name.len()..])
            }
            _ => format!("{done}{{{part}"),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns each piece with its byte offset.
    fn pieces(&self, is_known: impl Fn(&str) -> bool) -> impl Iterator<Item = (usize, Piece<'_>)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let rest = Some(&self.0[at..]).filter(|rest| !rest.is_empty())?;
            let (piece, length) = first_piece(rest, &is_known);
            at += length;
            Some((at - length, piece))
        })
    }

    /// Returns the byte offset and the name of each placeholder that has no dots.
    pub(crate) fn placeholders(&self) -> impl Iterator<Item = (usize, &str)> {
        self.placeholders_among(|_| false)
    }

    /// Returns the byte offset and the name of each placeholder.
    pub(crate) fn placeholders_among(
        &self,
        is_parameter: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (usize, &str)> {
        let pieces = self.pieces(move |name| is_parameter(without_spread(name)));
        pieces.filter_map(|(at, piece)| match piece {
            Piece::Placeholder(name) => Some((at, without_spread(name))),
            Piece::Plain(_) => None,
        })
    }

    /// Returns what is between the braces, if the text may be one placeholder and nothing else.
    pub(crate) fn only_placeholder(&self) -> Option<&str> {
        self.0.strip_prefix('{')?.strip_suffix('}')
    }

    /// Fills in the placeholders, or returns `None` if one has no value.
    pub(crate) fn render<'a>(
        &'a self,
        value: impl Fn(&str) -> Option<Cow<'a, str>>,
    ) -> Option<String> {
        let text = |(_, piece)| match piece {
            Piece::Plain(text) => Some(Cow::Borrowed(text)),
            Piece::Placeholder(name) => value(name),
        };
        self.pieces(|name| value(name).is_some()).map(text).collect()
    }
}

pub(crate) fn without_spread(name: &str) -> &str {
    name.strip_suffix(SPREAD).unwrap_or(name)
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(text: &str) -> Option<String> {
        Text::new(text).render(|name| (name == "x").then_some("{x} $(y)".into()))
    }

    #[test]
    fn a_value_goes_inside_a_word_and_is_not_read_again() {
        assert_eq!(rendered("--a={x}é{x}").unwrap(), "--a={x} $(y)é{x} $(y)");
        assert_eq!(rendered("{y}"), None);
    }

    #[test]
    fn other_braces_are_left_alone() {
        for text in
            ["${x}", "$${x}", "${x:-{}}", r#"{"a":{"b":1}}"#, "{ x }", "{}", "{1}", "{x", "$"]
        {
            assert_eq!(rendered(text).unwrap(), text);
        }
    }

    #[test]
    fn a_dotted_name_is_a_placeholder_only_if_there_is_such_a_parameter() {
        let text = Text::new("{a.b} {{a.b}} {args.lr} {{args.lr}} {a.b:.3f} {a.}");
        let rendered = text.render(|name| (name == "a.b").then_some("1".into()));
        assert_eq!(rendered.unwrap(), "1 {a.b} {args.lr} {{args.lr}} {a.b:.3f} {a.}");
        assert_eq!(text.render(|_| None).unwrap(), text.as_str());
    }

    #[test]
    fn a_directorys_name_comes_out_as_it_is() {
        for name in ["/a {x}/b{y}{", "${x}", "{ x }"] {
            assert_eq!(rendered(&Text::escape(name)).unwrap(), name);
        }
    }

    #[test]
    fn doubled_braces_around_a_name_are_single_ones() {
        assert_eq!(rendered("awk {{print}}").unwrap(), "awk {print}");
        assert_eq!(rendered(r#"{"a":{x}}"#).unwrap(), r#"{"a":{x} $(y)}"#);
        assert_eq!(rendered("{{x}, 1}").unwrap(), "{{x} $(y), 1}");
    }
}
