//! Slow ranks, in the made-up record of a benchmark on four nodes with eight GPUs.

use rankwise_model::bench::{Measurement, Rate, Role, Unit};
use rankwise_model::binding::ObservedBinding;
use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind, Limits};
use rankwise_model::run::{Entry, Node, Termination};
use rankwise_model::telemetry::{Conditions, Quantity};
use rankwise_record::{Location, Writer};

use super::Folder;
use super::fleet::{self, GPUS, MODEL, TOPOLOGY};

const RANKS: u32 = 4 * GPUS;

fn result(observed: &ObservedBinding, metric: &str, unit: Unit, value: f64) -> Measurement {
    // Healthy cards differ by a percent or two.
    let own = value * (1.0 + f64::from(observed.rank * 7 % 11) / 500.0);
    Measurement {
        benchmark: "stream".into(),
        metric: metric.into(),
        role: Role::Other,
        host: observed.host.clone(),
        device: DeviceId::Cuda(observed.local_rank),
        pci: observed.binding.gpus[0].pci,
        rank: Some(observed.rank),
        ranks: None,
        size: "2^28".into(),
        method: String::new(),
        unit,
        verified: true,
        rate: Rate::from_passes(vec![own, 0.999 * own, 1.001 * own], 1),
        limit: Some(3352.0),
        in_cache: false,
        conditions: Some(Conditions {
            clock_mhz: Some(1980.0),
            link_width: Some(16.0),
            ..Conditions::default()
        }),
        core_wait: Some(0.0),
        shoc: Vec::new(),
    }
}

/// Writes the record. `plant` may change each rank's binding, and returns its results.
pub(super) fn record(plant: impl Fn(&mut ObservedBinding) -> Vec<Measurement>) -> Folder {
    let folder = Folder::new();
    let mut writer =
        Writer::create(&Location::In(folder.path("run")), &fleet::header(), "n0").unwrap();
    for mut observed in (0..RANKS).map(fleet::observed_rank) {
        let results = plant(&mut observed).into_iter().map(Box::new).map(Entry::Result);
        let device = DeviceInfo {
            id: DeviceId::Cuda(observed.local_rank),
            kind: DeviceKind::Gpu,
            name: MODEL.into(),
            uuid: None,
            pci: observed.binding.gpus[0].pci,
            partition: None,
            driver: None,
            compute_units: 132,
            memory_bytes: 80 << 30,
            memory_kind: Default::default(),
            cache_bytes: None,
            has_f64: true,
            limits: Limits::default(),
        };
        let node = Node {
            host: observed.host.clone(),
            devices: vec![device],
            topology: Some(TOPOLOGY.clone().into()),
            cpu_model: Some("AMD EPYC 7742".into()),
        };
        for entry in results.chain([Entry::Node(node), Entry::Rank(observed.into())]) {
            writer.append(&entry).unwrap();
        }
    }
    writer
        .append(&Entry::End(Termination {
            at: fleet::header().started,
            signal: None,
            status: None,
        }))
        .unwrap();
    folder
}

pub(super) fn with_every_fault(observed: &mut ObservedBinding) -> Vec<Measurement> {
    match observed.rank {
        8 => observed.binding.cpus = "170-175".parse().unwrap(),
        9 => observed.binding.memory.nodes = [1].into(),
        17 => observed.binding.cpus = fleet::observed_rank(16).binding.cpus,
        25 => observed.binding.gpus = fleet::observed_rank(24).binding.gpus,
        _ => {}
    }
    let is_slow = [1, 2, 3, 8, 9, 16, 17, 24, 25, 31].contains(&observed.rank);
    let mut result =
        result(observed, "triad-f64", Unit::GbPerS, if is_slow { 1500.0 } else { 3000.0 });
    let during = result.conditions.as_mut().unwrap();
    match observed.rank {
        1 => during.throttled = [(Quantity::ThermalSlowdown, 0.8)].into(),
        2 => during.link_width = Some(8.0),
        3 => result.core_wait = Some(0.5),
        _ => {}
    }
    vec![result]
}

