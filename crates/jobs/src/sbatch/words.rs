//! Splits the text after `#SBATCH` into words. The rules resemble the shell's, but nothing is
//! expanded, a backslash also works inside single quotes, and `#` ends the line even inside a word.

/// The words of one directive, up to the end of the line or to the first error.
#[derive(Debug, Default)]
pub(super) struct Words {
    pub words: Vec<String>,
    pub error: Option<WordError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WordError {
    UnmatchedQuote(char),
    /// The command line separates the components of a job with a colon, but a script cannot.
    Colon,
}

/// Tells whether C's `isspace` takes the character for a blank.
pub(super) fn is_blank(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x0b'
}

/// Tells whether the text's first word starts another component of a heterogeneous job.
pub(super) fn starts_component(text: &str) -> bool {
    let word = text.trim_start_matches(is_blank).split(is_blank).next().unwrap_or_default();
    word.eq_ignore_ascii_case("hetjob") || word.eq_ignore_ascii_case("packjob")
}

pub(super) fn split(mut text: &str) -> Words {
    let mut words = Vec::new();
    let error = loop {
        text = text.trim_start_matches(is_blank);
        if starts_component(text) {
            break None;
        }
        match take_word(&mut text) {
            // sbatch cannot tell `""` from the end of the line.
            Ok(word) if word.is_empty() => break None,
            Ok(word) => words.push(word),
            Err(error) => break Some(error),
        }
    };
    Words { words, error }
}

fn take_word(text: &mut &str) -> Result<String, WordError> {
    if text.starts_with(':') {
        return Err(WordError::Colon);
    }
    let mut word = String::new();
    let mut open_quote = None;
    let mut is_escaped = false;
    while let Some(character) = text.chars().next() {
        let is_escaped_space = is_escaped && character == ' ';
        let ends_word = is_blank(character) && !is_escaped_space || character == '#' && !is_escaped;
        if ends_word && open_quote.is_none() {
            break;
        }
        *text = &text[character.len_utf8()..];
        match character {
            _ if is_escaped => {
                word.push(character);
                is_escaped = false;
            }
            '\\' => is_escaped = true,
            _ if open_quote == Some(character) => open_quote = None,
            '"' | '\'' if open_quote.is_none() => open_quote = Some(character),
            _ => word.push(character),
        }
    }
    open_quote.map_or(Ok(word), |quote| Err(WordError::UnmatchedQuote(quote)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_backslashes_and_comments_work_as_in_sbatch() {
        for (text, words) in [
            (" -N\t2  # it's a comment", &["-N", "2"][..]),
            (r#"-J "a b"'c'\ d"#, &["-J", "a bc d"]),
            (r"-J 'a\'#' b\#c#d e", &["-J", "a'#", "b#c"]),
            ("-o $HOME/~/`x` \\", &["-o", "$HOME/~/`x`"]),
            (r#"--comment "" -N 2"#, &["--comment"]),
            ("HetJob -N 2", &[]),
        ] {
            let split = split(text);
            assert_eq!(split.words, words, "{text}");
            assert_eq!(split.error, None, "{text}");
        }
    }

    #[test]
    fn an_open_quote_and_a_colon_are_errors() {
        assert_eq!(split("-J it's").error, Some(WordError::UnmatchedQuote('\'')));
        assert_eq!(split("-N1 : -N2").error, Some(WordError::Colon));
    }
}
