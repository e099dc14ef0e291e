//! The way that a copy takes from one GPU to another.

use super::Architecture;

/// The routes, from the slowest to the fastest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString,
)]
pub enum PeerRoute {
    #[strum(to_string = "through the host")]
    Host,
    #[strum(to_string = "over PCIe")]
    Pcie,
    /// Before Ampere, the pairs of one board can have different numbers of NVLinks.
    #[strum(to_string = "over a mesh of NVLinks")]
    NvLinkMesh,
    #[strum(to_string = "over NVLink")]
    NvLink,
    #[strum(to_string = "within the card")]
    SameGpu,
}

impl PeerRoute {
    /// Returns the route between two GPUs with peer access. CUDA does not name it, but among the
    /// GPUs that can have NVLinks, only those links carry all atomic operations.
    pub(super) fn direct(architecture: Architecture, has_native_atomics: bool) -> Self {
        match architecture {
            ..80 if has_native_atomics => Self::NvLinkMesh,
            80..120 if has_native_atomics => Self::NvLink,
            _ => Self::Pcie,
        }
    }
}
