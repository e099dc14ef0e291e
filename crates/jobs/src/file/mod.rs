//! Job files. Whatever can be known to be wrong is refused here, with its file and line.

mod clashes;
mod container;
mod env;
mod excerpts;
pub mod keys;
mod layer;
mod layers;
mod loose;
mod needs;
mod parameters;
mod resolve;
mod words;

pub use layer::{Layer, read_text};
pub use resolve::{ResolvedJob, resolve};
use schemars::generate::SchemaSettings;

/// What `init` writes.
pub const STARTER: &str = include_str!("starter.toml");

/// The most words or ranges in one string, and the most names in the cases. Each takes some hundred
/// bytes of memory, however short it is in the file.
const MOST_PARTS: usize = 25_000;

/// What is wrong with a job, and where that is written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct JobError {
    place: String,
    message: String,
}

impl JobError {
    fn new(place: impl ToString, message: impl ToString) -> Self {
        Self { place: place.to_string(), message: message.to_string() }
    }
}

/// In draft 7, which editors for TOML understand.
pub fn schema() -> serde_json::Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<keys::JobFile>().to_value()
}

fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes time in proportion to the product of the lengths.
    const LONGEST_NAME: usize = 100;
    if word.len() > LONGEST_NAME {
        return None;
    }
    let known = known.into_iter().filter(|other| other.len() <= LONGEST_NAME);
    let distance = |other: &str| strsim::osa_distance(&word.to_lowercase(), &other.to_lowercase());
    let best = known.min_by_key(|other| distance(other))?;
    (distance(best) <= word.len().div_ceil(3)).then_some(best)
}

fn is_variable(name: &str) -> bool {
    crate::text::is_name(name) && name.is_ascii() && !name.contains('-')
}
