//! Reads a launch's circumstances from its record.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::bench::{Measurement, median};
use rankwise_model::binding::{Binding, MemoryMode};
use rankwise_model::finding::Severity;
use rankwise_model::hardware::{CpuSet, DeviceInfo, Distance, GpuRef};
use rankwise_model::telemetry::GpuSummary;

use super::MetricKey;
use super::configuration::{Configuration, Topic};
use super::factors::{Factor, Factors};
use super::task_data::{HostData, TaskData, gpu_name};

/// Where each rank of a launch sits.
pub(super) struct RankFactors<'a> {
    data: &'a TaskData,
    of_ranks: HashMap<u32, Factors>,
}

impl<'a> RankFactors<'a> {
    pub(super) fn new(data: &'a TaskData) -> Self {
        Self { data, of_ranks: data.hosts.values().flat_map(seats).collect() }
    }

    pub(super) fn during(&self, result: &Measurement) -> Factors {
        let mut own =
            result.rank.and_then(|rank| self.of_ranks.get(&rank)).cloned().unwrap_or_default();
        if let Some(host) = self.data.hosts.get(&result.host) {
            for worker in host.workers.iter().filter(|worker| worker.device == result.device) {
                let gpus = vec![GpuRef { pci: result.pci, ..GpuRef::unlocated(result.device) }];
                own = seat(
                    host,
                    &Binding {
                        cpus: worker.cpus.clone(),
                        memory: worker.memory.clone(),
                        gpus,
                        ..Binding::default()
                    },
                );
            }
            let watched =
                host.gpus.iter().filter(|gpu| result.pci.is_some() && gpu.gpu.pci == result.pci);
            watched.filter(|_| result.conditions.is_none()).for_each(|gpu| own.note_gpu(gpu, None));
            own.configuration = software(host.device_of(result), [], [result]);
        }
        result.conditions.iter().for_each(|during| own.note_conditions(during, None));
        own.note(Factor::CoreWait, result.core_wait, None);
        own
    }

    /// The worst of all ranks and GPUs.
    pub(super) fn overall(&self) -> Factors {
        let (mut all, TaskData { hosts, results, findings, .. }) = (Factors::default(), self.data);
        for rank in self.data.ranks() {
            let who =
                (self.of_ranks.len() > 1).then(|| format!("{} rank {}", rank.host, rank.rank));
            all.include(&self.of_ranks[&rank.rank], who.as_deref());
        }
        for gpu in self.data.gpus() {
            all.note_gpu(gpu, Some(&gpu_name(gpu)));
        }
        for (result, during) in
            results.iter().filter_map(|result| Some((result, result.conditions.as_ref()?)))
        {
            all.note_conditions(during, Some(&super::stragglers::name(result)));
        }
        for finding in findings.iter().filter(|finding| finding.severity > Severity::Info) {
            Factor::of(finding.code)
                .into_iter()
                .for_each(|factor| all.note(factor, 1.0, Some(&finding.subject.to_string())));
        }
        let time = |part: &str| {
            median(
                results
                    .iter()
                    .filter(|result| result.metric.starts_with(part))
                    .filter_map(|result| Some(result.rate.as_ref()?.median)),
            )
        };
        all.note(
            Factor::Communication,
            time("exchange-")
                .zip(time("compute-"))
                .map(|(exchange, compute)| exchange / (exchange + compute)),
            None,
        );
        let waits = results
            .iter()
            .filter(|result| result.core_wait.is_some())
            .into_group_map_by(|result| result.rank);
        all.note(
            Factor::CoreWait,
            waits
                .values()
                .filter_map(|own| median(own.iter().filter_map(|result| result.core_wait)))
                .reduce(f64::max),
            None,
        );
        all.note(Factor::Nodes, hosts.len() as f64, None);
        let devices = hosts.values().flat_map(|host| &host.devices);
        all.configuration = software(devices.clone(), self.data.gpus(), results);
        all.models = devices
            .map(|device| &device.name)
            .chain(self.data.gpus().flat_map(|gpu| &gpu.facts.model))
            .unique()
            .cloned()
            .collect();
        Factors { hosts: hosts.keys().cloned().collect(), ..all }
    }
}

