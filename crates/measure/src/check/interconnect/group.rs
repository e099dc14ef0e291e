//! The GPUs that one worker can load together.

use itertools::Itertools;
use rankwise_benchmarks::{Assignment, Settings};
use rankwise_model::bench::Measurement;
use rankwise_model::check::{Stage, UntestedCheck};
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{DeviceId, Gpu, Topology, Vendor};
use rankwise_process::stop::Stop;
use rankwise_record::Recorder;

use crate::check::device_test::{DeviceTest, for_part};
use crate::check::request::CheckRequest;
use crate::worker::{WorkerRequest, measure_device};

/// Two or more whole, free GPUs that CUDA shows to this process, in the order of their addresses.
pub(super) struct Group<'a> {
    pub members: Vec<&'a mut DeviceTest>,
    /// The number of cards in the node, whoever tests them.
    pub node_cards: usize,
    stage: Stage,
    request: &'a CheckRequest,
}

/// What a group's worker has reported.
pub(super) struct WorkerOutput {
    pub verified: Vec<Measurement>,
    /// The reason why it stopped early.
    pub failure: Option<Finding>,
}

impl<'a> Group<'a> {
    /// Chooses the GPUs for a stage, and notes on each GPU what the stage cannot test. A GPU that has
    /// failed is left out, since it would fail its partners too.
    pub(super) fn choose(
        gpus: &'a mut [DeviceTest],
        node_cards: usize,
        stage: Stage,
        request: &'a CheckRequest,
    ) -> Option<Self> {
        if node_cards < 2 && !request.named_stages.contains(&stage) {
            return None;
        }
        let mut group = Self { members: Vec::new(), node_cards, stage, request };
        for gpu in gpus.iter_mut().filter(|gpu| !gpu.has_failed()) {
            if let Some(reason) = gpu.why_left_alone() {
                gpu.links.untested = Some(reason);
            } else if let Some(reason) = why_without_peers(gpu, node_cards) {
                skip(gpu, stage, request, reason);
            } else {
                group.members.push(gpu);
            }
        }
        group.members.sort_by_key(|gpu| gpu.device.pci);
        let count = group.members.len();
        let shortage = format!(
            "only {count} of the node's {node_cards} GPUs could take part, since the others have failed, are in use, or belong to another rank or job"
        );
        if count < 2 {
            group.note_skipped(&shortage);
            return None;
        }
        if !group.is_whole_node() {
            for gpu in &mut group.members {
                gpu.links.untested_checks.push(UntestedCheck::new(stage.to_string(), &shortage));
            }
        }
        Some(group)
    }

    pub(super) fn is_whole_node(&self) -> bool {
        self.members.len() >= self.node_cards
    }

    pub(super) fn note_skipped(&mut self, reason: &str) {
        for gpu in &mut self.members {
            skip(gpu, self.stage, self.request, reason);
        }
    }

    /// Lists the members' PCI buses. Rates that depend on the slots have this in their names, so that
    /// they are compared only among nodes that are built alike.
    pub(super) fn layout(&self) -> String {
        let addresses = self.members.iter().filter_map(|gpu| gpu.device.pci);
        format!("buses {}", addresses.map(|pci| format!("{:02x}", pci.bus)).join("+"))
    }

    /// Runs a benchmark in a worker, which opens the source of the first pair before any other GPU.
    pub(super) fn run(&self, benchmark: &str, settings: Settings, stop: &Stop) -> WorkerOutput {
        let gpus = self.members.iter().map(|gpu| gpu.device.clone()).collect_vec();
        let mut recorder = Recorder::unrecorded(&|_| ());
        let assignment = Assignment {
            host: recorder.host.clone(),
            device: gpus[settings.pairs.first().map_or(0, |pair| pair[0])].clone(),
            benchmarks: vec![benchmark.to_owned()],
            settings: Settings { gpus, wrong_values_listed: 1, ..settings },
        };
        // Copies through the host depend on where its buffers are, so that must not be left to chance.
        let binding = Some(self.members[0].binding.clone());
        let worker = WorkerRequest { assignment, binding, gpu: None, mpi: None };
        measure_device(worker, &self.request.workers, &mut recorder, stop, &|_, _| ());
        WorkerOutput {
            verified: recorder.run.results.into_iter().filter(|result| result.verified).collect(),
            failure: recorder.run.findings.into_iter().next().map(for_part),
        }
    }
}

/// Counts the node's cards that could be linked. Beside NVIDIA's, another vendor's is not one of them.
pub(in crate::check) fn card_count(topology: &Topology, tests: &[DeviceTest]) -> usize {
    let on_bus = topology.gpus.iter().filter(|gpu| gpu.vendor == Vendor::Nvidia);
    // A sandbox may show fewer GPUs on the bus than CUDA lists.
    let listed = tests.iter().filter(|test| matches!(test.device.id, DeviceId::Cuda(_)));
    let addresses = on_bus.map(|gpu| gpu.at.pci).chain(listed.filter_map(|test| test.device.pci));
    match addresses.unique().count() {
        0 => tests.len(),
        cards => cards,
    }
}

/// Notes why a stage does not run on a GPU, which cannot pass if the user has asked for that stage.
fn skip(gpu: &mut DeviceTest, stage: Stage, request: &CheckRequest, reason: &str) {
    if request.named_stages.contains(&stage) {
        gpu.links.untested.get_or_insert(format!("the {stage} stage did not run: {reason}"));
    } else {
        gpu.links.untested_checks.push(UntestedCheck::new(stage.to_string(), reason));
    }
}

fn why_without_peers(gpu: &DeviceTest, node_cards: usize) -> Option<&'static str> {
    if node_cards < 2 {
        Some("the node has no second GPU")
    } else if gpu.gpu.as_ref().is_some_and(Gpu::is_mig) {
        Some("a MIG instance cannot reach other GPUs")
    } else if gpu.only_visible_as.is_some() {
        Some("CUDA lists this GPU only on its own, since another card is in MIG mode")
    } else if !matches!(gpu.device.id, DeviceId::Cuda(_)) {
        Some("this stage needs CUDA and NVRTC")
    } else {
        None
    }
}
