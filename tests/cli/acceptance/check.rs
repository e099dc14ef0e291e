//! `check` on this machine's CPU, and on PoCL's devices in the role of GPUs.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, build_stand_in, write_sysfs};
use serde_json::Value;

use crate::watch::Node;
use crate::{Ran, eventually, rankwise};

/// The rates of a shared machine say nothing, so only what a test plants can fail.
pub(super) const LENIENT: &str = "[shares]\nsiblings = 0.0\n";

fn check(node: &Node, flags: &str) -> Command {
    fs::write(node.path().join("lenient.toml"), LENIENT).unwrap();
    let expect = if flags.contains("--expect") { "" } else { "--expect lenient.toml" };
    // The rates take most of the time, and only a test that saves them needs them.
    let skip = if flags.contains("--save-expect good") { "" } else { "--skip rates" };
    let mut command = node.rankwise(
        "OCL_ICD_VENDORS=/dev/null/",
        &format!("check --json --time 1s --memory 64M {expect} {skip} {flags}"),
    );
    command.env("CUDA_VISIBLE_DEVICES", "0,1,2,3");
    command
}

impl Ran {
    /// Returns `name verdict` for each part of the only node, but for its operating system.
    pub(super) fn verdicts(&self) -> Vec<String> {
        let line =
            |part: &Value| ["name", "verdict"].map(|field| part[field].as_str().unwrap()).join(" ");
        let parts = self.json()["nodes"][0]["parts"].take();
        parts.as_array().unwrap().iter().filter(|part| part["name"] != "system").map(line).collect()
    }

    /// Returns `code subject` for each error, without the host.
    fn errors(&self) -> Vec<String> {
        let findings = self.json()["findings"].take();
        let errors =
            findings.as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
        let subject = |finding: &Value| {
            finding["subject"].as_str().unwrap().split_once(' ').unwrap_or_default().1.to_owned()
        };
        errors
            .map(|finding| format!("{} {}", finding["code"].as_str().unwrap(), subject(finding)))
            .collect()
    }
}

#[test]
fn a_node_without_gpus_passes_on_its_cpu_and_sets_what_to_expect() {
    let node = Node::with_gpus(&[]);
    let ran = Ran::of(&mut check(&node, "--save-expect good.toml"));
    assert_eq!(
        (ran.code, ran.verdicts(), ran.complaints()),
        (Some(0), vec!["cpu pass".to_owned()], vec!["Wrote good.toml"])
    );
    assert_eq!(ran.json()["nodes"][0]["parts"][0]["tested_memory"], "64.0 MiB");
    let report = Ran::of(&mut node.rankwise("", "report --json"));
    assert_eq!(
        (report.code, &report.json()["acceptance"]["nodes"]),
        (Some(0), &ran.json()["nodes"])
    );

    let saved = fs::read_to_string(node.path().join("good.toml")).unwrap();
    let more = saved.replace("gpus = 0", "gpus = 8").replace("burn = 0.0", "burn = 1e9");
    fs::write(node.path().join("more.toml"), more).unwrap();
    let ran = Ran::of(&mut check(
        &node,
        "--expect more.toml --inject flipped-bit --save-expect bad.toml",
    ));
    assert_eq!(ran.errors(), ["wrong-result cpu pattern", "slow-device cpu burn", "missing-part "]);
    assert!(ran.stderr.contains("in one 64-bit word (bit mask 0x0000002000000000"));
    assert_eq!((ran.code, node.path().join("bad.toml").exists()), (Some(1), false));
    assert_eq!(Ran::of(&mut node.rankwise("", "report")).code, Some(1));

    // A later run that was cut off does not clear the failure.
    let failed = ran.json()["run_dir"].take();
    let mut later = check(&node, "--run-dir later")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| node.path().join("later/run.json").exists().then_some(()));
    rankwise_linux::signals::send(later.id().cast_signed(), libc::SIGTERM);
    later.wait().unwrap();
    let both =
        Ran::of(&mut node.rankwise("", &format!("report later {}", failed.as_str().unwrap())));
    assert!(both.code == Some(1) && both.stdout.contains("error[wrong-result]"), "{both:?}");
}

#[test]
fn gpus_that_cannot_be_tested_do_not_pass_and_lost_ones_fail() {
    let node = Node::with_gpus(&[]);
    let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
    write_sysfs(
        &Machine::new([1, 1, 1, cpus, 1]).gpus(Vendor::Amd, 0, 9, &[1, 2]).topology,
        node.path(),
    );
    let on_bus =
        |bus, name| node.path().join(format!("sys/bus/pci/devices/0000:0{bus}:00.0/{name}"));
    for (bus, config) in [(1, [0x02, 0x10]), (2, [0xff, 0xff])] {
        fs::write(on_bus(bus, "config"), config).unwrap();
        symlink("amdgpu", on_bus(bus, "driver")).unwrap();
    }
    let ran = Ran::of(check(&node, "--inject nan").env_remove("CUDA_VISIBLE_DEVICES"));
    assert_eq!(ran.verdicts(), ["0000:01:00.0 not-tested", "0000:02:00.0 fail", "cpu fail"]);
    assert_eq!(ran.errors(), ["lost-gpu 0000:02:00.0", "wrong-result cpu burn"]);
    assert_eq!((ran.code, &ran.json()["exclude"]), (Some(1), &ran.json()["nodes"][0]["host"]));
}

