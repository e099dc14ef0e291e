//! The stages of `check` that load the links between GPUs.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::Ran;
use crate::watch::Node;

/// The stages between GPUs, without the demand that they run.
const LINK_STAGES: &str = "--skip rates,memory,bus,burn";

fn check(node: &Node, flags: &str) -> Ran {
    Ran::of(&mut node.rankwise("OCL_ICD_VENDORS=/dev/null/", &format!("check --json {flags}")))
}

fn check_links(gpus: &[&str]) -> Ran {
    check(&Node::with_cuda_gpus(gpus), LINK_STAGES)
}

/// Returns the GPUs and the interconnect.
fn parts(ran: &Ran) -> Vec<Value> {
    let is_wanted = |part: &&Value| part["kind"] == "gpu" || part["kind"] == "interconnect";
    ran.json()["nodes"][0]["parts"].as_array().unwrap().iter().filter(is_wanted).cloned().collect()
}

/// Returns the codes of each part's errors, or its verdict if it has none.
fn verdicts(ran: &Ran) -> String {
    let verdict = |part: &Value| {
        let errors = part["findings"].as_array().unwrap().iter();
        let mut errors = errors.filter(|finding| finding["severity"] == "error");
        let first = errors.next().map_or(&part["verdict"], |error| &error["code"]);
        first.as_str().unwrap().to_owned()
    };
    parts(ran).iter().map(verdict).join(" ")
}

fn rates(ran: &Ran, metric: &str) -> Vec<f64> {
    let rate = |part: &Value| part["ratings"][metric]["value"].as_f64().map(f64::round);
    parts(ran).iter().filter_map(rate).collect()
}

/// Returns why a stage was not tested on the first GPU.
fn why_untested(ran: &Ran, stage: &str) -> String {
    let checks = parts(ran)[0]["untested_checks"].take();
    let of_stage = checks.as_array().unwrap().iter().filter(|check| check["name"] == stage);
    of_stage.map(|check| check["reason"].as_str().unwrap()).collect()
}

#[test]
fn a_healthy_node_passes_every_stage_on_its_gpus() {
    let node = Node::with_cuda_gpus(&[""; 4]);
    let ran = check(&node, "--time 1s -d cuda:0,cuda:1,cuda:2,cuda:3");
    assert_eq!(verdicts(&ran), "pass pass pass pass pass", "{ran:?}");
    assert_eq!(rates(&ran, "bandwidth"), [3000.0; 4]);
    assert_eq!(rates(&ran, "peer"), [370.0; 4]);
    assert_eq!(rates(&ran, "all-reduce"), [370.0]);
}

#[test]
fn a_bad_gpu_fails_alone_and_a_bad_link_fails_both_ends() {
    for (fault, expected) in [
        ("peer_gb_s 100", "pass slow-link pass pass pass"),
        ("peer_gb_s 300", "pass slow-link pass pass pass"),
        ("peer_fault corrupt", "pass wrong-result pass pass pass"),
        ("peer_fault refuse", "pass device-failed pass pass pass"),
        ("peer_fault segfault", "pass device-failed pass pass pass"),
        ("peer_gb_s@3 180", "pass slow-link pass slow-link pass"),
        ("peer_fault@0 corrupt", "wrong-result wrong-result pass pass pass"),
        ("nccl_fault@2 corrupt", "pass pass pass pass wrong-result"),
    ] {
        let ran = check_links(&["", fault, "", ""]);
        assert_eq!((ran.code, &*verdicts(&ran)), (Some(1), expected), "{fault}: {ran:?}");
    }
}

#[test]
fn a_worker_that_dies_without_a_crash_fails_no_gpu() {
    let ran = check_links(&["", "peer_fault abort"]);
    assert!(verdicts(&ran).starts_with("not-tested not-tested"), "{ran:?}");
    assert_eq!(ran.json()["exclude"], "");
}

#[test]
fn a_gpu_whose_copies_never_end_fails_alone() {
    let node = Node::with_cuda_gpus(&["", "", "peer_fault stall"]);
    let ran = check(&node, "--stage peer --timeout 5");
    assert_eq!(verdicts(&ran), "pass pass device-hung", "{ran:?}");
}

#[test]
fn nodes_whose_pairs_differ_by_design_pass() {
    let on_pcie = "peer_route pcie, peer_gb_s 24";
    let bridged = format!("{on_pcie}, peer_route@1 nvlink, peer_gb_s@1 270");
    let far_socket = "peer_route pcie, peer_gb_s 3";
    let double_link = "cuda_capability 75, peer_gb_s 24, peer_gb_s@1 48";
    let single_links = "cuda_capability 75, peer_gb_s 24";
    for gpus in [
        &[&*bridged, on_pcie, on_pcie][..],
        &[far_socket, on_pcie, on_pcie],
        &[double_link, single_links, single_links],
        &["peer_route host"; 2],
        &[on_pcie; 10],
    ] {
        let ran = check_links(gpus);
        assert_eq!(verdicts(&ran), vec!["pass"; gpus.len() + 1].join(" "), "{ran:?}");
        assert_eq!(rates(&ran, "peer").len(), gpus.len());
    }
}

#[test]
fn expectations_catch_links_that_are_all_slow() {
    let node = Node::with_cuda_gpus(&["peer_gb_s 200"; 2]);
    fs::write(node.path().join("peer.toml"), "[gpu]\npeer = 330").unwrap();
    fs::write(node.path().join("sum.toml"), "[interconnect]\nall-reduce = 330").unwrap();
    let against = |file| verdicts(&check(&node, &format!("{LINK_STAGES} --expect {file}")));
    assert_eq!(against("peer.toml"), "slow-link slow-link pass");
    assert_eq!(against("sum.toml"), "pass pass slow-link");
    fs::remove_file(node.path().join("libnccl.so.2")).unwrap();
    assert_eq!(against("sum.toml"), "pass pass not-tested");
}

#[test]
fn what_cannot_be_tested_is_named_and_fails_nothing() {
    for (gpus, expected, stage, reason) in [
        (&["nccl_fault refuse", ""][..], "pass pass", "all-reduce", "NCCL could not run"),
        (
            &["", "pids 1, peer_fault segfault", ""],
            "pass not-tested pass pass",
            "peer",
            "only 2 of",
        ),
        (&["", "mig 1"], "pass pass", "peer", "another card is in MIG mode"),
    ] {
        let ran = check_links(gpus);
        assert_eq!(verdicts(&ran), expected, "{ran:?}");
        assert!(why_untested(&ran, stage).contains(reason), "{ran:?}");
    }
    let alone = check_links(&[""]);
    assert_eq!((&*verdicts(&alone), &*why_untested(&alone, "peer")), ("pass", ""));
    let demanded = check(&Node::with_cuda_gpus(&[""]), "--stage peer");
    assert_eq!(verdicts(&demanded), "not-tested");
}
