//! From NVML's answers to the verdict of `check`.

use std::fs;

use itertools::Itertools;
use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, write_sysfs};
use serde_json::{Value, json};

use crate::Ran;
use crate::watch::Node;

pub(super) fn gpu_parts(node: &Node, flags: &str) -> Vec<Value> {
    let ran = Ran::of(&mut node.rankwise("", &format!("check --json --timeout 60 {flags}")));
    let parts = ran.json()["nodes"][0]["parts"].take();
    let gpus = parts.as_array().unwrap().iter().filter(|part| part["kind"] == "gpu");
    gpus.cloned().collect()
}

/// Returns the verdict, the codes of the findings, and the untested checks after a question mark each.
/// It leaves out the growth of the counters, which no passive check tests.
pub(super) fn outcome(part: &Value) -> String {
    let each = |list: &str, field: &str| {
        let items = part[list].as_array().into_iter().flatten();
        items.map(|item| item[field].as_str().unwrap().to_owned()).collect_vec()
    };
    let untested = each("untested_checks", "name").into_iter();
    let untested = untested.filter(|name| name != "counter growth").map(|name| format!("?{name}"));
    let verdict = part["verdict"].as_str().unwrap().to_owned();
    [verdict].into_iter().chain(each("findings", "code")).chain(untested).join(" ")
}

/// Checks one GPU for each case, which is a change to a working GPU and the outcome that it must have.
fn assert_passive_outcomes(cases: &[(&str, &str)]) {
    let changes = cases.iter().map(|&(change, _)| change).collect_vec();
    let outcomes =
        gpu_parts(&Node::with_gpus(&changes), "--passive").iter().map(outcome).collect_vec();
    let found = changes.into_iter().zip(outcomes.iter().map(String::as_str)).collect_vec();
    assert_eq!(found, cases);
}

#[test]
fn the_faults_that_the_driver_knows_fail_a_gpu_without_any_load() {
    assert_passive_outcomes(&[
        ("", "pass"),
        ("field230 1", "fail needs-reset"),
        ("field230 4", "fail needs-reset"),
        ("error 15", "fail lost-gpu"),
        ("error 16", "fail needs-reset"),
        ("open_error 15", "fail lost-gpu"),
        ("error 999", "fail lost-gpu"),
        ("open_error 999", "fail lost-gpu"),
        ("open_error 4", "not-tested"),
        ("reasons 72", "fail thermal-slowdown hardware-slowdown"),
        ("reasons 64", "fail thermal-slowdown hardware-slowdown"),
        ("generation 1", "fail slow-link"),
        ("channel_and_tpc_repair 0 0, unrepairable 0, sram_exceeded 0, field143 511", "pass"),
        ("channel_and_tpc_repair 1 0", "fail needs-reset"),
        ("channel_and_tpc_repair 0 1", "fail needs-reset"),
        ("unrepairable 1", "fail worn-memory"),
        ("sram_exceeded 1", "pass worn-memory"),
        ("field143 512", "fail worn-memory"),
        ("remap -, field31 0, field29 60, field30 2", "pass"),
        ("remap -, field31 0, field29 60, field30 3", "fail worn-memory"),
        ("inforom_error 14", "pass ras-errors"),
        ("fabric 2 0 0", "fail fabric-not-ready"),
        ("fabric 3 0 425", "fail fabric-not-ready"),
        ("temperature0 89", "fail hot-gpu"),
        ("width 8", "fail slow-link"),
        ("links_up 17", "fail link-down"),
    ]);
}

#[test]
fn what_is_normal_for_a_gpu_does_not_fail_it_and_what_it_hides_is_named() {
    assert_passive_outcomes(&[
        ("", "pass"),
        ("generation 1, max_generation 1, width 1", "pass"),
        ("c2c 1, width 1", "pass"),
        ("links_sleep 1", "pass"),
        ("links_up 0, field165 2", "pass"),
        ("threshold1 0", "pass"),
        ("field94 100000", "pass"),
        ("field162 7", "pass link-errors"),
        ("reasons 32", "pass thermal-slowdown"),
        ("xid 31", "pass xid-error"),
        ("xid 121", "pass xid-error"),
        ("xid 145", "pass xid-error"),
        ("pids 1, xid 31", "pass xid-error"),
        ("busy 0 0, generation 1", "pass ?PCIe link"),
        ("mig 1, links_up 0, generation 1", "pass ?worn memory ?NVLinks ?PCIe link"),
        ("field230 -, field161 -, field162 -, field163 -", "pass ?recovery action ?NVLink errors"),
    ]);
}

#[test]
fn a_driver_whose_library_has_another_version_fails_the_node() {
    let with_error = |code: u32| {
        let node = Node::with_gpus(&[&format!("init_error {code}")]);
        // Without NVML, only the PCI bus shows the GPU.
        let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
        let machine = Machine::new([1, 1, 1, cpus, 1]).gpus(Vendor::Nvidia, 0, 0, &[1]);
        write_sysfs(&machine.topology, node.path());
        outcome(&gpu_parts(&node, "--passive")[0])
    };
    assert_eq!([18, 999].map(with_error), ["fail device-failed", "not-tested"]);
}

#[test]
fn a_gpu_has_some_minutes_after_a_boot_to_join_its_fabric() {
    let node = Node::with_gpus(&["fabric 2 0 0"]);
    let after = |seconds: u32| {
        node.put("proc/uptime", &format!("{seconds}.0 0.0"));
        outcome(&gpu_parts(&node, "--passive")[0])
    };
    assert_eq!([90, 700].map(after), ["pass fabric-not-ready", "fail fabric-not-ready"]);
}

#[test]
fn a_gpus_serial_number_and_error_counters_are_recorded() {
    let part = gpu_parts(&Node::with_gpus(&[""]), "--passive").remove(0);
    assert_eq!(part["service"]["serial"], "1650000000100");
    assert_eq!(part["error_counts"]["nvlink_crc_errors"], json!({"total": 18 * 5, "new": 0}));
    assert_eq!(part["error_counts"]["pcie_replays"], json!({"total": 2, "new": 0}));
    assert_eq!(part["untested_checks"][0]["name"], "counter growth");
}

#[test]
fn a_narrow_link_behind_a_hidden_port_fails_only_if_more_is_expected() {
    let node = Node::with_gpus(&["width 8"]);
    let with = |expectations: &str| {
        fs::write(node.path().join("expected.toml"), expectations).unwrap();
        outcome(&gpu_parts(&node, "--passive --expect expected.toml")[0])
    };
    assert_eq!(with(""), "pass slow-link");
    assert_eq!(with("pcie-width = 8\ndriver = '580'"), "pass");
    assert_eq!(with("pcie-width = 16\nvbios = '2'"), "fail slow-link odd-one-out");
}

#[test]
fn a_gpu_is_loaded_only_if_its_driver_says_that_it_is_free() {
    let node = Node::with_cuda_gpus(&["r470 1", "r470 1, pids 1", "pids_error 4"]);
    let parts = gpu_parts(&node, "--stage bus --no-record");
    let was_loaded = parts.iter().map(|part| !part["ratings"]["download"].is_null());
    assert_eq!(was_loaded.collect_vec(), [true, false, false], "{parts:?}");
    assert_eq!(parts[1]["untested"], "another process is using it");
}
