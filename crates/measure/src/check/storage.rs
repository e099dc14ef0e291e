//! The storage stage: a short run of the storage benchmark in each of the user's directories.

use std::path::Path;

use bytesize::ByteSize;
use itertools::Itertools;
use rankwise_benchmarks::{
    Assignment, Benchmark, Fault, Settings, StorageSettings, StressFault, StressSettings,
};
use rankwise_compute::Inventory;
use rankwise_linux::{Mount, Sysroot, read_value};
use rankwise_model::bench::{Measurement, Role};
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating, Stage};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::DeviceId;
use rankwise_model::run::Run;
use rankwise_process::call_within;
use rankwise_process::stop::Stop;
use rankwise_record::Recorder;

use super::request::CheckRequest;
use crate::worker::{WorkerRequest, measure_device};

const RATED: [(CheckMetric, Role); 5] = [
    (CheckMetric::SequentialWrite, Role::SequentialWrite),
    (CheckMetric::SequentialRead, Role::SequentialRead),
    (CheckMetric::RandomWrite, Role::RandomWrite),
    (CheckMetric::RandomRead, Role::RandomRead),
    (CheckMetric::FileCreation, Role::FileCreation),
];

/// Tests the directories in turn, since they may lie on one disk.
pub(super) fn test_storage(
    request: &CheckRequest,
    stop: &Stop,
    on_stage: &dyn Fn(String),
) -> Vec<Part> {
    if !request.has_stage(Stage::Storage) {
        return Vec::new();
    }
    let test = |directory: &Path| {
        on_stage(format!("testing the storage under {}", directory.display()));
        let mut part = part_of(directory, measure(directory, request, stop));
        if !part.ratings.is_empty() {
            let file_system = FileSystem::under(directory, request).unwrap_or_default();
            part.model = file_system.model;
            part.is_shared = !file_system.is_local;
        }
        part
    };
    request.storage.iter().unique().map(|directory| test(directory)).collect()
}

fn measure(directory: &Path, request: &CheckRequest, stop: &Stop) -> Run {
    let mut recorder = Recorder::unrecorded(&|_| ());
    let Some(cpu) = Inventory::discover_for(&[]).get(DeviceId::Cpu).cloned() else {
        return recorder.run;
    };
    let fault = request.injection.filter(|it| it.device.is_none()).map(|it| it.fault);
    let settings = Settings {
        quick: true,
        wrong_values_listed: 1,
        storage: Some(StorageSettings::new(directory, None)),
        fault: (fault == Some(StressFault::FlippedBit)).then_some(Fault::OffByOne),
        stress: StressSettings { fault, ..StressSettings::default() },
        ..Settings::default()
    };
    let benchmarks = vec![Benchmark::STORAGE.name.to_owned()];
    let assignment = Assignment { host: recorder.host.clone(), device: cpu, benchmarks, settings };
    let worker = WorkerRequest { assignment, binding: None, gpu: None, mpi: None };
    measure_device(worker, &request.workers, &mut recorder, stop, &|_, _| ());
    recorder.run
}

/// Only wrong data, an I/O error or a hang is a fault of the storage. Whatever else has kept a
/// result from being measured, such as a lack of permission or of room, leaves it untested.
fn part_of(directory: &Path, Run { results, findings, .. }: Run) -> Part {
    let rating = |&(metric, role): &(CheckMetric, Role)| {
        let Measurement { metric: name, rate, .. } = results.iter().find(|it| it.role == role)?;
        // Other work can slow a pass down, whereas a poor drive has no fast pass.
        let value = rate.as_ref()?.highest();
        // The name limits the comparison to the same directory on other nodes.
        let name = format!("{name} under {}", directory.display());
        Some((metric, Rating { value, metric: name, limit: None }))
    };
    let is_about_storage = |finding: &Finding| {
        let codes = [Code::WrongResult, Code::StorageFailed, Code::UnreachableFileSystem];
        codes.contains(&finding.code) || finding.severity == Severity::Info
    };
    let (findings, obstacles): (Vec<_>, Vec<_>) = findings.into_iter().partition(is_about_storage);
    let untested = (results.len() < RATED.len()).then(|| match obstacles.into_iter().next() {
        Some(obstacle) => obstacle.message,
        None => "the test did not finish".to_owned(),
    });
    let name = directory.display().to_string();
    // The part names the directory already.
    let for_part = |finding: Finding| {
        let is_news = |entity: &&Entity| match entity {
            Entity::File { path, .. } => *path != name,
            other => matches!(other, Entity::Metric(_)),
        };
        let subject = finding.subject.entities().iter().filter(is_news).cloned().collect();
        Finding { subject, ..finding }
    };
    Part {
        kind: PartKind::Storage,
        ratings: RATED.iter().filter_map(rating).collect(),
        findings: findings.into_iter().unique_by(|finding| finding.code).map(for_part).collect(),
        name,
        untested,
        ..Part::default()
    }
}

/// What decides with which other storage a directory is compared.
#[derive(Default)]
struct FileSystem {
    /// The type, and for a local one also its size and the model of its disk.
    model: String,
    is_local: bool,
}

impl FileSystem {
    /// Asks in a thread of its own, in case the file system has stopped answering since the test.
    fn under(directory: &Path, request: &CheckRequest) -> Option<Self> {
        let directory = directory.to_owned();
        call_within(request.workers.timeout, move || Self::read(&directory)).ok()?
    }

    fn read(directory: &Path) -> Option<Self> {
        let root = Sysroot::from_environment();
        let mounts = Mount::all_under(&root);
        let mount = Mount::holding(&directory.canonicalize().ok()?, &mounts)?;
        let mut words = vec![mount.file_system_type.clone()];
        if mount.is_local() {
            let status = rustix::fs::statvfs(directory).ok()?;
            words.push(ByteSize(status.f_blocks * status.f_frsize).to_string());
            // A partition's folder lies in that of its disk.
            let block = root.path(&format!("/sys/dev/block/{}", mount.device));
            let files = ["device/model", "../device/model"];
            words.extend(files.into_iter().find_map(|file| read_value(block.join(file))));
        }
        Some(Self { model: words.join(", "), is_local: mount.is_local() })
    }
}
