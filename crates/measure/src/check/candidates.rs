//! What this process is to test, and what the node has that it cannot.

use std::os::unix::net::UnixListener;
use std::sync::mpsc;
use std::thread;

use itertools::Itertools;
use rankwise_compute::Inventory;
use rankwise_linux::{Rendezvous, Sysroot};
use rankwise_model::check::{NodeInventory, Part};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind, Gpu, Topology, Vendor};
use rankwise_placement::{LaunchContext, Pool, RankIdentity};

use super::CheckRequest;
use super::subject::Subject;
use crate::device::as_gpu;

pub(super) struct Candidates {
    pub gpus: Vec<Subject>,
    pub cpu: Option<Subject>,
    /// GPUs that are lost, or out of reach.
    pub others: Vec<Part>,
    pub fittings: Option<NodeInventory>,
    /// While these are held, the node's other ranks leave those GPUs alone.
    pub claims: Vec<UnixListener>,
}

impl Candidates {
    pub(super) fn find(
        request: &CheckRequest,
        context: &LaunchContext,
        launch: &RankIdentity,
    ) -> Result<Self, String> {
        let root = Sysroot::from_environment();
        let host = Inventory::discover_for(&[])
            .get(DeviceId::Cpu)
            .cloned()
            .ok_or("the CPU cannot be described")?;
        let (topology, inventory) = ask_drivers(request, &root)?;
        let pool = Pool::of_launch(&topology, context, launch);
        let is_jobs = |gpu: &Gpu| {
            pool.gpus
                .iter()
                .any(|own| own.pci.is_none() || (own.pci, own.part) == (Some(gpu.at.pci), gpu.part))
        };
        let mut claims = Vec::new();
        let mut claim =
            |name: &str| match Rendezvous::named(("check", &launch.id, name)).try_listen() {
                Ok(place) if !launch.is_alone() => place.map(|place| claims.push(place)).is_some(),
                _ => true,
            };

        let devices =
            inventory.as_ref().map_or(Ok(Vec::new()), |found| chosen(found, &request.devices))?;
        let subject = |device: DeviceInfo| {
            Subject::new(as_gpu(&topology, &device), device, &topology, &pool.cpus)
        };
        let mut gpus = devices
            .into_iter()
            .map(subject)
            .filter(|gpu| gpu.card.as_ref().is_none_or(is_jobs))
            .collect_vec();
        let is_unreached = |gpu: &&Gpu| {
            let is_integrated = gpu.vendor == Vendor::Intel && gpu.at.pci.bus == 0;
            request.devices.is_empty()
                && !is_integrated
                && !gpus.iter().any(|own| own.card.as_ref() == Some(gpu))
        };
        let unreached = topology
            .gpus
            .iter()
            .filter(is_unreached)
            .filter(|gpu| is_jobs(gpu) || launch.is_node_leader());
        let mut others = unreached
            .map(|gpu| unreached_part(gpu, is_jobs(gpu), inventory.as_ref(), &root))
            .collect_vec();
        if inventory.is_none() && others.is_empty() {
            others.push(Part {
                name: "driver".to_owned(),
                findings: vec![silent_driver()],
                ..Part::default()
            });
        }
        // They stand until the rank that has claimed them says more.
        let of_others = gpus.extract_if(.., |gpu| !claim(&gpu.name()));
        others.extend(of_others.map(|gpu| Part {
            name: gpu.name(),
            untested: Some("the rank that took it has recorded nothing".to_owned()),
            ..Part::default()
        }));

        let has_cpu = request.devices.is_empty() || request.devices.contains(&DeviceId::Cpu);
        let fittings = launch.is_node_leader().then(|| fittings(&topology, &host, gpus.len()));
        let cpu = (has_cpu && launch.is_node_leader()).then(|| {
            subject(DeviceInfo { compute_units: topology.core_count(&pool.cpus) as u32, ..host })
        });
        Ok(Self { gpus, cpu, others, fittings, claims })
    }
}

