//! Reads the small files of `/sys` and `/proc`. Which of them exist depends on the kernel, the
//! firmware and the container, so a missing one is `None`, not an error.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use rankwise_model::hardware::CpuSet;

const PAGE: usize = 4096;

pub fn read_text(file: impl AsRef<Path>) -> Option<String> {
    let mut text = String::with_capacity(PAGE);
    // `take` also saves two system calls that ask for the size, which these files do not report.
    File::open(file).ok()?.take(16 << 20).read_to_string(&mut text).ok()?;
    Some(text)
}

/// Parses a one-line file, which the kernel returns in a single read of up to a page.
pub fn read_value<T: FromStr>(file: impl AsRef<Path>) -> Option<T> {
    let mut page = [0; PAGE];
    let length = File::open(file).ok()?.read(&mut page).ok()?;
    // Some kernels end their CPU lists with a NUL.
    str::from_utf8(&page[..length]).ok()?.trim_end_matches('\0').trim().parse().ok()
}

/// Returns the text after `label` on the line that starts with it.
pub fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label)).map(str::trim)
}

/// Returns the sorted names in a folder, or none if it cannot be read.
pub fn entries(folder: impl AsRef<Path>) -> Vec<String> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        listing.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// Reads a CPU set from the file `list`, or from the file `mask`, which is all that old kernels have.
pub fn read_cpus(folder: &Path, list: &str, mask: &str) -> Option<CpuSet> {
    read_value(folder.join(list))
        .or_else(|| CpuSet::from_mask(&read_value::<String>(folder.join(mask))?).ok())
}

/// Reads the size of a cache from a folder such as `cpu0/cache/index3`.
pub fn read_cache_bytes(folder: &Path) -> Option<u64> {
    let kibibytes: u32 = read_text(folder.join("size"))?.trim().strip_suffix('K')?.parse().ok()?;
    Some(u64::from(kibibytes) * 1024)
}
