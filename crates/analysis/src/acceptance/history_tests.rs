use jiff::Timestamp;
use rankwise_model::check::{
    CheckMetric, CheckMode, NodeInventory, Part, PartKind, Rating, Stage, TestPlan,
};
use rankwise_model::finding::Subject;

use super::*;

/// Returns a check of one GPU and of the system. A passive one has no rate.
fn check(host: &str, mode: CheckMode, burn: f64) -> NodeCheck {
    let mut gpu = Part { name: "gpu0".to_owned(), ..Part::default() };
    let mut stages = Vec::new();
    if mode != CheckMode::Passive {
        let rating = Rating { value: burn, metric: "burn-bf16".to_owned(), limit: None };
        gpu.ratings.insert(CheckMetric::Burn, rating);
        stages.push(Stage::Burn);
    }
    let system = Part { kind: PartKind::System, name: "system".to_owned(), ..Part::default() };
    NodeCheck {
        host: host.to_owned(),
        parts: vec![gpu, system],
        inventory: Some(NodeInventory { gpus: 1, ..NodeInventory::default() }),
        plan: Some(TestPlan { mode, stages, burn_seconds: 1.0 }),
        ..NodeCheck::default()
    }
}

fn full(host: &str, burn: f64) -> NodeCheck {
    check(host, CheckMode::Full, burn)
}

fn passive(host: &str) -> NodeCheck {
    check(host, CheckMode::Passive, 0.0)
}

fn with_wrong_result(mut check: NodeCheck) -> NodeCheck {
    let wrong = Finding::new(Severity::Error, Code::WrongResult, Subject::default(), "a bit", "");
    check.parts[0].findings.push(wrong);
    check
}

fn with_busy_gpu(mut check: NodeCheck) -> NodeCheck {
    check.parts[0].ratings.clear();
    check.parts[0].untested = Some("it is in use".to_owned());
    check
}

/// Judges a run for each check. They are a minute apart, and are passed with the latest first.
fn over_time(checks: impl IntoIterator<Item = NodeCheck>) -> Acceptance {
    let runs = (1..).zip(checks).map(|(minute, check)| RunChecks {
        name: format!("w{minute}"),
        version: None,
        started: Timestamp::from_second(60 * minute).ok(),
        checks: vec![check],
    });
    Acceptance::judge_runs(runs.collect_vec().into_iter().rev().collect())
}

fn errors(acceptance: &Acceptance) -> Vec<String> {
    let errors = acceptance.findings().into_iter().filter(|it| it.severity == Severity::Error);
    errors.map(|it| format!("{} {}", it.code, it.subject)).collect()
}

#[test]
fn a_later_pass_does_not_hide_a_failure() {
    let judged = over_time([full("n1", 9.0), with_wrong_result(full("n1", 9.0)), passive("n1")]);
    let verdicts = judged.history.iter().map(|check| check.node.verdict).collect_vec();
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Fail, Verdict::Pass]);
    assert_eq!((&*judged.exclude, judged.is_passed()), ("n1", false));
    assert_eq!(errors(&judged), ["failed-earlier n1 gpu0"]);
    assert_eq!(
        judged.findings()[0].message,
        "it failed 1 of the node's 3 checks, in w2 at 1970-01-01 00:02:00 UTC with wrong-result (a bit)"
    );
}

#[test]
fn an_earlier_failure_of_the_whole_node_is_kept_too() {
    let mut lacking = full("n1", 9.0);
    lacking.expected.gpus = Some(2);
    assert_eq!(errors(&over_time([lacking, full("n1", 9.0)])), ["failed-earlier n1"]);
}

#[test]
fn a_failure_that_still_shows_is_reported_once() {
    let wrong = || with_wrong_result(full("n1", 9.0));
    assert_eq!(errors(&over_time([wrong(), wrong()])), ["wrong-result n1 gpu0"]);
    let cut_off = with_busy_gpu(full("n1", 9.0));
    assert_eq!(errors(&over_time([wrong(), cut_off])), ["wrong-result n1 gpu0"]);
}

#[test]
fn nodes_that_were_tested_apart_are_compared_and_stay_compared() {
    let first = || [full("n1", 100.0), full("n2", 50.0)];
    assert_eq!(errors(&over_time(first())), ["slow-device n2 gpu0 burn"]);
    for later in [full("n2", 100.0), full("n1", 50.0)] {
        assert_eq!(over_time(first().into_iter().chain([later])).exclude, "n2");
    }
}

#[test]
fn later_checks_of_other_nodes_do_not_fail_a_check_that_has_had_a_peer() {
    let retuned = [full("n1", 50.0), full("n2", 50.0), full("n2", 100.0), full("n2", 100.0)];
    assert!(over_time(retuned).is_passed());
    let with_ports = |host, ports_up, ports_down: &[&str]| {
        let ports_down = ports_down.iter().map(|&name| name.to_owned()).collect();
        let inventory = NodeInventory { ports_up, ports_down, ..NodeInventory::default() };
        NodeCheck { inventory: Some(inventory), ..full(host, 9.0) }
    };
    let recabled =
        [with_ports("n1", 1, &["p2"]), with_ports("n2", 1, &["p2"]), with_ports("n2", 2, &[])];
    assert!(over_time(recabled).is_passed());
}

#[test]
fn a_part_is_judged_once_it_has_a_peer() {
    let of_other_model = || {
        let mut check = full("n2", 100.0);
        check.parts[0].model = "another".to_owned();
        check
    };
    let judged =
        over_time([full("n1", 50.0), of_other_model(), of_other_model(), full("n3", 100.0)]);
    assert_eq!(errors(&judged), ["slow-device n1 gpu0 burn"]);
    let judged = over_time([full("n1", 50.0), with_busy_gpu(full("n2", 0.0)), full("n2", 100.0)]);
    assert_eq!(errors(&judged), ["slow-device n1 gpu0 burn"]);
}

