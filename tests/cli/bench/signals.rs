//! Runs that are interrupted, and devices that crash or hang.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rankwise_model::run::Run;
use rankwise_testkit::build_stand_in;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use super::bench;
use crate::{Ran, eventually};

/// A run that has measured `transpose`, is busy with a `stencil2d` of many minutes, and has `gemm`
/// still to do.
struct Busy {
    folder: TempDir,
    parent: Child,
    worker: Pid,
}

impl Busy {
    fn start(flags: &str) -> Self {
        Self::start_with(flags, |command| command)
    }

    fn start_with(flags: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let work = "transpose stencil2d gemm --precision f64 --quick --custom-size 1500 --num-iters 100000 -n 20";
        let mut command = bench(folder.path(), &format!("{work} --json --run-dir . {flags}"));
        adjust(&mut command);
        let parent =
            command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| {
            rankwise_record::read(folder.path())
                .is_ok_and(|run| !run.results.is_empty())
                .then_some(())
        });
        let worker = eventually(|| worker_of(parent.id()));
        // The worker announces the next benchmark right after its result.
        thread::sleep(Duration::from_millis(500));
        Self { folder, parent, worker }
    }

    fn finish(self) -> (Ran, Option<i32>, Run) {
        let output = self.parent.wait_with_output().unwrap();
        eventually(|| (!is_running(self.worker)).then_some(()));
        let signal = output.status.signal();
        (output.into(), signal, rankwise_record::read(self.folder.path()).unwrap())
    }
}

fn status(pid: Pid) -> String {
    fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap_or_default()
}

/// Finds the worker among the children of `parent`.
pub(super) fn worker_of(parent: u32) -> Option<Pid> {
    let mut pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    let marks = [format!("PPid:\t{parent}\n"), "Name:\trankwise\n".to_owned()];
    pids.find(|&pid| marks.iter().all(|mark| status(pid).contains(mark)))
}

fn is_running(pid: Pid) -> bool {
    status(pid).lines().any(|line| line.starts_with("State:") && !line.contains("zombie"))
}

#[test]
fn ctrl_c_prints_and_records_what_was_measured() {
    let busy = Busy::start("");
    kill_process_group(Pid::from_child(&busy.parent), Signal::INT).unwrap();
    let (ran, signal, recorded) = busy.finish();
    assert_eq!(signal, Some(Signal::INT.as_raw()));
    assert_eq!(ran.column("results", "metric"), ["transpose-f64"]);
    assert_eq!(ran.json()["interrupted"], true);
    assert_eq!((recorded.results.len(), recorded.findings.len()), (1, 0));
    assert_eq!(recorded.termination.unwrap().signal, signal);
}

#[test]
fn sigterm_to_either_process_stops_both_and_blames_no_device() {
    for to_worker in [false, true] {
        let busy = Busy::start("");
        kill_process(
            if to_worker { busy.worker } else { Pid::from_child(&busy.parent) },
            Signal::TERM,
        )
        .unwrap();
        let (ran, signal, recorded) = busy.finish();
        assert_eq!(signal, Some(Signal::TERM.as_raw()));
        assert_eq!((ran.column("results", "metric").len(), recorded.findings.len()), (1, 0));
    }
}

#[test]
fn a_drivers_signal_handlers_cost_no_results_in_either_process() {
    let folder = tempfile::tempdir().unwrap();
    build_stand_in("signal-handlers", folder.path(), "driver.so");
    let driver = folder.path().join("driver.so");
    for (signal, to_worker) in [(Signal::INT, false), (Signal::TERM, true)] {
        let busy = Busy::start_with("", |command| command.env("LD_PRELOAD", &driver));
        let target = if to_worker { busy.worker } else { Pid::from_child(&busy.parent) };
        kill_process(target, signal).unwrap();
        let (ran, died_of, recorded) = busy.finish();
        assert_eq!(died_of, Some(signal.as_raw()), "{ran:?}");
        assert_eq!((ran.column("results", "metric").len(), recorded.findings.len()), (1, 0));
    }
}

#[test]
#[ignore = "needs PoCL"]
fn sigterm_prints_the_results_although_pocl_has_loaded_llvm() {
    let busy = Busy::start_with("", |command| command.env_remove("OCL_ICD_VENDORS"));
    kill_process(Pid::from_child(&busy.parent), Signal::TERM).unwrap();
    let (ran, signal, _) = busy.finish();
    assert_eq!(signal, Some(Signal::TERM.as_raw()));
    assert_eq!(ran.column("results", "metric"), ["transpose-f64"]);
}

#[test]
fn kill_9_leaves_a_readable_record_and_no_worker() {
    let busy = Busy::start("");
    kill_process(Pid::from_child(&busy.parent), Signal::KILL).unwrap();
    let (_, _, recorded) = busy.finish();
    assert_eq!((recorded.results.len(), recorded.termination), (1, None));
}

#[test]
fn a_crash_costs_only_the_benchmark_that_was_running() {
    let busy = Busy::start("");
    kill_process(busy.worker, Signal::KILL).unwrap();
    let (ran, ..) = busy.finish();
    assert_eq!(ran.code, Some(1));
    assert_eq!(ran.column("results", "metric"), ["transpose-f64", "gemm-f64"]);
    assert!(ran.stderr.starts_with("error[device-failed] cpu stencil2d"), "{ran:?}");
}

#[test]
fn a_device_that_hangs_is_given_up_and_named() {
    let busy = Busy::start("--timeout 5");
    kill_process(busy.worker, Signal::STOP).unwrap();
    let (ran, ..) = busy.finish();
    assert_eq!(ran.code, Some(1));
    assert_eq!(ran.column("results", "metric"), ["transpose-f64"]);
    assert_eq!(ran.column("findings", "code"), ["device-hung"]);
}
