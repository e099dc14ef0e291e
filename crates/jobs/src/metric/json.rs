//! Finds a metric's values under a key of JSON objects.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde_json::{Deserializer, Map, Value};

use super::number::{NotANumber, read_number};
use super::observation::{Observation, STEP_NAMES};

/// Looks for `key` in the object that a line holds. A rank or a time may stand before the object.
pub(super) fn observe_line(key: &str, line: &[u8], mut each: impl FnMut(Observation)) {
    let mentions = |part: &str| memchr::memmem::find(line, part.as_bytes()).is_some();
    if !key.split('.').all(mentions) {
        return;
    }
    let Some(start) = start_of_object(line) else { return };
    match Deserializer::from_slice(&standard_json(&line[start..])).into_iter().next() {
        Some(Ok(object)) => observe_value(&object, key, None, &mut each),
        // An earlier value must not stand for this one.
        _ if has_key(&line[start..], key) => {
            each(Observation { value: Err(NotANumber::in_unreadable_line()), step: None });
        }
        _ => {}
    }
}

/// Finds the first brace that a quoted key follows. A logger's prefix may have others.
fn start_of_object(line: &[u8]) -> Option<usize> {
    let has_quoted_key =
        |&start: &usize| matches!(line[start + 1..].trim_ascii_start(), [b'"' | b'\'', ..]);
    memchr::memchr_iter(b'{', line).find(has_quoted_key)
}

fn has_key(object: &[u8], key: &str) -> bool {
    let name = key.rsplit('.').next().unwrap_or(key);
    let is_key = |start: usize| {
        let opens = start.checked_sub(1).is_some_and(|before| b"\"'.".contains(&object[before]));
        opens && matches!(object[start + name.len()..], [b'"' | b'\'', b':', ..])
    };
    memchr::memmem::find_iter(object, name).any(is_key)
}

/// Looks for `key` in a file of one or more documents, which may each have many lines.
pub(super) fn observe_documents(
    key: &str,
    text: &[u8],
    mut each: impl FnMut(Observation),
) -> serde_json::Result<()> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    for document in Deserializer::from_slice(&standard_json(text)).into_iter() {
        observe_value(&document?, key, None, &mut each);
    }
    Ok(())
}

/// Follows a path such as `val.loss` through objects, and into every item of a list.
fn observe_value(
    value: &Value,
    path: &str,
    step: Option<(&str, f64)>,
    each: &mut impl FnMut(Observation),
) {
    match value {
        Value::Array(items) => {
            for item in items {
                observe_value(item, path, step, each);
            }
        }
        Value::Object(object) => {
            if let Some((child, rest)) = child_on_path(object, path) {
                observe_value(child, rest, step_in(object).or(step), each);
            }
        }
        _ if !path.is_empty() => {}
        Value::String(word) => each(Observation { value: read_number(word), step }),
        other => each(Observation { value: read_number(&other.to_string()), step }),
    }
}

/// Takes the longest start of `path` that is a key, since keys may have dots of their own.
fn child_on_path<'a>(
    object: &'a Map<String, Value>,
    path: &'a str,
) -> Option<(&'a Value, &'a str)> {
    let splits = path.rmatch_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
    [(path, "")].into_iter().chain(splits).find_map(|(key, rest)| Some((object.get(key)?, rest)))
}

fn step_in(object: &Map<String, Value>) -> Option<(&'static str, f64)> {
    STEP_NAMES.into_iter().find_map(|key| Some((key, object.get(key)?.as_f64()?)))
}

/// Rewrites what Python prints and JSON lacks: the `NaN` of `json.dumps`, and the quotes and words of
/// a printed `dict`. A line with a `NaN` must be read, or an earlier value would stand for the task.
fn standard_json(text: &[u8]) -> Cow<'_, [u8]> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        let tokens = [
            r#""(?:[^"\\]|\\.)*""#,
            r#"'([^'"\\]*)'"#,
            // These are scalars of NumPy and PyTorch, such as np.float64(0.5) and tensor(0.5, device='cuda:0').
            r"[A-Za-z_][\w.]*\(([-+.\w]+)(?:,[^()]*)?\)",
            r"(-?\b(?:NaN|nan|Infinity|inf|True|False|None)\b)",
        ];
        Regex::new(&format!("(?s-u){}", tokens.join("|"))).expect("the expression is valid")
    });
    TOKENS.replace_all(text, |token: &Captures| match token.iter().skip(1).flatten().next() {
        Some(word) => [b"\"", word.as_bytes(), b"\""].concat(),
        None => token[0].to_vec(),
    })
}
