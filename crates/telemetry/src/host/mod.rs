//! The passive checks of the host: its fabric ports, its kernel log, its processes and its file
//! systems. `read` gathers the facts in a helper process, and `judge` is pure.

mod helper;
mod judge;
mod monitor;
mod port_watch;
mod read;

pub use helper::{HOST_HELPER_COMMAND, serve_host_helper};
pub use monitor::{HostMonitor, OwnGpus};
pub use port_watch::PortWatch;
pub(crate) use read::uptime;
