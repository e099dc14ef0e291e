//! One process in a rank's tree, as the scans have seen it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use itertools::Itertools;
use procfs::FromRead;
use procfs::process::Io;
use rankwise_linux::{Process, read_text};

use crate::capture::SchedulerTimes;
use crate::classify::is_launcher;
use crate::process::ProcessImage;
use crate::thread::ProcessFacts;

/// A child that was forked to run a set-uid program must not be traced, and never gets this far.
const CPU_TIME_BEFORE_STOPS: Duration = Duration::from_millis(50);
/// PyTorch gives this name to the workers of its data loader.
const LOADER_WORKER_NAME: &str = "pt_data_worker";

pub(crate) struct Member {
    pub process: Process,
    /// The threads that have run between the last two scans, with the busiest first.
    pub active_threads: Vec<u32>,
    pub idle_threads: Vec<u32>,
    pub is_loader_worker: bool,
    program: Option<PathBuf>,
    pub scans: u32,
    running_ns: HashMap<u32, u64>,
    /// The file stays open, since only root can open it once the process has exited.
    io_file: Option<File>,
    first_io: Option<(Instant, u64)>,
    io_rate: f64,
    /// The image is opened for the first sample. The time is that of its last use.
    pub image: Option<(ProcessImage, Instant)>,
}

impl Member {
    pub(crate) fn new(process: &Process, program: Option<PathBuf>) -> Self {
        Self {
            process: process.clone(),
            active_threads: Vec::new(),
            idle_threads: Vec::new(),
            is_loader_worker: false,
            program,
            scans: 0,
            running_ns: HashMap::new(),
            io_file: File::open(format!("/proc/{}/io", process.pid)).ok(),
            first_io: None,
            io_rate: 0.0,
            image: None,
        }
    }

    /// Sorts the threads into active and idle ones, and returns the children.
    pub(crate) fn update(&mut self, process: Process) -> Vec<Process> {
        let tids = process.thread_ids();
        let children = process.children_of_threads(tids.iter().copied());
        let earlier = std::mem::take(&mut self.running_ns);
        let mut run_times = Vec::new();
        for tid in tids {
            let total = SchedulerTimes::of(process.pid, tid).map(|times| times.running_ns);
            self.running_ns.insert(tid, total.unwrap_or(0));
            // Where the kernel does not tell, every thread counts as active.
            let since = |total: u64| total.saturating_sub(earlier.get(&tid).copied().unwrap_or(0));
            run_times.push((tid, total.map_or(1, since)));
        }
        run_times.sort_by_key(|&(_, time)| Reverse(time));
        let (active, idle) = run_times.split_at(run_times.partition_point(|&(_, time)| time > 0));
        [self.active_threads, self.idle_threads] =
            [active, idle].map(|threads| threads.iter().map(|&(tid, _)| tid).collect());
        self.is_loader_worker |= process.name == LOADER_WORKER_NAME;
        self.scans += 1;
        self.process = process;
        children
    }

    /// Returns false if the process has called `exec`, even for the same program.
    pub(crate) fn still_runs(&self, now: &Process, program: Option<&Path>) -> bool {
        now.has_ended
            || self.program.as_deref() == program && self.process.stack_start == now.stack_start
    }

    /// A main thread that has exited before the others is a zombie too.
    pub(crate) fn has_ended(&self) -> bool {
        self.process.has_ended && self.running_ns.len() <= 1
    }

    /// Returns the nanoseconds for which each thread had run at the last scan.
    pub(crate) fn running_times(&self) -> impl Iterator<Item = (u32, u64)> {
        self.running_ns.iter().map(|(&tid, &ns)| (tid, ns))
    }

    pub(crate) fn program_name(&self) -> Option<&str> {
        self.program.as_ref()?.file_name()?.to_str()
    }

    pub(crate) fn has_thread(&self, tid: u32) -> bool {
        self.running_ns.contains_key(&tid)
    }

    /// A folder has two links besides those of the folders in it.
    pub(crate) fn has_new_thread(&self) -> bool {
        let threads = fs::metadata(format!("/proc/{}/task", self.process.pid));
        threads.is_ok_and(|folder| folder.nlink() > 2 + self.running_ns.len() as u64)
    }

    /// Returns the present children of the main thread.
    pub(crate) fn children(&self) -> impl Iterator<Item = u32> {
        let list =
            read_text(format!("/proc/{0}/task/{0}/children", self.process.pid)).unwrap_or_default();
        list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect_vec().into_iter()
    }

    pub(crate) fn facts(&self) -> ProcessFacts {
        let program = self.program_name();
        let may_be_stopped =
            self.process.cpu_time >= CPU_TIME_BEFORE_STOPS && !program.is_some_and(is_launcher);
        ProcessFacts { may_be_stopped, io_rate: self.io_rate }
    }

    pub(crate) fn read_io(&mut self) -> Option<Io> {
        let mut text = [0; 256];
        let length = self.io_file.as_ref()?.read_at(&mut text, 0).ok()?;
        let io = Io::from_read(&text[..length]).ok()?;
        let bytes = io.rchar.saturating_add(io.wchar);
        let (since, first_bytes) = *self.first_io.get_or_insert((Instant::now(), bytes));
        self.io_rate =
            bytes.saturating_sub(first_bytes) as f64 / since.elapsed().as_secs_f64().max(0.1);
        Some(io)
    }
}
