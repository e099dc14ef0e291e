//! Judges the file systems. What is wrong with a shared one is wrong on all nodes, so it fails a node
//! only if the user expects that mount and it is missing or unreachable.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use rankwise_linux::Mount;
use rankwise_model::check::{Part, UntestedCheck};
use rankwise_model::duration_text;
use rankwise_model::finding::Code;
use rustix::io::Errno;

use super::finding;
use crate::host::read::file_systems::{
    Access, Answer, Capacity, FileSystem, Importance, is_automount,
};

/// A busy server takes seconds for an answer.
pub const UNREACHABLE_AFTER: Duration = Duration::from_secs(10);
/// A file system that is nearly full is full if it has less than this left.
const MIN_FREE_BYTES: u64 = 64 << 20;
const MIN_FREE_INODES: u64 = 1000;
/// Other errors mean that the mount is closed to this user, or was hidden or removed meanwhile.
const SIGNS_OF_FAILURE: [Errno; 9] = [
    Errno::IO,
    Errno::STALE,
    Errno::NOTCONN,
    Errno::SHUTDOWN,
    Errno::TIMEDOUT,
    Errno::HOSTDOWN,
    Errno::HOSTUNREACH,
    Errno::CONNREFUSED,
    Errno::CONNABORTED,
];
const UNREACHABLE: &str =
    "Look at dmesg and at the file system's server or disk, and mount it again.";

/// Judges whether the expected mounts are there.
pub fn judge_mounts(mounts: &[Mount], expected: &[PathBuf], system: &mut Part) {
    if mounts.is_empty() {
        let reason = "/proc/self/mountinfo cannot be read".to_owned();
        return leave_untested(reason, !expected.is_empty(), system);
    }
    for point in expected {
        let name = point.display();
        match Mount::holding(point, mounts) {
            Some(mount) if is_automount(mount) => {
                let reason = "it is mounted on demand, and is not in use";
                system.untested_checks.push(UntestedCheck::new(name.to_string(), reason));
            }
            Some(mount) if mount.point == *point => {}
            _ => {
                let advice =
                    "Mount it. If it is a link, expect the mount point that findmnt shows.";
                let message = format!("{name} is not mounted");
                system.findings.push(finding(true, Code::UnreachableFileSystem, message, advice));
            }
        }
    }
}

pub fn judge(file_system: &FileSystem, answer: Answer, system: &mut Part) {
    let FileSystem { point, importance, is_local, access, .. } = file_system;
    let is_expected = *importance == Importance::Expected;
    let is_needed_here = *is_local && *importance != Importance::Other;
    if *access == Access::ForcedReadOnly {
        let message = format!("{point} was mounted for writing, and has become read-only");
        let advice = "The kernel does that after an error. Look at dmesg, and check the disk.";
        system.findings.push(finding(true, Code::StorageFailed, message, advice));
        return;
    }
    let mut unreachable = |message| {
        let is_error = is_expected || is_needed_here;
        system.findings.push(finding(is_error, Code::UnreachableFileSystem, message, UNREACHABLE));
    };
    match answer {
        Answer::Silence(time) if time >= UNREACHABLE_AFTER => {
            let time = duration_text(time.as_secs_f64(), 0);
            unreachable(format!("{point} has not answered for {time}"));
        }
        Answer::Silence(_) => {
            let reason = format!("{point} did not answer at once, and may only be busy");
            leave_untested(reason, is_expected, system);
        }
        Answer::Failure { errno } => {
            let message =
                format!("{point} answers with an error: {}", io::Error::from_raw_os_error(errno));
            if SIGNS_OF_FAILURE.iter().any(|sign| sign.raw_os_error() == errno) {
                unreachable(message);
            } else if is_expected {
                leave_untested(message, is_expected, system);
            }
        }
        Answer::Room { .. } if *access == Access::ReadOnly => {}
        Answer::Room { bytes, inodes } => {
            let mut report = |is_full: bool, message| {
                let advice = "Delete files on it, since jobs that write there will fail.";
                let is_error = is_full && is_needed_here;
                system.findings.push(finding(is_error, Code::FullFileSystem, message, advice));
            };
            if is_nearly_used_up(bytes) {
                let (free, total) = (ByteSize(bytes.free), ByteSize(bytes.total));
                report(bytes.free < MIN_FREE_BYTES, format!("{point} has {free} of {total} free"));
            }
            if is_nearly_used_up(inodes) {
                let Capacity { free, total } = inodes;
                report(
                    free < MIN_FREE_INODES,
                    format!("{point} has {free} of {total} inodes free"),
                );
            }
        }
    }
}

