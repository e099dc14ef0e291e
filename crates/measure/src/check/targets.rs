//! Which devices this process loads, and why it does not load the node's other GPUs.

use std::collections::BTreeSet;
use std::os::unix::net::UnixListener;

use itertools::Itertools;
use rankwise_compute::{Error, Inventory};
use rankwise_linux::{Rendezvous, Sysroot};
use rankwise_model::check::{NodeInventory, Stage};
use rankwise_model::hardware::{
    DeviceId, DeviceInfo, DeviceKind, Gpu, GpuRef, PciAddress, Topology, Vendor,
};
use rankwise_placement::{LaunchContext, Pool, RankIdentity};
use rankwise_process::call_within;

use super::device_test::DeviceTest;
use super::interconnect::card_count;
use super::inventory::{GpuAllocation, node_inventory};
use super::listing::list_alone;
use super::request::CheckRequest;
use super::stages::in_parallel;
use super::unloaded_gpu::{Reason, UnloadedGpu};

const CPU_STAGES: [Stage; 3] = [Stage::Rates, Stage::Memory, Stage::Burn];

#[derive(Default)]
pub(super) struct Targets {
    pub gpus: Vec<DeviceTest>,
    pub cpu: Option<DeviceTest>,
    pub unloaded: Vec<UnloadedGpu>,
    /// The GPUs whose errors in the kernel log count, whichever rank tests them.
    pub addresses: BTreeSet<PciAddress>,
    /// The GPU from which this rank would send messages to other nodes.
    pub network_gpu: Option<DeviceInfo>,
    /// What the node has. Only the node's leader reports it.
    pub inventory: Option<NodeInventory>,
    /// The number of the node's cards that could reach each other, whoever tests them.
    pub cards: usize,
    /// While these locks are held, the node's other ranks leave this rank's GPUs alone.
    pub locks: Vec<UnixListener>,
}

/// What is known of the node before any device is chosen.
struct Node<'a> {
    request: &'a CheckRequest,
    root: Sysroot,
    topology: Topology,
    /// The devices that CUDA and OpenCL list, or `None` if a driver hangs.
    devices: Option<Inventory>,
    pool: Pool,
    allocation: GpuAllocation,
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
        let allocation = GpuAllocation::read(context, identity);
        let node = Node { request, root, topology, devices, pool, allocation };

        let mut tests = node.listed_gpus()?;
        let listed_count = tests.len();
        let mut targets = Self::default();
        // If the user names devices, the others are no part of the verdict.
        let is_whole_node = request.devices.is_empty();
        let unlisted = node.topology.gpus.iter().filter(|&gpu| {
            let is_integrated = gpu.vendor == Vendor::Intel && gpu.at.pci.bus == 0;
            let is_listed = tests.iter().any(|test| test.gpu.as_ref() == Some(gpu));
            let is_own = identity.is_node_leader() || node.is_to_be_loaded(gpu);
            is_whole_node && is_own && !is_integrated && !is_listed
        });
        for (gpu, outcome) in in_parallel(unlisted, |gpu| (gpu, node.reach_unlisted(gpu))) {
            match outcome {
                Ok(test) => tests.push(test),
                // A guard runs for every job, and would always name the GPUs of the other jobs.
                Err(Reason::NotAllocated) if !request.is_full() => {}
                Err(reason) => targets.unloaded.push(UnloadedGpu::new(gpu, reason)),
            }
        }
        if node.devices.is_none() && targets.unloaded.is_empty() {
            targets.unloaded.push(UnloadedGpu::named("driver".to_owned(), Reason::DriverHung));
        }

        let is_judged = |gpu: &&Gpu| {
            let is_listed = tests.iter().any(|test| test.gpu.as_ref() == Some(gpu));
            let is_read = !request.is_full() && gpu.accessible;
            is_listed || is_whole_node && (is_read || node.is_allocated(gpu))
        };
        targets.addresses =
            node.topology.gpus.iter().filter(is_judged).map(|it| it.at.pci).collect();

        let own_turn = (identity.local_rank.unwrap_or(0) as usize).checked_rem(listed_count);
        targets.network_gpu = own_turn.map(|turn| tests[turn].device.clone());
        targets.cards = card_count(&node.topology, &tests);
        let listed = tests.iter().map(|test| test.device.clone()).collect_vec();
        for test in tests {
            targets.claim(test, request, identity);
        }
        if identity.is_node_leader() {
            let mut inventory = node_inventory(&node.topology, &cpu, &listed, &node.root);
            if is_whole_node {
                node.allocation.add_to(&mut inventory, &node.topology);
            }
            targets.inventory = Some(inventory);
            if node.is_cpu_to_be_loaded() {
                let compute_units = node.topology.core_count(&node.pool.cpus) as u32;
                let cpu = DeviceInfo { compute_units, ..cpu };
                targets.cpu = Some(DeviceTest::new(cpu, &node.topology, &node.pool.cpus));
            }
        }
        Ok(targets)
    }

    /// Takes a GPU for this rank, unless another rank on the node has locked it first.
    fn claim(&mut self, test: DeviceTest, request: &CheckRequest, identity: &RankIdentity) {
        let name = test.name();
        if !identity.is_alone()
            && let Ok(lock) = Rendezvous::named(("check", &identity.id, &name)).try_listen()
        {
            let Some(lock) = lock else {
                log::debug!("another rank tests {name}");
                // The ranks of a guard each report for themselves.
                if request.is_full() {
                    self.unloaded.push(UnloadedGpu::named(name, Reason::TestedByAnotherRank));
                }
                return;
            };
            self.locks.push(lock);
        }
        self.gpus.push(test);
    }
}

