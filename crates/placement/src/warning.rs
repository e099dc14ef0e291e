//! Shorthands for the warnings of this crate, which are all about ranks.

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};

pub(crate) fn about_all_ranks(code: Code, message: impl ToString, advice: &str) -> Finding {
    Finding::new(Severity::Warning, code, Entity::AllRanks, message, advice)
}

pub(crate) fn about_ranks(
    code: Code,
    ranks: impl IntoIterator<Item = u32>,
    message: impl ToString,
    advice: &str,
) -> Finding {
    let ranks = Entity::Ranks(ranks.into_iter().sorted().dedup().collect());
    Finding::new(Severity::Warning, code, ranks, message, advice)
}
