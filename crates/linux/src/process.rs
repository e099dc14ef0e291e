//! Live processes, as `/proc` shows them. Any of them may end at any moment.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use procfs::FromRead;
use procfs::process::{Io, MMapPath, MemoryMap, MemoryMaps, Stat, Status};
use rankwise_model::binding::{MemoryMode, MemoryPolicy};
use rankwise_model::env::Env;
use rankwise_model::hardware::CpuSet;

use crate::files::{entries, read_text};
use crate::{affinity, memory_policy};

/// A snapshot of a process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The first 15 bytes of the program's name.
    pub name: String,
    /// The start time in clock ticks since boot. Together with the pid, it is unique until a reboot.
    pub started: u64,
    /// The address of the stack, which each `exec` chooses anew. It is 0 for another user's process.
    pub stack_start: u64,
    pub cpu_time: Duration,
    /// The CPU time of the descendants that have exited and were waited for.
    pub childrens_cpu_time: Duration,
    pub resident_bytes: u64,
    /// Whether the process is a zombie.
    pub has_ended: bool,
    /// Whether the process is in uninterruptible sleep, usually for a disk or a file server.
    pub waits_for_io: bool,
    /// Whether a signal such as SIGSTOP has stopped the process.
    pub is_stopped: bool,
    pub is_stopped_by_debugger: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessOwner {
    ThisUser,
    Another,
    /// The process has exited, or `/proc` hides other users' processes.
    Hidden,
    /// The pid may belong to another pid namespace.
    Unknown,
}

/// One thread of a process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Thread {
    pub id: u32,
    pub cpu_time: Duration,
    pub running: bool,
    pub last_cpu: u32,
    pub affinity: CpuSet,
}

pub fn process_env() -> Env {
    let lossy = |text: OsString| text.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect()
}

/// Returns the path of a library that this process has loaded, given the start of its file name.
pub fn loaded_library(name: &str) -> Option<PathBuf> {
    let maps = procfs::process::Process::myself().ok()?.maps().ok()?;
    maps.into_iter().find_map(|map| match map.pathname {
        MMapPath::Path(file) if file.file_name()?.to_str()?.starts_with(name) => Some(file),
        _ => None,
    })
}

fn duration(ticks: u64) -> Duration {
    Duration::from_millis(ticks.saturating_mul(1000) / procfs::ticks_per_second())
}

impl ProcessOwner {
    pub fn of(pid: u32) -> Self {
        /// The kernel always gives the root pid namespace this inode number.
        static IN_ROOT_NAMESPACE: LazyLock<bool> = LazyLock::new(|| {
            fs::read_link("/proc/self/ns/pid")
                .is_ok_and(|link| link == Path::new("pid:[4026531836]"))
        });
        match fs::metadata(format!("/proc/{pid}")) {
            Ok(folder) if folder.uid() == rustix::process::geteuid().as_raw() => Self::ThisUser,
            Ok(_) => Self::Another,
            Err(_) if *IN_ROOT_NAMESPACE => Self::Hidden,
            Err(_) => Self::Unknown,
        }
    }
}

impl Process {
    pub fn with_id(pid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        Some(Self {
            pid,
            parent: stat.ppid.cast_unsigned(),
            name: stat.comm,
            started: stat.starttime,
            stack_start: stat.startstack,
            cpu_time: duration(stat.utime + stat.stime),
            childrens_cpu_time: duration((stat.cutime + stat.cstime).cast_unsigned()),
            resident_bytes: stat.rss * procfs::page_size(),
            has_ended: stat.state == 'Z',
            waits_for_io: stat.state == 'D',
            is_stopped: stat.state == 'T',
            is_stopped_by_debugger: stat.state == 't',
        })
    }

    /// Returns the calling process, or `None` if `/proc` is not mounted.
    pub fn own() -> Option<Self> {
        Self::with_id(std::process::id())
    }

    pub fn all_of_this_user() -> Vec<Self> {
        let pids = entries("/proc").into_iter().filter_map(|name| name.parse().ok());
        pids.filter(|&pid| ProcessOwner::of(pid) == ProcessOwner::ThisUser)
            .filter_map(Self::with_id)
            .collect()
    }

