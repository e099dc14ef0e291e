//! The kernel's description of the machine. Every rank reads it when it starts, so each fact is
//! read from one file, not once for each CPU that shares it.

mod amd;
mod cpus;
mod cpuset;
mod intel;
mod lost;
mod memory;
mod nics;
mod nvidia;
mod pci;

use std::path::Path;

pub use lost::why_lost;
use rankwise_linux::{Sysroot, entries, read_cpus};
use rankwise_model::hardware::Topology;

use crate::Error;
use crate::tidy::tidy;

pub fn read(root: &Sysroot) -> Result<Topology, Error> {
    let folder = root.path("/sys/devices/system/cpu");
    let cores = cpus::cores(&folder);
    let functions = pci::functions(root);
    let topology = Topology {
        sockets: cpus::sockets(&folder, &cores),
        numa_nodes: memory::numa_nodes(root),
        l3_groups: cpus::l3_groups(&folder, &cores),
        cores,
        gpus: [
            nvidia::gpus(root, &functions),
            amd::gpus(root, &functions),
            intel::gpus(root, &functions),
        ]
        .concat(),
        nics: nics::nics(root, &functions),
        interfaces: entries(root.path("/sys/class/net")),
        allowed: cpuset::allowed(root).unwrap_or_default(),
    };
    tidy(topology).map_err(|problem| Error::new(folder, problem))
}

/// The numbers of a folder's entries that are named like `node3`, in ascending order.
fn numbered(folder: &Path, prefix: &str) -> Vec<u32> {
    let number = |name: &String| name.strip_prefix(prefix)?.parse().ok();
    let mut numbers: Vec<_> = entries(folder).iter().filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}
