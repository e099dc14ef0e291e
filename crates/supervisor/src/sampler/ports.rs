//! Chooses the one sampler on each node that watches the error counters of its fabric ports.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use rankwise_linux::{Rendezvous, Sysroot, host_name};
use rankwise_model::finding::Finding;
use rankwise_telemetry::PortWatch;

/// Together with the GPUs' timeouts, this must be within the supervisor's summary timeout.
const TIMEOUT: Duration = Duration::from_millis(300);

pub(super) struct WatchedPorts {
    watch: PortWatch,
    _lock: Option<UnixListener>,
}

impl WatchedPorts {
    /// Returns `None` if the node has no ports, or if another sampler of the same record watches
    /// them, as a batch script's does while its steps run.
    pub(super) fn start(record: Option<&Path>) -> Option<Self> {
        let lock = record.map(|record| Rendezvous::named((record, "ports")).try_listen());
        let lock = match lock {
            Some(Ok(None)) => return None,
            Some(Ok(lock)) => lock,
            Some(Err(_)) | None => None,
        };
        Some(Self { watch: PortWatch::start(Sysroot::from_environment())?, _lock: lock })
    }

    pub(super) fn finish(self) -> impl Iterator<Item = Finding> {
        self.watch.finish(TIMEOUT).into_iter().map(|finding| finding.on_host(&host_name()))
    }
}
