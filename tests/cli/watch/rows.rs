//! Without a command: rows, and dmon's layout.

use std::fs;
use std::process::Stdio;

use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, write_sysfs};
use rustix::process::{Pid, Signal, kill_process};

use super::{Node, mean};
use crate::{Ran, eventually};

#[test]
fn dmons_flags_give_dmons_rows_and_leave_no_record() {
    let node = Node::with_gpus(&["", "field82 0, busy 7 1"]);
    let ran = Ran::of(&mut node.watch("", "--format dmon -s puct -c 1", ""));
    assert_eq!(
        ran.stdout,
        "# gpu    pwr  gtemp  mtemp     sm    mem    enc    dec    jpg    ofa   mclk   pclk  rxpci  txpci \n\
         # Idx      W      C      C      %      %      %      %      %      %    MHz    MHz   MB/s   MB/s \n    \
             0    690     71     64    100     35      0      0      0      0   3201   1410  59878   5194 \n    \
             1    690     71      -      7      1      0      0      0      0   3201   1410  59878   5194 \n"
    );
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
    assert!(!node.path().join("rankwise-runs").exists());
}

#[test]
fn in_the_background_it_writes_each_row_at_once_and_ends_when_killed() {
    let node = Node::with_gpus(&[""]);
    let child = node
        .watch("", "--format dmon -o TD -s puct -d 300 -f dmon.txt", "")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let rows = || fs::read_to_string(node.path().join("dmon.txt")).unwrap_or_default();
    eventually(|| (rows().lines().count() == 3).then_some(()));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).code, Some(0));
    assert!(
        rows().starts_with("#Date        Time         gpu    pwr") && rows().lines().count() == 3
    );
}

#[test]
fn only_the_jobs_gpus_are_shown_under_nvidia_smis_numbers() {
    let node = Node::with_gpus(&["clock1 100", "clock1 101", "clock1 102"]);
    let rows = |variables, flags: &str| {
        let ran = Ran::of(&mut node.watch(variables, &format!("-s c -c 1 {flags}"), ""));
        ran.stdout
            .lines()
            .skip(2)
            .map(|row| row.replace("3201", "").split_whitespace().collect::<Vec<_>>().join(":"))
            .collect::<Vec<_>>()
    };
    assert_eq!(rows("CUDA_VISIBLE_DEVICES=2,GPU-00000001", ""), ["0:100", "2:102"]);
    assert_eq!(rows("", "-i 0000:02:00.0,2"), ["1:101", "2:102"]);
    let ran = Ran::of(&mut node.watch("", "-i 3", ""));
    assert!(
        ran.code == Some(2)
            && ran
                .stderr
                .contains("no GPU '3' that this process can open. Give --id one of these: 0 ("),
        "{ran:?}"
    );

    // In a cgroup that leaves the last two, the job's GPU 0 is the node's second.
    let mut topology =
        Machine::new([1, 1, 1, 2, 1]).gpus(Vendor::Nvidia, 0, 0, &[1, 2, 3]).topology;
    topology.gpus[0].accessible = false;
    write_sysfs(&topology, node.path());
    assert_eq!(rows("CUDA_VISIBLE_DEVICES=0", ""), ["0:101"]);
}

#[test]
fn a_mig_instance_has_its_own_memory_and_activity_and_its_cards_power() {
    let node = Node::with_gpus(&["mig 2"]);
    write_sysfs(
        &Machine::new([1, 1, 1, 2, 1]).gpus(Vendor::Nvidia, 0, 0, &[1]).topology,
        node.path(),
    );
    fs::create_dir_all(node.path().join("proc/driver/nvidia/capabilities/gpu0/mig/gi1")).unwrap();
    let second = "MIG-00000001-0000-0000-0000-000000000002";
    let gpus = Ran::of(&mut node.watch(
        &format!("CUDA_VISIBLE_DEVICES={second}"),
        "--json -d 0.2 -c 3",
        "",
    ))
    .json()["gpus"]
        .clone();
    assert_eq!(
        (gpus.as_array().unwrap().len(), &gpus[0]["gpu"]["name"], &gpus[0]["gpu"]["uuid"]),
        (1, &"0.1".into(), &second.into())
    );
    let values = ["memory_used_mib", "busy_pct", "power_w", "memory_busy_pct"]
        .map(|name| mean(&gpus[0], name));
    assert_eq!(values, [Some(10240.0), Some(97.0), Some(690.5), None]);
}

#[test]
fn the_default_rows_show_real_activity_and_energy_counts_from_the_start() {
    let node = Node::with_gpus(&[""]);
    let ran = Ran::of(&mut node.watch("", "-d 0.2 -c 3 --run-dir run", ""));
    let last: Vec<_> = ran.stdout.lines().last().unwrap().split_whitespace().skip(1).collect();
    assert_eq!(
        last,
        ["0", "690", "71", "100", "88", "61", "30", "35", "20480", "1410", "59475", "3550", "1"]
    );
    let gpu = node.record().gpus.remove(0);
    assert!((1.0..1e5).contains(&gpu.energy_j.unwrap()), "{gpu:?}");
    assert_eq!(
        gpu.throttled_s[&rankwise_model::telemetry::Quantity::PowerCap],
        gpu.time_series.seconds
    );
}

#[test]
fn with_neither_a_command_nor_a_gpu_there_is_nothing_to_do() {
    let ran = Ran::of(&mut Node::with_gpus(&[]).watch("", "--format dmon", ""));
    assert!(ran.code == Some(1) && ran.stderr.contains("no GPU"), "{ran:?}");
}
