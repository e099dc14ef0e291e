//! The host's memory, and how much of it this process's cgroup leaves.

use std::path::{Path, PathBuf};

use rankwise_linux::{Sysroot, field, read_text, read_value};

use crate::{Error, Result};

/// Returns how many bytes this process can allocate without swapping, and without being killed for
/// exceeding its job's limit.
pub fn available_memory() -> Result<u64> {
    available_under(&Sysroot::at("/"))
}

pub(super) fn total_memory() -> Result<u64> {
    Ok(MemInfo::read(&Sysroot::at("/"))?.total)
}

fn available_under(root: &Sysroot) -> Result<u64> {
    let MemInfo { total, available } = MemInfo::read(root)?;
    let in_cgroup = Cgroup::own(root).and_then(|cgroup| cgroup.available(total));
    Ok(available.min(in_cgroup.unwrap_or(u64::MAX)))
}

struct MemInfo {
    total: u64,
    available: u64,
}

impl MemInfo {
    fn read(root: &Sysroot) -> Result<Self> {
        let text = read_text(root.path("/proc/meminfo")).unwrap_or_default();
        let bytes =
            |label| Some(field(&text, label)?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10);
        let total = bytes("MemTotal:")
            .ok_or_else(|| Error::failed("reading /proc/meminfo", "it has no MemTotal"))?;
        // Kernels before 3.14 have no estimate of their own.
        let available = bytes("MemAvailable:").unwrap_or_else(|| {
            let reclaimable = ["MemFree:", "Buffers:", "Cached:", "SReclaimable:"].map(bytes);
            reclaimable.iter().flatten().sum::<u64>().saturating_sub(bytes("Shmem:").unwrap_or(0))
        });
        Ok(Self { total, available })
    }
}

/// The cgroup that limits this process's memory.
struct Cgroup {
    folder: PathBuf,
    mount_point: PathBuf,
    is_v1: bool,
}

impl Cgroup {
    /// Finds the cgroup. Where both versions are mounted, version 1 has the controller if it lists it.
    fn own(root: &Sysroot) -> Option<Self> {
        let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
        let cgroups = read_text(root.path("/proc/self/cgroup"))?;
        let v1_path = cgroups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            has_memory(controllers).then_some(path)
        });
        let is_v1 = v1_path.is_some();
        let path = Path::new(v1_path.or(field(&cgroups, "0::"))?);
        read_text(root.path("/proc/self/mountinfo"))?.lines().find_map(|line| {
            let fields: Vec<_> = line.split(' ').collect();
            let [_, _, _, mounted_root, mount_point, .., "-", kind, _, options] = fields[..] else {
                return None;
            };
            let fits =
                if is_v1 { kind == "cgroup" && has_memory(options) } else { kind == "cgroup2" };
            // A container may mount only its own part of the hierarchy.
            let below = path.strip_prefix(mounted_root).ok()?;
            let mount_point = root.path(mount_point);
            fits.then(|| Self { folder: mount_point.join(below), mount_point, is_v1 })
        })
    }

    /// Returns the bytes left under the lowest limit of this cgroup and its ancestors, if one is at
    /// most `total`. Cached files do not count as used, since the kernel drops them under pressure.
    fn available(&self, total: u64) -> Option<u64> {
        let (limit_file, used_label) = if self.is_v1 {
            ("memory.limit_in_bytes", "total_rss ")
        } else {
            ("memory.max", "anon ")
        };
        let folders = self.folder.ancestors().take_while(|it| it.starts_with(&self.mount_point));
        let limits = folders.filter_map(|folder| read_value::<u64>(folder.join(limit_file)));
        let limit = limits.min().filter(|&limit| limit <= total)?;
        let used = field(&read_text(self.folder.join("memory.stat"))?, used_label)?.parse().ok()?;
        Some(limit.saturating_sub(used))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const MOUNTS: &str = "30 24 0:26 / /v2 rw shared:4 - cgroup2 cgroup2 rw
31 24 0:27 / /cpu rw - cgroup cgroup rw,cpu
32 24 0:28 /slurm /v1 rw - cgroup cgroup rw,memory\n";

    #[test]
    fn the_lowest_limit_of_a_cgroup_and_its_ancestors_counts_in_both_versions() {
        let folder = tempfile::tempdir().unwrap();
        let root = Sysroot::at(folder.path());
        let write = |file, text| {
            fs::create_dir_all(root.path(file).parent().unwrap()).unwrap();
            fs::write(root.path(file), text).unwrap();
        };
        write("/proc/meminfo", "MemTotal:  16 kB\nMemAvailable:  8 kB\n");
        write("/proc/self/mountinfo", MOUNTS);
        write("/v2/job/memory.max", "5000\n");
        write("/v2/job/step/memory.max", "max\n");
        write("/v2/job/step/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\n");
        write("/v1/memory.limit_in_bytes", "9223372036854771712\n");
        write("/v1/memory.stat", "total_rss 15000\n");
        write("/v1/job/memory.limit_in_bytes", "3000\n");
        write("/v1/job/memory.stat", "rss 1\ntotal_rss 500\n");
        for (cgroups, available) in [
            ("0::/job/step\n", 4000),
            ("5:cpu:/\n4:memory:/slurm/job\n0::/job/step\n", 2500),
            ("4:memory:/slurm\n", 8192),
            ("0::/\n", 8192),
        ] {
            write("/proc/self/cgroup", cgroups);
            assert_eq!(available_under(&root), Ok(available), "{cgroups}");
        }
    }
}
