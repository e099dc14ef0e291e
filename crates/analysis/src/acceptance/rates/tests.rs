use CheckMetric::*;
use Verdict::{Fail, NotTested, Pass};
use rankwise_model::check::{NodeCheck, NodeInventory, TestPlan};
use strum::VariantArray;

use super::*;
use crate::acceptance::{Acceptance, Verdict};

/// Returns a node with one part, which has one rate.
fn node(kind: PartKind, metric: CheckMetric, value: f64, limit: Option<f64>) -> NodeCheck {
    let ratings = [(metric, Rating { value, metric: metric.to_string(), limit })].into();
    NodeCheck {
        host: "n1".to_owned(),
        parts: vec![Part { kind, units: 64, ratings, ..Part::default() }],
        inventory: Some(NodeInventory { cores: 64, ..NodeInventory::default() }),
        plan: Some(TestPlan { stages: Stage::VARIANTS.into(), ..TestPlan::default() }),
        ..NodeCheck::default()
    }
}

fn gpu(metric: CheckMetric, value: f64, limit: f64) -> NodeCheck {
    node(PartKind::Gpu, metric, value, Some(limit))
}

/// Returns the verdict on the first node, and the severity of its finding about a rate.
fn outcome(nodes: impl IntoIterator<Item = NodeCheck>) -> (Verdict, Option<Severity>) {
    let named = (1..).zip(nodes).map(|(number, it)| NodeCheck { host: format!("n{number}"), ..it });
    let first = Acceptance::judge(named).nodes.remove(0);
    (first.verdict, first.parts[0].part.findings.first().map(|it| it.severity))
}

const CLEAN: (Verdict, Option<Severity>) = (Pass, None);
const WARNED: (Verdict, Option<Severity>) = (Pass, Some(Severity::Warning));
const FAILED: (Verdict, Option<Severity>) = (Fail, Some(Severity::Error));

#[test]
fn a_peak_from_a_formula_fails_a_lone_gpu_only_by_a_gross_miss() {
    for (metric, value, limit, expected) in [
        (Bandwidth, 3000.0, 3352.0, CLEAN),
        (Bandwidth, 2400.0, 3352.0, WARNED),
        (Bandwidth, 1200.0, 3352.0, FAILED),
        (FmaF32, 13_000.0, 30_000.0, WARNED),
        (FmaF32, 7_000.0, 30_000.0, FAILED),
        (Download, 13.2, 31.5, WARNED),
        (Download, 3.1, 31.5, FAILED),
        // An H20 has the compute capability of an H100, and few of its f64 units.
        (FmaF64, 1_000.0, 19_800.0, CLEAN),
    ] {
        assert_eq!(outcome([gpu(metric, value, limit)]), expected, "{metric} at {value}");
    }
}

#[test]
fn gddr_with_ecc_has_a_lower_bar() {
    let mut l40 = gpu(Bandwidth, 610.0, 864.0);
    assert_eq!(outcome([l40.clone()]), WARNED);
    l40.parts[0].has_inline_ecc = true;
    assert_eq!(outcome([l40]), CLEAN);
}

#[test]
fn siblings_and_the_user_settle_what_a_formula_only_suspects() {
    let slow = gpu(Bandwidth, 2400.0, 3352.0);
    assert_eq!(outcome([slow.clone(), gpu(Bandwidth, 3000.0, 3352.0)]), FAILED);
    assert_eq!(outcome([gpu(FmaF64, 1e3, 33e3), gpu(FmaF64, 30e3, 33e3)]), FAILED);
    let expecting = |rate| {
        let mut node = slow.clone();
        node.expected.gpu.insert(Bandwidth, rate);
        outcome([node])
    };
    assert_eq!([expecting(2700.0), expecting(2200.0)], [FAILED, CLEAN]);
    let mut with_share = slow;
    with_share.expected.shares.memory_bus = Some(0.75);
    assert_eq!(outcome([with_share]), FAILED);
}

