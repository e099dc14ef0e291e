//! Splits a list of values at its commas, as Hydra does.

const BRACKETS: [(char, char); 3] = [('[', ']'), ('(', ')'), ('{', '}')];
const QUOTES: [char; 2] = ['\'', '"'];
/// Lists are read recursively.
const MAX_DEPTH: usize = 100;

/// Splits at the commas that are outside brackets and quotes, and have no backslash before them.
pub(crate) fn split(text: &str) -> Result<Vec<&str>, String> {
    let mut items = Vec::new();
    let mut start = 0;
    // The brackets and the quote that are still to be closed.
    let mut awaited = Vec::new();
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        // An apostrophe inside a word opens no quote.
        let starts_word = || !text[..at].ends_with(char::is_alphanumeric);
        if character == '\\' {
            characters.next();
        } else if awaited.last() == Some(&character) {
            awaited.pop();
        } else if awaited.last().is_some_and(|last| QUOTES.contains(last)) {
            continue;
        } else if QUOTES.contains(&character) && starts_word() {
            awaited.push(character);
        } else if let Some((_, close)) = BRACKETS.iter().find(|(open, _)| *open == character) {
            awaited.push(*close);
        } else if character == ',' && awaited.is_empty() {
            items.push(&text[start..at]);
            start = at + 1;
        }
        if awaited.len() > MAX_DEPTH {
            return Err(format!("a value can have at most {MAX_DEPTH} levels of brackets."));
        }
    }
    if let Some(missing) = awaited.last() {
        return Err(format!("a closing {missing} is missing. Add it, or put the value in quotes."));
    }
    items.push(&text[start..]);
    Ok(items.into_iter().map(str::trim).collect())
}

/// Returns the items of a list such as `[1, 2]`, or `None` for any other text.
pub(crate) fn bracketed(text: &str) -> Option<Vec<&str>> {
    let mut items = split(text.strip_prefix('[')?.strip_suffix(']')?).ok()?;
    items.pop_if(|last| last.is_empty());
    Some(items)
}

/// Returns the text between the quotes of an item, or `None` if it has none.
pub(crate) fn unquoted(item: &str) -> Option<String> {
    QUOTES.into_iter().find_map(|quote| {
        let text = item.strip_prefix(quote)?.strip_suffix(quote)?;
        Some(text.replace(&format!("\\{quote}"), &quote.to_string()))
    })
}
