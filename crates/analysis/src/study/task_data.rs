//! What one launch recorded, gathered entry by entry.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rankwise_model::bench::{HplResult, Measurement};
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{DeviceInfo, GpuRef, Topology};
use rankwise_model::run::{DeviceBinding, Entry, Run, Termination};
use rankwise_model::telemetry::Quantity::{
    self, PowerCap, PowerViolationPct, ThermalSlowdown, ThermalViolation,
};
use rankwise_model::telemetry::{GpuFacts, GpuSummary, Source, TimeSeries, Window};

use super::tally::Tally;

/// Names a GPU with its host. Another tool's log names no host.
pub(super) fn gpu_name(GpuSummary { host, gpu, .. }: &GpuSummary) -> String {
    format!("{host} GPU {}", gpu.name).trim_start().to_owned()
}

#[derive(Debug, Default)]
pub struct TaskData {
    pub hosts: BTreeMap<String, HostData>,
    pub results: Vec<Measurement>,
    pub hpl: Vec<HplResult>,
    pub node_checks: Vec<NodeCheck>,
    pub findings: Vec<Finding>,
    pub ending: Option<Termination>,
}

#[derive(Debug, Default)]
pub struct HostData {
    pub topology: Option<Box<Topology>>,
    pub devices: Vec<DeviceInfo>,
    pub ranks: BTreeMap<u32, ObservedBinding>,
    /// Those of a benchmark without ranks.
    pub workers: Vec<DeviceBinding>,
    pub gpus: Vec<GpuSummary>,
    /// The cores that each rank kept busy.
    pub busy_cores: BTreeMap<u32, f64>,
    tallies: IndexMap<String, Tally>,
}

impl TaskData {
    /// Only what a benchmark records.
    pub fn of_benchmarks(run: &Run) -> Self {
        let mut data = Self { results: run.results.clone(), ..Self::default() };
        let (nodes, ranks) = (run.nodes.iter().cloned(), run.ranks.iter().cloned().map(Box::new));
        let entries = nodes.map(Entry::Node).chain(ranks.map(Entry::Rank));
        entries
            .chain(run.bindings.iter().cloned().map(Entry::Binding))
            .for_each(|entry| data.add(entry));
        data
    }

    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Node(node) => {
                let host = self.host(&node.host);
                host.topology = host.topology.take().or(node.topology);
                host.devices.extend(node.devices);
            }
            Entry::Binding(worker) => self.host(&worker.host).workers.push(worker),
            Entry::Result(result) => self.results.push(*result),
            Entry::Hpl(result) => self.hpl.push(result),
            Entry::Checkup(checkup) => self.node_checks.push(*checkup),
            Entry::Rank(rank) => self.host(&rank.host).see(*rank),
            Entry::Samples(window) => self.host(&window.host).count(&window),
            Entry::Gpu(gpu) => self.host(&gpu.host).gpus.push(*gpu),
            Entry::Processes(tree) => {
                let cores = tree
                    .course
                    .values
                    .get(&Quantity::CpuCores)
                    .map(|cores| (tree.rank, cores.mean));
                self.host(&tree.host).busy_cores.extend(cores);
            }
            Entry::Finding(finding) => self.findings.push(finding),
            Entry::End(ending) => {
                self.ending = Some(self.ending.map_or(ending, |earlier| earlier.with(ending)))
            }
        }
    }

    /// Adds a thread to its rank, unless that has it already.
    pub fn add_thread(&mut self, seen: &ObservedBinding) -> bool {
        let rank = self
            .host(&seen.host)
            .ranks
            .entry(seen.rank)
            .or_insert_with(|| ObservedBinding { threads: Vec::new(), ..seen.clone() });
        let is_new = !rank
            .threads
            .iter()
            .any(|known| seen.threads.iter().any(|new| new.thread == known.thread));
        if is_new {
            rank.binding.cpus |= &seen.binding.cpus;
            rank.threads.extend(seen.threads.iter().cloned());
        }
        is_new
    }

    fn host(&mut self, name: &str) -> &mut HostData {
        self.hosts.entry(name.to_owned()).or_default()
    }

    /// After the last entry.
    pub fn settle(&mut self) {
        for (name, host) in &mut self.hosts {
            for (identity, tally) in std::mem::take(&mut host.tallies) {
                host.adopt(name, &identity, tally.course());
            }
            host.gpus
                .sort_by_key(|own| (own.gpu.name.len(), own.gpu.name.clone(), own.course.until));
        }
    }

    pub fn gpus(&self) -> impl Iterator<Item = &GpuSummary> + Clone {
        self.hosts.values().flat_map(|host| &host.gpus)
    }

    pub fn ranks(&self) -> impl Iterator<Item = &ObservedBinding> + Clone {
        self.hosts.values().flat_map(|host| host.ranks.values())
    }
}

impl HostData {
    /// A benchmark in a job is seen twice: by `watch`, which knows its threads and NICs, and by
    /// itself, which knows the one GPU that it measures.
    fn see(&mut self, mut seen: ObservedBinding) {
        if let Some(mut other) = self.ranks.remove(&seen.rank) {
            if seen.threads.is_empty() {
                std::mem::swap(&mut seen, &mut other);
            }
            if other.threads.is_empty() {
                seen.binding = Binding { nics: seen.binding.nics, ..other.binding };
            }
        }
        self.ranks.insert(seen.rank, seen);
    }

    fn count(&mut self, window: &Window) {
        if let Source::Gpu(identity) = &window.source {
            self.tallies.entry(identity.clone()).or_default().add(window);
        }
    }

    /// Samples draw a finer line than their summary, and stand in for one that is missing.
    fn adopt(&mut self, host: &str, identity: &str, course: TimeSeries) {
        let mut summaries = self.gpus.iter_mut().filter(|known| known.gpu.identity() == identity);
        match (summaries.next(), summaries.next()) {
            (Some(only), None) if only.course.samples == course.samples => {
                (only.course.trends, only.course.part_seconds) =
                    (course.trends, course.part_seconds);
            }
            (Some(first), _) if first.course.until >= course.until => {}
            (Some(_), Some(_)) => {}
            _ => {
                let known = self.topology.iter().flat_map(|node| node.gpus.iter().enumerate());
                let found = known
                    .map(|(place, gpu)| (gpu.named(place), gpu.model.clone()))
                    .find(|(gpu, _)| gpu.identity() == identity);
                let (gpu, model) = found.unwrap_or((GpuRef::unlocated(identity), None));
                let sampled = Quantity::THROTTLE_CAUSES.map(|(cause, _)| (cause, cause, 1.0));
                let of_dmon = [
                    (PowerCap, PowerViolationPct, 100.0),
                    (ThermalSlowdown, ThermalViolation, 1.0),
                ];
                let time = |(cause, quantity, full): (Quantity, Quantity, f64)| {
                    Some((
                        cause,
                        (course.values.get(&quantity)?.mean / full).min(1.0) * course.seconds,
                    ))
                };
                self.gpus.push(GpuSummary {
                    host: host.to_owned(),
                    gpu,
                    facts: GpuFacts { model, ..GpuFacts::default() },
                    energy_j: None,
                    throttled_s: of_dmon.into_iter().chain(sampled).filter_map(time).collect(),
                    processes: Vec::new(),
                    course,
                });
            }
        }
    }

    pub fn device_of(&self, result: &Measurement) -> Option<&DeviceInfo> {
        self.devices.iter().find(|device| (device.id, device.pci) == (result.device, result.pci))
    }
}
