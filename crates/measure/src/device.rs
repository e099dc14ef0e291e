//! One device's benchmarks in a worker, and what to make of a worker that dies or hangs.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rankwise_benchmarks::Event;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{DeviceInfo, Gpu, Topology};
use rankwise_model::run::Entry;
use rankwise_process::stop::{self, Stop};
use rankwise_record::Recorder;

use crate::worker::{End, Message, WorkerRequest, Workers, supervise};

/// The node's GPU that a device is. A MIG instance is told from its card's others by its UUID.
pub(crate) fn as_gpu(topology: &Topology, device: &DeviceInfo) -> Option<Gpu> {
    let is_it = |gpu: &&Gpu| {
        let has_uuid = gpu
            .uuid
            .as_ref()
            .zip(device.uuid)
            .is_some_and(|(own, uuid)| own.ends_with(&uuid.to_string()));
        Some(gpu.at.pci) == device.pci && (has_uuid || !gpu.is_mig())
    };
    topology.gpus.iter().find(is_it).cloned()
}

/// After a crash, a new worker takes the benchmarks that were not begun, unless it has peers.
pub(crate) fn measure_device(
    mut order: WorkerRequest,
    workers: &Workers,
    timeout: Duration,
    recorder: &mut Recorder,
    stop: &Stop,
    on_progress: &dyn Fn(usize, &str),
) {
    let (mut done_before, peers) = (0, order.peers.as_ref().map(|(peers, _)| peers.clone()));
    while !order.assignment.benchmarks.is_empty() && stop.signal().is_none() {
        let (mut begun, mut working_on, mut fatal) = (0, "starting".to_owned(), false);
        let who = peers.as_ref().map(|peers| format!("{} rank {}", recorder.host, peers.rank()));
        let own = |finding: Finding| {
            Entry::Finding(who.as_ref().map_or(finding.clone(), |who| finding.on_host(who)))
        };
        on_progress(done_before, &working_on);
        let end = supervise(workers, &order, timeout, stop, |message| match message {
            Message::Bound(binding) if done_before == 0 => recorder.add(Entry::Binding(binding)),
            Message::Bound(_) => {}
            Message::Record(directory) => recorder.fallback_directory = Some(directory),
            Message::Event(Event::Began) => begun += 1,
            Message::Event(Event::Working(what)) => {
                working_on = what;
                on_progress(done_before + begun - 1, &working_on);
            }
            Message::Event(Event::Waiting) => working_on = "waiting for the other ranks".to_owned(),
            Message::Event(Event::PassesBegin | Event::PassesEnd | Event::Ended) => {}
            Message::Event(Event::Result(result)) => recorder.add(Entry::Result(result)),
            Message::Event(Event::Finding(finding)) => recorder.add(Entry::Finding(finding)),
            Message::Event(Event::Fatal(finding)) => {
                recorder.add(own(finding));
                fatal = true;
            }
            Message::Entry(entry) => recorder.add(entry),
        });
        let (code, message, advice) = match end {
            Ok(End::Stopped) => return,
            Ok(End::Exited(status)) if status.success() => return,
            // Ctrl-C and schedulers signal every process, and the worker may be first.
            Ok(End::Exited(status))
                if let Some(signal) = status.signal().filter(|s| stop::SIGNALS.contains(s)) =>
            {
                return stop.request(signal);
            }
            Ok(End::Exited(status)) => (
                Code::DeviceFailed,
                format!("the process that measured it died ({status})"),
                "SIGKILL usually means that the job ran out of memory; other signals point at the driver.",
            ),
            Ok(End::Hung) if peers.is_some() => (
                Code::DeviceHung,
                format!(
                    "no answer for {} s from it, or from a rank that it waits for",
                    timeout.as_secs()
                ),
                "If one pass should take that long, raise --timeout; otherwise --no-mpi shows which rank hangs.",
            ),
            Ok(End::Hung) => (
                Code::DeviceHung,
                format!(
                    "no answer for {} s, so the rest of its benchmarks are left out",
                    timeout.as_secs()
                ),
                "If one pass should take that long, raise --timeout; otherwise do not trust this device.",
            ),
            Err(error) => (
                Code::DeviceFailed,
                format!("its measuring process failed: {error}"),
                "See ulimit -u and -n.",
            ),
        };
        let subject = format!("{} {working_on}", order.assignment.device.id);
        if !fatal {
            recorder.add(own(Finding::new(
                Severity::Error,
                code,
                subject.trim_end(),
                message,
                advice,
            )));
        }
        if let Some(peers) = &peers {
            return peers.end_all(1);
        }
        if code == Code::DeviceHung || begun == 0 {
            return;
        }
        order.assignment.benchmarks.drain(..begun);
        done_before += begun;
    }
}