#[test]
fn each_slow_rank_is_named_with_what_differed_for_it() {
    let report = record(with_every_fault).sh("rankwise report run").stdout;
    let findings = report.lines().filter(|line| line.starts_with("warning[slow-rank]"));
    insta::assert_snapshot!("slow_ranks", findings.collect::<Vec<_>>().join("\n"));
}

#[test]
fn healthy_ranks_raise_nothing_and_give_their_spread() {
    let report =
        record(|observed| vec![result(observed, "triad-f64", Unit::GbPerS, 3000.0)]).report("run");
    let row = report.result("triad-f64");
    assert!(report.column("findings", "code").is_empty());
    assert_eq!(
        (row["values"].as_array().unwrap().len(), (1e3 * row["spread"].as_f64().unwrap()).round()),
        (32, 20.0)
    );
}

#[test]
fn uneven_time_slices_on_shared_gpus_are_no_fault_but_a_slow_gpu_is() {
    let in_pairs = |observed: &mut ObservedBinding| {
        observed.binding.gpus = fleet::observed_rank(observed.rank / 2 * 2).binding.gpus;
        let is_slow = [1, 10, 11].contains(&observed.rank);
        vec![result(observed, "triad-f64", Unit::GbPerS, if is_slow { 1000.0 } else { 1500.0 })]
    };
    let found = record(in_pairs).report("run").found("slow-rank");
    let subjects: Vec<_> = found.iter().map(|line| line.split(" cuda").next().unwrap()).collect();
    assert_eq!(subjects, ["n0001 rank 10", "n0001 rank 11"]);
}

#[test]
fn a_slow_mig_instance_is_named_though_it_shares_its_cards_address() {
    let two_on_a_card = |observed: &mut ObservedBinding| {
        observed.binding.gpus[0].pci =
            fleet::observed_rank(observed.rank / 2 * 2).binding.gpus[0].pci;
        vec![result(
            observed,
            "triad-f64",
            Unit::GbPerS,
            if observed.rank == 1 { 1000.0 } else { 1500.0 },
        )]
    };
    let found = record(two_on_a_card).report("run").found("slow-rank");
    assert!(found.len() == 1 && found[0].starts_with("n0000 rank 1 "), "{found:#?}");
}

#[test]
fn a_slow_node_is_named_once_and_its_partners_are_not_blamed() {
    let ping_pong = |observed: &mut ObservedBinding| {
        let own = observed.rank / GPUS;
        let partners = (0..4).filter(|&node| node != own);
        let on_host = |result| Measurement { device: DeviceId::Cpu, pci: None, ..result };
        let latencies = partners.map(|node| {
            result(
                observed,
                "latency-host",
                Unit::Microseconds,
                if own == 2 || node == 2 { 9.0 } else { 2.0 },
            )
        });
        latencies
            .map(on_host)
            .chain([result(observed, "triad-f64", Unit::GbPerS, 3000.0)])
            .collect()
    };
    let found = record(ping_pong).report("run").found("slow-rank");
    assert!(
        found.len() == 1 && found[0].starts_with("n0002: all 8 ranks on this node are slow"),
        "{found:#?}"
    );
}

#[test]
fn gpus_with_a_slower_way_to_their_neighbour_are_healthy() {
    let copy = |observed: &mut ObservedBinding| {
        let rate = if observed.local_rank.is_multiple_of(2) { 260.0 } else { 24.0 };
        vec![Measurement {
            benchmark: "peer".into(),
            role: Role::PeerCopy,
            ..result(observed, "copy-plus1", Unit::GbPerS, rate)
        }]
    };
    assert!(record(copy).report("run").found("slow-rank").is_empty());
}

#[test]
fn one_rank_with_a_wrong_output_leaves_no_median() {
    let one_wrong = |observed: &mut ObservedBinding| {
        let right = result(observed, "triad-f64", Unit::GbPerS, 3000.0);
        vec![if observed.rank == 5 {
            Measurement { verified: false, rate: None, ..right }
        } else {
            right
        }]
    };
    assert!(record(one_wrong).report("run").result("triad-f64")["median"].is_null());
}
