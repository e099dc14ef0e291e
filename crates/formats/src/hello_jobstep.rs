//! Reads and writes the lines of OLCF's hello_jobstep, and of ALCF's version for Aurora.

use itertools::Itertools;
use rankwise_model::binding::{Binding, ObservedBinding, ThreadBinding};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology, Vendor};

use crate::item::Item;
use crate::reader::Reader;

pub(crate) struct Lines;

impl Reader for Lines {
    /// Reads `MPI 000 - OMP 000 - HWT 001 - Node n1 - RT_GPU_ID 0 - GPU_ID 4 - Bus_ID d1`, which may
    /// follow srun's label. Aurora's version prints the thread's mask: `HWT 1-8 (Running on: 008)`.
    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        let tokens: Vec<_> = line.split_whitespace().collect();
        let after = |name: &str| {
            tokens.windows(2).find(|pair| pair[0].eq_ignore_ascii_case(name)).map(|pair| pair[1])
        };
        if after("MPI").is_none() || after("OMP").is_none() {
            return Ok(());
        }
        let no_number = |name| format!("has no number after {name}");
        let number = |name| after(name)?.trim_end_matches(')').parse::<u32>().ok();
        let rank = number("MPI").ok_or_else(|| no_number("MPI"))?;
        let thread = number("OMP").ok_or_else(|| no_number("OMP"))?;
        let cpus: CpuSet = after("HWT").and_then(|mask| mask.parse().ok()).unwrap_or_default();
        let first_cpu = cpus.first().ok_or_else(|| no_number("HWT"))?;
        let hwt = number("on:").unwrap_or(first_cpu);
        let gpus = gpus(after("Bus_ID"), after("GPU_ID"));
        emit(Item::Thread(ObservedBinding {
            rank,
            host: after("Node").ok_or("has no host name after Node")?.to_owned(),
            binding: Binding { cpus: cpus.clone(), gpus, ..Binding::default() },
            threads: vec![ThreadBinding { thread, hwt, cpus }],
            ..ObservedBinding::default()
        }));
        Ok(())
    }
}

/// Names each GPU by both its bus and its entry in the vendor's variable, since neither is enough.
/// The GPUs of an MI300A node have one bus number in different PCI domains, and the tiles of a card
/// share its bus. In a device cgroup, on the other hand, every rank calls its GPU 0.
fn gpus(bus_ids: Option<&str>, gpu_ids: Option<&str>) -> Vec<GpuRef> {
    fn entries(list: Option<&str>) -> Vec<&str> {
        list.into_iter().flat_map(|list| list.split(',')).filter(|id| *id != "N/A").collect()
    }
    let buses = entries(bus_ids);
    let ids = entries(gpu_ids);
    let name = |(position, bus): (usize, &&str)| {
        let bus = bus.to_lowercase();
        if ids.len() != buses.len() {
            return format!("bus {bus}");
        }
        let kind = if ids[position].contains('.') { "tile" } else { "GPU" };
        format!("bus {bus} ({kind} {})", ids[position])
    };
    buses.iter().enumerate().map(name).map(GpuRef::unlocated).collect()
}

/// Writes a line for each thread, as OLCF's hello_jobstep does.
pub fn hello_jobstep_lines(ranks: &[&ObservedBinding], topology: &Topology) -> String {
    let mut lines = String::new();
    for rank in ranks {
        let mut gpus = String::new();
        if !rank.visible_gpus.is_empty() {
            gpus = format!(
                " - RT_GPU_ID {} - GPU_ID {} - Bus_ID {}",
                (0..rank.visible_gpus.len()).join(","),
                rank.gpu_variable.as_deref().unwrap_or("N/A"),
                rank.visible_gpus.iter().map(|gpu| bus_id(gpu, topology)).join(","),
            );
        }
        for ThreadBinding { thread, hwt, .. } in &rank.threads {
            lines += &format!(
                "MPI {:03} - OMP {thread:03} - HWT {hwt:03} - Node {}{gpus}\n",
                rank.rank, rank.host
            );
        }
    }
    lines
}

/// Writes a GPU's bus number, in capitals as CUDA does, or in lower case as HIP does.
fn bus_id(gpu: &GpuRef, topology: &Topology) -> String {
    let Some(pci) = gpu.pci else { return "N/A".to_owned() };
    if topology.gpus.iter().any(|gpu| gpu.at.pci == pci && gpu.vendor != Vendor::Nvidia) {
        format!("{:02x}", pci.bus)
    } else {
        format!("{:02X}", pci.bus)
    }
}
