//! Which devices this process tests, and which GPUs of the node it cannot test.

use std::os::unix::net::UnixListener;
use std::sync::mpsc;
use std::thread;

use itertools::Itertools;
use rankwise_compute::Inventory;
use rankwise_linux::{Rendezvous, Sysroot};
use rankwise_model::check::{NodeInventory, Part};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind, Gpu, Topology, Vendor};
use rankwise_placement::{LaunchContext, Pool, RankIdentity};

use super::device_test::DeviceTest;
use super::request::CheckRequest;

#[derive(Default)]
pub(super) struct Targets {
    pub gpus: Vec<DeviceTest>,
    pub cpu: Option<DeviceTest>,
    /// The GPUs that are lost, out of reach, or tested by another rank.
    pub untested: Vec<Part>,
    /// What the node has. Only the node's leader reports it.
    pub inventory: Option<NodeInventory>,
    /// While these locks are held, the node's other ranks leave this rank's GPUs alone.
    pub locks: Vec<UnixListener>,
}

impl Targets {
    pub(super) fn find(
        request: &CheckRequest,
        context: &LaunchContext,
        identity: &RankIdentity,
    ) -> Result<Self, String> {
        let root = Sysroot::from_environment();
        let cpu = Inventory::discover_for(&[]).get(DeviceId::Cpu).cloned();
        let cpu = cpu.ok_or("cannot read this node's CPUs and memory from /proc")?;
        let (topology, devices) = query_drivers(request, &root)?;
        let pool = Pool::of_launch(&topology, context, identity);
        let is_allocated = |gpu: &Gpu| {
            let address = (Some(gpu.at.pci), gpu.part);
            pool.gpus.iter().any(|own| own.pci.is_none() || (own.pci, own.part) == address)
        };

        let mut tests = Vec::new();
        if let Some(devices) = &devices {
            for device in choose_gpus(devices, &request.devices)? {
                tests.push(DeviceTest::new(device, &topology, &pool.cpus));
            }
        }
        tests.retain(|test| test.gpu.as_ref().is_none_or(is_allocated));

        let mut targets = Self::default();
        for gpu in &topology.gpus {
            let is_integrated = gpu.vendor == Vendor::Intel && gpu.at.pci.bus == 0;
            let is_wanted = request.devices.is_empty() && !is_integrated;
            let is_tested = tests.iter().any(|test| test.gpu.as_ref() == Some(gpu));
            if is_wanted && !is_tested && (is_allocated(gpu) || identity.is_node_leader()) {
                targets.untested.push(unreachable_gpu(
                    gpu,
                    is_allocated(gpu),
                    devices.as_ref(),
                    &root,
                ));
            }
        }
        if devices.is_none() && targets.untested.is_empty() {
            let findings = vec![hung_driver()];
            targets.untested.push(Part { name: "driver".to_owned(), findings, ..Part::default() });
        }
        for test in tests {
            targets.claim(test, identity);
        }
        if identity.is_node_leader() {
            targets.inventory = Some(node_inventory(&topology, &cpu, targets.gpus.len()));
            if request.devices.is_empty() || request.devices.contains(&DeviceId::Cpu) {
                let cpu =
                    DeviceInfo { compute_units: topology.core_count(&pool.cpus) as u32, ..cpu };
                targets.cpu = Some(DeviceTest::new(cpu, &topology, &pool.cpus));
            }
        }
        Ok(targets)
    }

    /// Takes a GPU for this rank, unless another rank on the node has locked it first.
    fn claim(&mut self, test: DeviceTest, identity: &RankIdentity) {
        let name = test.name();
        if !identity.is_alone()
            && let Ok(lock) = Rendezvous::named(("check", &identity.id, &name)).try_listen()
        {
            let Some(lock) = lock else {
                log::debug!("another rank tests {name}");
                // The other rank's result replaces this entry, unless that rank dies.
                let untested = Some("the rank that was to test it recorded no result".to_owned());
                return self.untested.push(Part { name, untested, ..Part::default() });
            };
            self.locks.push(lock);
        }
        self.gpus.push(test);
    }
}

