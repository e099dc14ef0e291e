//! The CPUs and memory that the process's cgroup allows.

use rankwise_linux::{Sysroot, affinity, memory_policy, read_text, read_value};
use rankwise_model::hardware::{Allowed, CpuSet};

/// The files for CPUs and memory in cgroup v2, in v1, and in a v1 that is mounted without prefix.
const FILES: [(&str, &str); 3] = [
    ("cpuset.cpus.effective", "cpuset.mems.effective"),
    ("cpuset.cpus", "cpuset.mems"),
    ("cpus", "mems"),
];

pub(super) fn allowed(root: &Sysroot) -> Option<Allowed> {
    // System calls are faster than the files, which a container may also mount from another cgroup.
    if root.is_this_machine()
        && let Ok(cpus) = affinity::widest()
    {
        return Some(Allowed { cpus, mems: memory_policy::allowed_nodes().unwrap_or_default() });
    }
    let group: String = read_value(root.path("/proc/self/cpuset"))?;
    let mounts = read_text(root.path("/proc/mounts"))?;
    mounts.lines().filter_map(cpuset_mount).find_map(|mount| {
        let folder = root.path(&format!("{mount}{group}"));
        FILES.iter().find_map(|(cpus, mems)| {
            let cpus = read_value(folder.join(cpus))?;
            let mems: CpuSet = read_value(folder.join(mems)).unwrap_or_default();
            Some(Allowed { cpus, mems: mems.iter().collect() })
        })
    })
}

fn cpuset_mount(line: &str) -> Option<&str> {
    let mut fields = line.split(' ').skip(1);
    let mount_point = fields.next()?;
    let kind = fields.next()?;
    let options = fields.next()?;
    let is_version_1 = kind == "cgroup" && options.split(',').any(|option| option == "cpuset");
    (is_version_1 || kind == "cgroup2" || kind == "cpuset").then_some(mount_point)
}
