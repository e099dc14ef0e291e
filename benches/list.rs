//! Times `rankwise list` over 1,000 runs, each a sweep of 48 tasks.
//!
//! `cargo bench --bench list`. One sweep really runs, and the others are copies of it.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const RUNS: usize = 1000;
const JOB: &str = r#"
name = "lr-sweep"
command = ["sh", "-c", "echo loss={lr}{seed}"]
sweep = { lr = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], layers = [2, 4], seed = [1, 2, 3, 4] }
metrics.loss = { pattern = 'loss=(\S+)', better = "lower" }
"#;

fn main() {
    let project = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let project = project.path();
    fs::write(project.join("job.toml"), JOB).unwrap();
    rankwise(project, &["run", "job.toml", "--run-dir", "sweep"]);
    fs::create_dir(project.join("rankwise-runs")).unwrap();
    let runs = Vec::from_iter((0..RUNS).map(|run| project.join(format!("rankwise-runs/{run}"))));
    for run in &runs {
        let copied = Command::new("cp").arg("-al").arg(project.join("sweep")).arg(run).status();
        assert!(copied.unwrap().success());
    }

    let time = |title: &str, arguments: &[&str]| {
        let start = Instant::now();
        let output = rankwise(project, arguments);
        println!("{:.3} s  {title}", start.elapsed().as_secs_f64());
        output
    };
    let first = time("the first list --all", &["list", "--all"]);
    assert_eq!(first.matches("48 succeeded").count(), RUNS);
    for _ in 0..3 {
        time("list", &["list"]);
    }
    time("list --json", &["list", "--json"]);
    time("status by name", &["status", "lr-sweep"]);
    for run in &runs {
        fs::remove_file(run.join("batches/summary.json")).unwrap();
    }
    time("list of runs without summaries, as release 0.1.0 has left them", &["list"]);
    time("the next list", &["list"]);
}

fn rankwise(project: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rankwise"));
    let output =
        command.args(arguments).current_dir(project).stderr(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "rankwise {arguments:?}");
    String::from_utf8(output.stdout).unwrap()
}
