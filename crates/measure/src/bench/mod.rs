//! A benchmark run. It measures one device after another, so that they do not disturb each other.

mod request;

use jiff::Timestamp;
use rankwise_benchmarks::{Assignment, Benchmark};
use rankwise_linux::{Sysroot, affinity};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::DeviceId;
use rankwise_model::run::{Entry, Node, Termination};
use rankwise_placement::binding_near_gpu;
use rankwise_process::stop::Stop;
use rankwise_record::{RecordedRun, Recorder};
pub use request::BenchRequest;

use crate::worker::{MpiSetup, WorkerRequest, gpu_of_device, measure_device};

/// How far a run has come, counted in benchmarks.
pub struct Progress<'a> {
    pub done: usize,
    pub total: usize,
    pub device: DeviceId,
    pub activity: &'a str,
}

pub fn run(
    request: &BenchRequest,
    mut recorder: Recorder,
    stop: &Stop,
    on_progress: &dyn Fn(Progress),
) -> RecordedRun {
    let host = recorder.host.clone();
    let topology = rankwise_topology::read(&Sysroot::from_environment()).ok();
    let is_node_leader = request.mpi.as_ref().is_none_or(|mpi| mpi.is_node_leader);
    let node = Node {
        host: host.clone(),
        devices: request.devices.clone(),
        topology: if is_node_leader { topology.clone().map(Box::new) } else { None },
        cpu_model: is_node_leader.then(rankwise_linux::cpu_model),
    };
    if request.mpi.is_none() {
        recorder.add(Entry::Node(node.clone()));
    }
    let near = |pci| binding_near_gpu(topology.as_ref()?, &affinity::own().ok()?, pci);
    let total = request.devices.iter().map(|device| request.benchmarks_on(device.id).len()).sum();
    let mut done_before = 0;
    for device in &request.devices {
        let benchmarks = request.benchmarks_on(device.id);
        let count = benchmarks.len();
        let mut settings = request.settings.clone();
        settings.gpus = request.cuda_devices();
        if !benchmarks.iter().any(|name| name == Benchmark::STORAGE.name) {
            settings.storage = None;
        }
        let worker = WorkerRequest {
            assignment: Assignment {
                host: host.clone(),
                device: device.clone(),
                benchmarks,
                settings,
            },
            binding: device.pci.and_then(near),
            gpu: topology.as_ref().and_then(|topology| gpu_of_device(topology, device)),
            mpi: request.mpi.clone().map(|rank| MpiSetup {
                rank,
                node: node.clone(),
                run_directory: recorder.directory(),
            }),
        };
        measure_device(worker, &request.workers, &mut recorder, stop, &|done, activity| {
            on_progress(Progress { done: done_before + done, total, device: device.id, activity });
        });
        done_before += count;
    }

    let has_error = recorder.run.findings.iter().any(|finding| finding.severity == Severity::Error);
    if recorder.run.results.is_empty() && request.is_root() && stop.signal().is_none() && !has_error
    {
        recorder.add(Entry::Finding(Finding::new(
            Severity::Error,
            Code::NothingMeasured,
            Entity::Host(host),
            "none of the requested benchmarks could run",
            "To see the devices and the benchmarks, run: rankwise bench --list",
        )));
    }
    recorder.end(Some(Termination { at: Timestamp::now(), signal: stop.signal(), status: None }))
}
