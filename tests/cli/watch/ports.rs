//! The error counters of fabric ports, on a made-up sysfs.

use std::fs;

use super::{Node, until_samples};

pub const COUNTERS: &str = "sys/class/infiniband/mlx5_0/ports/1/counters";

impl Node {
    pub fn put(&self, file: &str, text: &str) {
        let file = self.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{text}\n")).unwrap();
    }

    /// Adds a port that is up, and has old errors on its counters.
    pub fn add_port(&self) {
        self.put("sys/class/infiniband/mlx5_0/fw_ver", "28.39.1002");
        self.put("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE");
        self.put(&format!("{COUNTERS}/link_downed"), "1");
        self.put(&format!("{COUNTERS}/symbol_error"), "9000");
    }
}

#[test]
fn the_counters_that_grew_during_the_command_are_reported() {
    let node = Node::with_gpus(&[""]);
    node.add_port();
    let ran = node.summary("", &format!("{}; echo 3 > {COUNTERS}/link_downed", until_samples(1)));
    assert_eq!(ran.code, Some(0));
    let findings = node.record().findings.into_iter().map(|finding| finding.to_string());
    let lines: Vec<_> = findings.filter(|line| line.starts_with("warning[link-errors]")).collect();
    let [line] = &lines[..] else { panic!("{lines:?}") };
    assert!(line.contains(" mlx5_0:1: ") && line.contains(": link_downed by 2. "), "{line}");
}
