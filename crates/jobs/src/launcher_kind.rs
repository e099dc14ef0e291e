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
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Launcher {
    /// srun under Slurm, mpiexec or aprun under PBS; elsewhere mpirun if there is one, or else direct.
    #[default]
    Auto,
    /// Under Slurm; elsewhere the same as auto.
    Srun,
    /// Or mpiexec.
    #[serde(alias = "mpiexec")]
    Mpirun,
    /// Under PBS; elsewhere the same as auto.
    Aprun,
    /// One rank for each GPU, with torchrun's variables.
    Torch,
    /// rankwise starts the ranks itself, on one node.
    Direct,
    /// The command runs once and starts its own ranks.
    None,
}

/// The launcher that a program is, if it is one.
pub fn launcher_named(program: &str) -> Option<&str> {
    let name = program.rsplit('/').next()?.split('.').next();
    name.filter(|name| ["srun", "mpirun", "mpiexec", "aprun", "torchrun"].contains(name))
}
