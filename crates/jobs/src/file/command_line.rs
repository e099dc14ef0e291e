//! Splits a command that is written as one string.

use crate::expandable::{Piece, is_variable_name};

/// Splits `text` as a shell would, but expands nothing. What only a shell could do is refused, since
/// it would otherwise reach the program as an argument and the job would seem to work.
pub(super) fn split(text: &str) -> Result<Vec<String>, String> {
    let text = text.trim();
    if let Some(operator) = first_operator(text) {
        return Err(format!(
            "'{}' needs a shell, but the command runs without one. Write [\"bash\", \"-c\", \
             \"...\"], or quote the character to pass it to the program.",
            operator.escape_default()
        ));
    }
    let words = shell_words::split(text)
        .map_err(|_| "a quote in this string is not closed. Add the closing quote.")?;
    match words.first().and_then(|word| word.split_once('=')) {
        Some((name, value)) if is_variable_name(name) => Err(format!(
            "a command cannot start by setting a variable, since it runs without a shell. Write \
             {name} = {value:?} under [env]."
        )),
        _ => Ok(words),
    }
}

/// Splits `text` into words that are each an [`Expandable`](crate::Expandable). Only here is it still
/// known which dollar signs were quoted, and where the name in `"$A"b` ends.
pub(super) fn split_expandable(text: &str) -> Result<Vec<String>, String> {
    // This refuses what needs a shell while the text still has the user's own spelling.
    split(text)?;
    let mut spelled = String::new();
    let mut quote = None;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match (quote, c) {
            (Some('\''), '$') => spelled += "$$",
            (_, '$') => {
                let piece;
                (piece, length) = Piece::first_of(rest);
                spelled += &piece.spelling()?;
            }
            (None | Some('"'), '\\') if rest[1..].starts_with('$') => {
                spelled += "$$";
                length += 1;
            }
            (None | Some('"'), '\\') => {
                length += rest[1..].chars().next().map_or(0, char::len_utf8);
                spelled += &rest[..length];
            }
            _ => {
                if quote == Some(c) {
                    quote = None;
                } else if quote.is_none() && "'\"".contains(c) {
                    quote = Some(c);
                }
                spelled.push(c);
            }
        }
        rest = &rest[length..];
    }
    split(&spelled)
}

fn first_operator(text: &str) -> Option<&str> {
    let mut quote = None;
    let mut starts_word = true;
    let mut characters = text.char_indices();
    while let Some((at, c)) = characters.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(c),
            (None, '$') if text[at..].starts_with("$(") => return Some("$("),
            (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '`' | '\n') => {
                return Some(&text[at..=at]);
            }
            (None, '#') if starts_word => return Some("#"),
            _ => {}
        }
        starts_word = c.is_whitespace();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_words_and_nothing_is_expanded() {
        let words = split("app \"a b\" 'c > d' e\\;f a#b ${HOME} \\\n  --x={x}\n").unwrap();
        assert_eq!(words, ["app", "a b", "c > d", "e;f", "a#b", "${HOME}", "--x={x}"]);
    }

    #[test]
    fn quotes_and_backslashes_keep_a_dollar_sign_and_end_a_name() {
        let words =
            split_expandable(r#"a $A "$A"b '$A' "'$A'" \$A "\$A" $$A \\$A x$ $'y'"#).unwrap();
        assert_eq!(
            words,
            ["a", "${A}", "${A}b", "$$A", "'${A}'", "$$A", "$$A", "$$A", r"\${A}", "x$$", "$$y"]
        );
        assert!(split_expandable("a ${A:-b}").unwrap_err().contains("needs a shell"));
        assert_eq!(split_expandable("a '${A:-b}'").unwrap(), ["a", "$${A:-b}"]);
    }

    #[test]
    fn what_needs_a_shell_is_refused() {
        for text in ["a > b", "a|b", "a && b", "a; b", "a $(b)", "a `b`", "a #1", "a\nb", "a 2>&1"]
        {
            assert!(split(text).unwrap_err().contains("needs a shell"), "{text}");
        }
        assert!(split("N=1 app").unwrap_err().contains("[env]"));
        assert!(split("app 'a").is_err());
    }
}
