//! All processes of the node, from the files of `/proc` that take none of a process's locks.
//! `cmdline` and `environ` do, and would block on the very processes that are looked for.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::time::Duration;

use procfs::FromRead;
use procfs::process::Stat;
use rankwise_linux::{Sysroot, entries, field, read_text};
use rankwise_process::signals::SIGKILL;
use serde::{Deserialize, Serialize};

/// The ids from here up to that of `nobody` belong to people, and so do the larger ones.
const FIRST_USER_ID: u32 = 1000;
const NOBODY: u32 = 65534;
/// Each CPU has threads with these names, followed by its number, which wake up every few seconds.
const PER_CPU_THREADS: [&str; 3] = ["migration/", "ksoftirqd/", "kworker/"];

pub type ProcessTable = BTreeMap<u32, HostProcess>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostProcess {
    pub name: String,
    pub parent: u32,
    /// The real user id.
    pub user: u32,
    pub state: State,
    /// The process has got SIGKILL, or its main thread has exited.
    pub is_exiting: bool,
    /// The lines of the `cgroup` file, which [`add_details`] reads.
    pub cgroups: String,
    /// For how long it has at least been blocked, where [`add_details`] can tell.
    pub blocked_for: Option<Duration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Alive,
    /// This thread is in uninterruptible sleep, which `ps` shows as D.
    Blocked {
        thread: u32,
    },
    Zombie,
}

impl HostProcess {
    pub fn is_a_persons(&self) -> bool {
        self.user >= FIRST_USER_ID && self.user != NOBODY
    }

    pub fn is_slurmstepd(&self) -> bool {
        self.name == "slurmstepd"
    }
}

pub fn list(root: &Sysroot) -> ProcessTable {
    let pids = entries(root.path("/proc")).into_iter().filter_map(|name| name.parse().ok());
    pids.filter_map(|pid| Some((pid, read_process(root, pid)?))).collect()
}

fn read_process(root: &Sysroot, pid: u32) -> Option<HostProcess> {
    let status = read_status(root, &pid.to_string())?;
    let number = |label| field(&status, label)?.split_whitespace().next()?.parse::<u32>().ok();
    let has_sigkill = |label| {
        let pending = field(&status, label).and_then(|mask| u64::from_str_radix(mask, 16).ok());
        pending.is_some_and(|mask| mask >> (SIGKILL - 1) & 1 == 1)
    };
    let is_zombie = has_state(&status, 'Z');
    let is_exiting = is_zombie || has_sigkill("SigPnd:") || has_sigkill("ShdPnd:");
    let has_other_threads = number("Threads:") > Some(1);
    // Reading all threads would take too long, so only those that hold up an exit are looked for.
    let state = if has_state(&status, 'D') {
        State::Blocked { thread: pid }
    } else if is_exiting && has_other_threads {
        blocked_thread(root, pid).map_or(State::Alive, |thread| State::Blocked { thread })
    } else if is_zombie {
        State::Zombie
    } else {
        State::Alive
    };
    Some(HostProcess {
        name: field(&status, "Name:")?.to_owned(),
        parent: number("PPid:")?,
        user: number("Uid:")?,
        state,
        is_exiting,
        ..HostProcess::default()
    })
}

/// A process's name may have any bytes.
fn read_status(root: &Sysroot, folder: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    let file = File::open(root.path(&format!("/proc/{folder}/status"))).ok()?;
    // `take` saves the system calls that ask for the size.
    file.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn has_state(status: &str, letter: char) -> bool {
    field(status, "State:").is_some_and(|state| state.starts_with(letter))
}

fn thread_ids(root: &Sysroot, pid: u32) -> impl Iterator<Item = u32> {
    entries(root.path(&format!("/proc/{pid}/task"))).into_iter().filter_map(|id| id.parse().ok())
}

fn blocked_thread(root: &Sysroot, pid: u32) -> Option<u32> {
    thread_ids(root, pid).find(|thread| {
        read_status(root, &format!("{pid}/task/{thread}")).is_some_and(|it| has_state(&it, 'D'))
    })
}

/// Returns the name of each thread of a process, with the time after the boot at which it started.
pub fn threads(root: &Sysroot, pid: u32) -> impl Iterator<Item = (String, Duration)> {
    thread_ids(root, pid).filter_map(move |thread| {
        let stat = read_stat(root, pid, thread)?;
        let started = stat.starttime.saturating_mul(1000) / procfs::ticks_per_second();
        Some((stat.comm, Duration::from_millis(started)))
    })
}

/// This blocks if the process is stuck in the middle of an `exec`.
fn read_stat(root: &Sysroot, pid: u32, thread: u32) -> Option<Stat> {
    Stat::from_file(root.path(&format!("/proc/{pid}/task/{thread}/stat"))).ok()
}

/// Adds what is worth reading for only some of the processes.
pub fn add_details(root: &Sysroot, table: &mut ProcessTable) {
    let is_in_step = |process: &HostProcess| {
        process.is_slurmstepd() || table.get(&process.parent).is_some_and(|it| it.is_slurmstepd())
    };
    // The steps are read first. If a job ends meanwhile, its processes are then gone too.
    let steps = table.iter().filter(|(_, process)| is_in_step(process));
    let others = table.iter().filter(|(_, it)| it.is_a_persons() && !is_in_step(it));
    let pids: Vec<u32> = steps.chain(others).map(|(&pid, _)| pid).collect();
    for pid in pids {
        match fs::read(root.path(&format!("/proc/{pid}/cgroup"))) {
            Ok(bytes) => {
                table.entry(pid).or_default().cgroups = String::from_utf8_lossy(&bytes).into_owned()
            }
            Err(_) if root.path(&format!("/proc/{pid}")).exists() => {}
            Err(_) => table.entry(pid).or_default().state = State::Zombie,
        }
    }

    let mut clocks = CpuClocks::new(root, table);
    for (&pid, process) in table {
        match process.state {
            State::Blocked { .. } if is_frozen(root, pid) => process.state = State::Alive,
            State::Blocked { thread } => {
                process.blocked_for = clocks.time_since_last_run(pid, thread)
            }
            State::Alive | State::Zombie => {}
        }
    }
}

/// The processes of a suspended job or a paused container look blocked under cgroup v1.
fn is_frozen(root: &Sysroot, pid: u32) -> bool {
    let state = || {
        let cgroups = read_text(root.path(&format!("/proc/{pid}/cgroup")))?;
        let (_, cgroup) = cgroups.lines().find_map(|line| line.split_once(":freezer:"))?;
        read_text(root.path(&format!("/sys/fs/cgroup/freezer{cgroup}/freezer.state")))
    };
    state().is_some_and(|state| state.starts_with("FROZEN"))
}

/// Tells how long a thread has slept, without waiting. The scheduler notes when each thread last ran,
/// by a clock that differs between CPUs, so that time is compared with other threads of the same CPU.
struct CpuClocks<'a> {
    root: &'a Sysroot,
    kernel_threads: BTreeMap<i32, Vec<u32>>,
    now: BTreeMap<i32, Option<Duration>>,
}

