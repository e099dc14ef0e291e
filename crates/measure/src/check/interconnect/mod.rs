//! The stages that load the links between a node's GPUs.

mod all_reduce;
mod group;
mod links;
mod peer;
mod results;

pub(super) use all_reduce::test_all_reduce;
pub(super) use group::card_count;
pub(super) use peer::test_pairs;
pub(super) use results::LinkResults;