#[test]
fn a_gpu_that_has_failed_against_its_own_node_is_not_cleared_by_later_peers() {
    let with_two = |host, first, second| {
        let mut check = full(host, first);
        let other = Part { name: "gpu1".to_owned(), ..full(host, second).parts.remove(0) };
        check.parts.push(other);
        check
    };
    let busy = with_busy_gpu(full("n2", 0.0));
    let judged = over_time([with_two("n1", 100.0, 50.0), busy, with_two("n2", 50.0, 50.0)]);
    assert_eq!(errors(&judged), ["slow-device n1 gpu1 burn"]);
}

fn with_only(kind: PartKind, untested: Option<&str>) -> NodeCheck {
    let part = Part { kind, untested: untested.map(str::to_owned), ..Part::default() };
    NodeCheck { host: "n1".to_owned(), parts: vec![part], ..NodeCheck::default() }
}

#[test]
fn an_earlier_pass_does_not_hide_that_a_node_is_not_tested() {
    let passed = || full("n1", 9.0);
    let busy = || with_busy_gpu(passed());
    let killed = NodeCheck { parts: Vec::new(), inventory: None, ..passed() };
    let only_cpu = NodeCheck { parts: with_only(PartKind::Cpu, None).parts, ..passed() };
    for checks in [
        vec![passed(), busy()],
        vec![passed(), with_busy_gpu(check("n1", CheckMode::Quick, 9.0))],
        vec![passed(), busy(), only_cpu],
        vec![passed(), killed],
        vec![passed(), with_only(PartKind::Task, Some("it is silent"))],
        vec![with_only(PartKind::Task, None), with_only(PartKind::Task, Some("it is drained"))],
    ] {
        assert_eq!(over_time(checks.clone()).not_tested, "n1", "{checks:#?}");
        let judged = over_time(checks.into_iter().chain([passed()]));
        assert_eq!(judged.nodes[0].verdict, Verdict::Pass);
    }
}

#[test]
fn a_killed_check_does_not_hide_a_failure() {
    let killed = NodeCheck { parts: Vec::new(), inventory: None, ..full("n1", 9.0) };
    let judged = over_time([with_wrong_result(full("n1", 9.0)), killed]);
    assert_eq!(errors(&judged), ["wrong-result n1 gpu0"]);
}

#[test]
fn jobs_that_each_have_some_gpus_test_a_node_together() {
    let with_gpu = |own: &str, mode| {
        let mut check = check("n1", mode, 9.0);
        let other = if own == "gpu0" { "gpu1" } else { "gpu0" };
        let untested = Some(Part::NOT_ALLOCATED.to_owned());
        check.parts[0].name = own.to_owned();
        check.parts.push(Part { name: other.to_owned(), untested, ..Part::default() });
        check
    };
    let after = |first| over_time([first, with_gpu("gpu1", CheckMode::Full)]).nodes[0].verdict;
    assert_eq!(after(with_gpu("gpu0", CheckMode::Full)), Verdict::Pass);
    assert_eq!(after(with_gpu("gpu0", CheckMode::Passive)), Verdict::NotTested);
    assert_eq!(after(with_busy_gpu(with_gpu("gpu0", CheckMode::Full))), Verdict::NotTested);
}

#[test]
fn a_rate_is_compared_with_no_other_mode_and_not_with_its_own_past() {
    let quick = check("n2", CheckMode::Quick, 50.0);
    assert!(over_time([full("n1", 100.0), quick]).is_passed());
    assert!(over_time([full("n1", 100.0), full("n1", 50.0), full("n1", 100.0)]).is_passed());
    let upgrade = [full("n1", 50.0), full("n2", 50.0), full("n2", 100.0), full("n1", 100.0)];
    assert!(over_time(upgrade).is_passed());
}

#[test]
fn what_is_only_read_counts_as_a_test_only_in_a_passive_check() {
    let outcome = |judged: Acceptance| (judged.nodes[0].verdict, judged.is_passed());
    assert_eq!(outcome(Acceptance::judge([passive("n1")])), (Verdict::Pass, true));
    let mut only_system = full("n1", 9.0);
    only_system.parts.remove(0);
    let busy = || with_busy_gpu(full("n1", 9.0));
    for judged in [
        Acceptance::judge([only_system]),
        Acceptance::judge([busy()]),
        over_time([passive("n1"), busy()]),
    ] {
        assert_eq!(outcome(judged), (Verdict::NotTested, false));
    }
}

#[test]
fn the_checks_of_one_run_make_one_test_of_the_node() {
    let at = |second, seconds, check| NodeCheck {
        started: Timestamp::from_second(second).ok(),
        seconds: Some(seconds),
        ..check
    };
    let network = Part { kind: PartKind::Network, name: "network".to_owned(), ..Part::default() };
    let later = NodeCheck { host: "n1".to_owned(), parts: vec![network], ..NodeCheck::default() };
    let judged = Acceptance::judge([at(70, 5.0, later), at(10, 60.0, full("n1", 9.0))]);
    let node = &judged.nodes[0];
    let kinds = node.parts.iter().map(|it| it.part.kind).collect_vec();
    assert_eq!(kinds, [PartKind::Gpu, PartKind::Network, PartKind::System]);
    assert_eq!((node.seconds, node.plan.is_some()), (Some(65.0), true));
}
