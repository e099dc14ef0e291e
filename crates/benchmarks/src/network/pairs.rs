//! Pairs up the ranks. Partners rotate, so that a slow node is slow with all of its own, and every
//! other node is fast with some.

use itertools::Itertools;

const ROUNDS: usize = 3;

/// Lists, for each turn, the partner of `rank`. The k-th ranks of the nodes have their turns together, so
/// that no two ranks of a node compete for its NIC. On a single node, its ranks pair up.
pub(super) fn partners(hosts: &[&str], rank: usize) -> Vec<Option<u32>> {
    let by_host = (0..hosts.len()).into_group_map_by(|&rank| hosts[rank]);
    let mut nodes = by_host.into_values().sorted().collect_vec();
    if let [only] = &nodes[..] {
        nodes = only.iter().map(|&rank| vec![rank]).collect();
    }
    let (node, slot) = (nodes.iter().enumerate())
        .find_map(|(node, ranks)| Some((node, ranks.iter().position(|&own| own == rank)?)))
        .expect("every rank is on a node");
    // With an odd number of nodes, each rests in turn.
    let players = nodes.len().next_multiple_of(2);
    let rounds = ROUNDS.min(players - 1);
    let slots = nodes.iter().map(Vec::len).max().unwrap_or(0);
    let partner = |(turn, round): (usize, usize)| {
        let other = nodes.get(opponent(players, round * (players - 1) / rounds, node))?;
        // Where nodes have different numbers of ranks, one rank stands in for those that are missing.
        let is_played =
            turn < nodes[node].len().max(other.len()) && turn % nodes[node].len() == slot;
        is_played.then(|| other[turn % other.len()] as u32)
    };
    itertools::iproduct!(0..slots, 0..rounds).map(partner).collect()
}

/// Finds a player's opponent in one round of a round-robin tournament. The last player stays put,
/// and the others pair up around its opponent.
fn opponent(players: usize, round: usize, player: usize) -> usize {
    match players - 1 {
        last if player == last => round,
        last if player == round => last,
        last => (2 * round + last - player) % last,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_agree_and_every_rank_meets_other_nodes() {
        for hosts in
            ["a a", "a a a", "a b", "a b c", "a a b b c c d d", "a b a c a", "a b c d e f g h i"]
        {
            let hosts = hosts.split(' ').collect_vec();
            let all = (0..hosts.len()).map(|rank| partners(&hosts, rank)).collect_vec();
            let nodes = hosts.iter().unique().count();
            for (rank, turns) in all.iter().enumerate() {
                for (turn, partner) in turns.iter().enumerate() {
                    assert!(
                        partner
                            .is_none_or(|partner| all[partner as usize][turn] == Some(rank as u32)),
                        "{hosts:?}"
                    );
                }
                let met = turns
                    .iter()
                    .flatten()
                    .map(|&partner| hosts[partner as usize])
                    .unique()
                    .collect_vec();
                assert!(
                    nodes == 1 && !met.is_empty()
                        || met.len() >= 2.min(nodes - 1) && !met.contains(&hosts[rank]),
                    "{hosts:?}"
                );
            }
        }
    }
}