/// Collects the drivers, the power limits and the benchmarks' methods.
fn software<'a>(
    devices: impl IntoIterator<Item = &'a DeviceInfo>,
    gpus: impl IntoIterator<Item = &'a GpuSummary>,
    results: impl IntoIterator<Item = &'a Measurement>,
) -> Configuration {
    let mut configuration = Configuration::default();
    let watched: Vec<_> = gpus.into_iter().map(|gpu| &gpu.facts).collect();
    let drivers = devices
        .into_iter()
        .filter_map(|device| Some((device.name.clone(), device.driver.as_ref()?)));
    // A benchmark's device has the version of CUDA or OpenCL, which must not be compared with this.
    let kernel_drivers = watched.iter().filter_map(|facts| {
        Some((format!("the watched {}", facts.model.as_ref()?), facts.driver.as_ref()?))
    });
    configuration.set_distinct(Topic::Drivers, drivers.chain(kernel_drivers));
    let limits = watched.iter().filter_map(|facts| {
        Some((facts.model.as_ref()?, format!("{:.0} W", facts.power_limit_w?)))
    });
    configuration.set_distinct(Topic::PowerLimits, limits);
    let methods = results.into_iter().map(|result| (MetricKey::of(result), &result.method));
    configuration.set_distinct(Topic::Methods, methods);
    configuration
}

fn seats(host: &HostData) -> Vec<(u32, Factors)> {
    let bindings = || host.ranks.values().map(|rank| &rank.binding);
    let cores = |cpus: &CpuSet| match &host.topology {
        Some(node) => node
            .cores
            .iter()
            .filter(|core| core.cpus.intersects(cpus))
            .filter_map(|core| core.cpus.first())
            .collect(),
        None => cpus.iter().collect_vec(),
    };
    // Ranks that see several GPUs may each choose another.
    let only_gpu = |binding: &Binding| binding.gpus.iter().exactly_one().ok().map(GpuRef::identity);
    let (on_core, on_gpu) = (
        bindings().flat_map(|own| cores(&own.cpus)).counts(),
        bindings().filter_map(only_gpu).counts(),
    );
    let of_rank = |(&rank, seen): (&u32, &rankwise_model::binding::ObservedBinding)| {
        let (mut own, others) = (seat(host, &seen.binding), |users: usize| (users - 1) as f64);
        own.note(
            Factor::SharedCores,
            cores(&seen.binding.cpus).iter().map(|core| on_core[core]).max().map(others),
            None,
        );
        own.note(Factor::SharedGpu, only_gpu(&seen.binding).map(|gpu| others(on_gpu[&gpu])), None);
        own.note(Factor::BusyCores, host.busy_cores.get(&rank).copied(), None);
        (rank, own)
    };
    host.ranks.iter().map(of_rank).collect()
}

fn seat(host: &HostData, Binding { cpus, memory, gpus, .. }: &Binding) -> Factors {
    let mut own = Factors::default();
    let Some(node) = host.topology.as_ref().filter(|_| !cpus.is_empty()) else { return own };
    let nearness = gpus
        .iter()
        .filter_map(|gpu| node.locate(gpu))
        .map(|at| node.locality(&at.cpus).distance_to(cpus))
        .min();
    let is_placed = matches!(memory.mode, MemoryMode::Bind | MemoryMode::Preferred);
    let is_elsewhere = |id: &u32| {
        node.numa_node(*id).is_some_and(|numa| !numa.cpus.is_empty() && !numa.cpus.intersects(cpus))
    };
    own.note(Factor::Cores, node.core_count(cpus) as f64, None);
    own.note(Factor::RemoteCores, f64::from(nearness == Some(Distance::Remote)), None);
    own.note(
        Factor::RemoteMemory,
        f64::from(is_placed && !memory.nodes.is_empty() && memory.nodes.iter().all(is_elsewhere)),
        None,
    );
    own
}
