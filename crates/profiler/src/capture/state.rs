//! What `/proc` says of one thread. The files stay open, since opening costs more than reading.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use itertools::Itertools;
use rankwise_linux::{Process, read_text};

use super::descriptor::Descriptor;
use crate::arch::{Registers, SELECT_CALLS};

/// A thread's line in `schedstat`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SchedulerTimes {
    pub running_ns: u64,
    pub waiting_for_core_ns: u64,
    pub timeslices: u64,
}

impl SchedulerTimes {
    pub(crate) fn of(pid: u32, tid: u32) -> Option<Self> {
        Self::parse(&read_text(format!("/proc/{pid}/task/{tid}/schedstat"))?)
    }

    fn parse(line: &str) -> Option<Self> {
        let numbers = line.split_whitespace().map_while(|number| number.parse().ok());
        let (running_ns, waiting_for_core_ns, timeslices) = numbers.collect_tuple()?;
        // A kernel that does not keep these times gives zeros.
        (timeslices > 0).then_some(Self { running_ns, waiting_for_core_ns, timeslices })
    }
}

/// What a blocked thread waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// A file system or a disk, in a system call or in a page fault.
    Storage,
    /// The reader of its standard output or error.
    Output,
    /// Data from a pipe or a socket.
    Data,
    /// Its standard input, which is often the user.
    Stdin,
    /// Only the time.
    Sleep,
    /// A lock or a condition variable.
    Futex,
    Child,
    Other,
}

pub(crate) enum ThreadState {
    /// The thread runs, or waits for a core.
    Running,
    /// The registers are missing if the system does not let anybody read them.
    Blocked(Wait, Option<Registers>),
}

pub(crate) struct ThreadFiles {
    pid: u32,
    tid: u32,
    schedstat: Option<File>,
    syscall: io::Result<File>,
}

impl ThreadFiles {
    pub(crate) fn open(pid: u32, tid: u32) -> Self {
        let open = |name| File::open(format!("/proc/{pid}/task/{tid}/{name}"));
        Self { pid, tid, schedstat: open("schedstat").ok(), syscall: open("syscall") }
    }

    pub(crate) fn times(&self) -> Option<SchedulerTimes> {
        SchedulerTimes::parse(read_line(self.schedstat.as_ref()?, &mut [0; 80]).ok()?)
    }

    /// Returns `None` if the thread has exited.
    pub(crate) fn state(&self) -> Option<ThreadState> {
        let mut buffer = [0; 256];
        match self.syscall.as_ref().ok().and_then(|file| read_line(file, &mut buffer).ok()) {
            Some(line) if line.starts_with("running") => Some(ThreadState::Running),
            Some(line) => self.parse_syscall(line),
            None => self.coarse_state(),
        }
    }

    /// Parses `NUMBER ARGUMENTS... SP PC`, or `-1 SP PC` for a thread that is in no system call.
    fn parse_syscall(&self, line: &str) -> Option<ThreadState> {
        let mut words = line.split_whitespace();
        let number: i64 = words.next()?.parse().ok()?;
        let values = words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let &[ref arguments @ .., sp, pc] = &values.collect_vec()[..] else { return None };
        // A zombie has no registers.
        if sp == 0 {
            return None;
        }
        let wait = match arguments.first() {
            Some(&first_argument) => self.wait_in_call(number, first_argument),
            None if Process::with_id(self.tid)?.waits_for_io => Wait::Storage,
            None => Wait::Other,
        };
        Some(ThreadState::Blocked(wait, Some(Registers::of_blocked_thread(pc, sp))))
    }

    #[expect(non_upper_case_globals, reason = "these are the kernel's names")]
    fn wait_in_call(&self, number: i64, first_argument: u64) -> Wait {
        use libc::*;
        let is_file = || Descriptor::new(self.pid, first_argument).is_file();
        match number {
            SYS_futex => Wait::Futex,
            SYS_wait4 | SYS_waitid => Wait::Child,
            SYS_read | SYS_readv | SYS_write | SYS_writev if is_file() => Wait::Storage,
            SYS_read if first_argument == 0 => Wait::Stdin,
            SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg => Wait::Data,
            SYS_write | SYS_writev if [1, 2].contains(&first_argument) => Wait::Output,
            SYS_pread64 | SYS_pwrite64 | SYS_preadv | SYS_pwritev | SYS_preadv2 | SYS_pwritev2
            | SYS_fsync | SYS_fdatasync | SYS_msync | SYS_sync | SYS_syncfs | SYS_io_getevents
            | SYS_openat | SYS_close | SYS_ftruncate | SYS_fallocate | SYS_copy_file_range
            | SYS_statx | SYS_newfstatat | SYS_fstat | SYS_getdents64 | SYS_unlinkat
            | SYS_mkdirat | SYS_renameat2 => Wait::Storage,
            SYS_clock_nanosleep | SYS_nanosleep => Wait::Sleep,
            // Before 3.11, Python sleeps by waiting for no descriptor.
            _ if first_argument == 0 && SELECT_CALLS.contains(&number) => Wait::Sleep,
            SYS_ioctl | SYS_clone | SYS_clone3 => Wait::Other,
            // Each processor has further, older calls for files. Those sleep uninterruptibly.
            _ if self.sleeps_in_file_system() => Wait::Storage,
            _ => Wait::Other,
        }
    }

    /// Returns whether the thread sleeps uninterruptibly, and not for one of the kernel's own locks.
    fn sleeps_in_file_system(&self) -> bool {
        const OTHER_SLEEPS: [&str; 5] = ["rwsem", "mutex", "clone", "vfork", "os_"];
        Process::with_id(self.tid).is_some_and(|thread| thread.waits_for_io) && {
            let function = self.wait_channel();
            !OTHER_SLEEPS.iter().any(|name| function.contains(name))
        }
    }

    /// Returns the kernel's function in which the thread sleeps.
    fn wait_channel(&self) -> String {
        read_text(format!("/proc/{}/task/{}/wchan", self.pid, self.tid)).unwrap_or_default()
    }

    /// Reads the files that need no right to trace.
    fn coarse_state(&self) -> Option<ThreadState> {
        let stat = read_text(format!("/proc/{}/task/{}/stat", self.pid, self.tid))?;
        let wait = match stat.rsplit_once(") ")?.1.chars().next()? {
            'R' => return Some(ThreadState::Running),
            'Z' | 'X' => return None,
            'D' if self.sleeps_in_file_system() => Wait::Storage,
            _ if self.wait_channel().contains("futex") => Wait::Futex,
            _ if self.wait_channel() == "do_wait" => Wait::Child,
            _ => Wait::Other,
        };
        Some(ThreadState::Blocked(wait, None))
    }
}

fn read_line<'a>(file: &File, buffer: &'a mut [u8]) -> io::Result<&'a str> {
    let length = file.read_at(buffer, 0)?;
    str::from_utf8(&buffer[..length]).map_err(|_| ErrorKind::InvalidData.into())
}
