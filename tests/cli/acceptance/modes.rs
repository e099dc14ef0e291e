//! The passive and the quick check, the choice of stages, and GPUs that CUDA hides.

use std::fs;
use std::process::Command;

use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, write_sysfs};
use serde_json::Value;

use crate::Ran;
use crate::watch::Node;

const ON_N7: &str = "SLURMD_NODENAME=n7";

fn check(node: &Node, variables: &str, flags: &str) -> Ran {
    let variables = format!("OCL_ICD_VENDORS=/dev/null/ {ON_N7} {variables}");
    Ran::of(&mut node.rankwise(variables.trim(), &format!("check {flags}")))
}

/// Returns the exit status and the only line, without its list of what this machine cannot test.
fn guard(node: &Node, variables: &str, flags: &str) -> (i32, String) {
    let ran = check(node, variables, flags);
    assert_eq!((ran.stdout.lines().count(), &*ran.stderr), (1, ""), "{ran:?}");
    assert!(!node.path().join("rankwise-runs").exists());
    let line = ran.stdout.trim_end().split("; not tested: ").next().unwrap();
    (ran.code.unwrap(), line.to_owned())
}

/// Returns `name verdict` and the names of the rates, for each GPU and CPU.
fn devices(ran: &Ran) -> Vec<String> {
    let document = ran.json();
    let parts = document["nodes"][0]["parts"].as_array().unwrap().iter();
    let describe = |part: &Value| {
        let words = ["name", "verdict"].map(|field| part[field].as_str().unwrap());
        let rates = part["ratings"].as_object().unwrap().keys().map(String::as_str);
        Vec::from_iter(words.into_iter().chain(rates)).join(" ")
    };
    parts.filter(|part| part["kind"] == "gpu" || part["kind"] == "cpu").map(describe).collect()
}

#[test]
fn a_passive_check_reads_busy_gpus_without_cuda_and_prints_one_line() {
    let healthy = Node::with_gpus(&["pids 1", ""]);
    assert_eq!(guard(&healthy, "", "--passive"), (0, "rankwise: n7 pass".to_owned()));

    let worn = Node::with_gpus(&["", "pids 1, remap 1 0"]);
    let line = "rankwise: n7 FAIL: 0000:02:00.0 worn-memory: a row remapping or a page retirement \
                is pending in its memory";
    assert_eq!(guard(&worn, "", "--passive"), (1, line.to_owned()));
}

#[test]
fn a_quick_check_finds_a_wrong_bit_on_its_own_node_only() {
    let node = Node::with_cuda_gpus(&["", ""]);
    let (status, line) = guard(&node, "", "--quick --inject wrong-bit@cuda:1");
    assert!(
        status == 1 && line.starts_with("rankwise: n7 FAIL: 0000:02:00.0 burn wrong-result: "),
        "{line}"
    );

    let (status, line) = guard(&node, "RANKWISE_CHECK_INJECT=flipped-bit@n[6-7]", "--quick");
    assert!(status == 1 && line.ends_with(" (and 1 more error)"), "{line}");
    let elsewhere = guard(&node, "RANKWISE_CHECK_INJECT=flipped-bit@n8", "--quick");
    assert_eq!(elsewhere, (0, "rankwise: n7 pass".to_owned()));
}

#[test]
fn a_quick_check_leaves_other_jobs_gpus_alone_and_does_not_fail_a_busy_one() {
    let node = Node::with_cuda_gpus(&["", "", "pids 1"]);
    let prolog = "SLURM_SCRIPT_CONTEXT=prolog_slurmd SLURM_JOB_GPUS=1,2 CUDA_VISIBLE_DEVICES=1,2";
    let ran = check(&node, prolog, "--quick --json");
    assert_eq!(
        devices(&ran),
        ["0000:01:00.0 pass", "0000:02:00.0 pass burn", "0000:03:00.0 not-tested"]
    );
    let reason = ran.json()["reason"].take();
    let start = "rankwise: n7 not tested: 0000:03:00.0: another process is using it";
    assert!(ran.code == Some(0) && reason.as_str().unwrap().starts_with(start), "{ran:?}");

    let ran = check(&node, "SLURM_SCRIPT_CONTEXT=prolog_slurmd", "--quick --json --stage memory");
    assert_eq!(
        devices(&ran),
        ["0000:01:00.0 pass", "0000:02:00.0 pass", "0000:03:00.0 pass", "cpu pass"]
    );
    assert_eq!(ran.json()["nodes"][0]["parts"][0]["tested_memory"], Value::Null);
}

#[test]
fn a_quick_check_that_hangs_ends_and_fails() {
    let node = Node::with_cuda_gpus(&[""]);
    let (status, line) = guard(&node, "", "--quick --inject hang --timeout 2");
    assert!(status == 1 && line.contains(" device-hung: "), "{line}");
}

