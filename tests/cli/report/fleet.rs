//! The record of a made-up `watch` on nodes with eight GPUs, written as a real one is.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy, ObservedBinding};
use rankwise_model::hardware::{GpuRef, Topology};
use rankwise_model::profile::{Category, Frame, Origin, Profile, Stack, StackTime, ThreadRole};
use rankwise_model::run::{Entry, Header, Node, Termination};
use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuFacts, GpuSummary, Quantity, Sample, Source, TreeSummary};
use rankwise_record::{Location, Writer};
use rankwise_telemetry::Series;

pub const GPUS: u32 = 8;
pub const MODEL: &str = "NVIDIA H100 80GB HBM3";
/// The power in one sample of the last GPU of the middle node.
pub const SPIKE_W: f64 = 912.0;

pub static TOPOLOGY: LazyLock<Topology> = LazyLock::new(rankwise_testkit::dgx_h100);

pub fn host(rank: u32) -> String {
    format!("n{:04}", rank / GPUS)
}

pub fn header() -> Header {
    let command = ["rankwise", "watch", "--", "./train"].map(String::from).into();
    Header {
        version: "0".into(),
        command,
        started: Timestamp::UNIX_EPOCH,
        environment: BTreeMap::new(),
        launch: Some("1".into()),
    }
}

/// Returns a rank that is near its GPU and has its own cores.
pub fn observed_rank(rank: u32) -> ObservedBinding {
    let local_rank = rank % GPUS;
    let binding = Binding {
        cpus: (14 * local_rank..14 * (local_rank + 1)).collect(),
        memory: MemoryPolicy { mode: MemoryMode::Preferred, nodes: [local_rank / 4].into() },
        gpus: vec![GpuRef {
            uuid: Some(format!("GPU-{rank:036}")),
            ..TOPOLOGY.gpus[local_rank as usize].named(local_rank)
        }],
        nics: vec![format!("mlx5_{}", [0, 3, 4, 5, 6, 9, 10, 11][local_rank as usize])],
        threads: None,
    };
    ObservedBinding { rank, local_rank, host: host(rank), binding, ..ObservedBinding::default() }
}

fn gpu_sample(rank: u32, second: u32) -> Sample {
    let noise = f64::from((rank * 7919 + second).wrapping_mul(2_654_435_761) >> 22) / 1024.0;
    let load = if second % 600 > 560 { 0.1 } else { 0.9 } + 0.1 * noise;
    let by_load = [
        (PowerW, 690.0),
        (BusyPct, 100.0),
        (MemoryBusyPct, 40.0),
        (SmActivePct, 90.0),
        (TensorActivePct, 60.0),
        (DramActivePct, 35.0),
        (PcieRxMbPerS, 5000.0),
        (PcieTxMbPerS, 900.0),
    ];
    let others = [
        (TemperatureC, (40.0 + 30.0 * load).round()),
        (MemoryTemperatureC, (45.0 + 30.0 * load).round()),
        (ClockMhz, (1980.0 - 300.0 * load).round()),
        (MemoryClockMhz, 2619.0),
        (MemoryUsedMib, 61_440.0),
        (EnergyJ, 600.0 * f64::from(second)),
        (LinkGeneration, 5.0),
        (LinkWidth, 16.0),
    ];
    let quiet = Quantity::THROTTLE_CAUSES
        .map(|(cause, _)| cause)
        .into_iter()
        .chain([EccCorrected, EccUncorrected]);
    by_load
        .map(|(quantity, full)| (quantity, full * load))
        .into_iter()
        .chain(others)
        .chain(quiet.map(|quantity| (quantity, 0.0)))
        .collect()
}

