//! Finds the name that a misspelt one stands for.
//!
//! The result decides whether there is a finding at all, so it is stricter than a mere suggestion.

/// Comparing takes time in proportion to the product of the lengths.
const MAX_LENGTH: usize = 64;

/// Returns the nearest candidate that differs from `word` by at most `max_edits` slips of the finger.
/// Case, dashes and underscores do not count.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    max_edits: usize,
) -> Option<&'a str> {
    if word.len() > MAX_LENGTH {
        return None;
    }
    let simplified = |text: &str| text.replace(['-', '_'], "").to_lowercase();
    let word = simplified(word);
    let within_reach =
        candidates.into_iter().filter(|it| it.len() <= MAX_LENGTH).filter_map(|candidate| {
            let other = simplified(candidate);
            let edits = (other.len().abs_diff(word.len()) <= max_edits)
                .then(|| strsim::osa_distance(&word, &other))?;
            (edits <= max_edits).then_some((edits, candidate))
        });
    within_reach.min().map(|(_, candidate)| candidate)
}
