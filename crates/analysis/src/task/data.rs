//! What one task recorded, grouped by host.

use std::collections::BTreeMap;
use std::mem;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{HplResult, Measurement};
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::{Entity, Finding, Subject};
use rankwise_model::hardware::{DeviceInfo, GpuRef, Topology};
use rankwise_model::run::{DeviceBinding, Entry, Node, Run, Termination};
use rankwise_model::telemetry::{GpuFacts, GpuSummary, Quantity, Source, TimeSeries, Window};
use rankwise_telemetry::Downsampler;

use super::steps::{drop_idle_gpus_that_other_steps_use, keep_bindings_of_main_step};
use crate::profile::TaskProfile;
use crate::usage::{HostUsage, Usage};

/// A timeline that is drawn from samples has at most this many parts.
const TIMELINE_PARTS: usize = 128;

/// The entries of one task. Samples are downsampled as they are added.
#[derive(Debug, Clone, Default)]
pub struct TaskData {
    pub hosts: BTreeMap<String, HostData>,
    pub results: Vec<Measurement>,
    pub profile: TaskProfile,
    pub(crate) hpl: Vec<HplResult>,
    pub(crate) node_checks: Vec<NodeCheck>,
    pub findings: Vec<Finding>,
    pub termination: Option<Termination>,
}

#[derive(Debug, Clone, Default)]
pub struct HostData {
    pub topology: Option<Box<Topology>>,
    pub(super) cpu_model: Option<String>,
    pub devices: Vec<DeviceInfo>,
    pub ranks: BTreeMap<u32, ObservedBinding>,
    /// The bindings of a benchmark that ran without ranks.
    pub workers: Vec<DeviceBinding>,
    pub gpus: Vec<GpuSummary>,
    /// The mean number of cores that each rank kept busy.
    pub busy_cores: BTreeMap<u32, f64>,
    pub(crate) usage: HostUsage,
    /// The CPU time and the memory of each rank's processes over time.
    pub processes: BTreeMap<u32, TimeSeries>,
    /// The bindings that later ones with the same rank have replaced. They may be another step's.
    pub(super) replaced_ranks: Vec<ObservedBinding>,
    /// The CPU time of the process trees that `busy_cores` is taken from.
    cpu_seconds: BTreeMap<u32, f64>,
    /// The samples of each GPU by its identity, until [`TaskData::finish`] moves them into `gpus`.
    samples: IndexMap<String, Downsampler>,
    /// The samples of each rank, until they are moved into `processes`.
    rank_samples: BTreeMap<u32, Downsampler>,
}

impl TaskData {
    /// Takes the results and bindings from a run of `bench` that is still in memory.
    pub fn of_benchmarks(run: &Run) -> Self {
        let mut data = Self { results: run.results.clone(), ..Self::default() };
        for node in &run.nodes {
            data.host(&node.host).add_node(node.clone());
        }
        for rank in &run.ranks {
            data.host(&rank.host).add_rank(rank.clone());
        }
        for worker in &run.bindings {
            data.host(&worker.host).workers.push(worker.clone());
        }
        data
    }

    pub fn of_entries(entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut data = Self::default();
        for entry in entries {
            data.add(entry);
        }
        data.finish();
        data
    }

    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Node(node) => self.host(&node.host).add_node(node),
            Entry::Binding(worker) => self.host(&worker.host).workers.push(worker),
            Entry::Result(result) => self.results.push(*result),
            Entry::Hpl(result) => self.hpl.push(result),
            Entry::NodeCheck(check) => self.node_checks.push(*check),
            Entry::Rank(rank) => self.host(&rank.host).add_rank(*rank),
            Entry::Samples(window) => self.add_samples(&window),
            Entry::Gpu(gpu) => self.host(&gpu.host).gpus.push(*gpu),
            Entry::Processes(tree) => {
                let host = self.host(&tree.host);
                host.usage.add_tree(&tree);
                // Each step of a batch script has a rank 0, and the busiest stands for them all.
                if let Some(cores) = tree.time_series.values.get(&Quantity::CpuCores)
                    && host.cpu_seconds.get(&tree.rank) <= Some(&tree.cpu_seconds)
                {
                    host.cpu_seconds.insert(tree.rank, tree.cpu_seconds);
                    host.busy_cores.insert(tree.rank, cores.mean);
                    host.processes.insert(tree.rank, tree.time_series);
                }
            }
            Entry::Profile(profile) => {
                if let Some(host) = self.hosts.get_mut(&profile.host) {
                    host.usage.add_profile(&profile);
                }
                self.profile.add(*profile);
            }
            Entry::Stacks(_) | Entry::Exit(_) => {}
            Entry::Finding(finding) => self.findings.push(finding),
            Entry::End(end) => {
                self.termination = Some(self.termination.map_or(end, |earlier| earlier.with(end)));
            }
        }
    }

    pub(crate) fn add_samples(&mut self, window: &Window) {
        let host = self.host(&window.host);
        host.usage.add_window(window);
        let new = || Downsampler::new(TIMELINE_PARTS);
        let samples = match &window.source {
            Source::Gpu(identity) => host.samples.entry(identity.clone()).or_insert_with(new),
            Source::Rank(rank) => host.rank_samples.entry(*rank).or_insert_with(new),
        };
        samples.add_window(window);
    }

    pub(crate) fn host(&mut self, name: &str) -> &mut HostData {
        self.hosts.entry(name.to_owned()).or_default()
    }

    /// Completes the GPUs' summaries, and chooses a batch script's main step, after the last entry.
    pub fn finish(&mut self) {
        for (name, host) in &mut self.hosts {
            for (identity, samples) in mem::take(&mut host.samples) {
                host.apply_samples(name, &identity, samples.time_series());
            }
            for (rank, samples) in mem::take(&mut host.rank_samples) {
                // More samples than the summary has are those of a rank 0 in several steps of a script.
                let series = samples.time_series();
                if host.processes.get(&rank).is_none_or(|it| it.samples == series.samples) {
                    host.processes.insert(rank, series);
                }
            }
            host.gpus
                .sort_by_key(|it| (it.gpu.name.len(), it.gpu.name.clone(), it.time_series.until));
        }
        if self.profile.choose_main_step() {
            keep_bindings_of_main_step(self);
        }
        drop_idle_gpus_that_other_steps_use(self);
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage::of_hosts(self.hosts.values().map(|host| (&host.usage, &host.gpus[..])))
    }

    pub fn gpus(&self) -> impl Iterator<Item = &GpuSummary> + Clone {
        self.hosts.values().flat_map(|host| &host.gpus)
    }

    pub fn ranks(&self) -> impl Iterator<Item = &ObservedBinding> + Clone {
        self.hosts.values().flat_map(|host| host.ranks.values())
    }

    /// Returns the device on which `result` was measured.
    pub(super) fn device_of(&self, result: &Measurement) -> Option<&DeviceInfo> {
        let devices = &self.hosts.get(&result.host)?.devices;
        devices.iter().find(|device| device.id == result.device && device.pci == result.pci)
    }
}

