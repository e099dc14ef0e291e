//! Ranks that rankwise starts itself, without a launcher.

use rankwise_model::env::Env;

/// Returns the variables that tell such a rank who it is. `launch` names this start of the ranks.
pub fn direct_env(launch: &str, rank: u32, ranks: u32) -> Env {
    Env::from_iter([
        ("RANKWISE_RANK", rank.to_string()),
        ("RANKWISE_RANKS", ranks.to_string()),
        ("RANKWISE_LAUNCH", launch.to_owned()),
    ])
}
