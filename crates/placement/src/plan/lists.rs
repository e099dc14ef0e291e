//! Checks the user's affinity lists against the node. Every rank checks every entry, so that either
//! all ranks refuse to start or none does.

use std::fmt::Display;

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::hardware::{CpuSet, Topology, ranges};

use super::planner::Planner;
use super::split;
use crate::error::{Error, Result};
use crate::lists::{AffinityList, NicList, UcxDevices};
use crate::pool::{CpuShare, GpuShare};

/// An entry that no rank uses must exist on the node, but need not belong to the job.
pub(super) fn check(planner: &Planner, ranks: usize) -> Result<()> {
    let request = planner.request;
    if let Some(AffinityList(entries)) = &request.cpus {
        check_list(planner, "--cpu-affinity", entries, ranks, problem_with_cpus)?;
    }
    if let Some(AffinityList(entries)) = &request.gpus {
        check_list(planner, "--gpu-affinity", entries, ranks, problem_with_gpus)?;
    }
    if let Some(AffinityList(entries)) = &request.mems {
        check_list(planner, "--mem-affinity", entries, ranks, problem_with_mems)?;
    }
    if let Some(NicList(entries)) = &request.nics
        && !entries.is_empty()
    {
        check_list(planner, "--ucx-affinity", entries, ranks, problem_with_nics)?;
    }
    Ok(())
}

/// Returns the CPUs that `--cpu-affinity` gives each rank. Ranks that name the same NUMA node get
/// different cores of it.
pub(super) fn cpus(planner: &Planner, ranks: usize) -> Option<Vec<CpuSet>> {
    let Planner { topology, pool, request, .. } = planner;
    let mut cpus = request.cpus.as_ref()?.0[..ranks].to_vec();
    if lists_numa_nodes(planner) {
        for (entry, ranks) in (0..ranks).into_group_map_by(|&rank| cpus[rank].clone()) {
            let available = numa_node_cpus(topology, &entry)? & &pool.job_cpus;
            let cores = topology.core_count(&available);
            let wanted = request.cores_per_rank.map(|wanted| wanted as usize);
            let per_rank = wanted.filter(|wanted| wanted * ranks.len() <= cores);
            let shares = split::evenly(topology, &available, ranks.len(), per_rank);
            for (rank, share) in ranks.into_iter().zip(shares) {
                cpus[rank] = share;
            }
        }
    }
    Some(cpus)
}

/// A single CPU cannot supply several cores, so in that case hpl.sh's `0:0:1:1` means NUMA nodes.
fn lists_numa_nodes(Planner { request, .. }: &Planner) -> bool {
    let has_single_numbers = |list: &AffinityList| list.0.iter().all(|entry| entry.len() == 1);
    request.cores_per_rank > Some(1) && request.cpus.as_ref().is_some_and(has_single_numbers)
}

fn numa_node_cpus<'a>(topology: &'a Topology, entry: &CpuSet) -> Option<&'a CpuSet> {
    Some(&topology.numa_node(entry.first()?)?.cpus).filter(|cpus| !cpus.is_empty())
}

/// `problem` gets each entry, and whether a rank uses it.
fn check_list<T: Display>(
    planner: &Planner,
    flag: &str,
    entries: &[T],
    ranks: usize,
    problem: fn(&Planner, &T, bool) -> Option<String>,
) -> Result<()> {
    if entries.len() < ranks {
        return Err(Error(format!(
            "{flag} {} has no entry for local rank {}. Give one entry for each of the node's \
             {ranks} ranks, separated by colons.",
            entries.iter().join(":"),
            entries.len()
        )));
    }
    for (rank, entry) in entries.iter().enumerate() {
        if let Some(problem) = problem(planner, entry, rank < ranks) {
            return Err(Error(format!(
                "{flag}: the entry for local rank {rank} is '{entry}', but {problem}. Run rankwise \
                 topo to see what this job may use."
            )));
        }
    }
    Ok(())
}

fn problem_with_cpus(planner: &Planner, entry: &CpuSet, is_used: bool) -> Option<String> {
    let Planner { topology, pool, .. } = planner;
    let all = topology.cpus();
    let belongs_to_job = if lists_numa_nodes(planner) {
        let Some(cpus) = numa_node_cpus(topology, entry) else {
            return Some(format!(
                "the NUMA nodes with CPUs are {} (when --cpu-cores-per-rank is above 1, a single \
                 number means a NUMA node, not a CPU)",
                ranges(topology.numa_nodes_of(&all).map(|node| node.id))
            ));
        };
        cpus.intersects(&pool.job_cpus)
    } else if entry.is_subset(&all) {
        entry.is_subset(&pool.job_cpus)
    } else {
        return Some(format!("this node's CPUs are {all}"));
    };
    let hint = match pool.cpu_share {
        CpuShare::PerRank => {
            " (the launcher has bound this rank; turn that off with --cpu-bind=none)"
        }
        _ => "",
    };
    (is_used && !belongs_to_job)
        .then(|| format!("this job may use only CPUs {}{hint}", pool.job_cpus))
}

fn problem_with_gpus(planner: &Planner, entry: &CpuSet, is_used: bool) -> Option<String> {
    let count = planner.pool.gpus.len();
    let limit = if is_used { count } else { count.max(planner.gpu_view().on_node().count()) };
    if entry.iter().all(|gpu| (gpu as usize) < limit) {
        return None;
    }
    let gpus = counted(count, "GPU");
    Some(match planner.pool.gpu_share {
        _ if count == 0 => "this job has no GPU on this node".to_owned(),
        GpuShare::Common => format!("this job has {gpus} on this node, numbered from 0"),
        _ => format!("the launcher has given this rank only {gpus}, numbered from 0"),
    })
}

fn problem_with_mems(planner: &Planner, entry: &CpuSet, is_used: bool) -> Option<String> {
    let nodes = planner.topology.numa_nodes.iter().filter(|node| node.memory_bytes != Some(0));
    let with_memory: CpuSet = nodes.map(|node| node.id).collect();
    let allowed: CpuSet = planner.topology.allowed.mems.iter().copied().collect();
    if !entry.is_subset(&with_memory) {
        return Some(format!("the NUMA nodes with memory are {with_memory}"));
    }
    (is_used && !entry.is_subset(&allowed))
        .then(|| format!("this job may use only the memory of NUMA nodes {allowed}"))
}

fn problem_with_nics(planner: &Planner, entry: &UcxDevices, _is_used: bool) -> Option<String> {
    let topology = planner.topology;
    for device in &entry.0 {
        let name = &device.name;
        let nic = topology.nic(name);
        if nic.is_none() && !topology.interfaces.contains(name) {
            let nics = topology.nics.iter().map(|nic| &nic.name);
            let known = nics.chain(&topology.interfaces).unique().join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Some(format!("this node has no device {name} (it has {known})"));
        }
        if let Some(number) = device.port
            && nic.is_none_or(|nic| nic.ports.iter().all(|port| port.number != number))
        {
            return Some(format!("{name} has no port {number}"));
        }
    }
    None
}
