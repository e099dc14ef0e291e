//! The launcher that really starts the ranks.

use rankwise_model::env::Env;

use super::{LauncherSyntax, MpirunFlavor};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LauncherKind {
    /// rankwise starts each rank as its own child.
    Direct,
    Mpirun(MpirunFlavor),
    Srun,
}

impl LauncherKind {
    /// Returns how many bytes of a rank's output the launcher forwards without cutting a short line,
    /// or `None` where each rank has pipes of its own.
    pub fn chunk_size(self) -> Option<usize> {
        match self {
            Self::Direct => None,
            // srun cuts at line ends, so a pipe can keep its usual size.
            Self::Srun => Some(64 << 10),
            // Intel MPI's Hydra reads this much, and MPICH's four times as much.
            Self::Mpirun(MpirunFlavor::Hydra) => Some(16 << 10),
            Self::Mpirun(_) => Some(4 << 10),
        }
    }

    /// Returns the launcher's options, if rankwise can read a command line that a user has written.
    pub fn syntax(self) -> Option<LauncherSyntax> {
        match self {
            Self::Srun => Some(LauncherSyntax::SRUN),
            Self::Mpirun(MpirunFlavor::OpenMpi) => Some(LauncherSyntax::OPEN_MPI),
            Self::Mpirun(MpirunFlavor::Hydra) => Some(LauncherSyntax::HYDRA),
            Self::Mpirun(_) | Self::Direct => None,
        }
    }
}

/// Returns the variables that tell a directly started rank who it is. `launch` names this launch.
pub fn direct_env(launch: &str, rank: u32, ranks: u32) -> Env {
    Env::from_iter([
        ("RANKWISE_RANK", rank.to_string()),
        ("RANKWISE_RANKS", ranks.to_string()),
        ("RANKWISE_LAUNCH", launch.to_owned()),
    ])
}
