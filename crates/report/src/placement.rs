//! The bindings of ranks, as they are planned and as they were observed.

use itertools::Itertools;
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::hardware::GpuRef;

use crate::table::Table;

/// A GPU's name is cut to this length, which is enough of a UUID to tell it from the others.
const MAX_GPU_NAME: usize = 12;

pub fn plan_table(ranks: &[Binding]) -> String {
    Table::of(ranks.iter().enumerate())
        .number("rank", |(rank, _)| rank.to_string())
        .text("cpus", |(_, binding)| binding.cpus.to_string())
        .number("threads", |(_, binding)| thread_count(binding))
        .text("memory", |(_, binding)| binding.memory.to_string())
        .text("gpus", |(_, binding)| gpu_list(&binding.gpus))
        .text("nics", |(_, binding)| binding.nics.join(","))
        .build()
        .to_text()
}

/// Lists what a launcher's flags decide, which is neither the memory policy nor the NICs.
pub fn predicted_table(ranks: &[Binding]) -> String {
    Table::of(ranks.iter().enumerate())
        .number("rank", |(rank, _)| rank.to_string())
        .text("cpus", |(_, binding)| binding.cpus.to_string())
        .number("threads", |(_, binding)| thread_count(binding))
        .text("gpus", |(_, binding)| gpu_list(&binding.gpus))
        .build()
        .without_empty_columns()
        .to_text()
}

/// Writes a binding as `name=value` pairs, for `grep` and `sort`.
pub fn binding_line(binding: &Binding) -> String {
    let Binding { cpus, memory, gpus, nics, .. } = binding;
    let [threads, gpus, nics] =
        [thread_count(binding), gpu_list(gpus), nics.join(",")].map(or_dash);
    format!("cpus={cpus} threads={threads} memory={memory} gpus={gpus} nics={nics}")
}

/// Lists every thread. Each row names its node, since a launcher may mix the lines of several.
pub fn where_table(ranks: &[&ObservedBinding], with_processes: bool) -> String {
    let threads =
        ranks.iter().flat_map(|rank| rank.threads.iter().map(move |thread| (rank, thread)));
    let mut table = Table::of(threads)
        .text("node", |(rank, _)| rank.host.clone())
        .number("rank", |(rank, _)| rank.rank.to_string())
        .number("thread", |(_, thread)| thread.thread.to_string())
        .number("hwt", |(_, thread)| thread.hwt.to_string())
        .text("mask", |(_, thread)| thread.cpus.to_string())
        .text("memory", |(rank, _)| rank.binding.memory.to_string())
        .text("gpus", |(rank, _)| own_and_visible_gpus(rank))
        .text("nics", |(rank, _)| rank.binding.nics.join(","));
    if with_processes {
        table = table
            .text("pid", |(rank, _)| rank.pid.to_string())
            .text("program", |(rank, _)| rank.program.replace(char::is_control, "?"));
    }
    table.build().to_text()
}

/// Lists the ranks of a task in a report.
pub(crate) fn placement_table<'a>(ranks: impl Iterator<Item = &'a ObservedBinding>) -> Table {
    Table::of(ranks.sorted_by_key(|rank| rank.rank))
        .number("rank", |rank| rank.rank.to_string())
        .text("node", |rank| rank.host.clone())
        .text("cpus", |rank| rank.binding.cpus.to_string())
        .text("memory", |rank| {
            let policy = &rank.binding.memory;
            (!policy.nodes.is_empty()).then(|| policy.to_string())
        })
        .text("gpus", |rank| rank.binding.gpus.iter().join(", "))
        .text("nics", |rank| rank.binding.nics.join(", "))
        .build()
        .without_empty_columns()
}

/// Lists a rank's GPUs, followed by `+3` if it can see three more.
fn own_and_visible_gpus(rank: &ObservedBinding) -> String {
    let own = or_dash(gpu_list(&rank.binding.gpus));
    match rank.visible_gpus.len().saturating_sub(rank.binding.gpus.len()) {
        0 => own,
        more => format!("{own}+{more}"),
    }
}

/// Writes each GPU as `2(0000:47:00.0)`: its name in the vendor's variable, and its PCI address.
fn gpu_list(gpus: &[GpuRef]) -> String {
    let label = |gpu: &GpuRef| {
        let name: String = gpu.name.chars().take(MAX_GPU_NAME).collect();
        if gpu.pci.is_some() { format!("{name}({gpu})") } else { name }
    };
    gpus.iter().map(label).join(",")
}

fn thread_count(binding: &Binding) -> String {
    binding.threads.map(|count| count.to_string()).unwrap_or_default()
}

fn or_dash(text: String) -> String {
    if text.is_empty() { "-".to_owned() } else { text }
}
