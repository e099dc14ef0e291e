//! The two tests by which `check` looks for a device with compute or memory errors.

pub(crate) mod burn;
mod compare;
pub(crate) mod pattern;
