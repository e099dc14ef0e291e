//! What a node is called, and what it has.

use rankwise_linux::{Sysroot, host_name, read_value};
use rankwise_model::check::NodeInventory;
use rankwise_model::env::Env;
use rankwise_model::hardware::{DeviceInfo, Topology, short_host};
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity};

/// Returns the variables, if the scheduler has set them for this node. mpirun copies those of the
/// first node to all others.
fn own_env<'a>(context: &'a LaunchContext, identity: &RankIdentity) -> Option<&'a Env> {
    let env = &context.env;
    (identity.launcher == DetectedLauncher::Slurm || identity.size(env) == Some(1)).then_some(env)
}

/// Returns the scheduler's name for this node, or else its host name.
pub fn node_name(context: &LaunchContext, identity: &RankIdentity) -> String {
    match own_env(context, identity).and_then(|env| env.get("SLURMD_NODENAME")) {
        Some(name) => name.to_owned(),
        None => short_host(&host_name()).to_owned(),
    }
}

/// Returns the number of GPUs that Slurm has given the job or the step on this node.
pub(super) fn allocated_gpus(context: &LaunchContext, identity: &RankIdentity) -> Option<u32> {
    let env = own_env(context, identity)?;
    match env.get("SLURM_SCRIPT_CONTEXT") {
        // A Prolog or an Epilog is told the GPUs' indices, if the job has any.
        Some("prolog_slurmd" | "epilog_slurmd") => {
            let indices = env.get("SLURM_JOB_GPUS").unwrap_or_default();
            Some(indices.split_terminator(',').count() as u32)
        }
        _ => env.parse("SLURM_GPUS_ON_NODE"),
    }
}

pub(super) fn node_inventory(
    topology: &Topology,
    cpu: &DeviceInfo,
    root: &Sysroot,
) -> NodeInventory {
    let ports = topology.nics.iter().flat_map(|nic| nic.ports.iter().map(move |port| (nic, port)));
    let (up, down): (Vec<_>, Vec<_>) = ports.partition(|(_, port)| port.usable);
    let text = |path: &str| read_value::<String>(root.path(path)).filter(|text| !text.is_empty());
    let dmi = |name: &str| text(&format!("/sys/class/dmi/id/{name}"));
    let product = Vec::from_iter(["sys_vendor", "product_name"].into_iter().filter_map(dmi));
    NodeInventory {
        processor: cpu.name.clone(),
        cores: topology.cores.len() as u32,
        memory_gib: (cpu.memory_bytes >> 30) as u32,
        gpus: topology.gpus.len() as u32,
        allocated_gpus: None,
        ports_down: down
            .iter()
            .map(|(nic, port)| format!("{}:{}", nic.name, port.number))
            .collect(),
        ports_up: up.len() as u32,
        fabric_gbit_per_s: up.iter().filter_map(|(_, port)| port.gbit_per_s).sum(),
        product: (!product.is_empty()).then(|| product.join(" ")),
        serial: dmi("product_serial"),
        bios: dmi("bios_version"),
        kernel: text("/proc/sys/kernel/osrelease"),
    }
}