/// Returns a profile with as many stacks as a record keeps, each as deep as one of PyTorch's.
fn profile(rank: u32, seconds: u32) -> Profile {
    const STACKS: u32 = 200;
    const PARTS: u32 = 64;
    let categories = [Category::GpuWait, Category::GpuLaunch, Category::Compute, Category::Input];
    let part_seconds = f64::from(seconds) / f64::from(PARTS);
    let part = categories.into_iter().zip([0.7, 0.2, 0.08, 0.02].map(|share| share * part_seconds));
    let mut profile = Profile {
        host: host(rank),
        rank,
        samples: 12 * u64::from(seconds),
        parts: vec![part.collect(); PARTS as usize],
        part_seconds,
        ..Profile::default()
    };
    for number in 0..STACKS {
        // The ranks share their outer frames, and differ in their lightest stacks.
        let variant = if number < STACKS / 2 { number } else { number + rank % 97 * STACKS };
        let frame = |depth: u32| Frame {
            function: format!("TransformerBlock{depth}.forward"),
            file: if depth.is_multiple_of(3) { "model.py" } else { "torch/nn/modules/module.py" }
                .to_owned(),
            line: Some(10 * depth + variant % (1 + depth.pow(2) / 16)),
            origin: if depth.is_multiple_of(3) { Origin::Own } else { Origin::Library },
        };
        let frames = Vec::from_iter((0..24).map(frame));
        let category = categories[number as usize % categories.len()];
        let stack = Stack {
            role: ThreadRole::Lead,
            category,
            frames: frames.iter().collect(),
            call: frames.last(),
        };
        let time = StackTime {
            seconds: f64::from(seconds) / f64::from(STACKS),
            last_seen: seconds.into(),
        };
        profile.stacks.add(&stack, time);
    }
    profile
}

/// Writes the record. Unless it `ends`, the ranks are killed before they write their summaries.
pub fn write(directory: &Path, nodes: u32, seconds: u32, ends: bool) {
    let time = |second: u32| Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second.into());
    for rank in 0..nodes * GPUS {
        let host = host(rank);
        let observed = observed_rank(rank);
        let mut writer = Writer::create(
            &Location::In(directory.to_owned()),
            &header(),
            &format!("{host}-{rank}"),
        )
        .unwrap();
        let mut add = |entry| writer.append(&entry).unwrap();
        if rank % GPUS == 0 {
            add(Entry::Node(Node {
                host: host.clone(),
                devices: Vec::new(),
                topology: Some(TOPOLOGY.clone().into()),
                cpu_model: Some("AMD EPYC 7742".into()),
            }));
        }
        let gpu = observed.binding.gpus[0].clone();
        let cpus = observed.binding.cpus.clone();
        add(Entry::Rank(observed.into()));
        let [mut of_gpu, mut of_tree] = [Source::Gpu(gpu.identity()), Source::Rank(rank)]
            .map(|source| Series::new(&host, source));
        for second in 0..=seconds {
            let mut sample = gpu_sample(rank, second);
            if (rank, second) == (nodes / 2 * GPUS + 7, seconds * 2 / 3) {
                sample.insert(PowerW, SPIKE_W);
            }
            let processes =
                [(CpuCores, sample[&BusyPct] / 50.0), (ResidentMib, 9000.0), (Threads, 12.0)]
                    .into();
            for (series, sample) in [(&mut of_gpu, &sample), (&mut of_tree, &processes)] {
                if let Some(window) = series.add(time(second), second.min(1).into(), sample) {
                    add(Entry::Samples(window));
                }
            }
        }
        if ends {
            let facts = GpuFacts {
                model: Some(MODEL.into()),
                memory_mib: Some(81_000.0),
                ..GpuFacts::default()
            };
            add(Entry::Gpu(
                GpuSummary {
                    host: host.clone(),
                    gpu,
                    facts,
                    time_series: of_gpu.summary(),
                    energy_j: None,
                    throttled_s: BTreeMap::new(),
                    error_counts: Default::default(),
                    processes: Vec::new(),
                }
                .into(),
            ));
            add(Entry::Processes(TreeSummary {
                host,
                rank,
                cpus,
                cpu_seconds: seconds.into(),
                peak_resident_mib: None,
                time_series: of_tree.summary(),
            }));
            add(Entry::Profile(profile(rank, seconds).into()));
            add(Entry::End(Termination { at: time(seconds), signal: None, status: Some(0) }));
        }
    }
}
