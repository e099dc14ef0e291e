//! From the files of AMD's driver to the verdict of `check`.

use std::fs;

use itertools::Itertools;
use rankwise_testkit::build_stand_in;

use super::nvidia::{gpu_parts, outcome};
use crate::Ran;
use crate::watch::Node;
use crate::watch::amd::Metrics;

/// Checks one GPU for each case, which is a file, its contents, and the outcome that they must have.
fn assert_passive_outcomes<C: AsRef<[u8]>>(cases: &[(&str, C, &str)]) {
    let buses = (1..=cases.len() as u8).collect_vec();
    let node = Node::with_instincts(&buses);
    for (bus, (file, contents, _)) in buses.into_iter().zip(cases) {
        node.set_amd_file(bus, file, contents);
    }
    let outcomes = gpu_parts(&node, "--passive").iter().map(outcome).collect_vec();
    assert_eq!(outcomes, cases.iter().map(|&(.., expected)| expected).collect_vec());
}

#[test]
fn heat_errors_and_bad_pages_fail_an_instinct_without_any_load() {
    assert_passive_outcomes(&[
        ("ras/sdma_err_count", "ue: 0\nce: 40", "pass"),
        ("hwmon/hwmon3/temp2_input", "108000", "fail hot-gpu"),
        ("hwmon/hwmon3/temp3_input", "106000", "fail hot-gpu"),
        ("hwmon/hwmon3/temp2_crit", "0", "pass"),
        ("ras/gfx_err_count", "ue: 7\nce: 0", "fail ras-errors"),
        ("ras/xgmi_wafl_err_count", "ue: 3\nce: 0", "fail link-errors"),
        ("ras/umc_err_count", "ue: 1\nce: 0\nde: 0", "fail worn-memory"),
        ("ras/umc_err_count", "ue: 0\nce: 0\nde: 5", "pass ras-errors"),
        ("ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : F", "pass worn-memory ?bad pages"),
        ("ras/gpu_vram_bad_pages", "0x1 : 0x1000 : R\n0x2 : 0x1000 : F", "fail worn-memory"),
        ("ras/gpu_vram_bad_pages", "0x1 : 0x1000 : P\n0x2 : 0x1000 : F", "fail worn-memory"),
        ("ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : P", "fail worn-memory"),
    ]);
}

#[test]
fn gpu_metrics_shows_links_that_are_down_and_an_unknown_revision_is_not_judged() {
    let with = |offset, value| Metrics::healthy().with(offset, value);
    assert_passive_outcomes(&[
        ("gpu_metrics", with(Metrics::PCIE_REPLAYS, 900), "pass"),
        ("gpu_metrics", with(Metrics::FIRST_XGMI_LINK, 0), "fail link-down"),
        ("gpu_metrics", with(Metrics::FIRST_XGMI_LINK + 2, 0), "pass link-down"),
        ("gpu_metrics", with(Metrics::REVISION, 0x2a01), "pass ?throttling ?PCIe link ?XGMI links"),
    ]);
}

#[test]
fn the_record_has_the_serial_number_and_the_counters_or_says_that_there_are_none() {
    let node = Node::with_instincts(&[1, 2]);
    fs::remove_dir_all(node.amd_file(2, "ras")).unwrap();
    let gpus = gpu_parts(&node, "--passive");
    assert_eq!(gpus[0]["service"]["serial"], "692412000123");
    assert_eq!(
        ["umc_ce", "bad_pages"].map(|name| &gpus[0]["error_counts"][name]["total"]),
        [12, 1]
    );
    assert_eq!(outcome(&gpus[1]), "pass ?RAS counters");
}

#[test]
#[ignore = "needs PoCL"]
fn each_partition_is_tested_once_and_with_its_own_processes_beside_a_second_pci_domain() {
    let node = Node::with_instincts(&[1, 1]);
    fs::create_dir(node.path().join("sys/bus/pci/devices/10000:00:02.0")).unwrap();
    node.use_amd_gpu(2);
    build_stand_in("pci-opencl", node.path(), "opencl.so");
    let mut command = node.rankwise("STAND_IN_ROCM=1", "check --json --stage memory --memory 8M");
    command.env("OPENCL_DYLIB_PATH", node.path().join("opencl.so"));
    command.env("POCL_DEVICES", "pthread pthread").env("HOME", env!("CARGO_TARGET_TMPDIR"));
    let verdicts = Ran::of(&mut command).verdicts();
    assert_eq!(verdicts[..3], ["0000:01:00.0/0 pass", "0000:01:00.0/1 not-tested", "cpu pass"]);
}
