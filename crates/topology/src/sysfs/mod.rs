//! Reads the topology from sysfs. Every rank does that when it starts, so each fact is
//! read from one file, not once for each CPU that shares it.

mod amd;
mod cpus;
mod cpuset;
mod intel;
mod lost;
mod memory;
mod nics;
mod numbered;
mod nvidia;
mod pci;

pub use lost::why_lost;
use rankwise_linux::{Sysroot, entries};
use rankwise_model::hardware::Topology;

use crate::error::Error;
use crate::normalize::normalize;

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
    normalize(topology).map_err(|problem| Error::new(folder, problem))
}
