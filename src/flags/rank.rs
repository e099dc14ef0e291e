//! The flags that say which rank this is, if the launcher's variables are missing or wrong.

use clap::value_parser;
use rankwise_placement::{
    DetectedLauncher, LaunchContext, MAX_LOCAL_RANKS, RankIdentity, RankOverrides,
};

use super::named;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Rank identity (normally read from the launcher)")]
pub struct RankFlags {
    /// The launcher whose variables are read [default: the innermost one]
    #[arg(long, value_name = "NAME", value_parser = named::<DetectedLauncher>(), ignore_case = true)]
    launcher: Option<DetectedLauncher>,

    /// This rank's number among all ranks
    #[arg(long, value_name = "N")]
    rank: Option<u32>,

    /// This rank's number on its node
    #[arg(long, value_name = "N")]
    local_rank: Option<u32>,

    /// The number of ranks on this node
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_LOCAL_RANKS.into()))]
    local_size: Option<u32>,
}

impl RankFlags {
    pub fn launch(&self, context: &LaunchContext) -> rankwise_placement::Result<RankIdentity> {
        let Self { launcher, rank, local_rank, local_size } = *self;
        RankIdentity::detect(context, RankOverrides { launcher, rank, local_rank, local_size })
    }
}
