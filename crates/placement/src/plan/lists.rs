//! Lists that the user gave. Every rank checks every entry, so that all refuse or none does.

use std::fmt::Display;

use itertools::Itertools;
use rankwise_model::hardware::{CpuSet, ranges};

use super::{Planner, split};
use crate::pool::{CpuShare, GpuShare};
use crate::request::NicName;
use crate::{AffinityList, Error, Result};

impl Planner<'_> {
    /// An entry that no rank uses must exist on the node, but need not be the job's.
    pub(super) fn check_lists(&self, ranks: usize) -> Result<()> {
        let request = self.request;
        if let Some(AffinityList(entries)) = &request.cpus {
            check("--cpu-affinity", entries, ranks, |entry, used| self.fault_of_cpus(entry, used))?;
        }
        if let Some(AffinityList(entries)) = &request.gpus {
            check("--gpu-affinity", entries, ranks, |entry, used| self.fault_of_gpus(entry, used))?;
        }
        if let Some(AffinityList(entries)) = &request.mems {
            check("--mem-affinity", entries, ranks, |entry, used| self.fault_of_mems(entry, used))?;
        }
        if let Some(list) = request.nics.as_ref().filter(|list| !list.0.is_empty()) {
            let entries = list.0.iter().map(|names| Names(names)).collect_vec();
            let fault = |entry: &Names, _| entry.0.iter().find_map(|name| self.fault_of_nic(name));
            check("--ucx-affinity", &entries, ranks, fault)?;
        }
        Ok(())
    }

    /// Ranks that name the same NUMA node get different cores of it.
    pub(super) fn listed_cpus(&self, ranks: usize) -> Option<Vec<CpuSet>> {
        let mut cpus = self.request.cpus.as_ref()?.0[..ranks].to_vec();
        if self.lists_numa_nodes() {
            for (entry, sharers) in (0..ranks).into_group_map_by(|&rank| cpus[rank].clone()) {
                let node = &self.cpus_meant_by(&entry)? & &self.pool.reach;
                let wanted = self.request.cores_per_rank.map(|each| each as usize);
                let each =
                    wanted.filter(|each| each * sharers.len() <= self.topology.core_count(&node));
                for (share, &rank) in split::evenly(self.topology, &node, sharers.len(), each)
                    .into_iter()
                    .zip(&sharers)
                {
                    cpus[rank] = share;
                }
            }
        }
        Some(cpus)
    }

    pub(super) fn listed_nics(&self, ranks: usize) -> Option<Vec<Vec<String>>> {
        let entries = &self.request.nics.as_ref()?.0;
        let names = |rank| {
            entries
                .get(rank)
                .into_iter()
                .flatten()
                .map(|n: &NicName| n.device.clone())
                .unique()
                .collect()
        };
        Some((0..ranks).map(names).collect())
    }

    /// One CPU cannot be several cores, so hpl.sh's `0:0:1:1` then means NUMA nodes.
    fn lists_numa_nodes(&self) -> bool {
        let has_single_numbers = |list: &AffinityList| list.0.iter().all(|entry| entry.len() == 1);
        self.request.cores_per_rank > Some(1)
            && self.request.cpus.as_ref().is_some_and(has_single_numbers)
    }

    fn cpus_meant_by(&self, node: &CpuSet) -> Option<CpuSet> {
        Some(self.topology.numa_node(node.first()?)?.cpus.clone()).filter(|cpus| !cpus.is_empty())
    }

    fn fault_of_cpus(&self, entry: &CpuSet, used: bool) -> Option<String> {
        let (all, reach) = (self.topology.cpus(), &self.pool.reach);
        let (exists, is_jobs) = if self.lists_numa_nodes() {
            let Some(cpus) = self.cpus_meant_by(entry) else {
                let nodes = ranges(self.topology.numa_nodes_of(&all).map(|node| node.id));
                return Some(format!(
                    "with several cores for each rank a single number is a NUMA node, and those with CPUs are {nodes}"
                ));
            };
            (true, cpus.intersects(reach))
        } else {
            (entry.is_subset(&all), entry.is_subset(reach))
        };
        if !exists {
            return Some(format!("this node's CPUs are {all}"));
        }
        let hint = match self.pool.cpu_share {
            CpuShare::Own => "; turn the launcher's own binding off (--cpu-bind=none)",
            _ => "",
        };
        (used && !is_jobs).then(|| format!("this job may use only CPUs {reach}{hint}"))
    }

    fn fault_of_gpus(&self, entry: &CpuSet, used: bool) -> Option<String> {
        let count = self.pool.gpus.len();
        let limit = if used { count } else { count.max(self.view().on_node().count()) };
        let hint = match self.pool.gpu_share {
            GpuShare::Common => "",
            GpuShare::Own { .. } => ", since the launcher has already dealt out the GPUs",
        };
        entry.iter().any(|gpu| gpu as usize >= limit).then(|| match count {
            0 => "this job has no GPU here".to_owned(),
            _ => format!("GPUs count within the pool, which has {}{hint}", ranges(0..count as u32)),
        })
    }

    fn fault_of_mems(&self, entry: &CpuSet, used: bool) -> Option<String> {
        let nodes = self.topology.numa_nodes.iter().filter(|node| node.memory_bytes != Some(0));
        let with_memory: CpuSet = nodes.map(|node| node.id).collect();
        let allowed: CpuSet = self.topology.allowed.mems.iter().copied().collect();
        if !entry.is_subset(&with_memory) {
            return Some(format!("the NUMA nodes with memory are {with_memory}"));
        }
        (used && !entry.is_subset(&allowed))
            .then(|| format!("this job may use only the memory of nodes {allowed}"))
    }

    fn fault_of_nic(&self, NicName { device, port }: &NicName) -> Option<String> {
        let ports = self.topology.nic(device).map(|nic| &nic.ports[..]);
        let Some(ports) = ports.or(self.topology.interfaces.contains(device).then_some(&[])) else {
            let nics = self.topology.nics.iter().map(|nic| &nic.name);
            let known = nics.chain(&self.topology.interfaces).unique().join(", ");
            return Some(format!(
                "there is no {device}; this node has {}",
                if known.is_empty() { "none" } else { &known }
            ));
        };
        let missing = port.filter(|&number| ports.iter().all(|port| port.number != number));
        missing.map(|number| format!("{device} has no port {number}"))
    }
}

fn check<T: Display>(
    flag: &str,
    entries: &[T],
    ranks: usize,
    fault: impl Fn(&T, bool) -> Option<String>,
) -> Result<()> {
    if entries.len() < ranks {
        let (list, first) = (entries.iter().join(":"), entries.len());
        return Err(Error(format!(
            "{flag} {list} has no entry for local rank {first}, and the node has {ranks} ranks"
        )));
    }
    let refusal = |(rank, entry)| {
        let why = fault(entry, rank < ranks)?;
        Some(Error(format!("{flag}: the entry for local rank {rank} is '{entry}', but {why}")))
    };
    entries.iter().enumerate().find_map(refusal).map_or(Ok(()), Err)
}

struct Names<'a>(&'a [NicName]);

impl Display for Names<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.0.iter().format(","))
    }
}