impl HostData {
    fn add_node(&mut self, node: Node) {
        self.topology = self.topology.take().or(node.topology);
        self.cpu_model = self.cpu_model.take().or(node.cpu_model);
        self.devices.extend(node.devices);
    }

    /// Adds a rank's binding. A benchmark in a job is recorded twice: by `watch`, which knows its
    /// threads and NICs, and by itself, which knows the one GPU that it measures.
    fn add_rank(&mut self, mut rank: ObservedBinding) {
        if let Some(mut other) = self.ranks.remove(&rank.rank) {
            if other.pid != rank.pid {
                self.replaced_ranks.push(other.clone());
            }
            if rank.threads.is_empty() {
                mem::swap(&mut rank, &mut other);
            }
            if other.threads.is_empty() {
                rank.binding = Binding { nics: rank.binding.nics, ..other.binding };
            }
        }
        self.ranks.insert(rank.rank, rank);
    }

    /// Uses a GPU's samples for a finer timeline than its recorded summary has, or in place of the
    /// summary that a killed rank never wrote.
    fn apply_samples(&mut self, host: &str, identity: &str, series: TimeSeries) {
        let mut recorded =
            self.gpus.iter_mut().filter(|it| it.gpu.identity() == identity).collect_vec();
        match &mut recorded[..] {
            [only] if only.time_series.samples == series.samples => {
                only.time_series.trends = series.trends;
                only.time_series.part_seconds = series.part_seconds;
            }
            [only] if only.time_series.until >= series.until => {}
            [] | [_] => self.gpus.push(self.summary_from_samples(host, identity, series)),
            // Several ranks sampled the GPU in turn, and each has summarised its own time.
            _ => {}
        }
    }

    fn summary_from_samples(&self, host: &str, identity: &str, series: TimeSeries) -> GpuSummary {
        let known = self.topology.iter().flat_map(|node| node.gpus.iter().enumerate());
        let (gpu, model) = known
            .map(|(index, gpu)| (gpu.named(index), gpu.model.clone()))
            .find(|(gpu, _)| gpu.identity() == identity)
            .unwrap_or((GpuRef::unlocated(identity), None));
        GpuSummary {
            host: host.to_owned(),
            gpu,
            facts: GpuFacts { model, ..GpuFacts::default() },
            energy_j: None,
            throttled_s: series.throttled_seconds(),
            error_counts: Default::default(),
            processes: Vec::new(),
            time_series: series,
        }
    }
}

/// Names a GPU with its host, unless it comes from another tool's log, which names no host.
pub(crate) fn gpu_subject(GpuSummary { host, gpu, .. }: &GpuSummary) -> Subject {
    let gpu = Entity::Gpu { name: gpu.name.clone(), address: None };
    if host.is_empty() { gpu.into() } else { [Entity::Host(host.clone()), gpu].into() }
}

/// Names the host, the rank and the device that measured `result`.
pub(super) fn result_subject(result: &Measurement) -> Subject {
    let mut entities = vec![Entity::Host(result.host.clone())];
    entities.extend(result.rank.map(|rank| Entity::Ranks(vec![rank])));
    entities.push(Entity::Device(result.device));
    entities.extend(result.pci.map(Entity::PciAddress));
    entities.into_iter().collect()
}

/// Returns the identity of a rank's GPU. Ranks that see several GPUs may each choose another.
pub(super) fn only_gpu(binding: &Binding) -> Option<String> {
    binding.gpus.iter().exactly_one().ok().map(GpuRef::identity)
}
