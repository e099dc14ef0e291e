//! `report` on the made-up records of checks.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use rankwise_analysis::Acceptance;
use rankwise_model::run::{Entry, Header, Termination};
use rankwise_record::{Location, Writer, recorder};
use serde_json::{Value, from_value, json};

use crate::jobs::Project;
use crate::{Ran, rankwise};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/record/tests/format-1");
const TOKEN: &str = "1652923041977";

/// Returns the check of a node with every kind of part.
fn check(host: &str, started: Timestamp, burn: f64, findings: Value) -> Value {
    let rated = |value: f64| json!({"value": value, "metric": "it"});
    let gpu = |number: u32, findings: Value| {
        json!({
            "kind": "gpu", "name": format!("0000:0{number}:00.0"), "model": "NVIDIA H100 80GB HBM3",
            "uuid": format!("GPU-5fd4a1e2-7c3b-9d10-aa41-0e6b2c8f7d0{number}"), "tested_memory": "76.2 GiB",
            "service": {"driver": "580.82.07", "vbios": "96.00.74.00.01", "serial": format!("165292304100{number}")},
            "ratings": {"bandwidth": rated(3050.0), "download": rated(55.1), "burn": rated(burn)},
            "error_counts": {"pcie_replays": {"total": number - 1, "new": 0}, "nvlink_crc": {"total": 0, "new": 0}},
            "untested_checks": [{"name": "past Xids", "reason": "only root may read the kernel log"}],
            "findings": findings,
        })
    };
    json!({
        "host": host, "started": started, "seconds": 78.0, "expected": {},
        "plan": {"mode": "full", "stages": ["rates", "burn", "storage"], "burn_seconds": 60.0},
        "fittings": {
            "processor": "Xeon 8480C", "cores": 112, "memory_gib": 2015, "gpus": 2, "ports_down": [],
            "ports_up": 1, "fabric_gbit_per_s": 400, "product": "Dell Inc. PowerEdge XE9680",
            "serial": "7XK2QW3", "bios": "2.3.5", "kernel": "6.8.0-51-generic",
        },
        "parts": [
            gpu(1, json!([])), gpu(2, findings),
            {"kind": "interconnect", "name": "gpus", "ratings": {"all-reduce": rated(468.0)}},
            {"kind": "network", "name": "network", "ratings": {"latency": rated(1.9)}},
            {"kind": "port", "name": "mlx5_0:1", "model": "MT4129", "firmware": "28.39.1002"},
            {"kind": "storage", "name": "/scratch", "ratings": {"sequential-read": rated(6.2), "random-read": rated(4.1e5)}},
            {"kind": "system", "name": "system"},
        ],
    })
}

/// Records a check of each node in each hour, as a HealthCheckProgram with `--run-dir` does. In the
/// second hour, `n2` gives a wrong result.
fn record(folder: &Path, nodes: u32, hours: i64) {
    let wrong = json!([{
        "severity": "error", "code": "wrong-result", "subject": "burn",
        "message": "one product differs from the first", "advice": "Have the card replaced.",
    }]);
    for hour in 0..hours {
        for node in 1..=nodes {
            let seconds = 1_800_000_000 + 3600 * hour + i64::from(node);
            let started = Timestamp::from_second(seconds).unwrap();
            let command = format!("rankwise check --run-dir checks --token {TOKEN}");
            let command = command.split(' ').map(str::to_owned).collect();
            let header = Header { started, ..recorder::header(command, None) };
            let host = format!("n{node}");
            let findings = if (node, hour) == (2, 1) { wrong.clone() } else { json!([]) };
            let check = check(&host, started, 650e3 + 1e3 * hour as f64, findings);
            let mut writer = Writer::create(&Location::In(folder.into()), &header, &host).unwrap();
            writer.append(&Entry::NodeCheck(from_value(check).unwrap())).unwrap();
            writer
                .append(&Entry::End(Termination { at: started, signal: None, status: None }))
                .unwrap();
        }
    }
}

/// Returns the metrics of a node that has every kind of part, and so every kind of metric.
pub(super) fn metrics_of_every_part() -> String {
    let check = from_value(check("n1", Timestamp::UNIX_EPOCH, 650e3, json!([]))).unwrap();
    rankwise_report::check_metrics(&Acceptance::judge([check]).nodes[0])
}

fn report(folder: &Path, arguments: &str) -> Ran {
    Ran::of(rankwise("", &format!("report {arguments}")).current_dir(folder))
}

#[test]
fn a_folder_of_checks_shows_each_node_over_time_and_keeps_its_failure() {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("checks"), 2, 3);
    let ran = report(folder.path(), "checks");
    assert_eq!(ran.code, Some(1));
    insta::assert_snapshot!(ran.stdout);
    assert_eq!(report(folder.path(), "--run-dir checks").stdout, ran.stdout);

    let entries = fs::read_dir(folder.path().join("checks")).unwrap();
    let names = entries.map(|entry| format!("checks/{} ", entry.unwrap().file_name().display()));
    let by_pattern = report(folder.path(), &format!("--json {}", String::from_iter(names)));
    assert_eq!(
        by_pattern.column("history", "verdict"),
        ["pass", "pass", "pass", "pass", "fail", "pass"]
    );
    assert_eq!(report(folder.path(), "checks/20270115T100002Z").code, Some(0));
}