/// A node cannot pass without an answer about a mount that the user expects.
fn leave_untested(reason: String, is_expected: bool, system: &mut Part) {
    if is_expected {
        system.untested = Some(reason);
    } else {
        system.untested_checks.push(UntestedCheck::new("file systems", reason));
    }
}

/// A file system without a fixed limit gives a total of 0.
fn is_nearly_used_up(capacity: Capacity) -> bool {
    capacity.free < capacity.total / 100
}

#[cfg(test)]
mod tests {
    use super::super::lines;
    use super::Importance::*;
    use super::*;

    fn judged(importance: Importance, is_local: bool, access: Access, answer: Answer) -> String {
        let (point, device) = ("/data".to_owned(), "0:9".to_owned());
        let mut system = Part::default();
        judge(&FileSystem { point, device, importance, is_local, access }, answer, &mut system);
        lines(&system).join("; ")
    }

    fn room(free_mib: u64, free_inodes: u64) -> Answer {
        Answer::Room {
            bytes: Capacity { free: free_mib << 20, total: 1 << 40 },
            inodes: Capacity { free: free_inodes, total: 1_000_000 },
        }
    }

    #[test]
    fn only_the_nodes_own_faults_and_expected_mounts_fail_it() {
        let silence = |seconds| Answer::Silence(Duration::from_secs(seconds));
        let failure = |errno: Errno| Answer::Failure { errno: errno.raw_os_error() };
        for (importance, is_local, answer, start) in [
            (
                Essential,
                true,
                room(0, 500_000),
                "error[full-file-system] /data has 0 B of 1.0 TiB free",
            ),
            (
                Expected,
                true,
                room(500_000, 7),
                "error[full-file-system] /data has 7 of 1000000 inodes",
            ),
            (Essential, true, room(5000, 500_000), "warning[full-file-system]"),
            (Other, true, room(0, 500_000), "warning[full-file-system]"),
            (Expected, false, room(0, 500_000), "warning[full-file-system]"),
            (Expected, false, silence(2), "untested: /data did not answer at once"),
            (Other, false, silence(2), "no file systems: /data did not answer at once"),
            (
                Expected,
                false,
                silence(300),
                "error[unreachable-file-system] /data has not answered for 5 min",
            ),
            (Other, false, silence(300), "warning[unreachable-file-system]"),
            (Expected, false, failure(Errno::STALE), "error[unreachable-file-system]"),
            (Expected, false, failure(Errno::ACCESS), "untested: /data answers with an error"),
        ] {
            let line = judged(importance, is_local, Access::Writable, answer);
            assert!(line.starts_with(start), "{importance:?} {answer:?}: {line}");
        }
        assert_eq!(judged(Essential, true, Access::Writable, room(500_000, 500_000)), "");
        assert_eq!(judged(Essential, true, Access::ReadOnly, room(0, 0)), "");
        assert_eq!(judged(Other, false, Access::Writable, failure(Errno::ACCESS)), "");
        let forced = judged(Other, true, Access::ForcedReadOnly, room(500_000, 500_000));
        assert!(forced.starts_with("error[storage-failed]"));
    }

    #[test]
    fn an_expected_mount_must_be_mounted_unless_autofs_does_that() {
        let table =
            ["1 0 8:1 / / rw - xfs /dev/sda1 rw", "2 1 0:9 / /home rw - autofs auto.home rw"];
        let mounts = table.map(|line| Mount::parse(line.as_bytes()).unwrap());
        let mut system = Part::default();
        judge_mounts(&mounts, &["/", "/lustre", "/home/ann"].map(PathBuf::from), &mut system);
        let expected = [
            "error[unreachable-file-system] /lustre is not mounted",
            "no /home/ann: it is mounted on demand, and is not in use",
        ];
        assert_eq!(lines(&system), expected);
    }
}
