//! What a supervisor does for its rank, with a file for each step.

pub(crate) mod background;
pub(crate) mod bind;
pub(crate) mod checkpoint_signal;
pub(crate) mod container;
pub(crate) mod detach;
pub(crate) mod environment;
pub(crate) mod mpi_check;
pub(crate) mod output;
pub(crate) mod pmi_relay;
pub(crate) mod profiling;
mod recipients;
pub(crate) mod sampling;
pub(crate) mod stacks;
pub(crate) mod tool;
pub(crate) mod torch;
