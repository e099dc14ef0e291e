//! Measures one device in a helper, so that a driver that crashes or hangs costs only that device's
//! results.

use std::cell::{Cell, OnceCell, RefCell};
use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use rankwise_benchmarks::{Assignment, Event};
use rankwise_linux::{CoreTimes, Sysroot, affinity, memory_policy};
use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy, ObservedBinding};
use rankwise_model::finding::Entity;
use rankwise_model::hardware::{CpuSet, Gpu, GpuRef};
use rankwise_model::run::{DeviceBinding, Entry, Node};
use rankwise_process::WORKER_COMMAND;
use rankwise_process::legacy::helper::{self, send};
use rankwise_process::stop::{Stop, StopSignals};
use rankwise_telemetry::{Health, Meter};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use crate::peers::{News, Peers};

/// How often the parent looks up from waiting.
const TICK: Duration = Duration::from_millis(20);
/// How long to wait for a killed child.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerRequest {
    pub assignment: Assignment,
    /// The CPUs and memory beside the device, where they are known.
    pub place: Option<(CpuSet, MemoryPolicy)>,
    /// The device as something to sample.
    pub gpu: Option<Gpu>,
    pub record: Option<PathBuf>,
    /// With what rank 0 is to hear of this rank's node.
    pub peers: Option<(Peers, Node)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Bound(DeviceBinding),
    Event(Event),
    /// For rank 0, of any rank.
    Entry(Entry),
    /// Where rank 0 records.
    Record(PathBuf),
}

/// The child's side.
pub fn serve() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let socket = helper::socket_to_parent()?;
    let mut line = String::new();
    BufReader::new(&socket).read_line(&mut line)?;
    let WorkerRequest { assignment, place, gpu, record, peers } = serde_json::from_str(&line)?;
    // Before the driver starts its threads. Whatever the kernel refuses, the record tells the truth.
    if let Some((cpus, memory)) = place {
        let _ = affinity::set(&cpus);
        // A policy that the user has set, with bind or numactl, is what is to be measured.
        if memory_policy::own().mode == MemoryMode::Default {
            let _ = memory_policy::set(&memory);
        }
    }
    // The parent tells an interruption from a crash by the signal that this process dies of.
    StopSignals::take_over()?;
    let (host, device) = (assignment.host.clone(), &assignment.device);
    let (cpus, memory, news) = (affinity::own()?, memory_policy::own(), News::default());
    match &peers {
        Some((peers, node)) => {
            let unknown =
                || device.pci.map(|pci| GpuRef { pci: Some(pci), ..GpuRef::unlocated(device.id) });
            let gpus =
                gpu.as_ref().map(|gpu| gpu.named(device.id)).or_else(unknown).into_iter().collect();
            let binding = Binding { cpus, memory, gpus, ..Binding::default() };
            let (rank, local_rank, pid, program) =
                (peers.rank(), peers.local_rank, std::process::id(), "rankwise".into());
            let sighting = ObservedBinding {
                rank,
                local_rank,
                host,
                pid,
                program,
                binding,
                ..ObservedBinding::default()
            };
            news.add([Entry::Node(node.clone()), Entry::Rank(sighting.into())]);
        }
        None => {
            send(&socket, &Message::Bound(DeviceBinding { host, device: device.id, cpus, memory }))?
        }
    }

    let tell = |message: Message| {
        // The parent may have died before the signal above was asked for. If it lives, it ends the
        // other ranks after a fatal error, once it has said why.
        if send(&socket, &message).is_err() || matches!(message, Message::Event(Event::Fatal(_))) {
            std::process::exit(1);
        }
    };
    let world = OnceCell::new();
    let join = || {
        let joined =
            peers.as_ref()?.0.join().map_err(|finding| tell(Message::Event(Event::Fatal(finding))));
        let joined = joined.ok()?;
        joined.allgather(&record).remove(0).map(Message::Record).into_iter().for_each(tell);
        Some(world.get_or_init(|| joined)).filter(|world| world.size > 1)
    };
    let pass_on = |event: Event| match world.get().filter(|world| world.size > 1) {
        Some(world) if event == Event::Ended => {
            news.collect(world, &assignment.host).into_iter().map(Message::Entry).for_each(tell);
        }
        Some(_) => news.keep(event).into_iter().map(Message::Event).for_each(tell),
        None => tell(Message::Event(event)),
    };
    let meter = RefCell::new(gpu.map(|gpu| Meter::open(gpu, Sysroot::from_environment())));
    let (conditions, core_times, core_wait) =
        (RefCell::new(None), Cell::default(), Cell::new(None));
    let device = assignment.run(join, &|event| match event {
        Event::PassesBegin => {
            core_times.set(CoreTimes::own());
            meter.borrow().iter().for_each(Meter::start);
        }
        Event::PassesEnd => {
            core_wait.set(CoreTimes::own().waiting_share_since(core_times.get()));
            *conditions.borrow_mut() = meter.borrow_mut().as_mut().and_then(Meter::stop)
        }
        Event::Result(mut result) => {
            result.conditions.clone_from(&conditions.borrow());
            result.core_wait = core_wait.get();
            let subject =
                [Entity::Device(result.device), Entity::Benchmark(result.benchmark.clone())].into();
            let slowdowns =
                result.conditions.as_ref().map(|during| Health::of_benchmark(&subject, during));
            pass_on(Event::Result(result));
            slowdowns.into_iter().flatten().map(Event::Finding).for_each(pass_on);
        }
        other => pass_on(other),
    });
    // An MPI that takes GPU buffers crashes if the GPU is closed before it ends.
    drop(world);
    drop(device);
    Ok(())
}