/// There is no inventory if a driver hangs.
fn ask_drivers(
    request: &CheckRequest,
    root: &Sysroot,
) -> Result<(Topology, Option<Inventory>), String> {
    let ((answer, answers), named) = (mpsc::channel(), request.devices.clone());
    thread::spawn(move || {
        let topology = rankwise_telemetry::topology_with_all_gpus(&Sysroot::from_environment());
        let inventory =
            if named.is_empty() { Inventory::discover() } else { Inventory::discover_for(&named) };
        let _ = answer.send((topology, Some(inventory)));
    });
    let (topology, inventory) = answers
        .recv_timeout(request.timeout)
        .unwrap_or_else(|_| (rankwise_topology::read(root), None));
    Ok((topology.map_err(|error| error.to_string())?, inventory))
}

/// All but the CPU.
fn chosen(inventory: &Inventory, named: &[DeviceId]) -> Result<Vec<DeviceInfo>, String> {
    if named.is_empty() {
        return Ok(inventory
            .defaults()
            .0
            .into_iter()
            .filter(|device| device.kind == DeviceKind::Gpu)
            .collect());
    }
    let find = |&id: &DeviceId| {
        inventory
            .get(id)
            .cloned()
            .ok_or(format!("there is no device {id} here; see rankwise bench --list"))
    };
    named.iter().unique().filter(|&&id| id != DeviceId::Cpu).map(find).collect()
}

fn silent_driver() -> Finding {
    Finding::new(
        Severity::Error,
        Code::DeviceHung,
        "",
        "the driver did not list its GPUs in time",
        "Reboot the node.",
    )
}

fn unreached_part(gpu: &Gpu, is_jobs: bool, inventory: Option<&Inventory>, root: &Sysroot) -> Part {
    let lost = |why: &str| {
        let advice = "See what dmesg and the vendor's tools say; the node needs a reboot at least.";
        Finding::new(Severity::Error, Code::LostGpu, "", why, advice)
    };
    let of_driver = || {
        let Some(inventory) = inventory else { return Some(silent_driver()) };
        let failure = inventory.cuda_failure().map(ToString::to_string);
        let has_others = inventory.devices().any(|device| matches!(device.id, DeviceId::Cuda(_)));
        let why =
            failure.as_deref().or(has_others.then_some("CUDA lists other GPUs, and not this one"));
        // CUDA shows a process only one MIG instance.
        why.filter(|_| gpu.vendor == Vendor::Nvidia && !gpu.is_mig()).map(lost)
    };
    let finding =
        rankwise_topology::why_lost(root, gpu).map(lost).or_else(|| is_jobs.then(of_driver)?);
    let untested =
        if is_jobs { "neither CUDA nor OpenCL gives it" } else { "it is not this job's" };
    Part {
        name: gpu.named("").to_string(),
        uuid: gpu.uuid.clone(),
        model: gpu.model.clone().unwrap_or_default(),
        untested: finding.is_none().then(|| untested.to_owned()),
        findings: finding.into_iter().collect(),
        ..Part::default()
    }
}

/// A sandbox may show fewer GPUs than are `tested`.
fn fittings(topology: &Topology, host: &DeviceInfo, tested: usize) -> NodeInventory {
    let ports =
        || topology.nics.iter().flat_map(|nic| nic.ports.iter().map(move |port| (nic, port)));
    let up = || ports().filter(|(_, port)| port.usable);
    NodeInventory {
        processor: host.name.clone(),
        cores: topology.cores.len() as u32,
        memory_gib: (host.memory_bytes >> 30) as u32,
        gpus: topology.gpus.len().max(tested) as u32,
        ports_down: ports()
            .filter(|(_, port)| !port.usable)
            .map(|(nic, port)| format!("{}:{}", nic.name, port.number))
            .collect(),
        ports_up: up().count() as u32,
        fabric_gbit_per_s: up().filter_map(|(_, port)| port.gbit_per_s).sum(),
    }
}
