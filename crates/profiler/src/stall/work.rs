//! Finds work anywhere in a rank whose lead thread waits.
//!
//! Every real program has threads that log, poll and send heartbeats. So little CPU time and little
//! I/O count only where they cannot be such noise.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Instant;

use itertools::Itertools;
use procfs::FromRead;
use procfs::process::Io;

use crate::capture::Access;
use crate::session::Session;
use crate::tree::{ProcessTree, ThreadId};

/// A thread that takes this share of a core either works or spins, and its stack tells which.
const BUSY_THREAD: f64 = 0.08;
/// All threads that are less busy, and the children that have exited, work if they take this much.
const BUSY_REST: f64 = 0.2;
const MAX_OBSERVED_THREADS: usize = 8;
const MIN_BYTES_PER_SECOND: f64 = 5e5;
/// Even a loaded file server takes what has been written at this rate.
const SLOWEST_FLUSH_BYTES_PER_SECOND: f64 = 2e7;
/// More than this is not waiting in a node's page cache.
const MAX_UNFLUSHED_BYTES: f64 = 2e10;

#[derive(Default)]
pub(super) struct WorkMeter {
    last: Option<Counters>,
    /// The bytes written so far, and when they were counted.
    written: Option<(u64, Instant)>,
    unflushed_bytes: f64,
}

struct Counters {
    at: Instant,
    running_ns: HashMap<ThreadId, u64>,
    exited_children_seconds: f64,
    /// The bytes of the waiting thread and of the data loader's workers, each of which is progress.
    own_bytes: u64,
    all_bytes: u64,
}

impl WorkMeter {
    pub(super) fn start(&mut self, tree: &ProcessTree, waiter: ThreadId) {
        self.last = Some(Counters::read(tree, waiter));
    }

    /// Returns the work that has been done since the last call, if there is any.
    pub(super) fn find(
        &mut self,
        tree: &mut ProcessTree,
        waiter: ThreadId,
        session: &Session,
        access: &mut Access,
    ) -> Option<&'static str> {
        let before = self.last.replace(Counters::read(tree, waiter))?;
        let now = self.last.as_ref()?;
        let seconds = (now.at - before.at).as_secs_f64();
        let moved_bytes = now.all_bytes.saturating_sub(before.all_bytes) as f64;
        if now.own_bytes != before.own_bytes || moved_bytes > MIN_BYTES_PER_SECOND * seconds {
            return Some("it reads or writes");
        }

        let mut busy = Vec::new();
        let mut rest = (now.exited_children_seconds - before.exited_children_seconds) / seconds;
        for (&thread, &total) in &now.running_ns {
            let ns = total.saturating_sub(before.running_ns.get(&thread).copied().unwrap_or(0));
            match ns as f64 / 1e9 / seconds {
                BUSY_THREAD.. => busy.push((Reverse(ns), thread)),
                share => rest += share,
            }
        }
        let works = |(_, thread)| {
            tree.observe(thread, session, access).is_some_and(|(sample, _)| !sample.is_spinning())
        };
        let mut busiest = busy.into_iter().k_smallest_by_key(MAX_OBSERVED_THREADS, |&(ns, _)| ns);
        (rest > BUSY_REST || busiest.any(works)).then_some("a thread or a child computes")
    }

    /// Estimates how much of what the rank has written a slow file server has not taken yet.
    pub(super) fn note_writes(&mut self, tree: &ProcessTree) {
        if let Some((bytes, at)) = self.written.replace((tree.bytes_written, Instant::now())) {
            let flushed = SLOWEST_FLUSH_BYTES_PER_SECOND * at.elapsed().as_secs_f64();
            let added = tree.bytes_written.saturating_sub(bytes) as f64;
            self.unflushed_bytes =
                (self.unflushed_bytes + added - flushed).clamp(0.0, MAX_UNFLUSHED_BYTES);
        }
    }

    /// Returns whether an `fsync` or a `close` may still be waiting for earlier writes.
    pub(super) fn may_be_flushing(&self) -> bool {
        self.unflushed_bytes > 0.0
    }
}

impl Counters {
    fn read(tree: &ProcessTree, waiter: ThreadId) -> Self {
        let workers = tree.members.iter().filter(|member| member.is_loader_worker);
        let own_files = workers
            .map(|worker| format!("/proc/{}/io", worker.process.pid))
            .chain([format!("/proc/{}/task/{}/io", waiter.pid, waiter.tid)]);
        // One large `write` shows in `wchar` only at its end, but in `write_bytes` page by page.
        let bytes = |io: Io| io.rchar + io.wchar + io.read_bytes + io.write_bytes;
        let exited = tree.members.iter().map(|member| member.process.childrens_cpu_time);
        Self {
            at: Instant::now(),
            running_ns: tree.running_times().collect(),
            exited_children_seconds: exited.map(|time| time.as_secs_f64()).sum(),
            own_bytes: own_files.filter_map(|file| Io::from_file(file).ok()).map(bytes).sum(),
            all_bytes: tree.bytes_read.saturating_add(tree.bytes_written),
        }
    }
}
