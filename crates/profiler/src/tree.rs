//! The processes and threads of one rank.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::fs;
use std::iter::once;
use std::time::Instant;

use itertools::Itertools;
use rankwise_linux::Process;

use crate::capture::{Access, ThreadFiles, ThreadState};
use crate::classify::starts_remote_processes;
use crate::member::Member;
use crate::observation::Observation;
use crate::process::ProcessImage;
use crate::session::{RankLabel, Session};
use crate::thread::SampledThread;

/// The processes beyond this number are not sampled, so that a fork storm costs only samples.
const MAX_PROCESSES: usize = 256;
/// The search for the thread that works looks at this many threads of a process, and in all.
const CANDIDATES_PER_PROCESS: usize = 4;
const MAX_CANDIDATES: usize = 12;
const QUICKLY_CHECKED: usize = 4;
/// Each open thread takes three descriptors, and a buffer that counts as locked memory.
const MAX_OPEN_THREADS: usize = 24;
const MAX_OPEN_IMAGES: usize = 12;
/// A launcher's child gets its rank's variables only with its `exec`, which a scan can precede.
const SCANS_WITH_LABEL_CHECK: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ThreadId {
    pub pid: u32,
    pub tid: u32,
}

/// A child that is not part of its parent's rank.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outsider {
    OtherRank,
    /// rankwise profiles its own commands itself, and must not disturb its benchmarks.
    Rankwise,
}

