//! Reads the host's state under a `Sysroot`. Any of these calls may block in the kernel.

pub(super) mod file_systems;
pub(super) mod kernel_log;
pub(super) mod ports;
pub(super) mod processes;

use std::time::Duration;

use rankwise_linux::{Sysroot, read_text};

pub(crate) fn uptime(root: &Sysroot) -> Option<Duration> {
    let seconds = read_text(root.path("/proc/uptime"))?.split_whitespace().next()?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// A folder that stands for a machine in a test.
#[cfg(test)]
pub(super) struct MadeUpHost(tempfile::TempDir);

#[cfg(test)]
impl MadeUpHost {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(super) fn root(&self) -> Sysroot {
        Sysroot::at(self.0.path())
    }

    pub(super) fn put(&self, file: &str, text: impl std::fmt::Display) {
        let file = self.root().path(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, format!("{text}\n")).unwrap();
    }
}
