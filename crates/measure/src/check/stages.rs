//! The order in which the stages load a node's GPUs and its CPU.

use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_linux::Rendezvous;
use rankwise_model::check::{CheckMode, Part, Stage};
use rankwise_placement::RankIdentity;
use rankwise_process::stop::Stop;

use super::device_test::{DeviceTest, Load};
use super::interconnect::{test_all_reduce, test_pairs};
use super::request::CheckRequest;
use crate::memory::host_memory;

/// The bytes of a GPU's memory that the quick check tests, which is far more than any cache holds.
const QUICK_GPU_MEMORY: u64 = 4 << 30;
const QUICK_HOST_MEMORY: u64 = 256 << 20;
/// The host memory that a GPU's worker may need for its driver and its libraries.
const WORKER_MEMORY: u64 = 2 << 30;

pub(super) struct Stages<'a> {
    pub request: &'a CheckRequest,
    pub identity: &'a RankIdentity,
    pub stop: &'a Stop,
    pub on_stage: &'a (dyn Fn(String) + Sync),
}

impl Stages<'_> {
    pub(super) fn run(&self, gpus: &mut [DeviceTest], cpu: Option<&mut DeviceTest>) {
        use Stage::{Burn, Memory, Rates};
        if self.request.plan.mode == CheckMode::Quick {
            // Starting a worker takes longer than any of these stages, so they share one.
            self.load_gpus_at_once(gpus, &[Rates, Memory, Burn]);
            self.load_buses(gpus);
            if let Some(cpu) = cpu {
                self.load_cpu(cpu, &[Rates, Memory, Burn], 0);
            }
            return;
        }
        self.load_gpus_at_once(gpus, &[Rates, Memory]);
        self.load_buses(gpus);
        let Some(cpu) = cpu else { return self.load_gpus_at_once(gpus, &[Burn]) };
        self.load_cpu(cpu, &[Rates], 0);
        let burning_gpus = if self.request.has_stage(Burn) { gpus.len() as u64 } else { 0 };
        // The GPUs' workers sleep during their burn, so the CPU's long tests take no extra time.
        thread::scope(|scope| {
            scope.spawn(|| self.load_cpu(cpu, &[Memory, Burn], burning_gpus));
            self.load_gpus_at_once(gpus, &[Burn]);
        });
    }

    /// Loads the links between the GPUs, and returns the part that stands for all of them. This comes
    /// last, so that a GPU that has failed on its own is not held against its partners.
    pub(super) fn load_links(&self, gpus: &mut [DeviceTest], node_cards: usize) -> Option<Part> {
        if gpus.is_empty() {
            return None;
        }
        // The groups of two ranks may share a PCIe switch.
        let _lock = if gpus.len() > 1 { self.lock_bus() } else { None };
        if self.begin("the GPUs", &[Stage::Peer]).is_some() {
            test_pairs(gpus, node_cards, self.request, self.stop);
        }
        self.begin("the GPUs", &[Stage::AllReduce])?;
        test_all_reduce(gpus, node_cards, self.request, self.stop)
    }

    /// Returns those of `stages` that were asked for, and announces them if there are any.
    fn begin(&self, devices: &str, stages: &[Stage]) -> Option<Vec<Stage>> {
        let planned = stages.iter().copied().filter(|&it| self.request.has_stage(it)).collect_vec();
        if planned.is_empty() {
            return None;
        }
        (self.on_stage)(format!("testing {devices}: {}", planned.iter().format(", ")));
        Some(planned)
    }

    fn memory_cap(&self, in_quick_check: u64) -> Option<u64> {
        self.request.memory.or((!self.request.is_full()).then_some(in_quick_check))
    }

    fn load_gpus_at_once(&self, gpus: &mut [DeviceTest], stages: &[Stage]) {
        if gpus.is_empty() {
            return;
        }
        let Some(stages) = self.begin("the GPUs", stages) else { return };
        // Each GPU of an APU would otherwise take most of the one memory that they all share.
        let sharing_gpus = gpus.iter().filter(|gpu| gpu.shares_host_memory()).count() as u64;
        let share = host_memory().ok().and_then(|free| (free / 10 * 8).checked_div(sharing_gpus));
        in_parallel(gpus, |gpu| {
            let own_share = if gpu.shares_host_memory() { share } else { None };
            let memory = self.memory_cap(QUICK_GPU_MEMORY).into_iter().chain(own_share).min();
            let load = Load { stages: &stages, burn_time: self.request.burn_time(), memory };
            gpu.run(&load, self.request, self.stop);
        });
    }

    /// GPUs behind one PCIe switch share its link to the host, so they take turns.
    fn load_buses(&self, gpus: &mut [DeviceTest]) {
        if gpus.is_empty() {
            return;
        }
        let Some(stages) = self.begin("the GPUs", &[Stage::Bus]) else { return };
        let _lock = self.lock_bus();
        for gpu in gpus {
            gpu.run(&Load { stages: &stages, ..Load::default() }, self.request, self.stop);
        }
    }

    fn load_cpu(&self, cpu: &mut DeviceTest, stages: &[Stage], burning_gpus: u64) {
        let Some(stages) = self.begin("the CPU", stages) else { return };
        let burn_time = self.request.burn_time() / if burning_gpus == 0 { 1 } else { 4 };
        // The GPUs' workers are only starting, and the kernel would kill one that found no memory.
        let available = host_memory().ok().map(|free| {
            let for_workers = (burning_gpus * WORKER_MEMORY).min(free / 10 * 9);
            (free - for_workers) / 10 * 9
        });
        let memory = self.memory_cap(QUICK_HOST_MEMORY).into_iter().chain(available).min();
        cpu.run(&Load { stages: &stages, burn_time, memory }, self.request, self.stop);
    }

    /// Waits until no other rank on this node tests the bus. Dropping the result releases the lock.
    fn lock_bus(&self) -> Option<UnixListener> {
        let rendezvous = Rendezvous::named(("check of the bus", &self.identity.id));
        while self.stop.signal().is_none() {
            match rendezvous.try_listen().ok()? {
                None => thread::sleep(Duration::from_millis(100)),
                lock => return lock,
            }
        }
        None
    }
}

/// Gives each item a thread, so that a device that hangs delays no other.
pub(super) fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads = items.into_iter().map(|item| scope.spawn(|| work(item))).collect_vec();
        let join = |thread: thread::ScopedJoinHandle<R>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect()
    })
}
