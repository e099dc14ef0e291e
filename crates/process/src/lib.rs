//! Starts, times out and kills other processes, handles signals, and writes the debug log.
//!
//! No other crate spawns a process or installs a signal handler by itself.

pub mod channel;
mod child;
pub mod debug_log;
mod forwarder;
mod helper;
mod orphans;
mod output;
pub mod sentinel;
pub mod signals;
pub mod stop;
mod timeout;

pub use child::{Child, OnDrop, exec};
pub use forwarder::SignalForwarder;
pub use helper::{
    HELPER_NAME, Helper, Parent, SUPERVISOR_NAME, WORKER_COMMAND, helper_command, is_own_helper,
    own_argv, own_program, set_process_name,
};
pub use output::{output, output_unless, output_with_input, output_within};
pub use timeout::call_within;