#[derive(Debug)]
pub(crate) enum End {
    Exited(ExitStatus),
    /// It said nothing for the whole time-out.
    Hung,
    Stopped,
}

/// How to start a worker.
pub struct Workers {
    environment: Vec<(OsString, OsString)>,
}

impl Workers {
    /// Call this before any driver is loaded. Khronos's OpenCL loader cuts `OCL_ICD_FILENAMES`
    /// short in place, and a child that inherited that would see other devices than its parent.
    pub fn with_this_environment() -> Self {
        Self { environment: env::vars_os().collect() }
    }

    fn spawn(&self) -> io::Result<(Worker, UnixStream)> {
        let (mut command, socket) = helper::prepare(WORKER_COMMAND)?;
        command.env_clear().envs(self.environment.iter().cloned()).stdout(io::stderr());
        Ok((Worker(command.spawn()?), socket))
    }
}

/// Has a child carry out `order` and passes on its messages, also those that it sent just before it
/// was stopped.
pub(crate) fn supervise(
    workers: &Workers,
    order: &WorkerRequest,
    timeout: Duration,
    stop: &Stop,
    mut on_message: impl FnMut(Message),
) -> io::Result<End> {
    let (mut worker, socket) = workers.spawn()?;
    socket.set_read_timeout(Some(TICK))?;
    send(&socket, order)?;

    let (mut reader, mut line) = (BufReader::new(&socket), Vec::new());
    // Counted in ticks, not by the clock, so that a suspended job is not taken for a hung one.
    let (mut silence, mut patience) = (Duration::ZERO, timeout);
    loop {
        let stopping = stop.signal().is_some();
        if stopping {
            worker.0.kill()?;
        }
        match reader.read_until(b'\n', &mut line) {
            Ok(_) if line.ends_with(b"\n") => {
                let message = serde_json::from_slice(&line)?;
                // So that a rank that hangs is found before those that wait for it.
                patience =
                    timeout.saturating_mul(if matches!(message, Message::Event(Event::Waiting)) {
                        2
                    } else {
                        1
                    });
                on_message(message);
                line.clear();
                silence = Duration::ZERO;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock && !stopping => silence += TICK,
            _ if stopping => return Ok(End::Stopped),
            // The child has closed its end, with or without reading the assignment.
            Ok(_) | Err(_) => {
                return Ok(helper::wait(&mut worker.0, timeout)?.map_or(End::Hung, End::Exited));
            }
        }
        if silence >= patience {
            return Ok(End::Hung);
        }
    }
}

/// A child that does not outlive its supervision.
struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| helper::wait(&mut self.0, GRACE));
    }
}
