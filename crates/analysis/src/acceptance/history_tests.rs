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
