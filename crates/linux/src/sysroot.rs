//! Where the kernel's description of the machine is read. Which files exist depends on kernel,
//! firmware and container, so a missing one is `None`, not an error.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rankwise_model::hardware::CpuSet;
use rustix::fs::{Access, access};

const PAGE: usize = 4096;

/// `/`, or a captured or made-up machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sysroot(PathBuf);

impl Sysroot {
    /// `RANKWISE_SYSROOT`, or else `/`.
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

    /// Where the machine's absolute `path` is.
    pub fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    /// Whether the process could open a device file, which its cgroup also decides. A capture
    /// without `/dev` denies nothing.
    pub fn may_open(&self, device_file: &str) -> bool {
        access(self.path(device_file), Access::READ_OK | Access::WRITE_OK).is_ok()
            || !self.path("/dev").exists()
    }
}

pub fn read_text(file: impl AsRef<Path>) -> Option<String> {
    let mut text = String::with_capacity(PAGE);
    // `take` also saves two calls that ask for a size which these files do not have.
    File::open(file).ok()?.take(16 << 20).read_to_string(&mut text).ok()?;
    Some(text)
}

/// The value in a one-line file, which the kernel hands over in one read of up to a page.
pub fn read_value<T: FromStr>(file: impl AsRef<Path>) -> Option<T> {
    let mut page = [0; PAGE];
    let length = File::open(file).ok()?.read(&mut page).ok()?;
    // Some kernels end their CPU lists with a NUL.
    str::from_utf8(&page[..length]).ok()?.trim_end_matches('\0').trim().parse().ok()
}

/// What follows `label` on the line that starts with it.
pub fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label)).map(str::trim)
}

/// The names in a folder, sorted.
pub fn entries(folder: impl AsRef<Path>) -> Vec<String> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        listing.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// Most sets are in two files, as a list and as a mask. Old kernels have only the mask.
pub fn read_cpus(folder: &Path, list: &str, mask: &str) -> Option<CpuSet> {
    read_value(folder.join(list))
        .or_else(|| CpuSet::from_mask(&read_value::<String>(folder.join(mask))?).ok())
}

/// Of a folder such as `cpu0/cache/index3`.
pub fn read_cache_bytes(folder: &Path) -> Option<u64> {
    let kibibytes: u32 = read_text(folder.join("size"))?.trim().strip_suffix('K')?.parse().ok()?;
    Some(u64::from(kibibytes) * 1024)
}