/// Records a run of `bench` without results, this many minutes after the first check.
fn record_bench(folder: &Path, minutes: i64) {
    let started = Timestamp::from_second(1_800_000_000 + 60 * minutes).unwrap();
    let command = ["rankwise", "bench"].map(str::to_owned).into();
    let header = Header { started, ..recorder::header(command, None) };
    let mut writer = Writer::create(&Location::In(folder.into()), &header, "n1").unwrap();
    writer.append(&Entry::End(Termination { at: started, signal: None, status: None })).unwrap();
}

#[test]
fn other_runs_in_a_folder_of_checks_do_not_erase_its_history() {
    let folder = tempfile::tempdir().unwrap();
    let checks = folder.path().join("checks");
    let counts = |arguments: &str| {
        let ran = report(folder.path(), &format!("{arguments} --json"));
        let count = |list: &str| ran.json()[list].as_array().map_or(0, Vec::len);
        (ran.code, count("history"), count("runs"))
    };
    record(&checks, 2, 3);
    record_bench(&checks, 30);
    assert_eq!(counts("checks"), (Some(1), 6, 6));
    record_bench(&checks, 200);
    assert_eq!(["checks", "--run-dir checks"].map(counts), [(Some(1), 6, 7); 2]);
    // Now it is a folder of benchmarks.
    for minutes in 201..206 {
        record_bench(&checks, minutes);
    }
    assert_eq!(counts("checks"), (Some(0), 0, 1));
}

#[test]
fn a_folder_of_checks_keeps_the_failures_of_its_jobs_on_each_node() {
    let project = Project::here("");
    record(&project.path("checks"), 1, 1);
    project.ok(&format!("cp -r '{STORED}/job' checks/job"));
    let exclude =
        || project.sh("rankwise report checks --json").json()["acceptance"]["exclude"].take();
    assert_eq!(exclude(), "");
    // The stored job has a failed task with rule=left, which this makes a task on the node "left".
    project.ok("sed -i s/rule/node-name/g checks/job/job.json");
    assert_eq!(exclude(), "left");
}

#[test]
fn a_check_of_the_first_release_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let stored = format!("{STORED}/check");
    let ran = report(folder.path(), &format!("{stored} --json --html page.html"));
    assert_eq!((ran.code, &ran.json()["findings"]), (Some(0), &json!([])), "{ran:?}");
    let entries = fs::read_to_string(format!("{stored}/entries/head-10274.jsonl")).unwrap();
    let recorded: Value = serde_json::from_str(entries.lines().next().unwrap()).unwrap();
    let node = &ran.json()["acceptance"]["nodes"][0];
    assert_eq!(node["verdict"], "pass");
    for field in ["host", "fittings", "parts"] {
        assert_has_all(&node[field], &recorded["checkup"][field]);
    }
    assert!(fs::read_to_string(folder.path().join("page.html")).unwrap().contains("AMD EPYC"));
    let csv = report(folder.path(), &format!("{stored} --csv")).stdout;
    assert_eq!(csv.lines().filter(|row| row.contains(",full,head,pass,")).count(), 4, "{csv}");
}

/// Asserts that `shown` has every value of `recorded`. It may have further fields.
fn assert_has_all(shown: &Value, recorded: &Value) {
    match recorded {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_has_all(&shown[name], value);
            }
        }
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                assert_has_all(&shown[position], item);
            }
        }
        _ => assert_eq!(shown, recorded),
    }
}

#[test]
fn many_checks_share_rows() {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("checks"), 3, 25);
    let text = report(folder.path(), "checks").stdout;
    let history = text.split("\n\n").find(|section| section.contains("first start"));
    insta::assert_snapshot!(history.unwrap_or(&text));
}

#[test]
fn checks_reach_spreadsheets_and_baselines() {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("checks"), 1, 2);
    let arguments = "checks/20270115T090001Z --baseline checks/run.json";
    let ran = report(folder.path(), arguments);
    assert!(
        ran.code == Some(0)
            && ran.stdout.contains("No worse than checks: 10 results within noise."),
        "{ran:?}"
    );
    insta::assert_snapshot!(report(folder.path(), &format!("{arguments} --csv")).stdout);
}

#[test]
fn the_page_has_what_a_vendor_asks_for() {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("checks"), 2, 3);
    report(folder.path(), "checks --html page.html");
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    let (_, sheets) = page.split_once(r#"<details class="sheet error" open>"#).unwrap();
    let (sheet, _) = sheets.split_once("</details>").unwrap();
    for fact in [
        "2027-01-15 09:00:02 UTC",
        "PowerEdge XE9680",
        "7XK2QW3",
        "2.3.5",
        "6.8.0-51-generic",
        "burn (60.0 s)",
        "78.0 s",
        concat!("rankwise ", env!("CARGO_PKG_VERSION")),
        "one product differs from the first",
        r#"<tr class="bad"><td>0000:02:00.0"#,
        "H100 80GB HBM3",
        "1652923041002",
        "GPU-5fd4a1e2-7c3b-9d10-aa41-0e6b2c8f7d02",
        "580.82.07",
        "96.00.74.00.01",
        "28.39.1002",
        "pcie_replays",
        "are zero: nvlink_crc",
    ] {
        assert!(sheet.contains(fact), "{fact} is not in {sheet}");
    }
    assert!(page.contains("<h2>History</h2>") && !page.contains(TOKEN));
}
