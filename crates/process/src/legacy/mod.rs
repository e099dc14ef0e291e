//! LEGACY: this goes once every caller uses the rest of the crate.

pub mod forwarder;
pub mod helper;
