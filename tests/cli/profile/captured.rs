//! The rules about GPUs, on the stacks and counters that `check_gpu.py` has captured on an H100.

use std::fs;

use itertools::Itertools;
use rankwise_analysis::{Diagnosis, TaskData};
use rankwise_model::finding::Finding;

use super::{CORPUS, planted_lines};

fn findings(run: &str) -> Vec<Finding> {
    let text = fs::read_to_string(format!("{CORPUS}/captured/{run}.jsonl")).unwrap();
    let entries = text.lines().map(|line| serde_json::from_str(line).unwrap());
    Diagnosis::of(&TaskData::of_entries(entries)).findings
}

#[test]
fn healthy_programs_raise_nothing() {
    let runs = [
        "train-healthy",
        "train-healthy_graph",
        "train-healthy_f64",
        "train_jax-healthy",
        "train_jax-healthy_read_back",
        "train_jax-healthy_blocking",
        "solver-healthy",
    ];
    for run in runs {
        assert_eq!(findings(run), [], "{run}");
    }
}

#[test]
fn each_planted_cause_is_the_only_finding_and_has_its_line() {
    let cases = [
        ("train.py", "loader_computes", "input-bound"),
        ("train.py", "loader_waits", "input-bound"),
        ("train.py", "tiny_kernels", "launch-bound"),
        ("train.py", "item", "sync-bound"),
        ("train.py", "pageable_copy", "copy-bound"),
        ("train.py", "f32", "no-tensor-cores"),
        ("train.py", "checkpoints", "io-bound"),
        ("train.py", "allocation", "allocation-bound"),
        ("train.py", "one_block", "small-kernels"),
        ("train.py", "lock", "starved-gpu"),
        ("train_jax.py", "tiny_kernels", "launch-bound"),
        ("train_jax.py", "read_back", "sync-bound"),
        ("train_jax.py", "pageable_copy", "copy-bound"),
        ("solver.cu", "tiny_kernels", "launch-bound"),
        ("solver.cu", "read_back", "sync-bound"),
        ("solver.cu", "pageable_copy", "copy-bound"),
        ("solver.cu", "checkpoints", "io-bound"),
        ("solver.cu", "allocation", "allocation-bound"),
        ("solver.cu", "one_block", "small-kernels"),
        ("solver.cu", "lock", "starved-gpu"),
    ];
    let mut messages = Vec::new();
    for (source, case, code) in cases {
        let run = format!("{}-{case}", source.split('.').next().unwrap());
        let [finding] = &findings(&run)[..] else { panic!("{run}: {:#?}", findings(&run)) };
        assert_eq!((finding.code.to_string().as_str(), finding.subject.ranks()), (code, &[0][..]));
        let location = finding.location.as_deref().unwrap();
        assert!(planted_lines(source, case).iter().contains(&location.to_owned()), "{finding}");
        messages.push(finding.to_string());
    }
    insta::assert_snapshot!(messages.join("\n\n"));
}
