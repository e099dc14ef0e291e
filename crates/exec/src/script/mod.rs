//! Runs a user's own batch script as sbatch would, and watches it from the side.
//!
//! ```text
//! submit ─ sbatch ─┐                ┌─ mpirun, torchrun or a program
//!                  ├─ batch_shell ─ script
//! here ────────────┘        │       └─ shim ─ srun ─ a supervisor for each task
//!                           └─ srun ─ an observer on each node, only if a step has passed by the shim
//! ```
//!
//! Nothing here may change what the script does. Whatever fails costs only a part of the record.

pub(crate) mod batch_shell;
mod growing_file;
pub(crate) mod here;
pub(crate) mod inherited;
mod log_copy;
pub(crate) mod observer;
pub(crate) mod shim;
pub(crate) mod step_task;
pub(crate) mod submit;