#[test]
fn a_quick_check_fails_only_a_gpu_that_is_far_slower() {
    let quick = |value| {
        let mut node = node(PartKind::Gpu, Burn, value, None);
        node.plan =
            Some(TestPlan { mode: CheckMode::Quick, stages: vec![Stage::Burn], burn_seconds: 0.5 });
        node.expected.gpu = [(Burn, 580.0), (Bandwidth, 2700.0)].into();
        node
    };
    assert_eq!(outcome([quick(520.0), quick(650.0)]), CLEAN);
    assert_eq!(outcome([quick(400.0), quick(650.0)]), FAILED);
    assert_eq!(outcome([quick(60.0)]), CLEAN);
}

#[test]
fn a_burn_is_held_only_to_an_expectation_for_its_own_number_format() {
    let burning = |format: &str, value| {
        let mut node = node(PartKind::Gpu, Burn, value, None);
        node.parts[0].ratings.get_mut(&Burn).unwrap().metric = format!("burn-{format}");
        node
    };
    let expected = Acceptance::judge([burning("bf16", 650.0)]).as_expectations().unwrap();
    let at_50 =
        |format| outcome([NodeCheck { expected: expected.clone(), ..burning(format, 50.0) }]);
    assert_eq!([at_50("bf16"), at_50("f32")], [FAILED, (NotTested, None)]);
}

#[test]
fn some_cores_of_a_cpu_are_not_held_to_the_rates_of_all() {
    let mut few_cores = node(PartKind::Cpu, FmaF64, 90.0, None);
    few_cores.parts[0].units = 2;
    let saved = Acceptance::judge([few_cores.clone()]).as_expectations().unwrap();
    assert_eq!(saved.cpu, [].into());
    few_cores.expected.cpu.insert(FmaF64, 2500.0);
    assert_eq!(outcome([few_cores]), (NotTested, None));
}

#[test]
fn a_cpu_that_other_work_has_slowed_down_is_not_tested() {
    let judged = |value, core_wait| {
        let mut cpu = node(PartKind::Cpu, FmaF64, value, None);
        cpu.parts[0].core_waits.insert(FmaF64, core_wait);
        cpu.expected.cpu.insert(FmaF64, 2500.0);
        outcome([cpu])
    };
    assert_eq!(judged(1400.0, 0.01), (NotTested, None));
    assert_eq!(judged(1400.0, 0.001), FAILED);
    assert_eq!(judged(100.0, 0.5), FAILED);
    assert_eq!(judged(2600.0, 0.5), CLEAN);
}

#[test]
fn the_network_fails_at_half_its_rate_or_thrice_its_latency_but_not_by_noise() {
    for (metric, usual, noisy, faulty) in
        [(HostBandwidth, 48.0, 38.0, 24.5), (Latency, 1.2, 2.1, 3.6)]
    {
        let network = |value| node(PartKind::Network, metric, value, None);
        assert_eq!(outcome([noisy, usual, usual].map(network)), CLEAN);
        assert_eq!(outcome([faulty, usual, usual].map(network)), FAILED);

        let expected = Acceptance::judge([network(usual)]).as_expectations().unwrap();
        let alone = |value| outcome([NodeCheck { expected: expected.clone(), ..network(value) }]);
        assert_eq!([alone(noisy), alone(faulty)], [CLEAN, FAILED]);
    }
}

#[test]
fn nodes_that_compete_for_one_file_system_are_not_compared() {
    let reading = |is_shared, value| {
        let mut node = node(PartKind::Storage, SequentialRead, value, None);
        node.parts[0].is_shared = is_shared;
        node
    };
    assert_eq!(outcome([0.5, 6.0, 6.0].map(|value| reading(false, value))), FAILED);
    assert_eq!(outcome([0.5, 6.0, 6.0].map(|value| reading(true, value))), CLEAN);
}