pub(crate) struct ProcessTree {
    root: Process,
    label: Option<RankLabel>,
    /// The root, its children, their children and so on.
    pub members: Vec<Member>,
    /// The pids and start times of the children that are left out, with all below them.
    outsiders: HashMap<(u32, u64), Outsider>,
    threads: HashMap<ThreadId, SampledThread>,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl ProcessTree {
    pub(crate) fn new(root: Process, label: Option<RankLabel>) -> Self {
        Self {
            root,
            label,
            members: Vec::new(),
            outsiders: HashMap::new(),
            threads: HashMap::new(),
            bytes_read: 0,
            bytes_written: 0,
        }
    }

    /// Finds the processes and threads anew. Returns the roots of the ranks that were not there
    /// before. The children that the process `spawner` has started with `multiprocessing` are ranks.
    pub(crate) fn scan(
        &mut self,
        session: &Session,
        spawner: Option<u32>,
    ) -> Vec<(Process, RankLabel)> {
        let mut known: HashMap<_, _> =
            self.members.drain(..).map(|it| (key(&it.process), it)).collect();
        let earlier_outsiders = std::mem::take(&mut self.outsiders);
        let mut new_ranks = Vec::new();
        let mut spawned = HashMap::new();
        let root = Process::with_id(self.root.pid).filter(|it| it.started == self.root.started);
        let mut queue = VecDeque::from_iter(root);
        while let Some(process) = queue.pop_front()
            && self.members.len() < MAX_PROCESSES
        {
            let key = key(&process);
            let is_root = process.pid == self.root.pid;
            if let Some(&outsider) =
                earlier_outsiders.get(&key).filter(|it| **it == Outsider::OtherRank)
            {
                self.outsiders.insert(key, outsider);
                continue;
            }
            let program = fs::read_link(process.program_file()).ok();
            if program.is_some() && program == std::env::current_exe().ok() {
                self.outsiders.insert(key, Outsider::Rankwise);
                continue;
            }
            let mut member = match known.remove(&key) {
                Some(member) if member.still_runs(&process, program.as_deref()) => member,
                _ => {
                    self.threads.retain(|thread, _| thread.pid != process.pid);
                    Member::new(&process, program)
                }
            };
            let own_label = || {
                (session.label_of)(&process)
                    .filter(|it| !self.label.as_ref().is_some_and(|own| own.is_same_rank(it)))
            };
            let is_new = member.scans < SCANS_WITH_LABEL_CHECK && !is_root;
            if let Some(label) = spawned.remove(&process.pid).or_else(|| is_new.then(own_label)?) {
                self.outsiders.insert(key, Outsider::OtherRank);
                new_ranks.push((process, label));
                continue;
            }
            let is_spawner = spawner == Some(process.pid);
            let children = member.update(process);
            if is_spawner {
                spawned = self.number_spawned_ranks(&children, session);
            }
            queue.extend(children);
            self.members.push(member);
        }
        let members = &self.members;
        self.threads.retain(|thread, _| {
            members
                .iter()
                .any(|member| member.process.pid == thread.pid && member.has_thread(thread.tid))
        });
        self.count_bytes();
        new_ranks
    }

    /// `torch.multiprocessing.spawn` starts its ranks in order, and tells them their numbers only
    /// as an argument of their function.
    fn number_spawned_ranks(
        &self,
        children: &[Process],
        session: &Session,
    ) -> HashMap<u32, RankLabel> {
        let is_spawned =
            |child: &&Process| child.arguments().iter().any(|it| it == "--multiprocessing-fork");
        let ranks = children.iter().filter(is_spawned).sorted_by_key(|it| (it.started, it.pid));
        let first = self.label.as_ref().map_or(0, |own| own.rank) * ranks.len() as u32;
        let size = Some(session.launch_size.unwrap_or(1) * ranks.len() as u32);
        let label = |child: &Process, rank| RankLabel {
            launch: format!("spawn.{}", self.root.pid),
            launch_number: child.parent.into(),
            rank,
            size,
            has_launcher: true,
        };
        ranks.zip(first..).map(|(child, rank)| (child.pid, label(child, rank))).collect()
    }

    /// A process's counts include those of the children that it has reaped.
    pub(crate) fn count_bytes(&mut self) {
        let counts = self.members.iter_mut().filter_map(Member::read_io).collect_vec();
        self.bytes_read = self.bytes_read.max(counts.iter().map(|io| io.rchar).sum());
        self.bytes_written = self.bytes_written.max(counts.iter().map(|io| io.wchar).sum());
    }

    /// Lists the threads that could be doing the rank's work, with the likeliest first.
    pub(crate) fn candidates(&self) -> Vec<ThreadId> {
        let mut candidates = Vec::new();
        for (position, member) in self.members.iter().enumerate() {
            // The idle processes of a large pool would crowd out the ones that work.
            let is_idle = position >= MAX_CANDIDATES / 2 && member.active_threads.is_empty();
            if !member.is_loader_worker && !is_idle && candidates.len() < MAX_CANDIDATES {
                let pid = member.process.pid;
                let others = member.active_threads.iter().copied().filter(|&tid| tid != pid);
                let tids = once(pid).chain(others).take(CANDIDATES_PER_PROCESS);
                candidates.extend(tids.map(|tid| ThreadId { pid, tid }));
            }
        }
        candidates
    }

    /// Lists the main threads, and then the others with the oldest first.
    pub(crate) fn all_threads(&self) -> impl Iterator<Item = ThreadId> {
        let threads = self.running_times().map(|(thread, _)| thread);
        threads.sorted_by_key(|thread| (thread.tid != thread.pid, thread.tid))
    }

    pub(crate) fn running_times(&self) -> impl Iterator<Item = (ThreadId, u64)> {
        self.members.iter().flat_map(|member| {
            let pid = member.process.pid;
            member.running_times().map(move |(tid, ns)| (ThreadId { pid, tid }, ns))
        })
    }

    pub(crate) fn has_loader_workers(&self) -> bool {
        self.members.iter().any(|member| member.is_loader_worker)
    }

    /// Returns whether the rank has more processes than are sampled.
    pub(crate) fn is_truncated(&self) -> bool {
        self.members.len() >= MAX_PROCESSES
    }

    /// Returns whether the rank has started work that this tree does not reach.
    pub(crate) fn has_launcher(&self) -> bool {
        self.outsiders.values().contains(&Outsider::Rankwise)
            || self.members.iter().filter_map(Member::program_name).any(starts_remote_processes)
    }

    pub(crate) fn has_other_ranks(&self) -> bool {
        self.outsiders.values().contains(&Outsider::OtherRank)
    }

    pub(crate) fn name_of(&self, pid: u32) -> Option<&str> {
        let member = self.members.iter().find(|member| member.process.pid == pid)?;
        Some(&member.process.name)
    }

    /// Lists the first few of a process's active threads that run at this moment.
    pub(crate) fn running_threads(&self, pid: u32) -> Vec<ThreadId> {
        let member = self.members.iter().find(|member| member.process.pid == pid);
        let active = member.into_iter().flat_map(|member| &member.active_threads);
        active
            .filter(|&&tid| {
                matches!(ThreadFiles::open(pid, tid).state(), Some(ThreadState::Running))
            })
            .take(CANDIDATES_PER_PROCESS)
            .map(|&tid| ThreadId { pid, tid })
            .collect()
    }

    /// Checks quickly whether one of the first processes has a thread or a child that no scan has seen.
    pub(crate) fn has_grown(&self) -> bool {
        let is_known = |pid: u32| {
            let pids = self.members.iter().map(|member| member.process.pid);
            pids.chain(self.outsiders.keys().map(|&(pid, _)| pid)).contains(&pid)
        };
        let has_grown =
            |member: &Member| member.has_new_thread() || !member.children().all(is_known);
        !self.is_truncated() && self.members.iter().take(QUICKLY_CHECKED).any(has_grown)
    }

    /// Returns whether the root has exited, which ends the rank.
    pub(crate) fn has_ended(&self) -> bool {
        match self.members.first() {
            Some(root) => root.has_ended(),
            None => !self.outsiders.contains_key(&key(&self.root)),
        }
    }

    /// Returns the observation, and the share of the time in which the thread waits for a core.
    pub(crate) fn observe(
        &mut self,
        id: ThreadId,
        session: &Session,
        access: &mut Access,
    ) -> Option<(Observation, f64)> {
        self.close_least_used(id);
        let member = self.members.iter_mut().find(|member| member.process.pid == id.pid)?;
        let facts = member.facts();
        let open_image =
            || (ProcessImage::new(id.pid, session.binaries.clone(), access), Instant::now());
        let (image, used_at) = member.image.get_or_insert_with(open_image);
        *used_at = Instant::now();
        let thread = self.threads.entry(id).or_insert_with(|| SampledThread::new(id.pid, id.tid));
        let observation = thread.observe(image, facts, access)?;
        member.is_loader_worker |= observation.is_loader_worker;
        let core_wait = if observation.wait().is_none() { thread.core_wait_share } else { 0.0 };
        Some((observation, core_wait))
    }

    /// Makes room for a thread that is not open yet.
    fn close_least_used(&mut self, needed: ThreadId) {
        if self.threads.contains_key(&needed) {
            return;
        }
        if self.threads.len() >= MAX_OPEN_THREADS {
            let oldest = self.threads.iter().min_by_key(|(_, thread)| thread.observed_at);
            let oldest = oldest.map(|(&id, _)| id);
            self.threads.retain(|&id, _| Some(id) != oldest);
        }
        let images = self.members.iter_mut().map(|member| &mut member.image);
        let newest_first = images
            .filter(|it| it.is_some())
            .sorted_by_key(|image| Reverse(image.as_ref().map(|&(_, used_at)| used_at)));
        for image in newest_first.skip(MAX_OPEN_IMAGES) {
            *image = None;
        }
    }

    pub(crate) fn has_gpu_framework(&self) -> bool {
        let mut images = self.members.iter().filter_map(|member| member.image.as_ref());
        images.any(|(image, _)| image.has_gpu_framework())
    }
}

fn key(process: &Process) -> (u32, u64) {
    (process.pid, process.started)
}
