//! What `check` reads of the host: on made-up machines, and on a real mount that never answers.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::thread;

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};

use crate::watch::Node;
use crate::watch::ports::COUNTERS;
use crate::{RANKWISE, Ran};

fn passive(node: &Node, flags: &str) -> Ran {
    Ran::of(&mut node.rankwise("", &format!("check --passive {flags}")))
}

fn part(ran: &Ran, name: &str) -> Value {
    let parts = ran.json()["nodes"][0]["parts"].take();
    let found = parts.as_array().unwrap().iter().find(|part| part["name"] == name);
    found.unwrap_or_else(|| panic!("{ran:?}")).clone()
}

/// Turns a counter into a pipe, whose reading blocks as it does if an adapter's firmware hangs.
fn block_counter(node: &Node, name: &str) -> std::path::PathBuf {
    let counter = node.path().join(COUNTERS).join(name);
    fs::remove_file(&counter).unwrap();
    mkfifoat(CWD, &counter, Mode::RWXU).unwrap();
    counter
}

#[test]
fn a_port_passes_with_old_errors_and_fails_with_new_ones() {
    let node = Node::with_gpus(&[""]);
    node.add_port();
    let port = part(&passive(&node, "--json"), "mlx5_0:1");
    assert_eq!((&port["verdict"], &port["firmware"]), (&json!("pass"), &json!("28.39.1002")));
    assert_eq!(port["error_counts"]["symbol_error"], json!({"total": 9000, "new": 0}));

    let counter = block_counter(&node, "link_downed");
    node.put("later", "2");
    let later = node.path().join("later");
    thread::spawn(move || {
        let mut first_reading = File::options().write(true).open(&counter).unwrap();
        fs::rename(later, counter).unwrap();
        first_reading.write_all(b"1\n").unwrap();
    });
    let ran = passive(&node, "");
    assert!(ran.code == Some(1) && ran.stdout.contains("mlx5_0:1 link-errors"), "{ran:?}");
}

#[test]
fn an_adapter_that_hangs_is_not_tested_and_holds_nothing_up() {
    let node = Node::with_gpus(&[""]);
    node.add_port();
    block_counter(&node, "link_downed");
    let ran = passive(&node, "--json");
    assert_eq!(part(&ran, "mlx5_0:1")["verdict"], "not-tested");
    assert_eq!(part(&ran, "system")["verdict"], "pass");
}

#[test]
fn a_recent_xid_of_an_own_gpu_fails_the_node_until_it_is_old() {
    let node = Node::with_gpus(&[""]);
    let xid = |bus| format!("4,1,1000000,-;NVRM: Xid (PCI:0000:{bus}:00): 48, pid=7, name=a, DBE");
    node.put("proc/uptime", "61.0 0.0");
    node.put("dev/kmsg", &xid("77"));
    assert_eq!(passive(&node, "").code, Some(0));
    node.put("dev/kmsg", &xid("01"));
    let ran = passive(&node, "");
    let reason = "system xid-error: 60 s ago, the kernel logged for GPU 0000:01:00.0 Xid 48";
    assert!(ran.code == Some(1) && ran.stdout.contains(reason), "{ran:?}");
    node.put("proc/uptime", "3601.0 0.0");
    assert_eq!(passive(&node, "").code, Some(0));
}

#[test]
fn an_expected_mount_that_is_missing_fails_the_node() {
    let node = Node::with_gpus(&[""]);
    node.put("proc/self/mountinfo", "1 0 0:9 / /dev ro - nfs4 filer:/ ro");
    node.put("expect.toml", r#"mounts = ["/dev", "/lustre"]"#);
    let ran = passive(&node, "--expect expect.toml --json");
    assert_eq!(ran.code, Some(1));
    let findings = part(&ran, "system")["findings"].take();
    assert_eq!(findings.as_array().unwrap().len(), 1);
    assert_eq!(findings[0]["message"], "/lustre is not mounted");
}

/// Nothing reads the FUSE device, so every call on the mount blocks until the shell has exited.
/// `$(...)` ends only once no process holds its pipe.
const HUNG_MOUNT: &str = r#"
exec 3<> /dev/fuse
mkdir dead
mount -ic -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead "$PWD/dead"
echo "mounts = ['$PWD/dead']" > expect.toml
check() { line=$("$0" check --passive --expect expect.toml 4>&1); echo "$? $line"; }
check
sleep 11
check
"#;

#[test]
#[ignore = "needs root and FUSE"]
fn a_hung_mount_holds_up_no_check_and_fails_the_next_one() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", HUNG_MOUNT, RANKWISE]).current_dir(&folder);
    let ran = Ran::of(&mut command);
    let [first, second] = ran.stdout.lines().collect::<Vec<_>>()[..] else { panic!("{ran:?}") };
    assert!(!first.contains("unreachable-file-system"), "{ran:?}");
    assert!(second.starts_with("1 ") && second.contains("/dead has not answered for"), "{ran:?}");
}
