//! The types that all of rankwise shares. Nothing here does I/O.
//!
//! These types are also the run record's format: a change to how one is serialised must keep old
//! records readable (see `docs/record.md`).

pub mod bench;
pub mod binding;
pub mod check;
pub mod env;
pub mod finding;
pub mod hardware;
pub mod job;
pub mod live;
pub mod profile;
pub mod run;
pub mod stacks;
pub mod telemetry;

/// Text that is not what it was meant to be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("'{text}' is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// Writes a duration in the unit that suits it. Seconds and minutes get `decimals`, and hours one.
pub fn duration_text(seconds: f64, decimals: usize) -> String {
    match seconds {
        ..200.0 => format!("{seconds:.decimals$} s"),
        ..7200.0 => format!("{:.decimals$} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Cuts a text off after `max_chars`, and then marks it with three dots.
pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Writes a count with its noun, as in "1 node" and "2 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
