//! The root under which `/sys`, `/proc` and `/dev` are read.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// `/`, or the folder of a captured or synthetic machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sysroot(PathBuf);

impl Sysroot {
    /// Returns `RANKWISE_SYSROOT`, or `/` if that is unset.
    pub fn from_environment() -> Self {
        let root = std::env::var_os("RANKWISE_SYSROOT").filter(|root| !root.is_empty());
        Self::at(root.unwrap_or("/".into()))
    }

    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn is_this_machine(&self) -> bool {
        self.0 == Path::new("/")
    }

    /// Maps an absolute path of the machine into the root.
    pub fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    /// Returns whether the process can open a device file, which its cgroup also decides. A capture
    /// without `/dev` denies nothing.
    pub fn may_open(&self, device_file: &str) -> bool {
        access(self.path(device_file), Access::READ_OK | Access::WRITE_OK).is_ok()
            || !self.path("/dev").exists()
    }
}
