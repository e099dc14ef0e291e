//! Works on a folder of runs of every kind: finds one, lists them all, and frees their space.

pub(crate) mod cleaning;
pub(crate) mod listing;
mod liveness;
pub(crate) mod lookup;
pub(crate) mod name;