/// Returns the node's topology and its devices. The devices are `None` if a driver hangs.
fn query_drivers(
    request: &CheckRequest,
    root: &Sysroot,
) -> Result<(Topology, Option<Inventory>), String> {
    let (sender, receiver) = mpsc::channel();
    let named = request.devices.clone();
    thread::spawn(move || {
        let topology = rankwise_telemetry::topology_with_all_gpus(&Sysroot::from_environment());
        let devices =
            if named.is_empty() { Inventory::discover() } else { Inventory::discover_for(&named) };
        let _ = sender.send((topology, Some(devices)));
    });
    let (topology, devices) = receiver
        .recv_timeout(request.workers.timeout)
        .unwrap_or_else(|_| (rankwise_topology::read(root), None));
    Ok((topology.map_err(|error| error.to_string())?, devices))
}

/// Returns the named devices other than the CPU, or each GPU once if none is named.
fn choose_gpus(devices: &Inventory, named: &[DeviceId]) -> Result<Vec<DeviceInfo>, String> {
    if named.is_empty() {
        let (mut defaults, _) = devices.defaults();
        defaults.retain(|device| device.kind == DeviceKind::Gpu);
        return Ok(defaults);
    }
    let find = |&id: &DeviceId| {
        devices.get(id).cloned().ok_or_else(|| {
            format!("this node has no device {id}. To see its devices, run: rankwise bench --list")
        })
    };
    named.iter().unique().filter(|&&id| id != DeviceId::Cpu).map(find).collect()
}

fn hung_driver() -> Finding {
    let message = "the GPU driver did not list its devices within the timeout";
    Finding::new(Severity::Error, Code::DeviceHung, Subject::default(), message, "Reboot the node.")
}

/// Describes a GPU that is on the PCI bus, but is not among this process's devices.
fn unreachable_gpu(
    gpu: &Gpu,
    is_allocated: bool,
    devices: Option<&Inventory>,
    root: &Sysroot,
) -> Part {
    let lost = |reason: &str| {
        let advice = "Look for errors in dmesg and in nvidia-smi or amd-smi, and reboot the node.";
        Finding::new(Severity::Error, Code::LostGpu, Subject::default(), reason, advice)
    };
    // CUDA shows a process only one MIG instance, so the others are not lost.
    let needs_cuda = gpu.vendor == Vendor::Nvidia && !gpu.is_mig();
    let finding = match (rankwise_topology::why_lost(root, gpu), devices) {
        (Some(reason), _) => Some(lost(reason)),
        _ if !is_allocated => None,
        (None, None) => Some(hung_driver()),
        _ if !needs_cuda => None,
        (None, Some(devices)) => match devices.cuda_failure() {
            Some(error) => Some(lost(&error.to_string())),
            None if devices.cuda_devices().count() > 0 => {
                Some(lost("CUDA lists other GPUs, but not this one"))
            }
            None => None,
        },
    };
    let reason = if is_allocated {
        "neither CUDA nor OpenCL lists it"
    } else {
        "it is not allocated to this job"
    };
    Part {
        name: gpu.named("").to_string(),
        uuid: gpu.uuid.clone(),
        model: gpu.model.clone().unwrap_or_default(),
        untested: finding.is_none().then(|| reason.to_owned()),
        findings: finding.into_iter().collect(),
        ..Part::default()
    }
}

fn node_inventory(topology: &Topology, cpu: &DeviceInfo, tested_gpus: usize) -> NodeInventory {
    let ports = topology.nics.iter().flat_map(|nic| nic.ports.iter().map(move |port| (nic, port)));
    let (up, down): (Vec<_>, Vec<_>) = ports.partition(|(_, port)| port.usable);
    NodeInventory {
        processor: cpu.name.clone(),
        cores: topology.cores.len() as u32,
        memory_gib: (cpu.memory_bytes >> 30) as u32,
        // A sandbox may show fewer GPUs on the bus than its driver lists.
        gpus: topology.gpus.len().max(tested_gpus) as u32,
        ports_down: down
            .iter()
            .map(|(nic, port)| format!("{}:{}", nic.name, port.number))
            .collect(),
        ports_up: up.len() as u32,
        fabric_gbit_per_s: up.iter().filter_map(|(_, port)| port.gbit_per_s).sum(),
        ..NodeInventory::default()
    }
}
