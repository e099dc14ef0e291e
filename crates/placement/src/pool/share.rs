//! Whether a pool belongs to all ranks of the node, or to one rank.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CpuShare {
    /// All ranks of the node have the same CPUs, which the planner divides.
    Common,
    /// The launcher has given these CPUs to this rank. Those of the other ranks are unknown.
    PerRank,
    /// It is unknown which of the CPUs this rank may take, so it stays unbound.
    Unbound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GpuShare {
    /// All ranks of the node have the same GPUs, which the planner divides.
    Common,
    /// The launcher has given these GPUs to this rank. Other ranks may have them too.
    PerRank,
    /// The launcher has given these GPUs to this rank alone, and as many others to each other rank.
    Exclusive,
}
