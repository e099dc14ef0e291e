//! Code that runs on the login node: `submit`, `cancel` and `shell`.

pub(crate) mod cancel;
pub(crate) mod shell;
pub(crate) mod submission;
pub(crate) mod submit;