    /// Returns the process `pid`, its parent, and so on.
    pub fn ancestry(pid: u32) -> impl Iterator<Item = Self> {
        // `successors` would read each parent before it is asked for, which delays a rank's start.
        let mut next = pid;
        std::iter::from_fn(move || {
            let process = Self::with_id(next)?;
            next = process.parent;
            Some(process)
        })
    }

    /// Returns the environment that the process started with, or `None` if it is another user's.
    pub fn env(&self) -> Option<Env> {
        let bytes = fs::read(self.file("environ")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(text.split('\0').filter_map(|entry| entry.split_once('=')).collect())
    }

    /// Returns the file name of the executable, which for a script is the interpreter. That of a
    /// set-uid program cannot be read.
    pub fn program(&self) -> Option<String> {
        Some(fs::read_link(self.file("exe")).ok()?.file_name()?.to_string_lossy().into_owned())
    }

    pub fn first_argument(&self) -> Option<String> {
        self.arguments().into_iter().nth(1)
    }

    /// Returns the command line, which starts with the program's name.
    pub fn arguments(&self) -> Vec<String> {
        let text = read_text(self.file("cmdline")).unwrap_or_default();
        text.split('\0').map(str::to_owned).collect()
    }

    /// Returns the most memory that the process has had resident at any moment since its `exec`.
    pub fn peak_resident_bytes(&self) -> Option<u64> {
        let status = fs::read(self.file("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let size = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(size.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
    }

    /// Returns whether the process has a handler for `signal`.
    pub fn handles(&self, signal: i32) -> bool {
        Status::from_file(self.file("status"))
            .is_ok_and(|status| status.sigcgt >> (signal - 1) & 1 == 1)
    }

    /// Returns whether `signal` has been sent to the process, and no thread has taken it yet.
    pub fn has_pending(&self, signal: i32) -> bool {
        Status::from_file(self.file("status"))
            .is_ok_and(|status| status.shdpnd >> (signal - 1) & 1 == 1)
    }

    /// Returns the id of the user whom the process runs as.
    pub fn user_id(&self) -> Option<u32> {
        Some(Status::from_file(self.file("status")).ok()?.euid)
    }

    pub fn affinity(&self) -> Option<CpuSet> {
        affinity::of(self.pid).ok()
    }

    /// Returns the threads, with the main thread first.
    pub fn threads(&self) -> Vec<Thread> {
        let thread = |id: u32| {
            let stat = Stat::from_file(self.file(&format!("task/{id}/stat"))).ok()?;
            Some(Thread {
                id,
                cpu_time: duration(stat.utime + stat.stime),
                running: stat.state == 'R',
                last_cpu: stat.processor?.cast_unsigned(),
                affinity: affinity::of(id).ok()?,
            })
        };
        self.thread_ids().into_iter().filter_map(thread).collect()
    }

    /// Returns the ids of the threads, with the main thread first.
    pub fn thread_ids(&self) -> Vec<u32> {
        let mut ids: Vec<u32> =
            entries(self.file("task")).iter().filter_map(|name| name.parse().ok()).collect();
        ids.sort_by_key(|&id| (id != self.pid, id));
        ids
    }

    /// Does the same as [`Self::all_children`], for a caller that has listed the threads already.
    pub fn children(&self, threads: &[Thread]) -> Vec<Self> {
        self.children_of_threads(threads.iter().map(|thread| thread.id))
    }

    pub fn all_children(&self) -> Vec<Self> {
        self.children_of_threads(self.thread_ids().into_iter())
    }

    /// Returns the children that these threads have started or adopted.
    pub fn children_of_threads(&self, threads: impl Iterator<Item = u32>) -> Vec<Self> {
        static HAS_CHILDREN_FILES: LazyLock<bool> =
            LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        if !*HAS_CHILDREN_FILES {
            return Self::all_of_this_user()
                .into_iter()
                .filter(|process| process.parent == self.pid)
                .collect();
        }
        let lists = threads.filter_map(|id| read_text(self.file(&format!("task/{id}/children"))));
        let lists: String = lists.collect();
        lists.split_whitespace().filter_map(|pid| Self::with_id(pid.parse().ok()?)).collect()
    }

    /// Returns the children, their children, and so on.
    pub fn descendants(&self) -> Vec<Self> {
        let mut found = self.all_children();
        let mut next = 0;
        while let Some(process) = found.get(next) {
            found.extend(process.all_children());
            next += 1;
        }
        found
    }

    /// Returns the bytes that the process and its reaped descendants have read and written.
    pub fn transferred_bytes(&self) -> Option<u64> {
        let io = Io::from_file(self.file("io")).ok()?;
        Some(io.rchar.saturating_add(io.wchar))
    }

    /// Returns a path to the executable that works even if the process is in a container.
    pub fn program_file(&self) -> PathBuf {
        self.file("exe").into()
    }

    /// Returns the mapped files, as paths that work even if the process is in a container.
    pub fn mapped_files(&self) -> Vec<PathBuf> {
        let Ok(maps) = MemoryMaps::from_file(self.file("maps")) else { return Vec::new() };
        let root = PathBuf::from(self.file("root"));
        let file = |map: MemoryMap| match map.pathname {
            MMapPath::Path(file) if map.offset == 0 => {
                Some(root.join(file.strip_prefix("/").ok()?))
            }
            _ => None,
        };
        maps.into_iter().filter_map(file).collect()
    }

    pub fn memory_policy(&self) -> MemoryPolicy {
        // Only one line is read, because the kernel walks the pages behind each line.
        let first_line = File::open(self.file("numa_maps"))
            .ok()
            .and_then(|file| BufReader::with_capacity(64, file).lines().next()?.ok());
        first_line
            .and_then(|line| memory_policy::from_numa_maps(&line))
            .unwrap_or(MemoryPolicy { mode: MemoryMode::Unknown, ..Default::default() })
    }

    pub fn open_files(&self) -> Vec<String> {
        let target = |fd: String| fs::read_link(self.file(&format!("fd/{fd}"))).ok();
        let files = entries(self.file("fd")).into_iter().filter_map(target);
        files.map(|file| file.to_string_lossy().into_owned()).collect()
    }

    /// Returns the cgroup that decides which devices the process may open.
    pub fn device_cgroup(&self) -> Option<String> {
        let text = read_text(self.file("cgroup"))?;
        let path_after = |label| text.lines().find_map(|line| Some(line.split_once(label)?.1));
        path_after(":devices:").or_else(|| path_after("0::")).map(str::to_owned)
    }

    fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.pid)
    }
}

/// Returns the peak resident memory of the largest descendant that has ended. One child that has not
/// been reaped counts too, with its own descendants.
pub fn peak_mib_of_largest_child() -> f64 {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: these structures hold only numbers, and the calls write nothing else. Only the system
    // call itself, and not libc's `waitid`, gives a child's usage without reaping it.
    let usages = unsafe {
        let [mut reaped, mut unreaped]: [libc::rusage; 2] = std::mem::zeroed();
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut reaped);
        libc::syscall(libc::SYS_waitid, libc::P_ALL, 0, &raw mut info, options, &raw mut unreaped);
        [reaped, unreaped]
    };
    // Linux counts this field in KiB.
    usages[0].ru_maxrss.max(usages[1].ru_maxrss) as f64 / 1024.0
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_shows_its_parent_environment_and_threads() {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read -r _"]).env("GREETING", "a=b c");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

        let ancestry: Vec<_> = Process::ancestry(child.id()).take(2).collect();
        assert_eq!((ancestry[0].name.as_str(), ancestry[1].pid), ("sh", std::process::id()));
        assert_eq!(ancestry[0].env().unwrap().get("GREETING"), Some("a=b c"));
        assert_eq!(ancestry[0].threads()[0].affinity, affinity::own().unwrap());
        let children = ancestry[1].all_children();
        assert!(children.iter().any(|process| process.pid == child.id()));
        child.wait().unwrap();
    }
}
