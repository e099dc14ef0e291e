//! Merges the groups of ranks that are at the same place. A node merges its ranks, and whoever has
//! asked merges the nodes.

use std::collections::HashSet;
use std::hash::Hash;
use std::mem::{Discriminant, discriminant};

use indexmap::IndexMap;
use indexmap::map::Entry;
use rankwise_model::profile::Frame;
use rankwise_model::stacks::{Blocker, RankState, StackGroup, Stacks, ThreadStack};

/// Merges the ranks that are in the same call, and have come there through the same lines of the
/// user's code. A rank that spins is at a different place inside the call in each sample.
pub fn merge(parts: impl IntoIterator<Item = Stacks>) -> Stacks {
    let mut size = None;
    let mut groups = Vec::new();
    for part in parts {
        size = size.max(part.size);
        groups.extend(part.groups);
    }
    drop_superseded_ranks(&mut groups);
    let key = |group: &StackGroup| {
        let threads = &group.threads;
        (state_key(group.state), path(&threads.lead), threads.loader.as_ref().map(path))
    };
    Stacks { size, groups: merge_by(groups, key) }
}

/// Returns the ranks of which no node has told. They have not started yet, or are not watched.
pub fn unknown_ranks(stacks: &Stacks) -> Vec<u32> {
    let known: HashSet<_> = stacks.groups.iter().flat_map(|group| &group.ranks).collect();
    (0..stacks.size.unwrap_or(0)).filter(|rank| !known.contains(rank)).collect()
}

/// Returns the merged groups, with the smallest first.
pub(crate) fn merge_by<K: Hash + Eq>(
    mut groups: Vec<StackGroup>,
    key: impl Fn(&StackGroup) -> K,
) -> Vec<StackGroup> {
    groups.sort_by_key(|group| group.ranks.first().copied());
    let mut merged = IndexMap::new();
    for group in groups {
        match merged.entry(key(&group)) {
            Entry::Vacant(new) => _ = new.insert(group),
            Entry::Occupied(known) => absorb(known.into_mut(), group),
        }
    }
    let mut groups = Vec::from_iter(merged.into_values());
    for group in &mut groups {
        group.ranks.sort_unstable();
        group.ranks.dedup();
    }
    groups.sort_by_key(|group| group.ranks.len());
    groups
}

fn absorb(group: &mut StackGroup, other: StackGroup) {
    // A group has been stalled only for as long as all its ranks have.
    if other.state.stalled_seconds() < group.state.stalled_seconds() {
        group.state = other.state;
    }
    group.ranks.extend(other.ranks);
    group.hosts.extend(other.hosts);
    group.gpu = group.gpu.max(other.gpu);
}

/// Tells apart the states that a stack does not show. Whether a rank has been at its place for long
/// enough to count as stalled is not one of them.
pub(crate) fn state_key(state: RankState) -> Discriminant<RankState> {
    match state.blocker() {
        Some(Blocker::Stopped) | None => discriminant(&state),
        Some(_) => discriminant(&RankState::Running),
    }
}

fn path(stack: &ThreadStack) -> (Vec<Frame>, Option<String>) {
    let mut frames = Vec::from_iter(stack.user_frames().cloned());
    if frames.is_empty() && stack.call.is_none() {
        frames.clone_from(&stack.frames);
    }
    (frames, stack.call.clone())
}

/// A job script can start one launch after another, and each numbers its ranks from 0. The script
/// itself is a rank 0 too.
fn drop_superseded_ranks(groups: &mut Vec<StackGroup>) {
    for superseded in [RankState::Exited, RankState::Launching] {
        let is_current =
            |group: &&StackGroup| ![RankState::Exited, superseded].contains(&group.state);
        let current: HashSet<u32> =
            groups.iter().filter(is_current).flat_map(|group| group.ranks.clone()).collect();
        for group in groups.iter_mut().filter(|group| group.state == superseded) {
            group.ranks.retain(|rank| !current.contains(rank));
        }
    }
    groups.retain(|group| !group.ranks.is_empty());
}
