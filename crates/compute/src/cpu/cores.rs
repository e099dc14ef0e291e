//! Which physical cores this process may use, and how much cache they have.

use std::collections::BTreeMap;
use std::path::Path;

use rankwise_linux::{Sysroot, affinity, read_cache_bytes, read_cpus};
use rankwise_model::hardware::CpuSet;

use crate::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Cores {
    /// The allowed hardware threads of each core.
    cores: Vec<Vec<u32>>,
    /// The number of cores that a container's CPU quota can keep busy.
    quota: usize,
    /// The total size of the cores' last-level caches.
    pub cache_bytes: Option<u64>,
}

impl Cores {
    pub(super) fn allowed() -> Result<Self> {
        let allowed =
            affinity::own().map_err(|error| Error::failed("reading the CPU mask", error))?;
        Ok(Self::read(
            &Sysroot::from_environment(),
            &allowed,
            std::thread::available_parallelism().map_or(1, usize::from),
        ))
    }

    fn read(root: &Sysroot, allowed: &CpuSet, quota: usize) -> Self {
        let mut cores: BTreeMap<CpuSet, Vec<u32>> = BTreeMap::new();
        let mut caches = BTreeMap::new();
        for cpu in allowed.iter() {
            let folder = root.path(&format!("/sys/devices/system/cpu/cpu{cpu}"));
            let siblings =
                read_cpus(&folder.join("topology"), "thread_siblings_list", "thread_siblings");
            cores
                .entry(siblings.unwrap_or_else(|| [cpu].into_iter().collect()))
                .or_default()
                .push(cpu);
            caches.extend(last_level_cache(&folder));
        }
        let cache_bytes = caches.into_values().reduce(|a, b| a + b);
        Self { cores: cores.into_values().collect(), quota, cache_bytes }
    }

    pub(super) fn threads(&self) -> usize {
        self.cores.len().min(self.quota)
    }

    /// Keeps the calling thread on its own core. Under a quota the cores are shared with other
    /// containers, and the kernel knows better which are free.
    pub(super) fn pin(&self, thread: usize) {
        if self.threads() == self.cores.len() {
            // A thread that may not be pinned still computes.
            let _ = affinity::set(&self.cores[thread].iter().copied().collect());
        }
    }
}

/// Returns the CPUs that share this CPU's last-level cache, and its size in bytes.
fn last_level_cache(cpu: &Path) -> Option<(CpuSet, u64)> {
    let folder = (0..)
        .map(|index| cpu.join(format!("cache/index{index}")))
        .take_while(|f| f.exists())
        .last()?;
    read_cpus(&folder, "shared_cpu_list", "shared_cpu_map").zip(read_cache_bytes(&folder))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Four cores with siblings numbered +4, and 32 MiB of L3 for each two cores.
    fn cores(allowed: &str, quota: usize) -> Cores {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let (core, group) = (cpu % 4, if cpu % 4 < 2 { "0-1,4-5" } else { "2-3,6-7" });
            for (file, text) in [
                ("topology/thread_siblings_list", format!("{core},{}\n", core + 4).as_str()),
                ("cache/index0/size", "48K\n"),
                ("cache/index1/size", "32768K\n"),
                ("cache/index1/shared_cpu_list", group),
            ] {
                let file = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}/{file}"));
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, text).unwrap();
            }
        }
        Cores::read(&Sysroot::at(root.path()), &allowed.parse().unwrap(), quota)
    }

    #[test]
    fn sibling_threads_count_as_one_core_and_each_cache_once() {
        let all = cores("0-7", 8);
        assert_eq!((all.threads(), all.cache_bytes), (4, Some(64 << 20)));
    }

    #[test]
    fn only_the_allowed_cores_and_their_caches_count() {
        let some = cores("1,4-5", 3);
        assert_eq!((some.cores, some.cache_bytes), (vec![vec![4], vec![1, 5]], Some(32 << 20)));
    }

    #[test]
    fn a_quota_caps_the_threads() {
        assert_eq!(cores("0-7", 2).threads(), 2);
    }
}