#[test]
fn a_node_fails_without_the_gpus_that_slurm_has_allocated() {
    let node = Node::with_gpus(&[""]);
    let line = "rankwise: n7 FAIL: missing-part: Slurm has allocated 4 GPUs on it, but it has 1";
    for job in ["SLURM_GPUS_ON_NODE=4", "SLURM_SCRIPT_CONTEXT=prolog_slurmd SLURM_JOB_GPUS=0,1,2,3"]
    {
        assert_eq!(guard(&node, job, "--passive"), (1, line.to_owned()));
    }
    assert_eq!(guard(&node, "SLURM_GPUS_ON_NODE=1", "--passive").0, 0);

    let prolog = |index| {
        let variables = format!("SLURM_SCRIPT_CONTEXT=prolog_slurmd SLURM_JOB_GPUS={index}");
        guard(&node, &variables, "--passive")
    };
    assert_eq!(prolog(0).0, 0);
    assert_eq!(prolog(3), (1, line.replace("4 GPUs", "the GPU with index 3")));
}

#[test]
fn a_gpu_that_cannot_be_opened_is_not_tested_unless_a_job_may_hide_it() {
    let node = Node::with_cuda_gpus(&["", ""]);
    let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
    let machine = Machine::new([1, 1, 1, cpus, 1]).gpus(Vendor::Nvidia, 0, 9, &[1, 2]);
    write_sysfs(&machine.topology, node.path());
    fs::remove_file(node.path().join("dev/nvidia1")).unwrap();
    let line = "rankwise: n7 not tested: 0000:02:00.0: its device file cannot be opened";
    assert_eq!(guard(&node, "", "--passive"), (0, line.to_owned()));
    assert_eq!(guard(&node, "SLURM_GPUS_ON_NODE=1", "--passive").1, "rankwise: n7 pass");
}

#[test]
fn a_stub_of_cuda_on_the_library_path_fails_no_gpu_but_a_driver_that_cannot_start_does() {
    let quick = |gpu| guard(&Node::with_cuda_gpus(&[gpu]), "", "--quick");
    let line = "rankwise: n7 not tested: 0000:01:00.0: libcuda.so does not fit this node's driver \
                (CUDA_ERROR_STUB_LIBRARY)";
    assert_eq!(quick("cuda_init_error 34"), (0, line.to_owned()));
    let (status, line) = quick("cuda_init_error 999");
    assert!(status == 1 && line.contains(" lost-gpu: "), "{line}");
}

#[test]
fn a_guard_ends_although_its_file_of_expectations_never_answers() {
    let node = Node::with_gpus(&[""]);
    let made = Command::new("mkfifo").arg(node.path().join("hung.toml")).status();
    assert!(made.unwrap().success());
    let ran = check(&node, "", "--passive --expect hung.toml");
    assert!(ran.code == Some(2) && ran.stderr.contains("no answer within 5 s"), "{ran:?}");
}

#[test]
fn a_busy_gpu_is_not_tested_whichever_stage_is_asked_for() {
    let node = Node::with_cuda_gpus(&["pids 1", ""]);
    let ran = check(&node, "", "--json --no-record --stage network");
    assert_eq!(devices(&ran)[0], "0000:01:00.0 not-tested");
    assert_eq!(ran.code, Some(1), "the idle GPU has had no test either: {ran:?}");
}

#[test]
fn beside_a_mig_card_each_instance_and_each_whole_gpu_is_tested() {
    let node = Node::with_cuda_gpus(&["mig 2", ""]);
    let ran = check(&node, "", "--quick --json");
    assert_eq!(
        devices(&ran),
        ["0000:01:00.0/0 pass burn", "0000:01:00.0/1 pass burn", "0000:02:00.0 pass burn"]
    );
    assert_eq!(ran.json()["nodes"][0]["fittings"]["gpus"], 2);
    assert_eq!(guard(&node, "SLURM_GPUS_ON_NODE=3", "--passive").0, 0);

    let lost = Node::with_cuda_gpus(&["", "cuda_listed 0"]);
    let line = "rankwise: n7 FAIL: 0000:02:00.0 lost-gpu: CUDA lists other GPUs, but not this one";
    assert_eq!(guard(&lost, "", "--quick"), (1, line.to_owned()));
}

#[test]
fn stages_are_chosen_and_skipped_and_only_their_rates_are_expected() {
    let node = Node::with_cuda_gpus(&[""]);
    fs::write(node.path().join("good.toml"), "[gpu]\ndownload = 1\nburn = 1e12\n").unwrap();
    let flags = "--json --no-record --expect good.toml --stage bus,BURN --skip burn";
    let ran = check(&node, "", flags);
    assert_eq!(devices(&ran), ["0000:01:00.0 pass download readback"]);
    assert_eq!((ran.code, node.path().join("rankwise-runs").exists()), (Some(0), false));

    for (flags, complaint) in [
        ("--stage burn --skip burn", "leaves no stage"),
        ("--stage storage", "Add --storage DIR"),
        ("--quick --stage network", "cannot test the network"),
        ("--quick --time 1m --timeout 30", "longer than --time"),
        ("--passive --time 1s", "cannot be used with"),
        ("--stage brun", "similar value exists: 'burn'"),
    ] {
        let ran = check(&node, "", flags);
        assert!(ran.code == Some(2) && ran.stderr.contains(complaint), "{ran:?}");
    }
}
