//! The worker process. It binds itself, runs the benchmarks, and reports to its parent.

use std::cell::{OnceCell, RefCell};
use std::io;

use rankwise_benchmarks::Event;
use rankwise_linux::{CoreTimes, Sysroot, affinity, memory_policy};
use rankwise_model::bench::Measurement;
use rankwise_model::binding::{Binding, MemoryMode, ObservedBinding};
use rankwise_model::finding::{Entity, Finding};
use rankwise_model::hardware::{DeviceId, GpuRef};
use rankwise_model::run::{DeviceBinding, Entry};
use rankwise_model::telemetry::Conditions;
use rankwise_mpi::World;
use rankwise_process::Parent;
use rankwise_process::channel::Sender;
use rankwise_process::stop::StopSignals;
use rankwise_telemetry::{Health, Meter};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::gather::{RankEntries, merge};
use super::protocol::{Message, WorkerRequest};

/// Carries out the parent's request. This is the whole life of a worker.
pub fn serve() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut parent = Parent::<WorkerRequest, Message>::connect()?;
    let request = parent.request()?;
    // Bind before the driver starts its threads. The record shows the binding that is in effect, so
    // it does no harm if the kernel refuses.
    if let Some((cpus, memory)) = &request.binding {
        let _ = affinity::set(cpus);
        // A policy that the user has set, with bind or numactl, is the one to measure.
        if memory_policy::own().mode == MemoryMode::Default {
            let _ = memory_policy::set(memory);
        }
    }
    // The parent tells an interruption from a crash by the signal that this process dies of.
    StopSignals::take_over()?;

    let meter = request.gpu.clone().map(|gpu| Meter::open(gpu, Sysroot::from_environment()));
    let worker = Worker {
        request: &request,
        parent: parent.messages,
        world: OnceCell::new(),
        pending: RefCell::default(),
        passes: RefCell::new(PassMonitor { meter, ..PassMonitor::default() }),
    };
    worker.report_binding()?;
    let device = request.assignment.run(|| worker.init_mpi(), &|event| worker.handle(event));
    // A GPU-aware MPI crashes if the GPU is closed before MPI_Finalize.
    drop(worker.world);
    drop(device);
    Ok(())
}

struct Worker<'a> {
    request: &'a WorkerRequest,
    parent: Sender<Message>,
    world: OnceCell<World>,
    /// The entries that go to rank 0 when the current benchmark has ended.
    pending: RefCell<Vec<Entry>>,
    passes: RefCell<PassMonitor>,
}

impl Worker<'_> {
    fn report_binding(&self) -> io::Result<()> {
        let WorkerRequest { assignment, gpu, mpi, .. } = self.request;
        let host = assignment.host.clone();
        let device = &assignment.device;
        let cpus = affinity::own()?;
        let memory = memory_policy::own();
        let Some(mpi) = mpi else {
            let binding = DeviceBinding { host, device: device.id, cpus, memory };
            return self.parent.send(&Message::Bound(binding));
        };
        let gpus = match (gpu, device.pci) {
            (Some(gpu), _) => vec![gpu.named(device.id)],
            (None, pci @ Some(_)) => vec![GpuRef { pci, ..GpuRef::unlocated(device.id) }],
            (None, None) => Vec::new(),
        };
        let observed = ObservedBinding {
            rank: mpi.rank.rank(),
            local_rank: mpi.rank.local_rank,
            host,
            pid: std::process::id(),
            program: "rankwise".into(),
            binding: Binding { cpus, memory, gpus, ..Binding::default() },
            ..ObservedBinding::default()
        };
        self.pending.replace(vec![Entry::Node(mpi.node.clone()), Entry::Rank(observed.into())]);
        Ok(())
    }

    /// Starts MPI if the request asks for it, and returns the world if it has other ranks.
    fn init_mpi(&self) -> Option<&World> {
        let mpi = self.request.mpi.as_ref()?;
        match mpi.rank.init_mpi() {
            Ok(world) => {
                let world = self.world.get_or_init(|| world);
                if let Some(directory) = world.allgather(&mpi.run_directory).swap_remove(0) {
                    self.send(Message::RunDirectory(directory));
                }
            }
            Err(finding) => self.send(Message::Event(Event::Fatal(finding))),
        }
        self.shared_world()
    }

    fn shared_world(&self) -> Option<&World> {
        self.world.get().filter(|world| world.size > 1)
    }

    fn handle(&self, event: Event) {
        match event {
            Event::PassesBegin => self.passes.borrow_mut().start(),
            Event::PassesEnd => self.passes.borrow_mut().stop(),
            Event::Result(mut result) => {
                let slowdowns = self.passes.borrow().annotate(&mut result);
                self.route(Event::Result(result));
                for finding in slowdowns {
                    self.route(Event::Finding(finding));
                }
            }
            other => self.route(other),
        }
    }

    /// Sends an event to the parent, except that under MPI results and findings go to rank 0.
    fn route(&self, event: Event) {
        match (event, self.shared_world()) {
            (Event::Result(result), Some(_)) => {
                self.pending.borrow_mut().push(Entry::Result(result))
            }
            (Event::Finding(finding), Some(_)) => {
                self.pending.borrow_mut().push(Entry::Finding(finding))
            }
            (Event::Ended, Some(world)) => {
                let host = self.request.assignment.host.clone();
                for entry in
                    merge(&world.gather(&RankEntries { host, entries: self.pending.take() }))
                {
                    self.send(Message::Gathered(entry));
                }
            }
            (event, _) => self.send(Message::Event(event)),
        }
    }

    /// Sends a message, and exits if the parent has gone or the message is a fatal error. The parent
    /// prints that error, and then ends the other ranks.
    fn send(&self, message: Message) {
        let is_fatal = matches!(message, Message::Event(Event::Fatal(_)));
        // The parent may have died before the parent-death signal was set.
        if self.parent.send(&message).is_err() || is_fatal {
            std::process::exit(1);
        }
    }
}

/// Watches the GPU's sensors and the contention for cores during the timed passes.
#[derive(Default)]
struct PassMonitor {
    meter: Option<Meter>,
    core_times_at_start: CoreTimes,
    conditions: Option<Conditions>,
    core_wait: Option<f64>,
}

impl PassMonitor {
    fn start(&mut self) {
        self.core_times_at_start = CoreTimes::own();
        if let Some(meter) = &self.meter {
            meter.start();
        }
    }

    fn stop(&mut self) {
        self.core_wait = CoreTimes::own().waiting_share_since(self.core_times_at_start);
        self.conditions = self.meter.as_mut().and_then(Meter::stop);
    }

    /// Adds what was seen during the latest passes to `result`, and returns findings of throttling.
    fn annotate(&self, result: &mut Measurement) -> Vec<Finding> {
        result.core_wait = self.core_wait;
        // A GPU's worker also measures the host's network and storage.
        if result.device == DeviceId::Cpu {
            return Vec::new();
        }
        result.conditions.clone_from(&self.conditions);
        let Some(conditions) = &self.conditions else { return Vec::new() };
        let subject = [Entity::Device(result.device), Entity::Benchmark(result.benchmark.clone())];
        Health::of_benchmark(&subject.into(), conditions)
    }
}
