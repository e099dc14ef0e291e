//! Ranks as they are planned, and as they were seen.

use itertools::Itertools;
use rankwise_model::binding::{Binding, ObservedBinding, ThreadBinding};
use rankwise_model::hardware::{GpuRef, Topology, Vendor};

use crate::plain_table;

pub fn plan_table(ranks: &[Binding]) -> String {
    let headings = ["rank", "cpus", "threads", "memory", "gpus", "nics"].map(String::from).to_vec();
    let row = |(rank, binding): (usize, &Binding)| {
        let Binding { cpus, memory, gpus, nics, .. } = binding;
        vec![
            rank.to_string(),
            cpus.to_string(),
            threads(binding),
            memory.to_string(),
            gpu_list(gpus),
            or_dash(nics.join(",")),
        ]
    };
    plain_table([headings].into_iter().chain(ranks.iter().enumerate().map(row)), &[0, 2])
}

/// As `name=value` words, for `grep` and `sort`.
pub fn binding_line(binding: &Binding) -> String {
    let Binding { cpus, memory, gpus, nics, .. } = binding;
    let (threads, gpus, nics) = (threads(binding), gpu_list(gpus), or_dash(nics.join(",")));
    format!("cpus={cpus} threads={threads} memory={memory} gpus={gpus} nics={nics}")
}

/// Every row names its node, since a launcher may mix the lines of several.
pub fn sightings_table(ranks: &[&ObservedBinding], with_processes: bool) -> String {
    let mut headings = vec!["node", "rank", "thread", "hwt", "mask", "memory", "gpus", "nics"];
    headings.extend(["pid", "program"].iter().filter(|_| with_processes));
    let row = |(rank, thread): (&ObservedBinding, &ThreadBinding)| {
        let more = rank.visible_gpus.len().saturating_sub(rank.binding.gpus.len());
        let cells = [
            rank.host.clone(),
            rank.rank.to_string(),
            thread.thread.to_string(),
            thread.hwt.to_string(),
            thread.cpus.to_string(),
            rank.binding.memory.to_string(),
            gpu_list(&rank.binding.gpus)
                + &if more > 0 { format!("+{more}") } else { String::new() },
            or_dash(rank.binding.nics.join(",")),
            rank.pid.to_string(),
            rank.program.replace(char::is_control, "?"),
        ];
        cells[..headings.len()].to_vec()
    };
    let rows = [headings.iter().map(ToString::to_string).collect()].into_iter();
    plain_table(rows.chain(threads_of(ranks).map(row)), &[1, 2, 3])
}

/// The lines of OLCF's hello_jobstep. CUDA writes a bus in capitals, and HIP does not.
pub fn hello_jobstep_lines(ranks: &[&ObservedBinding], topology: &Topology) -> String {
    let bus = |gpu: &GpuRef| match gpu.pci {
        Some(pci)
            if topology.gpus.iter().any(|g| g.at.pci == pci && g.vendor != Vendor::Nvidia) =>
        {
            format!("{:02x}", pci.bus)
        }
        Some(pci) => format!("{:02X}", pci.bus),
        None => "N/A".to_owned(),
    };
    let line = |(rank, ThreadBinding { thread, hwt, .. }): (&ObservedBinding, &ThreadBinding)| {
        let start =
            format!("MPI {:03} - OMP {thread:03} - HWT {hwt:03} - Node {}", rank.rank, rank.host);
        if rank.visible_gpus.is_empty() {
            return start + "\n";
        }
        format!(
            "{start} - RT_GPU_ID {} - GPU_ID {} - Bus_ID {}\n",
            (0..rank.visible_gpus.len()).join(","),
            rank.gpu_variable.as_deref().unwrap_or("N/A"),
            rank.visible_gpus.iter().map(bus).join(","),
        )
    };
    threads_of(ranks).map(line).collect()
}

fn threads_of<'a>(
    ranks: &'a [&ObservedBinding],
) -> impl Iterator<Item = (&'a ObservedBinding, &'a ThreadBinding)> {
    ranks.iter().flat_map(|&rank| rank.threads.iter().map(move |thread| (rank, thread)))
}

/// `2(0000:47:00.0)`: the name in the vendor's variable, and the address that settles which it is.
fn gpu_list(gpus: &[GpuRef]) -> String {
    let one = |gpu: &GpuRef| {
        // Enough of a UUID to tell it from the others.
        let name: String = gpu.name.chars().take(12).collect();
        if gpu.pci.is_some() { format!("{name}({gpu})") } else { name }
    };
    or_dash(gpus.iter().map(one).join(","))
}

fn threads(binding: &Binding) -> String {
    or_dash(binding.threads.iter().join(""))
}

fn or_dash(text: String) -> String {
    if text.is_empty() { "-".to_owned() } else { text }
}