impl Node<'_> {
    fn is_allocated(&self, gpu: &Gpu) -> bool {
        let address = (Some(gpu.at.pci), gpu.part);
        let is_in_pool = |own: &GpuRef| own.pci.is_none() || (own.pci, own.part) == address;
        self.allocation.count() != Some(0) && self.pool.gpus.iter().any(is_in_pool)
    }

    fn is_to_be_loaded(&self, gpu: &Gpu) -> bool {
        loads_gpus(self.request) && self.is_allocated(gpu)
    }

    fn is_cpu_to_be_loaded(&self) -> bool {
        let request = self.request;
        let has_gpus = self.topology.gpus.iter().any(|gpu| self.is_allocated(gpu));
        let is_wanted = match request.devices.as_slice() {
            [] => request.is_full() || !has_gpus,
            named => named.contains(&DeviceId::Cpu),
        };
        is_wanted && CPU_STAGES.into_iter().any(|stage| request.has_stage(stage))
    }

    fn test_of(&self, device: DeviceInfo) -> DeviceTest {
        DeviceTest::new(device, &self.topology, &self.pool.cpus)
    }

    /// Returns a test for each allocated GPU that CUDA or OpenCL lists to this process.
    fn listed_gpus(&self) -> Result<Vec<DeviceTest>, String> {
        let Some(devices) = &self.devices else { return Ok(Vec::new()) };
        let chosen = choose_gpus(devices, &self.request.devices)?;
        let tests = chosen.into_iter().map(|device| self.test_of(device));
        Ok(tests.filter(|it| it.gpu.as_ref().is_none_or(|gpu| self.is_allocated(gpu))).collect())
    }

    /// Returns a test for a GPU that is not among this process's devices, or the reason why it gets none.
    fn reach_unlisted(&self, gpu: &Gpu) -> Result<DeviceTest, Reason> {
        if let Some(cause) = rankwise_topology::why_lost(&self.root, gpu) {
            return Err(Reason::Lost(cause));
        }
        // Without a device file, the GPU is one that a container has not been given.
        if !gpu.accessible && gpu.device_file.is_some() && !self.allocation.may_hide_gpus() {
            return Err(Reason::Inaccessible);
        }
        if !self.is_to_be_loaded(gpu) {
            let may_be_read = !self.request.is_full() || self.is_allocated(gpu);
            let is_read = may_be_read && gpu.accessible;
            return Err(if is_read { Reason::NotWanted } else { Reason::NotAllocated });
        }
        let devices = self.devices.as_ref().ok_or(Reason::DriverHung)?;
        if gpu.vendor != Vendor::Nvidia {
            return Err(Reason::NotListed);
        }
        match devices.cuda_failure() {
            Some(error @ Error::MissingLibrary { .. }) => {
                return Err(Reason::WrongCuda(error.to_string()));
            }
            Some(error) => return Err(Reason::MissingFromCuda(error.to_string())),
            None => {}
        }
        if devices.cuda_devices().next().is_none() {
            return Err(Reason::NotListed);
        }
        let listed = gpu.uuid.as_ref().and_then(|uuid| list_alone(uuid, &self.request.workers));
        let mut tests = listed.into_iter().flatten().map(|device| self.test_of(device));
        if let Some(mut test) = tests.find(|test| test.gpu.as_ref() == Some(gpu)) {
            test.only_visible_as.clone_from(&gpu.uuid);
            return Ok(test);
        }
        if self.topology.gpus.iter().any(Gpu::is_mig) {
            return Err(Reason::NotListed);
        }
        Err(Reason::MissingFromCuda("CUDA lists other GPUs, but not this one".to_owned()))
    }
}

fn loads_gpus(request: &CheckRequest) -> bool {
    request.plan.stages.iter().any(|&stage| stage != Stage::Storage)
}

/// Returns the node's topology and its devices. The devices are `None` if a driver hangs.
fn query_drivers(
    request: &CheckRequest,
    root: &Sysroot,
) -> Result<(Topology, Option<Inventory>), String> {
    let named = request.devices.clone();
    let needs_all = named.is_empty() && loads_gpus(request);
    let query = move || {
        let topology = rankwise_telemetry::topology_with_all_gpus(&Sysroot::from_environment());
        let devices =
            if needs_all { Inventory::discover() } else { Inventory::discover_for(&named) };
        (topology, Some(devices))
    };
    let (topology, devices) = call_within(request.workers.timeout, query)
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