impl<'a> CpuClocks<'a> {
    fn new(root: &'a Sysroot, table: &ProcessTable) -> Self {
        let mut kernel_threads = BTreeMap::<i32, Vec<u32>>::new();
        for (&pid, process) in table.iter().filter(|(_, process)| process.user == 0) {
            let rest = PER_CPU_THREADS.iter().find_map(|name| process.name.strip_prefix(name));
            if let Some(cpu) = rest.and_then(|rest| rest.split(':').next()?.parse().ok()) {
                kernel_threads.entry(cpu).or_default().push(pid);
            }
        }
        Self { root, kernel_threads, now: BTreeMap::new() }
    }

    fn time_since_last_run(&mut self, pid: u32, thread: u32) -> Option<Duration> {
        let cpu = read_stat(self.root, pid, thread)?.processor?;
        let now = self.now.entry(cpu).or_insert_with(|| {
            let pids = self.kernel_threads.get(&cpu)?;
            pids.iter().filter_map(|&pid| last_run(self.root, pid, pid)).max()
        });
        let slept = (*now)?.saturating_sub(last_run(self.root, pid, thread)?);
        // A thread that has moved meanwhile was awake, and its time is by another clock.
        let has_moved = read_stat(self.root, pid, thread)?.processor != Some(cpu);
        Some(if has_moved { Duration::ZERO } else { slept })
    }
}

fn last_run(root: &Sysroot, pid: u32, thread: u32) -> Option<Duration> {
    let statistics = read_text(root.path(&format!("/proc/{pid}/task/{thread}/sched")))?;
    // The first line has the thread's name, which must not be taken for a field.
    let (_, fields) = statistics.rsplit_once("-\n")?;
    let milliseconds = field(fields, "se.exec_start")?.trim_start_matches(':').trim();
    let time = Duration::try_from_secs_f64(milliseconds.parse::<f64>().ok()? / 1000.0).ok()?;
    // The time is 0 from a move to another CPU until the thread runs there.
    (!time.is_zero()).then_some(time)
}

#[cfg(test)]
mod tests {
    use super::super::MadeUpHost;
    use super::*;

    /// Writes a thread of root's whose process has two threads.
    fn put(
        host: &MadeUpHost,
        [pid, thread]: [u32; 2],
        name: &str,
        state: char,
        cpu: u32,
        ran: u32,
    ) {
        let status = format!("Name:\t{name}\nState:\t{state}\nPPid:\t1\nUid:\t0\t0\nThreads:\t2");
        let task = format!("proc/{pid}/task/{thread}");
        if pid == thread {
            host.put(&format!("proc/{pid}/status"), &status);
        }
        host.put(&format!("{task}/status"), status);
        let stat = format!("{thread} ({name}) {state} {}{cpu}", "0 ".repeat(35));
        host.put(&format!("{task}/stat"), stat);
        host.put(&format!("{task}/sched"), format!("{name}\n---\nse.exec_start  :  {ran}000.0"));
    }

    #[test]
    fn a_threads_sleep_is_measured_by_the_clock_of_its_own_cpu() {
        let host = MadeUpHost::new();
        put(&host, [10, 10], "migration/0", 'S', 0, 9000);
        put(&host, [11, 11], "migration/1", 'S', 1, 4000);
        put(&host, [12, 12], "kworker/1:2-events", 'I', 1, 5000);
        put(&host, [20, 20], "writer", 'D', 1, 4999);
        put(&host, [30, 30], "python", 'Z', 1, 4000);
        put(&host, [30, 31], "cuda-EvtHandlr", 'D', 0, 8700);
        put(&host, [40, 40], "elsewhere", 'D', 2, 1);
        let mut table = list(&host.root());
        add_details(&host.root(), &mut table);
        let seconds = [20, 30, 40].map(|pid| table[&pid].blocked_for.map(|time| time.as_secs()));
        assert_eq!(seconds, [Some(1), Some(300), None]);
        assert_eq!(
            (table[&30].state, table[&30].is_exiting),
            (State::Blocked { thread: 31 }, true)
        );
    }
}
