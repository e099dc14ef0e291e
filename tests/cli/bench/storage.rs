//! `rankwise bench storage`: its results, its refusals, and that it leaves nothing behind.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use super::bench;
use super::signals::worker_of;
use crate::{Ran, eventually};

const SMALL: &str = "storage --quick -n 1 --file-size 2M --json";
const METRICS: [&str; 5] =
    ["sequential-write", "sequential-read", "random-write", "random-read", "file-creation"];

fn entries(directory: &Path) -> usize {
    fs::read_dir(directory).map_or(0, Iterator::count)
}

#[test]
fn five_checked_results_leave_the_directory_as_it_was() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("data"), "the user's").unwrap();
    let ran = Ran::with(&format!("{SMALL} --path {}", directory.path().display()));
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(ran.column("results", "metric"), METRICS);
    assert_eq!(ran.column("results", "unit"), ["GB/s", "GB/s", "IOPS", "IOPS", "files/s"]);
    assert_eq!(ran.column("results", "verified"), [true; 5]);
    assert_eq!(entries(directory.path()), 1);
    assert_eq!(fs::read_to_string(directory.path().join("data")).unwrap(), "the user's");
}

#[test]
fn an_injected_fault_spoils_every_result() {
    let ran = Ran::with(&format!("{SMALL} --path . --inject off-by-one"));
    assert_eq!(ran.code, Some(1));
    assert_eq!(ran.column("results", "verified"), [false; 5]);
    assert_eq!(ran.column("findings", "code").iter().filter(|it| *it == "wrong-result").count(), 5);
}

#[test]
fn a_file_system_in_memory_is_said_to_be_one() {
    let ran = Ran::with(&format!("{SMALL} --path /dev/shm"));
    assert_eq!(ran.column("results", "in_cache"), [true; 5], "{ran:?}");
    assert_eq!(ran.column("findings", "message"), ["its file system keeps the data in memory"]);
}

#[test]
fn a_path_adds_the_storage_once_to_the_other_benchmarks() {
    let ran = Ran::with("flops --precision f32 --quick -n 1 --file-size 1M --path . --json");
    assert_eq!(ran.column("results", "metric")[0], "fma-f32");
    assert_eq!(ran.column("results", "metric")[1..], METRICS);
}

#[test]
fn a_directory_that_cannot_be_used_is_bad_input() {
    for (arguments, expected) in [
        ("storage", "the storage benchmark needs a directory"),
        ("storage --path missing", "missing: cannot create a folder in it: No such file"),
        ("storage --path /dev/null", "cannot create a folder in it: Not a directory"),
        (
            "storage --path /dev/shm --file-size 1T",
            "the test file needs 1.0 TiB, but may take only",
        ),
        ("storage --path . --file-size 4096", "give a size from 1M to 1T"),
    ] {
        let ran = Ran::with(arguments);
        assert_eq!(ran.code, Some(2), "{ran:?}");
        assert!(ran.stderr.contains(expected), "{ran:?}");
    }
}

/// A run of many minutes that has made its private folder.
struct Busy {
    folder: TempDir,
    parent: Child,
    worker: Pid,
}

impl Busy {
    fn start(flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let directory = folder.path().join("-a b");
        fs::create_dir(&directory).unwrap();
        let mut command =
            bench(folder.path(), &format!("storage -n 100000 --file-size 16M --json {flags}"));
        command.arg("--path=-a b").process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let parent = command.spawn().unwrap();
        eventually(|| (entries(&directory) == 1).then_some(()));
        let worker = eventually(|| worker_of(parent.id()));
        Self { folder, parent, worker }
    }

    /// Waits for the end of the run, and for its folder to go.
    fn finish(self) -> Ran {
        let ran = self.parent.wait_with_output().unwrap().into();
        eventually(|| (entries(&self.folder.path().join("-a b")) == 0).then_some(()));
        ran
    }
}

#[test]
fn the_folder_goes_whichever_process_is_signalled() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let busy = Busy::start("");
        kill_process_group(Pid::from_child(&busy.parent), signal).unwrap();
        assert_eq!(busy.finish().code, None);
    }
    let busy = Busy::start("");
    kill_process(busy.worker, Signal::KILL).unwrap();
    assert_eq!(busy.finish().code, Some(1));
}

#[test]
fn a_hang_is_blamed_on_the_file_system() {
    let busy = Busy::start("--timeout 3");
    kill_process(busy.worker, Signal::STOP).unwrap();
    let ran = busy.finish();
    assert_eq!(ran.code, Some(1));
    assert!(ran.stderr.contains("error[storage-failed] -a b storage"), "{ran:?}");
}
