//! The `all-reduce` stage, whose result belongs to the links of all GPUs together.

use rankwise_benchmarks::{NCCL_START, Settings};
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating, Stage};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_process::stop::Stop;

use super::group::Group;
use crate::check::device_test::DeviceTest;
use crate::check::request::CheckRequest;

const PART_NAME: &str = "interconnect";

/// Returns the node's interconnect as a part, if an all-reduce has run or the user expects one.
pub(in crate::check) fn test_all_reduce(
    gpus: &mut [DeviceTest],
    node_cards: usize,
    request: &CheckRequest,
    stop: &Stop,
) -> Option<Part> {
    let is_expected = !gpus.is_empty() && !request.expected.interconnect.is_empty();
    let group = Group::choose(gpus, node_cards, Stage::AllReduce, request);
    group.and_then(|group| measure(group, request, stop)).or_else(|| {
        is_expected.then(|| Part {
            kind: PartKind::Interconnect,
            name: PART_NAME.to_owned(),
            untested: Some("--expect has a rate for all-reduce, but none could run".to_owned()),
            ..Part::default()
        })
    })
}

fn measure(mut group: Group, request: &CheckRequest, stop: &Stop) -> Option<Part> {
    let settings = Settings { quick: !request.is_full(), ..Settings::default() };
    let output = group.run("all-reduce", settings, stop);
    let first = &group.members[0];
    let mut part = Part {
        kind: PartKind::Interconnect,
        name: PART_NAME.to_owned(),
        model: first.device.name.clone(),
        units: group.members.len() as u32,
        ..Part::default()
    };
    if !group.is_whole_node() {
        // Another rank may have a group of its own.
        part.name = format!("{PART_NAME}@{}", first.name());
    }
    match (output.failure, output.verified.first()) {
        (Some(failure), _) if is_fault_of_hardware(&failure) => {
            part.findings.push(for_interconnect(failure));
        }
        (Some(failure), _) => {
            group.note_skipped(&format!("NCCL could not run: {}", failure.message));
            return None;
        }
        // The rate of some GPUs says nothing about what all of them should reach.
        (None, Some(_)) if !group.is_whole_node() => {}
        (None, Some(result)) => {
            let metric = format!("{} on {}", result.metric, group.layout());
            let rating = Rating { value: result.rate.as_ref()?.median, metric, limit: None };
            part.ratings.insert(CheckMetric::AllReduce, rating);
        }
        (None, None) => part.untested = Some("the all-reduce gave no result".to_owned()),
    }
    Some(part)
}

fn is_fault_of_hardware(failure: &Finding) -> bool {
    let is_at_start = failure.subject.entities().contains(&Entity::Metric(NCCL_START.to_owned()));
    failure.severity == Severity::Error && !is_at_start
}

/// Replaces the advice of a finding, which is about a single device.
fn for_interconnect(failure: Finding) -> Finding {
    let advice = if failure.code == Code::WrongResult {
        "Do not run jobs on several of this node's GPUs. Look at the links' error counters with nvidia-smi nvlink -e."
    } else {
        "Check the fabric manager, and that ACS and the IOMMU let the GPUs reach each other. For details, run: NCCL_DEBUG=WARN rankwise bench all-reduce"
    };
    let subject = Entity::Benchmark(Stage::AllReduce.to_string());
    Finding::new(failure.severity, failure.code, subject, failure.message, advice)
}
