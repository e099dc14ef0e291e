use itertools::Itertools;
use rankwise_model::bench::Better::{self, Higher, Lower};
use rankwise_model::check::{
    CheckMetric, CheckMode, NODE_NAME, NodeCheck, Part, PartKind, Rating, Stage, TestPlan,
};
use rankwise_model::finding::Code;

use super::nodes::{checks_of_run, judge_nodes};
use super::{Analysis, ComparisonOutcome, RunData};
use crate::{MetricKey, MetricValue, Params, TaskData, TaskSummary};

/// Returns a job of `--each-node` in which `n1`, `n2` and so on have these values.
fn each_node(unit: &str, better: Better, values: &[f64]) -> RunData {
    let key = MetricKey { metric: "it".into(), unit: unit.into(), ..MetricKey::default() };
    let tasks = (0..).zip(values).map(|(index, &value)| TaskSummary {
        index: Some(index),
        params: Params(vec![(NODE_NAME.to_owned(), format!("n{}", index + 1))]),
        values: vec![MetricValue {
            key: key.clone(),
            better: Some(better),
            median: Some(value),
            ..MetricValue::default()
        }],
        ..TaskSummary::new(TaskData::default())
    });
    RunData { tasks: tasks.collect(), ..RunData::default() }
}

fn failed(run: RunData) -> String {
    judge_nodes([checks_of_run(&run)]).unwrap().exclude
}

#[test]
fn a_node_fails_if_a_metric_is_worse_than_noise_explains() {
    let cases: [(_, _, &[f64], _); _] = [
        ("MB/s", Higher, &[2000.0, 2000.0, 50.0, 2000.0], "n3"),
        ("MB/s", Higher, &[2000.0, 1700.0, 0.0, 2300.0], "n3"),
        ("MB/s", Higher, &[2000.0, 50.0], "n2"),
        ("MB/s", Higher, &[2000.0, 2004.0, 1700.0, 1995.0, 1690.0, 2001.0], "n[3,5]"),
        ("us", Lower, &[1.51, 1.52, 2.4, 1.5], "n3"),
        ("%", Higher, &[91.2, 91.3, 60.0, 91.1], "n3"),
        ("s", Lower, &[1.0, 1.0, 3.0, 1.0], "n3"),
        ("s", Lower, &[1.0, 3.0], "n2"),
        ("GB/s", Higher, &[3.0, 3.0, 1.0, 3.0], "n3"),
        ("GB/s", Higher, &[4.0, 4.0, 2.0, 4.0], "n3"),
        ("GB/s", Higher, &[10.0, 10.0, 8.0], ""),
        ("s", Lower, &[1.0, 1.0, 2.0, 1.0], ""),
        ("MB/s", Higher, &[2000.0, 1600.0], ""),
        ("MB/s", Higher, &[2000.0, 2300.0, 1600.0, 1900.0], ""),
        ("MB/s", Higher, &[2000.0, 2000.0, 9000.0, 2000.0], ""),
        ("s", Lower, &[0.01, 0.01, 0.02, 0.01], ""),
        ("s", Lower, &[0.0, 0.0, 0.4, 0.0], ""),
        ("", Higher, &[0.1, 0.11, -0.1, 0.1], ""),
        ("", Lower, &[-5.0, -5.0, -1.0, -5.0], ""),
    ];
    for (unit, better, values, expected) in cases {
        assert_eq!(failed(each_node(unit, better, values)), expected, "{values:?}");
    }
}

#[test]
fn a_node_whose_best_pass_comes_close_was_only_disturbed() {
    let with_passes = |passes: [f64; 3]| {
        let mut run = each_node("IOPS", Higher, &[51164.0, 48814.0, passes[1], 46757.0]);
        run.tasks[2].values[0].parts = passes.into();
        failed(run)
    };
    assert_eq!(with_passes([5000.0, 17792.0, 40400.0]), "");
    assert_eq!(with_passes([17000.0, 17792.0, 18400.0]), "n3");
}

#[test]
fn noise_alone_seldom_fails_a_node() {
    let mut random = fastrand::Rng::with_seed(1);
    for (nodes, spread) in [3, 4, 8, 32].into_iter().cartesian_product([0.05, 0.15]) {
        let mut normal = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let has_alarm = |_: &_| {
            let values = (0..nodes).map(|_| 1e3 * f64::exp(spread * normal())).collect_vec();
            !failed(each_node("MB/s", Higher, &values)).is_empty()
        };
        let alarms = (0..200).filter(has_alarm).count();
        assert!(alarms <= 6, "{alarms} of 200 runs on {nodes} nodes with a spread of {spread}");
    }
}

