//! Mistakes in a job, and help with their messages.

/// A mistake in a job. The message says what is wrong and what to write, in whole sentences.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {message}")]
pub struct JobError {
    location: String,
    message: String,
}

pub(super) type Result<T> = std::result::Result<T, JobError>;

impl JobError {
    pub(crate) fn new(location: impl ToString, message: impl ToString) -> Self {
        Self { location: location.to_string(), message: message.to_string() }
    }
}

/// Returns the known name of which `word` is most likely a misspelling.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes time in proportion to the product of the lengths.
    const MAX_LENGTH: usize = 100;
    if word.len() > MAX_LENGTH {
        return None;
    }
    let known = known.into_iter().filter(|other| other.len() <= MAX_LENGTH);
    let distance = |other: &str| strsim::osa_distance(&word.to_lowercase(), &other.to_lowercase());
    let best = known.min_by_key(|other| distance(other))?;
    (distance(best) <= word.len().div_ceil(3)).then_some(best)
}
