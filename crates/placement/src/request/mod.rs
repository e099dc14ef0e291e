//! What a user asks of a plan. The default asks for nothing.

mod config;
mod list;

pub use config::read_config;
pub(crate) use list::NicName;
pub use list::{AffinityList, NicList};

use crate::EnvChanges;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Request {
    pub gpus_per_rank: Option<u32>,
    /// With a list of CPUs, only the number of threads.
    pub cores_per_rank: Option<u32>,
    pub reach: CoreScope,
    pub visibility: Option<Visibility>,
    pub gpu_names: Option<GpuNames>,
    pub cpus: Option<AffinityList>,
    pub gpus: Option<AffinityList>,
    pub mems: Option<AffinityList>,
    pub nics: Option<NicList>,
    /// For every rank. They count as the user's own variables.
    pub exports: EnvChanges,
}

/// How far from its GPU a rank's cores may be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CoreScope {
    /// On its NUMA node.
    Near,
    #[default]
    Package,
    /// Also on packages without a GPU.
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Visibility {
    Own,
    /// All of the pool, ordered so that the local rank indexes the rank's own.
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum GpuNames {
    Index,
    Uuid,
}
