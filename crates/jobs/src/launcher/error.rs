//! Why a task's ranks cannot be launched.

use std::path::PathBuf;

use rankwise_model::bench::MpiFamily;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the ranks need mpirun, mpiexec or aprun, but none is on the PATH. Add your site's MPI to \
         modules in the job file."
    )]
    NoMpirun,
    #[error(
        "{} is linked against {mpi}, but that MPI's mpirun is not on the PATH. Add its module to \
         modules in the job file.",
        program.display()
    )]
    NoMatchingMpirun { program: PathBuf, mpi: MpiFamily },
    #[error(
        "rankwise does not know how to tell {mpirun} which nodes to use. Give each task all nodes of \
         the allocation, or use rankwise submit."
    )]
    CannotSelectNodes { mpirun: String },
    #[error(
        "aprun cannot run a staging agent beside the ranks, so files cannot be staged. Remove [stage] \
         from the job file."
    )]
    AprunCannotStage,
    #[error(
        "pyxis is a plugin of Slurm's srun, so the job needs rankwise submit on a Slurm cluster, or a \
         Slurm allocation. Elsewhere, use an Apptainer image."
    )]
    PyxisNeedsSrun,
}
