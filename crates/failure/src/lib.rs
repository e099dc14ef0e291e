//! Finds the first real error of a failed task, with its rank and its line.
//!
//! The end of a log is a poor guide. The other ranks complain about a closed connection, and a
//! healthy rank may have printed an error that it has handled. So:
//!
//! 1. `output` sorts the end of the log by rank.
//! 2. `errors` finds the error that each rank's output ends with, through `python` and `native`.
//!    `launchers` reads what srun, mpirun and torchrun say of their ranks.
//! 3. `cause` weighs those against the order and the manner in which the ranks have exited.
//!
//! Only the naming of a backtrace's addresses reads files.

mod backtrace;
mod cause;
mod errors;
mod kinds;
mod launchers;
mod native;
mod output;
mod printed_error;
mod python;
mod shell;
#[cfg(test)]
mod tests;

pub use cause::{Evidence, find_failure};
pub use output::Output;
pub use printed_error::ProcessId;
pub use shell::closing_shell_error;
