use rankwise_model::check::{
    CheckMetric, NodeInventory, NvLinks, Part, PartKind, RasState, Rating, Repair,
};

use super::*;

/// Returns a node with healthy H100s.
fn node(host: &str, gpus: u32) -> NodeCheck {
    let rating = |metric: CheckMetric, value, limit| {
        (metric, Rating { value, metric: metric.to_string(), limit })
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
        ras: RasState {
            driver: Some("580.1".to_owned()),
            vbios: Some("96.00".to_owned()),
            power_limit_w: Some(700.0),
            nvlinks: Some(NvLinks { up: 18, total: 18 }),
            ..RasState::default()
        },
        ..Part::default()
    };
    let inventory = NodeInventory {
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
        inventory: Some(inventory),
        ..NodeCheck::default()
    }
}

fn slow_down(part: &mut Part, metric: CheckMetric, factor: f64) {
    part.ratings.get_mut(&metric).unwrap().value *= factor;
}

fn inventory(node: &mut NodeCheck) -> &mut NodeInventory {
    node.inventory.as_mut().unwrap()
}

#[test]
fn each_fault_of_one_in_three_nodes_is_reported_for_its_own_part() {
    type Change = fn(&mut NodeCheck);
    let cases: [(&str, Change); _] = [
        ("usual differences", |node| {
            slow_down(&mut node.parts[0], CheckMetric::Burn, 0.93);
            inventory(node).memory_gib -= 2;
        }),
        ("another model and another format, which have their own rates", |node| {
            node.parts[1].units = 114;
            node.parts[2].ratings.get_mut(&CheckMetric::Burn).unwrap().metric = "burn-f32".into();
            slow_down(&mut node.parts[1], CheckMetric::Burn, 0.1);
            slow_down(&mut node.parts[2], CheckMetric::Burn, 0.1);
        }),
        ("a slow GPU", |node| slow_down(&mut node.parts[2], CheckMetric::Burn, 0.85)),
        ("a slow link", |node| slow_down(&mut node.parts[0], CheckMetric::Download, 0.5)),
        ("NVLinks down", |node| node.parts[1].ras.nvlinks = Some(NvLinks { up: 16, total: 18 })),
        ("a pending remapping", |node| node.parts[1].ras.repair = Some(Repair::Pending)),
        ("ECC errors", |node| node.parts[3].ras.uncorrected_errors = Some(2)),
        ("another power limit", |node| node.parts[0].ras.power_limit_w = Some(500.0)),
        ("fewer GPUs than expected", |node| node.expected.gpus = Some(8)),
        ("less memory than the others", |node| inventory(node).memory_gib = 1950),
        ("a slow fabric", |node| inventory(node).fabric_gbit_per_s = 1400),
        ("a port down", |node| {
            inventory(node).ports_up = 3;
            inventory(node).fabric_gbit_per_s = 1200;
            inventory(node).ports_down = vec!["mlx5_2:1".to_owned()];
        }),
        ("a further port without a cable", |node| {
            inventory(node).ports_down = vec!["mlx5_4:1".into()]
        }),
        ("an expected rate that was not measured", |node| {
            node.expected.gpu = [(CheckMetric::FmaF64, 1.0)].into()
        }),
    ];
    let describe = |(case, change): (&str, Change)| {
        let mut nodes = ["n1", "n2", "n3"].map(|host| node(host, 4));
        change(&mut nodes[1]);
        let acceptance = Acceptance::judge(nodes);
        let verdicts = acceptance.nodes.iter().map(|node| node.verdict).join(", ");
        let findings = acceptance.findings().iter().map(|it| format!("{it}\n")).join("");
        format!("# {case}: {verdicts} (--exclude={})\n{findings}", acceptance.exclude)
    };
    insta::assert_snapshot!("findings", cases.map(describe).join("\n"));
}

#[test]
fn the_slower_of_only_two_fails_and_one_alone_is_held_to_its_bus() {
    for (gpus, metric, factor) in [(2, CheckMetric::Burn, 0.85), (1, CheckMetric::Bandwidth, 0.83)]
    {
        let mut only = node("n1", gpus);
        assert!(Acceptance::judge([only.clone()]).is_passed());
        slow_down(&mut only.parts[0], metric, factor);
        assert_eq!(
            Acceptance::judge([only]).findings()[0].subject.to_string(),
            format!("n1 gpu0 {metric}")
        );
    }
}

#[test]
fn a_good_node_sets_what_another_must_reach() {
    let expected = Acceptance::judge([node("n1", 4)]).as_expectations().unwrap();
    let mut other = NodeCheck { expected, ..node("n2", 4) };
    assert_eq!(Acceptance::judge([other.clone()]).findings(), []);
    for part in &mut other.parts {
        slow_down(part, CheckMetric::Burn, 0.85);
    }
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
