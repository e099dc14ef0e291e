//! What trees of processes do with their CPUs and memory.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_linux::Process;
use rankwise_model::hardware::CpuSet;
use rankwise_model::telemetry::Quantity::{CpuCores, CpuLoadPct, ResidentMib, Threads};
use rankwise_model::telemetry::Sample;

use crate::sensor::MIB;

/// The processes below some roots at two moments.
#[derive(Default)]
pub struct ProcessTrees {
    now: Snapshot,
    before: Snapshot,
}

#[derive(Default)]
struct Snapshot {
    taken: Option<Instant>,
    members: BTreeMap<u32, Member>,
}

struct Member {
    process: Process,
    children: Vec<u32>,
    cpus: CpuSet,
    thread_times: HashMap<u32, Duration>,
    peak_resident_bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Usage {
    pub sample: Sample,
    /// The CPUs that any of the threads may run on.
    pub cpus: CpuSet,
    /// The CPU time so far, including that of the members that have exited.
    pub cpu_time: Duration,
    /// The sum of the members' highest resident sizes, which also has the peaks between two samples.
    pub peak_resident_mib: f64,
}

impl ProcessTrees {
    /// CPU time is counted in steps of 10 ms, so shorter intervals would show only noise.
    const MIN_INTERVAL: Duration = Duration::from_millis(190);

    pub fn is_due(&self) -> bool {
        self.now.taken.is_none_or(|then| then.elapsed() >= Self::MIN_INTERVAL)
    }

    /// Reads each process once, in however many of the trees it is.
    pub fn refresh(&mut self, roots: impl IntoIterator<Item = u32>) {
        let mut members = BTreeMap::new();
        let mut unread = roots.into_iter().filter_map(Process::with_id).collect_vec();
        while let Some(process) = unread.pop() {
            members.entry(process.pid).or_insert_with(|| {
                let tasks = process.threads();
                let children = process.children(&tasks);
                let member = Member {
                    children: children.iter().map(|child| child.pid).collect(),
                    cpus: tasks.iter().map(|task| &task.affinity).collect(),
                    thread_times: tasks.iter().map(|task| (task.id, task.cpu_time)).collect(),
                    peak_resident_bytes: process
                        .peak_resident_bytes()
                        .unwrap_or(process.resident_bytes),
                    process,
                };
                unread.extend(children);
                member
            });
        }
        self.before =
            std::mem::replace(&mut self.now, Snapshot { taken: Some(Instant::now()), members });
    }

    pub fn processes(&self, roots: &[u32]) -> Vec<Process> {
        self.now.below(roots).iter().map(|member| member.process.clone()).collect()
    }

    /// Returns the usage between the last two refreshes. `cores` counts the cores in a mask.
    pub fn usage(&self, roots: &[u32], cores: impl Fn(&CpuSet) -> usize) -> Usage {
        let members = self.now.below(roots);
        let earlier = self.before.below(roots);
        let cpus: CpuSet = members.iter().map(|member| &member.cpus).collect();
        let total = |members: &[&Member]| -> Duration {
            members
                .iter()
                .map(|member| member.process.cpu_time + member.process.childrens_cpu_time)
                .sum()
        };
        let mut sample = Sample::new();
        // A process that has ended has no memory left, which is not the same as needing none.
        let resident: u64 = members.iter().map(|member| member.process.resident_bytes).sum();
        if resident > 0 {
            sample.insert(ResidentMib, resident as f64 / MIB);
            sample.insert(
                Threads,
                members.iter().map(|member| member.thread_times.len()).sum::<usize>() as f64,
            );
        }
        let interval = self.now.taken.zip(self.before.taken).map(|(now, before)| now - before);
        if let Some(interval) =
            interval.filter(|&time| time >= Self::MIN_INTERVAL && !earlier.is_empty())
        {
            let used = total(&members).saturating_sub(total(&earlier)).div_duration_f64(interval);
            let threads = members.iter().flat_map(|member| {
                let before =
                    self.before.members.get(&member.process.pid).map(|member| &member.thread_times);
                let since = move |(id, time): (&u32, &Duration)| {
                    time.saturating_sub(
                        before.and_then(|times| times.get(id)).copied().unwrap_or_default(),
                    )
                };
                member.thread_times.iter().map(since)
            });
            let busiest = threads.max().unwrap_or_default().div_duration_f64(interval);
            sample.insert(CpuCores, used);
            sample.insert(
                CpuLoadPct,
                100.0 * busiest.max(used / cores(&cpus).max(1) as f64).min(1.0),
            );
        }
        let peak: u64 = members.iter().map(|member| member.peak_resident_bytes).sum();
        Usage { sample, cpus, cpu_time: total(&members), peak_resident_mib: peak as f64 / MIB }
    }
}

impl Snapshot {
    fn below(&self, roots: &[u32]) -> Vec<&Member> {
        let mut found = BTreeMap::new();
        let mut unvisited = roots.to_vec();
        while let Some(pid) = unvisited.pop() {
            if let Some(member) = self.members.get(&pid)
                && found.insert(pid, member).is_none()
            {
                unvisited.extend(&member.children);
            }
        }
        found.into_values().collect()
    }
}