#[test]
fn a_node_with_a_silent_rank_has_not_passed() {
    let node = Node::with_gpus(&[]);
    let step = "JOB_ID=7 STEP_ID=0 PROCID=0 LOCALID=0 NODEID=0 STEP_NUM_TASKS=4 STEP_TASKS_PER_NODE=2(x2) STEP_NODELIST=a[1-2]";
    let env = step
        .split(' ')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (format!("SLURM_{name}"), value));
    let ran = Ran::of(check(&node, "-d cpu --timeout 1").envs(env).env("SLURMD_NODENAME", "a1"));
    assert!(
        ran.code == Some(1)
            && ran.stderr.contains("3 of 4 ranks recorded no result")
            && ran.json()["nodes"][1]["host"] == "a2",
        "{ran:?}"
    );
    assert!(ran.verdicts().contains(&"ranks not-tested".to_owned()));
}

#[test]
fn a_rank_that_does_not_share_the_record_of_rank_0_reports_for_itself() {
    let node = Node::with_gpus(&[]);
    let step = [("JOB_ID", "7"), ("STEP_ID", "0"), ("PROCID", "1"), ("LOCALID", "0")];
    let layout = [("NODEID", "1"), ("STEP_NUM_TASKS", "2"), ("STEP_TASKS_PER_NODE", "1(x2)")];
    let env = step.into_iter().chain(layout).map(|(name, value)| (format!("SLURM_{name}"), value));
    let ran = Ran::of(check(&node, "-d cpu --timeout 2 --inject wrong-bit").envs(env));
    assert!(ran.stderr.contains("rank 0 has not recorded here"), "{ran:?}");
    assert_eq!((ran.code, ran.verdicts()), (Some(1), vec!["cpu fail".to_owned()]));
}

#[test]
fn a_check_that_is_killed_does_not_leave_an_earlier_pass_standing() {
    let node = Node::with_gpus(&[]);
    assert_eq!(Ran::of(&mut check(&node, "-d cpu --stage memory --run-dir first")).code, Some(0));
    let mut hanging = check(&node, "-d cpu --inject hang --run-dir second");
    let mut hanging = hanging.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let report = || Ran::of(&mut node.rankwise("", "report first second"));
    eventually(|| report().stdout.contains("still running, or was killed").then_some(()));
    hanging.kill().unwrap();
    hanging.wait().unwrap();
    let ran = report();
    assert!(ran.stdout.contains("Nodes: 1 not tested"), "{ran:?}");
}

#[test]
fn where_the_launcher_tells_no_size_a_later_nodes_fault_is_still_reported() {
    let node = Node::with_gpus(&[]);
    let mut second_node = check(&node, "-d cpu --inject wrong-bit");
    second_node.envs([("PALS_APID", "7"), ("PALS_RANKID", "1")]);
    second_node.envs([("PALS_LOCAL_RANKID", "0"), ("PALS_LOCAL_SIZE", "1")]);
    let ran = Ran::of(second_node.env("RANKWISE_MPI_LIBRARY", "/nonexistent"));
    assert!(ran.code == Some(1) && ran.verdicts().contains(&"cpu fail".to_owned()), "{ran:?}");
}

#[test]
fn a_file_of_expectations_that_cannot_be_meant_is_refused_before_any_test() {
    let node = Node::with_gpus(&[]);
    for (text, expected) in [
        ("gpus = 8\nnvlink = 18", "line 2"),
        ("[gpu]\nbandwith = 2", "unknown variant `bandwith`"),
        ("[shares]\nsiblings = 90", "90 is not a valid share"),
        ("[gpu]\nburn = nan", "is not a valid rate"),
        ("[gpu]\nlatency = 2", "latency belongs in [network]"),
    ] {
        fs::write(node.path().join("due.toml"), text).unwrap();
        let ran = Ran::of(&mut check(&node, "--expect due.toml"));
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{ran:?}");
    }
    assert_eq!(Ran::of(rankwise("", "check --inject flip").current_dir(node.path())).code, Some(2));
}

/// Runs `check` with one of PoCL's devices in the role of each of `gpus`.
fn check_gpus(gpus: &[&str], flags: &str) -> Ran {
    let node = Node::with_gpus(gpus);
    build_stand_in("pci-opencl", node.path(), "opencl.so");
    let devices: Vec<_> = (0..gpus.len()).map(|number| format!("opencl:{number}")).collect();
    let mut command = check(&node, &format!("-d {} {flags}", devices.join(",")));
    command.env_remove("OCL_ICD_VENDORS").env("OPENCL_DYLIB_PATH", node.path().join("opencl.so"));
    Ran::of(
        command
            .env("POCL_DEVICES", "pthread ".repeat(gpus.len()))
            .env("HOME", env!("CARGO_TARGET_TMPDIR")),
    )
}

#[test]
#[ignore = "needs PoCL"]
fn each_gpus_fault_is_its_own() {
    let ran = check_gpus(
        &["vbios 2", "width 8, remap 1 0, links_up 17", "pids 1", "xid 79"],
        "--inject wrong-bit@opencl:3",
    );
    assert_eq!(
        ran.verdicts(),
        ["0000:01:00.0 pass", "0000:02:00.0 fail", "0000:03:00.0 not-tested", "0000:04:00.0 fail"]
    );
    assert_eq!(
        ran.errors(),
        [
            "slow-link 0000:02:00.0",
            "worn-memory 0000:02:00.0",
            "link-down 0000:02:00.0",
            "xid-error 0000:04:00.0",
            "wrong-result 0000:04:00.0 burn"
        ]
    );
    assert!(
        ran.stderr.contains("0000:01:00.0 VBIOS: it is 2, but most GPUs of this model have 1"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "needs PoCL"]
fn a_gpu_that_hangs_costs_only_itself() {
    let ran = check_gpus(&["", ""], "--stage burn --inject hang@opencl:0 --timeout 20");
    assert_eq!(
        (ran.verdicts(), ran.errors()),
        (
            vec!["0000:01:00.0 fail".to_owned(), "0000:02:00.0 pass".to_owned()],
            vec!["device-hung 0000:01:00.0 burn".to_owned()]
        )
    );
}
