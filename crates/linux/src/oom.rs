//! Notices that the kernel has killed a process for lack of memory. Its victim only gets SIGKILL, and
//! the kernel's log is closed to users.

use std::path::PathBuf;

use crate::files::{field, read_text};

pub struct OomCounter {
    file: PathBuf,
    at_start: u64,
}

impl OomCounter {
    /// Counts the kills in this process's cgroup, or else on the whole node. Either counter has the
    /// kills for a cgroup's limit and those for the node's memory.
    pub fn start() -> Option<Self> {
        let cgroups = read_text("/proc/self/cgroup").unwrap_or_default();
        let path_after = |label| cgroups.lines().find_map(|line| Some(line.split_once(label)?.1));
        let files = [
            path_after(":memory:")
                .map(|it| format!("/sys/fs/cgroup/memory{it}/memory.oom_control")),
            path_after("0::").map(|it| format!("/sys/fs/cgroup{it}/memory.events")),
            Some("/proc/vmstat".to_owned()),
        ];
        files.into_iter().flatten().map(PathBuf::from).find_map(|file| {
            let at_start = kills(&read_text(&file)?)?;
            Some(Self { file, at_start })
        })
    }

    pub fn has_new_kill(&self) -> bool {
        read_text(&self.file).and_then(|text| kills(&text)) > Some(self.at_start)
    }
}

fn kills(counters: &str) -> Option<u64> {
    field(counters, "oom_kill ")?.parse().ok()
}
