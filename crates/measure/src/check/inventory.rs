//! What a node is called, and what it has.

use itertools::Itertools;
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

/// What the scheduler says about this process's GPUs on this node.
pub(super) enum GpuAllocation {
    OutsideJob,
    /// The process is in a job. The number is that of its GPUs, if Slurm has set it.
    Job(Option<u32>),
    /// A Prolog or an Epilog runs for a job that has the GPUs with these indices.
    Prolog(Vec<u32>),
}

impl GpuAllocation {
    pub(super) fn read(context: &LaunchContext, identity: &RankIdentity) -> Self {
        let Some(env) = own_env(context, identity) else { return Self::Job(None) };
        if let Some("prolog_slurmd" | "epilog_slurmd") = env.get("SLURM_SCRIPT_CONTEXT") {
            let indices = env.get("SLURM_JOB_GPUS").unwrap_or_default().split(',');
            return Self::Prolog(indices.filter_map(|index| index.parse().ok()).collect());
        }
        let count = env.parse("SLURM_GPUS_ON_NODE");
        let has_job = ["SLURM_JOB_ID", "PBS_JOBID"].iter().any(|name| env.has(name));
        if has_job || count.is_some() { Self::Job(count) } else { Self::OutsideJob }
    }

    pub(super) fn count(&self) -> Option<u32> {
        match self {
            Self::OutsideJob => None,
            Self::Job(count) => *count,
            Self::Prolog(indices) => Some(indices.len() as u32),
        }
    }

    /// Checks that a job's cgroup may keep this process from the GPUs of other jobs.
    pub(super) fn may_hide_gpus(&self) -> bool {
        matches!(self, Self::Job(_))
    }

    pub(super) fn add_to(&self, inventory: &mut NodeInventory, topology: &Topology) {
        inventory.allocated_gpus = self.count();
        // The MIG instances of a card that cannot be opened cannot be counted.
        if let Self::Prolog(indices) = self
            && topology.gpus.iter().all(|gpu| gpu.accessible)
        {
            // Slurm's index is a position in gres.conf, or the number of a device file.
            let is_missing = |&index: &u32| {
                let file = Some(format!("/dev/nvidia{index}"));
                index >= inventory.gpu_instances
                    && topology.gpus.iter().all(|gpu| gpu.device_file != file)
            };
            inventory.missing_gpu_indices = indices.iter().copied().filter(is_missing).collect();
        }
    }
}

/// `listed_gpus` are those of CUDA and OpenCL, since a sandbox may show fewer on the bus.
pub(super) fn node_inventory(
    topology: &Topology,
    cpu: &DeviceInfo,
    listed_gpus: &[DeviceInfo],
    root: &Sysroot,
) -> NodeInventory {
    let ports = topology.nics.iter().flat_map(|nic| nic.ports.iter().map(move |port| (nic, port)));
    let (up, down): (Vec<_>, Vec<_>) = ports.partition(|(_, port)| port.usable);
    let text = |path: &str| read_value::<String>(root.path(path)).filter(|text| !text.is_empty());
    let dmi = |name: &str| text(&format!("/sys/class/dmi/id/{name}"));
    let product = Vec::from_iter(["sys_vendor", "product_name"].into_iter().filter_map(dmi));
    let cards_on_bus = topology.gpus.iter().unique_by(|gpu| gpu.at.pci).count();
    let listed_cards = listed_gpus.iter().unique_by(|gpu| gpu.pci.ok_or(gpu.id)).count();
    NodeInventory {
        processor: cpu.name.clone(),
        cores: topology.cores.len() as u32,
        memory_gib: (cpu.memory_bytes >> 30) as u32,
        gpus: cards_on_bus.max(listed_cards) as u32,
        gpu_instances: topology.gpus.len().max(listed_gpus.len()) as u32,
        allocated_gpus: None,
        missing_gpu_indices: Vec::new(),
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
