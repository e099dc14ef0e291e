//! The storage stage of `check`.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use super::nvidia::outcome;
use crate::Ran;
use crate::watch::Node;

/// Returns a node with the directory `data`, which its table of mounts gives this type.
fn node_with(file_system_type: &str) -> Node {
    let node = Node::with_gpus(&[]);
    let data = node.path().canonicalize().unwrap().join("data");
    fs::create_dir(&data).unwrap();
    let mount = format!("2 1 0:50 / {} rw - {file_system_type} source rw\n", data.display());
    fs::write(node.path().join("proc/self/mountinfo"), mount).unwrap();
    node
}

/// Returns the exit code and the parts of the stage, which must have left nothing behind.
fn check(node: &Node, flags: &str) -> (Option<i32>, Vec<Value>) {
    let ran = Ran::of(&mut node.rankwise("", &format!("check --json --stage storage {flags}")));
    assert_eq!(fs::read_dir(node.path().join("data")).unwrap().count(), 0);
    let parts = ran.json()["nodes"][0]["parts"].take();
    let storage = parts.as_array().unwrap().iter().filter(|part| part["kind"] == "storage");
    (ran.code, storage.cloned().collect())
}

#[test]
fn each_directory_is_a_part_and_one_that_cannot_be_used_is_not_tested() {
    let (_, parts) = check(&node_with("lustre"), "--storage data --storage missing");
    assert_eq!(parts.iter().map(|part| &part["verdict"]).collect_vec(), ["pass", "not-tested"]);
    assert_eq!(parts[0]["ratings"].as_object().unwrap().len(), 5);
    assert_eq!([&parts[0]["name"], &parts[0]["model"]], ["data", "lustre"]);
    assert_eq!(parts[0]["is_shared"], true);
    let reason = parts[1]["untested"].as_str().unwrap();
    assert!(reason.starts_with("cannot create a folder in it: No such file"), "{reason}");
}

#[test]
fn wrong_data_and_a_hang_fail_the_node() {
    let node = node_with("xfs");
    for (flags, code) in [("flipped-bit", "wrong-result"), ("hang --timeout 3", "storage-failed")] {
        let (exit, parts) = check(&node, &format!("--storage data --inject {flags}"));
        let outcome = outcome(&parts[0]);
        assert!(
            exit == Some(1) && outcome.starts_with("fail") && outcome.contains(code),
            "{outcome}"
        );
    }
}
