//! Measures what `rankwise top` costs in its steady state, in a terminal of 200 by 50.
//!
//! `cargo bench --bench top`. One job has 1,024 simulated nodes with 8 ranks and GPUs each, and the
//! files of two days. The other is a sweep of 10,000 tasks, of which 1,000 run. Each is a real
//! `rankwise run` of a command that waits, whose record is filled up here.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::{Process, field, read_text};
use rankwise_model::live::{GpuReading, NodeReading, RankReading};
use rankwise_model::profile::Category;
use rankwise_record::LiveFiles;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

const RANKWISE: &str = env!("CARGO_BIN_EXE_rankwise");
const NODES: u32 = 1024;
const RANKS_PER_NODE: u32 = 8;
/// The sizes of the files after two days. They are sparse here, but a reader would count them in full.
const RANK_FILES: [(&str, u64); 3] =
    [("jsonl", 4 << 10), ("samples.jsonl", 4 << 20), ("profile", 40 << 10)];
const LOG_BYTES: u64 = 2 << 30;
const TASKS: u32 = 10_000;
const RUNNING_TASKS: u32 = 1000;
const WARM_UP: Duration = Duration::from_secs(10);
/// This includes several full readings of the tasks, with which the scheduler would be asked.
const MEASURED: Duration = Duration::from_secs(60);

fn main() {
    many_nodes();
    many_tasks();
}

fn many_nodes() {
    let job = WaitingJob::start("", "0.1");
    let attempt = job.folder.path().join("run/tasks/0.1");
    fs::create_dir_all(attempt.join("entries")).unwrap();
    for rank in 0..NODES * RANKS_PER_NODE {
        for (extension, bytes) in RANK_FILES {
            let name = format!("entries/n{:04}-{rank}.{extension}", rank / RANKS_PER_NODE);
            File::create(attempt.join(name)).unwrap().set_len(bytes).unwrap();
        }
    }
    let (is_over, written) = (AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        scope.spawn(|| simulate_nodes(&attempt, &is_over, &written));
        let cost = measure(job.folder.path(), || written.load(Ordering::Relaxed));
        is_over.store(true, Ordering::Relaxed);
        println!("{NODES} nodes: {cost}");
    });
    // The job would read them when it ends.
    fs::remove_dir_all(attempt.join("entries")).unwrap();
}

