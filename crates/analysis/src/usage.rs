//! How much of its cores, GPUs and memory an attempt has used, by its samples.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::profile::Profile;
use rankwise_model::telemetry::{GpuSummary, Quantity, Source, TreeSummary, Window};

/// A rank that keeps this share of its CPUs busy might use more if it had them.
const SATURATED_SHARE: f64 = 0.75;

/// A rank that waits for a core for this share of its time has competed with other work.
const CONTENDED_SHARE: f64 = 0.1;

/// The use of one host by an attempt's ranks.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostUsage {
    ranks: BTreeMap<u32, RankUsage>,
    /// The peaks of each process tree that has ended, or `None` for one that ended unmeasured.
    peaks: Vec<Option<Peaks>>,
    has_waited_for_cores: bool,
}

#[derive(Debug, Clone, Default)]
struct RankUsage {
    summarized_cpu_seconds: Option<f64>,
    /// The CPU time in its samples, which is all that a running or killed rank has.
    sampled_cpu_seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Peaks {
    pub memory_mib: f64,
    pub busy_cores: f64,
    /// A rank has been held back by the CPUs that it was bound to, or by other work on them.
    pub is_saturated: bool,
}

impl HostUsage {
    pub(crate) fn add_tree(&mut self, tree: &TreeSummary) {
        let rank = self.ranks.entry(tree.rank).or_default();
        *rank.summarized_cpu_seconds.get_or_insert(0.0) += tree.cpu_seconds;
        let busy_cores = tree.time_series.values.get(&Quantity::CpuCores).map(|cores| cores.max);
        self.peaks.push(tree.peak_resident_mib.zip(busy_cores).map(|(memory_mib, busy_cores)| {
            let is_saturated = busy_cores >= SATURATED_SHARE * tree.cpus.len() as f64;
            Peaks { memory_mib, busy_cores, is_saturated }
        }));
    }

    pub(crate) fn add_profile(&mut self, profile: &Profile) {
        self.has_waited_for_cores |=
            profile.core_wait_seconds > CONTENDED_SHARE * profile.total().total();
    }

    pub(crate) fn add_window(&mut self, window: &Window) {
        if let (Source::Rank(rank), Some(cores)) =
            (&window.source, window.values.get(&Quantity::CpuCores))
        {
            self.ranks.entry(*rank).or_default().sampled_cpu_seconds += cores.mean * window.seconds;
        }
    }

    fn cpu_seconds(&self) -> f64 {
        let of_rank =
            |it: &RankUsage| it.summarized_cpu_seconds.unwrap_or(0.0).max(it.sampled_cpu_seconds);
        self.ranks.values().map(of_rank).sum()
    }

    /// Adds up the ranks' memory as if they all peaked at once, and takes the busiest rank's cores.
    fn peaks(&self) -> Option<Peaks> {
        if self.ranks.values().any(|rank| rank.summarized_cpu_seconds.is_none()) {
            return None;
        }
        let peaks = combine(self.peaks.iter().copied(), |one, other| one + other)?;
        Some(Peaks { is_saturated: peaks.is_saturated || self.has_waited_for_cores, ..peaks })
    }
}

/// Returns `None` if there is no part, or if any is unknown.
pub(crate) fn combine(
    parts: impl Iterator<Item = Option<Peaks>>,
    memory: fn(f64, f64) -> f64,
) -> Option<Peaks> {
    parts.collect::<Option<Vec<_>>>()?.into_iter().reduce(|one, other| Peaks {
        memory_mib: memory(one.memory_mib, other.memory_mib),
        busy_cores: one.busy_cores.max(other.busy_cores),
        is_saturated: one.is_saturated || other.is_saturated,
    })
}

/// The time for which one kind of resource has worked, summed over the hosts that were sampled.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct BusyTime {
    pub hosts: u32,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Usage {
    pub cores: BusyTime,
    pub gpus: BusyTime,
    /// The memory of the fullest host and the cores of the busiest rank, if all ranks were measured.
    pub peaks: Option<Peaks>,
    /// The most process trees on one host.
    pub ranks_per_node: u32,
}

impl Usage {
    pub(crate) fn of_hosts<'a>(
        hosts: impl Iterator<Item = (&'a HostUsage, &'a [GpuSummary])> + Clone,
    ) -> Self {
        let gpu_seconds = hosts.clone().filter_map(|(_, gpus)| busy_seconds(gpus));
        let hosts = hosts.map(|(host, _)| host).filter(|host| !host.ranks.is_empty());
        Self {
            cores: total(hosts.clone().map(HostUsage::cpu_seconds)),
            gpus: total(gpu_seconds),
            peaks: combine(hosts.clone().map(HostUsage::peaks), f64::max),
            ranks_per_node: hosts.map(|host| host.ranks.len() as u32).max().unwrap_or(0),
        }
    }
}

fn total(seconds_by_host: impl Iterator<Item = f64>) -> BusyTime {
    seconds_by_host.fold(BusyTime::default(), |sum, seconds| BusyTime {
        hosts: sum.hosts + 1,
        seconds: sum.seconds + seconds,
    })
}

/// Returns `None` unless each of a host's GPUs has reported its utilization, which MIG slices do not.
fn busy_seconds(gpus: &[GpuSummary]) -> Option<f64> {
    let of_summary = |GpuSummary { time_series, .. }: &GpuSummary| {
        Some(time_series.values.get(&Quantity::BusyPct)?.mean / 100.0 * time_series.seconds)
    };
    gpus.iter().map(of_summary).collect::<Option<Vec<_>>>()?.into_iter().sum1()
}
