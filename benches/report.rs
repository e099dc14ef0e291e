//! Times `rankwise report --html` on two simulated records: a sweep of 10,000 tasks with a curve each,
//! and 1,024 nodes with 8 GPUs over an hour.
//!
//! `cargo bench --bench report`, with `-- sweep` for only the first. The records take 4 GB under
//! `target/`, and are kept for the next time.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

#[path = "../tests/cli/report/fleet.rs"]
mod fleet;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use serde_json::json;

const RANKWISE: &str = env!("CARGO_BIN_EXE_rankwise");
const SWEEP_TASKS: u32 = 10_000;

fn main() {
    // The peak of memory is that of all children so far, so the smaller report goes first.
    measure(&record("sweep", write_sweep), "Best: lr=");
    if !env::args().any(|argument| argument == "sweep") {
        let fleet = record("fleet", |folder| fleet::write(folder, 1024, 3600, true));
        measure(&fleet, &format!("Highest {} W (n0512 GPU 7)", fleet::SPIKE_W));
    }
}

/// Returns the record with this name, which `write` makes unless an earlier run has left it.
fn record(name: &str, write: impl FnOnce(&Path)) -> PathBuf {
    let record = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !record.exists() {
        let draft = record.with_extension("draft");
        let _ = fs::remove_dir_all(&draft);
        write(&draft);
        fs::rename(&draft, &record).unwrap();
    }
    record
}

/// Runs the first task of a random sweep, and gives each other task a copy of its record, with a curve of its own.
fn write_sweep(run: &Path) {
    let job_file = run.with_extension("toml");
    let job = format!(
        r#"
        command = "sh -c 'echo loss=1; test {{index}} = 0 || {RANKWISE} cancel {run}' {{lr}} {{dropout}} {{optimizer}}"
        at-once = 1
        samples = {SWEEP_TASKS}
        metrics.loss = {{ pattern = 'loss=(\S+)', better = "lower" }}

        [sweep]
        lr = "loguniform(1e-5, 1e-1)"
        dropout = "uniform(0, 0.5)"
        optimizer = "choice(sgd, adam, lion)"
        "#,
        run = run.display()
    );
    fs::write(&job_file, job).unwrap();
    Command::new(RANKWISE).arg("run").arg(&job_file).arg("--run-dir").arg(run).output().unwrap();
    let [events, entries] = ["events", "entries"]
        .map(|name| fs::read_to_string(run.join(format!("tasks/0.1/{name}.jsonl"))).unwrap());
    for task in 1..SWEEP_TASKS {
        let attempt = run.join(format!("tasks/{task}.1"));
        fs::create_dir_all(&attempt).unwrap();
        let loss = 0.1 + f64::from(task * 7919 % SWEEP_TASKS) / f64::from(SWEEP_TASKS);
        let points: Vec<_> =
            (1..=256).map(|step| (step, (loss + 1.0 / f64::from(step)) as f32)).collect();
        let curves = json!([["loss", {"points": points}]]);
        let events = events.replace(r#"["loss",1.0]"#, &json!(["loss", loss]).to_string());
        fs::write(attempt.join("events.jsonl"), events).unwrap();
        fs::write(attempt.join("entries.jsonl"), &entries).unwrap();
        fs::write(attempt.join("metrics.jsonl"), format!("[]\n{curves}\n")).unwrap();
    }
}

/// Times three reports of `record`, whose page must have the text `expected`.
fn measure(record: &Path, expected: &str) {
    let page = record.with_extension("html");
    for _ in 0..3 {
        let start = Instant::now();
        let mut report = Command::new(RANKWISE);
        report.arg("report").arg(record).arg("--html").arg(&page);
        assert!(report.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
        let seconds = start.elapsed().as_secs_f64();
        let page = fs::read_to_string(&page).unwrap();
        assert!(page.contains(expected), "the page lacks {expected}");
        println!(
            "{}: {seconds:.2} s, {:.0} MB of memory, a page of {:.2} MB",
            record.file_name().unwrap().display(),
            childrens_peak_bytes() / 1e6,
            page.len() as f64 / 1e6
        );
    }
}

fn childrens_peak_bytes() -> f64 {
    // SAFETY: `rusage` is plain numbers, and the call only fills it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    usage.ru_maxrss as f64 * 1024.0
}