fn many_tasks() {
    let seeds = Vec::from_iter(0..TASKS);
    let keys = format!("at-once = 1\nsweep.seed = {seeds:?}\nmetrics.loss.pattern = 'loss=(\\S+)'");
    let job = WaitingJob::start(&keys, "1.1");
    let tasks = job.folder.path().join("run/tasks");
    for task in 2..TASKS {
        let original = tasks.join(if task <= RUNNING_TASKS { "1.1" } else { "0.1" });
        let copy = tasks.join(format!("{task}.1"));
        fs::create_dir(&copy).unwrap();
        for file in original.read_dir().unwrap().flatten().filter(|it| it.path().is_file()) {
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
    }
    println!("{TASKS} tasks, {RUNNING_TASKS} running: {}", measure(job.folder.path(), || 0));
}

/// A job whose tasks end at once, but for one that waits until this is dropped.
struct WaitingJob {
    folder: tempfile::TempDir,
    run: Child,
}

impl WaitingJob {
    fn start(keys: &str, waiting_attempt: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let script = format!(
            "echo loss=0.5; case $1 in */{waiting_attempt}/*) sleep 4; touch ready; sleep 3600; esac"
        );
        fs::write(folder.path().join("task.sh"), script).unwrap();
        let job = format!("command = 'sh task.sh {{output}}'\nwatch = false\n{keys}");
        fs::write(folder.path().join("job.toml"), job).unwrap();
        let mut command = Command::new(RANKWISE);
        command.args(["run", "job.toml", "--run-dir", "run"]).current_dir(folder.path());
        let mut run = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !folder.path().join("ready").exists() {
            assert!(run.try_wait().unwrap().is_none(), "the job has ended");
            thread::sleep(Duration::from_millis(100));
        }
        Self { folder, run }
    }
}

impl Drop for WaitingJob {
    fn drop(&mut self) {
        terminate(&mut self.run);
    }
}

fn terminate(child: &mut Child) {
    let pid = rustix::process::Pid::from_child(child);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    child.wait().unwrap();
}

/// Answers each request for all nodes, lets the log grow, and counts the bytes of both.
fn simulate_nodes(attempt: &Path, is_over: &AtomicBool, written: &AtomicU64) {
    let files = LiveFiles::of(attempt);
    let requests = files.watch_requests().unwrap();
    let mut log = File::options().append(true).open(attempt.join("log")).unwrap();
    log.set_len(LOG_BYTES).unwrap();
    let mut answered = None;
    for step in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let line = format!("step {step} loss=0.5\n");
        log.write_all(line.as_bytes()).unwrap();
        written.fetch_add(line.len() as u64, Ordering::Relaxed);
        let request = requests.latest().ok();
        if std::mem::replace(&mut answered, request) != request {
            for node in 0..NODES {
                let host = format!("n{node:04}");
                files.write(&host, &reading(node, step)).unwrap();
                let size = attempt.join(format!("live/{host}.json")).metadata().unwrap().len();
                written.fetch_add(size, Ordering::Relaxed);
            }
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn reading(node: u32, step: u32) -> NodeReading {
    use Category::*;
    let mut reading = NodeReading { at: Timestamp::now(), ..NodeReading::default() };
    for local in 0..RANKS_PER_NODE {
        let rank = node * RANKS_PER_NODE + local;
        let noise = f64::from((rank * 7 + step) % 23);
        let identity = format!("GPU-{rank:08x}-6a1c-4f0e-9d37-52c8e0b7a914");
        let time = [(Compute, 1.125), (Collective, 2.475), (GpuWait, 5.25), (GpuLaunch, 0.925)];
        reading.ranks.push(RankReading {
            rank,
            cpu_cores: Some(1.02),
            resident_mib: Some(5120.0 + noise),
            gpus: vec![identity.clone()],
            time: time.into_iter().chain([(Input, noise / 40.0)]).collect(),
            place: Some("train.py:212 (cudaStreamSynchronize)".to_owned()),
            ..RankReading::default()
        });
        reading.gpus.push(GpuReading {
            number: local.to_string(),
            identity,
            model: Some("NVIDIA H100 80GB HBM3".to_owned()),
            busy_pct: Some(77.0 + noise),
            sm_active_pct: Some(70.0 + noise),
            tensor_active_pct: Some(40.0 + noise),
            memory_used_mib: Some(71_234.0),
            memory_mib: Some(81_079.0),
            power_w: Some(650.0 + noise),
            power_limit_w: Some(700.0),
            temperature_c: Some(58.0 + noise),
            clock_mhz: Some(1980.0),
            throttled_by: Vec::new(),
        });
    }
    reading
}

/// Runs `top` on a pseudo-terminal, and describes its cost. `written` counts the job's new bytes.
fn measure(folder: &Path, written: impl Fn() -> u64) -> String {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = openpt(flags).unwrap();
    unlockpt(&screen).unwrap();
    tcsetwinsize(&screen, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let terminal = ioctl_tiocgptpeer(&screen, flags).unwrap();
    // In a session of its own, `top` cannot mistake the benchmark's terminal for its own.
    let mut command = Command::new("setsid");
    command.args([RANKWISE, "top", "run"]).current_dir(folder).env("TERM", "xterm");
    let mut top = command.stdin(terminal.try_clone().unwrap()).stdout(terminal).spawn().unwrap();
    thread::spawn(move || io::copy(&mut File::from(screen), &mut io::sink()));

    let totals = || {
        let io = read_text(format!("/proc/{}/io", top.id())).unwrap();
        let read: u64 = field(&io, "rchar:").unwrap().parse().unwrap();
        (Instant::now(), Process::with_id(top.id()).unwrap(), read, written())
    };
    thread::sleep(WARM_UP);
    let (start, before, read_at_start, written_at_start) = totals();
    thread::sleep(MEASURED);
    let (end, after, read, written) = totals();
    assert!(!after.has_ended, "top has ended");
    terminate(&mut top);

    let seconds = (end - start).as_secs_f64();
    let rate = |bytes: u64| bytes as f64 / 1e6 / seconds;
    format!(
        "{:.1}% of a core, {:.0} MB of memory; reads {:.2} MB/s while the job writes {:.2} MB/s; \
         has read {:.1} MB in its first {WARM_UP:?}",
        100.0 * (after.cpu_time - before.cpu_time).as_secs_f64() / seconds,
        after.resident_bytes as f64 / 1e6,
        rate(read - read_at_start),
        rate(written - written_at_start),
        read_at_start as f64 / 1e6,
    )
}
