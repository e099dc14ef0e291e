//! The job-file key `launcher`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename = "Launcher", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum LauncherSetting {
    /// Use srun under Slurm, and mpiexec or aprun under PBS. Elsewhere, use mpirun if there is one,
    /// or else start the ranks directly.
    #[default]
    Auto,
    /// Use srun under Slurm. Elsewhere, this is the same as auto.
    Srun,
    /// Use mpirun or mpiexec.
    #[serde(alias = "mpiexec")]
    Mpirun,
    /// Use aprun under PBS. Elsewhere, this is the same as auto.
    Aprun,
    /// Start one rank for each GPU, with the variables that torchrun would set.
    Torch,
    /// rankwise starts the ranks itself, on one node.
    Direct,
    /// The command runs once and starts its own ranks.
    None,
}

/// Returns the launcher's name if `program` is a launcher, such as `mpirun` for `/bin/mpirun.mpich`.
pub fn launcher_named(program: &str) -> Option<&str> {
    let name = program.rsplit('/').next()?.split('.').next();
    name.filter(|name| ["srun", "mpirun", "mpiexec", "aprun", "torchrun"].contains(name))
}
