//! `check --prometheus` and `watch --prometheus`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::check::LENIENT;
use crate::watch::Node;
use crate::{Ran, eventually};

/// Returns the variables of one rank of a step of Slurm.
fn rank_of_two(rank: u32, nodes: u32) -> String {
    let node = rank % nodes;
    let tasks = if nodes == 1 { "2" } else { "1(x2)" };
    format!(
        "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID={rank} SLURM_LOCALID={} SLURM_NODEID={node} \
         SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE={tasks} SLURM_STEP_NODELIST=a[1-{nodes}] \
         SLURMD_NODENAME=a{}",
        rank / nodes,
        node + 1
    )
}

fn check_cpu(node: &Node, variables: &str, flags: &str) -> Command {
    fs::write(node.path().join("lenient.toml"), LENIENT).unwrap();
    let small = "-d cpu --stage burn --time 1s --expect lenient.toml";
    node.rankwise(variables, &format!("check {small} {flags}"))
}

/// Starts a watch of one GPU, which lasts until its standard input is closed.
fn watch_gpu(node: &Node, gpu: u32, file: &str) -> Child {
    let arguments = format!("watch -d 0.2 --no-profile --id {gpu} --prometheus {file} -- cat");
    node.rankwise("", &arguments).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn text_once(file: &Path, is_wanted: impl Fn(&str) -> bool) -> String {
    eventually(|| fs::read_to_string(file).ok().filter(|text| is_wanted(text)))
}

#[test]
fn each_node_of_a_launch_writes_its_own_verdict() {
    let node = Node::with_gpus(&[]);
    let start = |rank| {
        let flags = format!("--run-dir run --inject wrong-bit@a2 --prometheus a{}.prom", rank + 1);
        let mut command = check_cpu(&node, &rank_of_two(rank, 2), &flags);
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let [mut root, mut member] = [0, 1].map(start);
    assert_eq!(root.wait().unwrap().code(), Some(1));
    // A launcher would end the other rank now.
    let [first, second] =
        ["a1.prom", "a2.prom"].map(|name| fs::read_to_string(node.path().join(name)).unwrap());
    member.wait().unwrap();
    assert!(
        first.contains("rankwise_check_verdict{host=\"a1\",mode=\"full\",verdict=\"pass\"} 1\n"),
        "{first}"
    );
    assert!(
        second.contains("rankwise_check_verdict{host=\"a2\",mode=\"full\",verdict=\"fail\"} 1\n"),
        "{second}"
    );
    assert!(second.contains(r#"part="cpu",code="wrong-result",severity="error"} 1"#), "{second}");
    assert!(!first.contains("host=\"a2\"") && !second.contains("host=\"a1\""));
    let mode = node.path().join("a2.prom").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o644);
}

#[test]
fn rates_have_base_units() {
    let text = super::history::metrics_of_every_part();
    let value = |metric: &str| {
        let line = text.lines().find(|line| line.contains(&format!("metric=\"{metric}\"")));
        line.unwrap().rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()
    };
    assert_eq!(["bandwidth", "burn", "random-read"].map(value), [3.05e12, 6.5e14, 4.1e5]);
    assert!((value("latency") - 1.9e-6).abs() < 1e-15);
}

#[test]
fn a_file_that_cannot_be_written_only_warns_and_one_that_cannot_be_meant_is_refused() {
    let node = Node::with_gpus(&[]);
    let ran = Ran::of(&mut node.rankwise("", "check --passive --prometheus missing/x.prom"));
    assert!(ran.stderr.contains("warning: cannot write missing/x.prom"), "{ran:?}");
    assert_eq!(ran.code, Ran::of(&mut node.rankwise("", "check --passive")).code);

    let mut watch = node.rankwise("", "watch --prometheus missing/x.prom -- sh -c");
    watch.arg("until grep -q 'cannot write' log; do sleep 0.1; done; exit 7");
    let log = File::create(node.path().join("log")).unwrap();
    assert_eq!(watch.stderr(log).status().unwrap().code(), Some(7));

    for (variables, arguments, expected) in [
        ("", "watch --prometheus ./app", "must end in .prom"),
        (&*rank_of_two(0, 1), "check --quick --prometheus x.prom", "needs one rank on each node"),
    ] {
        let ran = Ran::of(&mut node.rankwise(variables, arguments));
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{ran:?}");
    }
}

#[test]
fn the_watches_of_a_node_share_one_file_which_the_last_removes() {
    let node = Node::with_gpus(&["", ""]);
    let folder = node.path().join("metrics");
    fs::create_dir(&folder).unwrap();
    let file = folder.join("job.prom");
    let gpus = |text: &str| text.matches("\nrankwise_watch_gpu_power_watts{").count();
    let mut first = watch_gpu(&node, 0, "metrics/job.prom");
    text_once(&file, |text| gpus(text) == 1);
    let mut second = watch_gpu(&node, 1, "metrics/job.prom");
    text_once(&file, |text| gpus(text) == 2);
    assert!(first.wait().unwrap().success());
    text_once(&file, |text| gpus(text) == 1 && text.contains(r#"watch="job",gpu="1""#));
    assert!(second.wait().unwrap().success());
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let node = Node::with_gpus(&[""]);
    let mut watch = watch_gpu(&node, 0, "watch.prom");
    let readings =
        text_once(&node.path().join("watch.prom"), |text| text.contains("gpu_power_watts"));
    watch.wait().unwrap();
    fs::write(node.path().join("readings.prom"), readings).unwrap();
    Ran::of(&mut node.rankwise("", "check --passive --prometheus passive.prom"));
    Ran::of(&mut check_cpu(&node, "", "--prometheus full.prom"));
    let every_part = super::history::metrics_of_every_part();
    fs::write(node.path().join("parts.prom"), every_part).unwrap();
    for name in ["readings.prom", "passive.prom", "full.prom", "parts.prom"] {
        let file = File::open(node.path().join(name)).unwrap();
        let ran = Ran::of(Command::new("promtool").args(["check", "metrics"]).stdin(file));
        assert_eq!((ran.code, &*ran.stderr), (Some(0), ""), "{name}");
    }
}
