//! From the driver's answers to findings.

use rankwise_linux::ProcessOwner;
use serde_json::json;

use super::{Node, mean, until_samples};

/// The codes for a GPU with these changes, while `script` runs beside 16 samples.
fn found(changes: &str, script: &str) -> Vec<String> {
    let ran = Node::with_gpus(&[changes]).summary(
        "",
        &format!("{}; {script}\n{}; touch stop; wait", until_samples(1), until_samples(16)),
    );
    ran.column("findings", "code").iter().map(|code| code.as_str().unwrap().to_owned()).collect()
}

pub const AT_REST: &str =
    "busy 0 0, gpm1 0, gpm2 0, gpm10 0, generation 1, reasons 1, power_mw 70000";

#[test]
fn a_gpu_that_nothing_opens_is_idle_and_its_slow_link_is_no_fault() {
    assert_eq!(found(AT_REST, ""), ["idle-gpu"]);
}

#[test]
#[ignore = "needs a core that nothing else uses"]
fn a_gpu_whose_process_is_busy_on_the_cpu_is_starved() {
    assert_eq!(
        found(AT_REST, "(while [ ! -e stop ]; do :; done) & echo pids $! >>gpu0"),
        ["starved-gpu"]
    );
}

#[test]
fn a_spinning_kernel_on_a_narrow_link_is_both() {
    assert_eq!(
        found("busy 100 0, gpm5 0, gpm10 0, power_mw 130000, width 8", ""),
        ["stalled-gpu", "slow-link"]
    );
}

#[test]
fn what_goes_wrong_on_the_way_is_found() {
    let mut codes =
        found("", r"printf 'reasons 72\necc1 1\nxid 79\nmemory_mib 81000 81920\n' >>gpu0");
    codes.sort();
    assert_eq!(codes, ["ecc-errors", "memory-nearly-full", "thermal-slowdown", "xid-error"]);
}

#[test]
fn the_error_counters_that_grew_are_reported_and_only_a_failing_link_is_a_finding() {
    let script = format!(
        r"{}; printf 'field94 5\nfield163.2 45\nfield162.17 1\n' >>gpu1; echo field94 4 >>gpu0; sleep 1",
        until_samples(8)
    );
    let node = Node::with_gpus(&["", ""]);
    let ran = node.summary("", &script);
    let grown = |gpu: usize| ran.json()["gpus"][gpu]["error_counts"].take();
    assert_eq!(grown(0), json!({"pcie_replays": {"total": 4, "new": 2}}));
    assert_eq!(grown(1)["nvlink_crc_errors"], json!({"total": 130, "new": 40}));
    assert_eq!(ran.column("findings", "code"), ["link-errors"]);
    let report = crate::Ran::of(&mut node.rankwise("", "report run")).stdout;
    let counters = "nvlink_crc_errors +40, nvlink_recovery_errors +1, pcie_replays +3";
    assert!(report.contains(counters), "{report}");
}

#[test]
fn rankwises_own_benchmarks_may_fill_the_memory() {
    let worker = r"echo 'touch begun; until [ -e stop ]; do sleep 0.05; done' >bench-worker
        sh bench-worker &
        until [ -e begun ]; do sleep 0.01; done
        echo pids $! >>gpu0; printf 'ecc1 1\nmemory_mib 81000 81920\n' >>gpu0";
    assert_eq!(found("", worker), ["ecc-errors"]);
}

#[test]
fn a_command_that_no_sample_has_met_has_no_peak_memory() {
    let node = Node::with_gpus(&[""]);
    let ran = crate::Ran::of(&mut node.watch("", "--json -d 60 --run-dir run", "true"));
    let values = &ran.json()["gpus"][0]["values"];
    assert!(values["memory_used_mib"].is_null() && !values["power_w"].is_null(), "{values}");
}

#[test]
fn impossible_values_are_in_no_mean_and_raise_no_finding() {
    let script = format!(
        r"{}; printf 'busy 250000 5\ntemperature0 4294967295\n' >>gpu0; {}",
        until_samples(2),
        until_samples(6)
    );
    let ran = Node::with_gpus(&["busy 40 5, gpm1 40"]).summary("", &script);
    let gpu = &ran.json()["gpus"][0];
    assert_eq!((mean(gpu, "busy_pct"), mean(gpu, "temperature_c")), (Some(40.0), Some(71.0)));
    assert!(!ran.column("findings", "code").contains(&"hot-gpu".into()));
}

#[test]
fn utilization_counts_the_bursts_between_two_samples_but_none_before_the_command() {
    let script = format!(
        "{}; echo periods1 100 100 80 20 0 0 0 >>gpu0; {}",
        until_samples(2),
        until_samples(6)
    );
    let ran = Node::with_gpus(&["busy 0 0, periods1 100 100"]).summary("", &script);
    let least_mean_highest = &ran.json()["gpus"][0]["values"]["busy_pct"];
    assert_eq!(least_mean_highest[2], 20.0);
}

#[test]
fn a_gpu_that_has_fallen_off_the_bus_is_found() {
    let lost = format!(
        "{}; echo xid 79 >new; mv new gpu0; until grep -q not-sampled run/entries/*; do sleep 0.1; done",
        until_samples(2)
    );
    let mut codes = Node::with_gpus(&[""]).summary("", &lost).column("findings", "code");
    codes.sort_by_key(ToString::to_string);
    assert_eq!(codes, ["not-sampled", "xid-error"]);
}

#[test]
#[ignore = "needs root"]
fn another_users_process_is_found() {
    assert_eq!(ProcessOwner::of(1), ProcessOwner::ThisUser);
    let stranger =
        "setpriv --reuid=nobody sleep 60 & echo pids $! >>gpu0; trap 'kill $!' EXIT; wait() { :; }";
    assert_eq!(found("", stranger), ["foreign-process"]);
}
