//! The two binary interfaces of MPI libraries.

use serde::{Deserialize, Serialize};

/// A family of MPI libraries. Under the other family's launcher, every process of a program
/// silently runs as rank 0 of a world of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum MpiFamily {
    #[strum(to_string = "Open MPI")]
    OpenMpi,
    /// MPICH and its derivatives: Intel MPI, MVAPICH and Cray MPICH.
    #[strum(to_string = "MPICH")]
    Mpich,
}

impl MpiFamily {
    /// Recognises the family from a library's soname, or from the name of its file.
    pub fn of_library(name: &str) -> Option<Self> {
        let (library, version) = name.split_once(".so.")?;
        match (library, version.split('.').next()?) {
            ("libmpi", "40" | "20") => Some(Self::OpenMpi),
            ("libmpi" | "libmpich", "12") => Some(Self::Mpich),
            _ => None,
        }
    }

    /// Returns the name of its launcher where both families are installed.
    pub fn own_launcher(self) -> &'static str {
        if self == Self::OpenMpi { "mpirun.openmpi" } else { "mpirun.mpich" }
    }

    /// Returns the value that it needs for `srun --mpi`.
    pub fn plugin(self) -> &'static str {
        if self == Self::OpenMpi { "pmix" } else { "pmi2" }
    }
}