#[test]
fn a_node_without_a_peer_or_without_a_value_has_not_passed() {
    let mut run = each_node("MB/s", Higher, &[2000.0, 2000.0, 50.0, 2000.0]);
    run.tasks[2].node_kind = Some("an older CPU".to_owned());
    run.tasks[3].values.clear();
    let judged = judge_nodes([checks_of_run(&run)]).unwrap();
    assert_eq!((&*judged.exclude, &*judged.not_tested), ("", "n[3-4]"));
    assert_eq!(judged.nodes[2].parts[0].part.untested_checks[0].name, "it against other nodes");
    let alone = each_node("MB/s", Higher, &[50.0]);
    assert_eq!(judge_nodes([checks_of_run(&alone)]).unwrap().not_tested, "");
}

#[test]
fn a_node_passes_if_only_some_results_cannot_be_compared_or_none_has_a_direction() {
    let mut with_own_size = each_node("MB/s", Higher, &[2000.0, 2000.0]);
    for (task, size) in with_own_size.tasks.iter_mut().zip(["30GiB", "31GiB"]) {
        let mut value = MetricValue { size: Some(size.to_owned()), ..task.values[0].clone() };
        value.key.metric = "other".into();
        task.values.push(value);
    }
    let mut without_direction = each_node("MB/s", Higher, &[50.0]);
    without_direction.tasks[0].values[0].better = None;
    for run in [with_own_size, without_direction, each_node("", Lower, &[0.0, 0.0])] {
        assert_eq!(judge_nodes([checks_of_run(&run)]).unwrap().not_tested, "");
    }
}

/// Returns a run of `check` that has measured one rate.
fn check(mode: CheckMode, kind: PartKind, metric: CheckMetric, value: f64) -> RunData {
    let ratings = [(metric, Rating { value, metric: metric.to_string(), limit: None })].into();
    let check = NodeCheck {
        host: "n1".to_owned(),
        parts: vec![Part { kind, name: "part".to_owned(), ratings, ..Part::default() }],
        plan: Some(TestPlan { mode, stages: vec![Stage::Burn], burn_seconds: 1.0 }),
        ..NodeCheck::default()
    };
    let task = TaskSummary { node_checks: vec![check], ..TaskSummary::new(TaskData::default()) };
    RunData { tasks: vec![task], ..RunData::default() }
}

#[test]
fn a_part_is_compared_with_its_own_rate_in_the_baseline() {
    use ComparisonOutcome::*;
    for (kind, metric, value, expected) in [
        (PartKind::Gpu, CheckMetric::Burn, 93.0, WithinNoise),
        (PartKind::Gpu, CheckMetric::Burn, 85.0, Inconclusive),
        (PartKind::Gpu, CheckMetric::Burn, 75.0, Regression),
        (PartKind::Gpu, CheckMetric::Burn, 130.0, Improvement),
        (PartKind::Storage, CheckMetric::RandomRead, 75.0, Inconclusive),
        (PartKind::Network, CheckMetric::Latency, 50.0, Improvement),
        (PartKind::Network, CheckMetric::Latency, 200.0, Regression),
    ] {
        let [old, new] = [100.0, value].map(|value| check(CheckMode::Full, kind, metric, value));
        let analysis = Analysis::new(vec![new], Some(&old));
        assert_eq!(analysis.check_baseline.changes[0].outcome, expected, "{metric} {value}");
        let codes = analysis.findings.iter().map(|finding| finding.code).collect_vec();
        assert_eq!(codes, Vec::from_iter((expected == Regression).then_some(Code::Regression)));
    }
}

#[test]
fn a_quick_check_is_not_compared_with_a_full_baseline() {
    let burn = |mode, value| check(mode, PartKind::Gpu, CheckMetric::Burn, value);
    let old = burn(CheckMode::Full, 100.0);
    let analysis = Analysis::new(vec![burn(CheckMode::Quick, 50.0)], Some(&old));
    assert!(analysis.has(Code::NotComparable) && !analysis.has(Code::Regression));
}
