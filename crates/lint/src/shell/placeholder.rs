//! Blanks such as `<project id>`, which a template leaves for its user to fill in.

use std::ops::Range;

/// No placeholder is longer than this, which keeps the search linear.
const MAX_LENGTH: usize = 80;

/// Returns the placeholders in `text`, including their angle brackets.
pub(crate) fn placeholders(text: &str) -> impl Iterator<Item = Range<usize>> + '_ {
    let bytes = text.as_bytes();
    text.match_indices('<').filter_map(move |(start, _)| {
        let rest = &bytes[start + 1..];
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b" _-./@#:,".contains(byte);
        let name = &rest[..rest.iter().take(MAX_LENGTH).take_while(is_in_name).count()];
        // `sort <in >out` and `app <in 2>err` are redirections, and `<<` starts a here-document.
        let is_redirection = matches!(name, [] | [b' ', ..] | [.., b' '] | [.., b' ', b'0'..=b'9'])
            || bytes[..start].ends_with(b"<");
        let is_closed = rest.get(name.len()) == Some(&b'>');
        (is_closed && !is_redirection).then_some(start..start + name.len() + "<>".len())
    })
}

/// Recognizes `(1)` and `#(1)!`, with which manuals point from a line of code to a remark.
pub(crate) fn is_footnote_mark(word: &str) -> bool {
    let number =
        word.trim_matches(['#', '!']).strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    number.is_some_and(|number| number.parse::<u8>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirections_are_not_placeholders() {
        let text = "cd <my dir>/<x>; sort <in >out; app <in 2>err; cat <<EOF>f; a < b > c";
        let found: Vec<_> = placeholders(text).map(|range| &text[range]).collect();
        assert_eq!(found, ["<my dir>", "<x>"]);
    }
}
