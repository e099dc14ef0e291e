//! A benchmark run: one device after another, so that they do not disturb each other.

use std::time::Duration;

use jiff::Timestamp;
use rankwise_benchmarks::{Assignment, Benchmark, Scope, Settings};
use rankwise_linux::{Sysroot, affinity};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{DeviceId, DeviceInfo};
use rankwise_model::run::{Entry, Node, Termination};
use rankwise_process::stop::Stop;
use rankwise_record::{RecordedRun, Recorder};

use crate::device::{as_gpu, measure_device};
use crate::peers::Peers;
use crate::worker::{WorkerRequest, Workers};

pub struct BenchRequest {
    pub devices: Vec<DeviceInfo>,
    /// Empty means the usual ones that run on each device, or else `all`.
    pub benchmarks: Vec<&'static Benchmark>,
    pub all: bool,
    pub settings: Settings,
    /// How long a device may take over one pass before it counts as hung.
    pub timeout: Duration,
    pub workers: Workers,
    /// With them, there is one device.
    pub peers: Option<Peers>,
    /// How many GPUs CUDA shows this process.
    pub cuda_gpus: usize,
}

impl BenchRequest {
    fn benchmarks_on(&self, device: DeviceId) -> Vec<String> {
        let has_subject = |benchmark: &&Benchmark| match benchmark.scope {
            Scope::Device | Scope::Divisible => benchmark.runs_on(device),
            Scope::BetweenRanks => self.peers.is_some(),
            Scope::BetweenGpus => matches!(device, DeviceId::Cuda(_)) && self.cuda_gpus > 1,
        };
        let chosen = match &self.benchmarks[..] {
            [] if self.all => Benchmark::listed().filter(has_subject).collect(),
            [] => Benchmark::DEFAULT.iter().filter(has_subject).collect(),
            named => named.to_vec(),
        };
        chosen.iter().map(|benchmark| benchmark.name.to_owned()).collect()
    }
}

/// How far a run has come, counted in benchmarks.
pub struct Progress<'a> {
    pub done: usize,
    pub total: usize,
    pub device: DeviceId,
    pub working_on: &'a str,
}

pub fn bench(
    request: &BenchRequest,
    mut recorder: Recorder,
    stop: &Stop,
    on_progress: &dyn Fn(Progress),
) -> RecordedRun {
    let topology = rankwise_topology::read(&Sysroot::from_environment()).ok();
    let speaks = request.peers.as_ref().is_none_or(|peers| peers.speaks_for_node);
    let node = Node {
        host: recorder.host.clone(),
        devices: request.devices.clone(),
        topology: topology.clone().filter(|_| speaks).map(Box::new),
    };
    if request.peers.is_none() {
        recorder.add(Entry::Node(node.clone()));
    }
    let beside =
        |pci| rankwise_placement::binding_near_gpu(topology.as_ref()?, &affinity::own().ok()?, pci);
    let total = request.devices.iter().map(|device| request.benchmarks_on(device.id).len()).sum();
    let mut done_before = 0;
    for device in &request.devices {
        let benchmarks = request.benchmarks_on(device.id);
        let count = benchmarks.len();
        let assignment = Assignment {
            host: recorder.host.clone(),
            device: device.clone(),
            benchmarks,
            settings: request.settings.clone(),
        };
        let order = WorkerRequest {
            assignment,
            place: device.pci.and_then(beside),
            gpu: topology.as_ref().and_then(|node| as_gpu(node, device)),
            record: recorder.directory(),
            peers: request.peers.clone().map(|peers| (peers, node.clone())),
        };
        measure_device(
            order,
            &request.workers,
            request.timeout,
            &mut recorder,
            stop,
            &|done, working_on| {
                on_progress(Progress {
                    done: done_before + done,
                    total,
                    device: device.id,
                    working_on,
                });
            },
        );
        done_before += count;
    }

    let explained = stop.signal().is_some()
        || request.peers.as_ref().is_some_and(|peers| peers.rank() > 0)
        || recorder.run.findings.iter().any(|finding| finding.severity == Severity::Error);
    if recorder.run.results.is_empty() && !explained {
        let advice = "rankwise bench --list shows the devices and benchmarks.";
        let message = "nothing that was asked for could be measured";
        recorder.add(Entry::Finding(Finding::new(
            Severity::Error,
            Code::NothingMeasured,
            &recorder.host,
            message,
            advice,
        )));
    }
    recorder.end(Some(Termination { at: Timestamp::now(), signal: stop.signal(), status: None }))
}
