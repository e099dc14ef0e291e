//! What the user asks of a plan.

use crate::env_changes::EnvChanges;
use crate::lists::{AffinityList, NicList};

/// The user's options. The default leaves every choice to the planner.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Request {
    pub gpus_per_rank: Option<u32>,
    /// The number of cores for each rank. If `cpus` is given too, it only sets the thread count.
    pub cores_per_rank: Option<u32>,
    pub core_scope: CoreScope,
    pub visibility: Option<Visibility>,
    pub gpu_names: Option<GpuNames>,
    pub cpus: Option<AffinityList>,
    pub gpus: Option<AffinityList>,
    pub mems: Option<AffinityList>,
    pub nics: Option<NicList>,
    /// Variables for every rank. They count as if the user had exported them.
    pub exports: EnvChanges,
}

impl Request {
    pub(crate) fn has_lists(&self) -> bool {
        self.cpus.is_some() || self.gpus.is_some() || self.mems.is_some() || self.nics.is_some()
    }
}

/// How far from its GPU a rank's cores may be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CoreScope {
    /// The cores are on the GPU's NUMA node.
    Near,
    /// The cores are on the GPU's socket, which hwloc calls a package.
    #[default]
    #[strum(serialize = "socket", serialize = "package")]
    Socket,
    /// The cores of sockets without a GPU are used too.
    All,
}

impl strum::VariantNames for CoreScope {
    const VARIANTS: &[&str] = &["near", "socket", "package", "all"];
}

/// Which GPUs a rank sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Visibility {
    Own,
    /// The rank sees the whole pool, ordered so that the local rank is the index of its own GPU.
    All,
}

/// How GPUs are written in `CUDA_VISIBLE_DEVICES` and the other vendors' variables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum GpuNames {
    Index,
    Uuid,
}
