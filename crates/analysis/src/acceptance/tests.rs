use rankwise_model::check::{CheckMetric, RasState, Rating, Repair};

use super::*;

/// A node with so many healthy H100s.
fn node(host: &str, gpus: u32) -> NodeCheck {
    let rating = |gauge: CheckMetric, value, limit| {
        (gauge, Rating { value, metric: gauge.to_string(), limit })
    };
    let gpu = |number| Part {
        name: format!("gpu{number}"),
        model: "H100".to_owned(),
        units: 132,
        ratings: [
            rating(CheckMetric::Bandwidth, 3000.0 + f64::from(number), Some(3352.0)),
            rating(CheckMetric::Download, 50.0, Some(63.0)),
            rating(CheckMetric::Burn, 650e3, None),
        ]
        .into(),
        service: RasState {
            driver: Some("580.1".to_owned()),
            vbios: Some("96.00".to_owned()),
            power_limit_w: Some(700.0),
            nvlinks: Some((18, 18)),
            ..RasState::default()
        },
        ..Part::default()
    };
    let fittings = NodeInventory {
        cores: 96,
        memory_gib: 2015,
        gpus,
        ports_up: 4,
        fabric_gbit_per_s: 1600,
        ..NodeInventory::default()
    };
    NodeCheck {
        host: host.to_owned(),
        parts: (0..gpus).map(gpu).collect(),
        fittings: Some(fittings),
        ..NodeCheck::default()
    }
}

fn slow_down(part: &mut Part, gauge: CheckMetric, factor: f64) {
    part.ratings.get_mut(&gauge).unwrap().value *= factor;
}

/// The nodes to exclude and the findings, once the second of three nodes has been changed.
fn verdict(change: impl Fn(&mut NodeCheck)) -> (String, Vec<String>) {
    let mut nodes = ["n1", "n2", "n3"].map(|host| node(host, 4));
    change(&mut nodes[1]);
    let acceptance = Acceptance::judge(nodes);
    let gist =
        |finding: Finding| format!("{} {} {}", finding.severity, finding.code, finding.subject);
    (acceptance.exclude.clone(), acceptance.findings().into_iter().map(gist).collect())
}

#[test]
fn each_fault_is_laid_at_its_own_parts_door() {
    type Change = fn(&mut NodeCheck);
    let faults: [(Change, _); 7] = [
        (
            |node| slow_down(&mut node.parts[2], CheckMetric::Burn, 0.85),
            "error slow-device n2 gpu2 burn",
        ),
        (
            |node| slow_down(&mut node.parts[0], CheckMetric::Download, 0.5),
            "error slow-device n2 gpu0 download",
        ),
        (|node| node.parts[1].service.nvlinks = Some((16, 18)), "error link-down n2 gpu1"),
        (|node| node.parts[1].service.repair = Some(Repair::Pending), "error worn-memory n2 gpu1"),
        (|node| node.parts[3].service.uncorrected_errors = Some(2), "error worn-memory n2 gpu3"),
        (|node| node.expected.gpus = Some(8), "error missing-part n2"),
        (
            |node| {
                let has = node.fittings.as_mut().unwrap();
                (has.ports_up, has.fabric_gbit_per_s, has.ports_down) =
                    (3, 1200, vec!["mlx5_2:1".to_owned()]);
            },
            "error link-down n2",
        ),
    ];
    for (fault, finding) in faults {
        assert_eq!(verdict(fault), ("n2".to_owned(), vec![finding.to_owned()]));
    }
}

#[test]
fn usual_differences_raise_nothing_and_an_odd_set_up_fails_nothing() {
    let usual = |node: &mut NodeCheck| {
        slow_down(&mut node.parts[0], CheckMetric::Burn, 0.93);
        node.fittings.as_mut().unwrap().memory_gib -= 2;
        // Another model, and another format, have their own rates.
        node.parts[1].units = 114;
        node.parts[2].ratings.get_mut(&CheckMetric::Burn).unwrap().metric = "burn-f32".to_owned();
        node.parts[1..3].iter_mut().for_each(|part| slow_down(part, CheckMetric::Burn, 0.1));
    };
    assert_eq!(verdict(usual), (String::new(), vec![]));
    let odd = |node: &mut NodeCheck| node.parts[0].service.power_limit_w = Some(500.0);
    assert_eq!(
        verdict(odd),
        (String::new(), vec!["warning odd-one-out n2 gpu0 power limit".to_owned()])
    );
}

#[test]
fn the_slower_of_only_two_fails_and_one_alone_is_held_to_its_bus() {
    for (gpus, gauge, factor) in [(2, CheckMetric::Burn, 0.85), (1, CheckMetric::Bandwidth, 0.83)] {
        let mut only = node("n1", gpus);
        assert!(Acceptance::judge([only.clone()]).is_passed());
        slow_down(&mut only.parts[0], gauge, factor);
        assert_eq!(
            Acceptance::judge([only]).findings()[0].subject.to_string(),
            format!("n1 gpu0 {gauge}")
        );
    }
}

#[test]
fn a_good_node_sets_what_another_must_reach() {
    let expected = Acceptance::judge([node("n1", 4)]).as_expectations().unwrap();
    let mut other = NodeCheck { expected, ..node("n2", 4) };
    assert_eq!(Acceptance::judge([other.clone()]).findings(), []);
    other.parts.iter_mut().for_each(|part| slow_down(part, CheckMetric::Burn, 0.85));
    let all_slow = Acceptance::judge([other]);
    assert_eq!((all_slow.findings().len(), all_slow.as_expectations()), (4, None));
}

#[test]
fn a_gpu_that_no_rank_has_reached_has_not_passed() {
    let blank = |name: &str| Part {
        name: name.to_owned(),
        untested: Some("no".to_owned()),
        ..Part::default()
    };
    let cpu = Part { kind: PartKind::Cpu, name: "cpu".to_owned(), ..Part::default() };
    let first = NodeCheck {
        host: "n1".to_owned(),
        parts: vec![blank("gpu0"), blank("gpu1"), cpu],
        ..NodeCheck::default()
    };
    let with = |gpus| {
        let acceptance = Acceptance::judge([first.clone(), node("n1", gpus)]);
        (acceptance.nodes[0].verdict, acceptance.is_passed())
    };
    assert_eq!(
        [0, 1, 2].map(with),
        [(Verdict::NotTested, false), (Verdict::NotTested, true), (Verdict::Pass, true)]
    );
}
