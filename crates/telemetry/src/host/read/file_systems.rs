//! Which file systems matter to jobs, and how much room they have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use rankwise_linux::{Mount, Sysroot};
use rankwise_process::HELPER_NAME;
use rustix::fs::{Mode, OFlags, fstatvfs, open};
use rustix::process::getuid;
use serde::{Deserialize, Serialize};

use super::processes::{self, ProcessTable};
use super::uptime;

const SHARED: [&str; 12] = [
    "nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs", "dvs",
    "virtiofs",
];
/// These count if root has mounted them. Other FUSE mounts are images, or one user's own affair.
const SHARED_FUSE: [&str; 4] = ["fuse.glusterfs", "fuse.ceph-fuse", "fuse.daos", "fuse.juicefs"];
/// No job starts if these have no room. Slurm keeps each job's script in the second.
const ESSENTIAL_FOLDERS: [&str; 2] = ["/tmp", "/var/spool"];
const REMOVABLE_MEDIA: [&str; 2] = ["/media", "/run/media"];
const LOOP_DEVICES: &str = "7:";
const THREAD_NAME_PREFIX: &str = "fs ";

/// Why a file system is checked, from the strongest reason to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Importance {
    Expected,
    Essential,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSystem {
    pub point: String,
    pub device: String,
    pub importance: Importance,
    /// It is this node's own, so its state says nothing about other nodes.
    pub is_local: bool,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Writable,
    ReadOnly,
    /// It was mounted for writing, and the kernel has stopped all writes after an error.
    ForcedReadOnly,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    /// What is left for ordinary users.
    pub free: u64,
    pub total: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Room {
        bytes: Capacity,
        inodes: Capacity,
    },
    Failure {
        errno: i32,
    },
    /// A `statfs` has been waiting for this long.
    Silence(Duration),
}

/// Chooses one mount of each file system that is worth a question, and all the expected ones.
pub fn choose(mounts: &[Mount], expected: &[PathBuf]) -> Vec<FileSystem> {
    // Of the mounts at one point, the last is the one that is seen.
    let visible: BTreeMap<_, _> = mounts.iter().map(|mount| (&mount.point, mount)).collect();
    let holding = |folder| Mount::holding(Path::new(folder), mounts);
    let essential = ESSENTIAL_FOLDERS.map(holding);
    let automounts = mounts.iter().filter(|mount| is_automount(mount)).collect_vec();

    let mut chosen = Vec::new();
    for mount in visible.into_values().filter(|mount| !is_automount(mount)) {
        let is_of = |types: &[&str]| types.contains(&mount.file_system_type.as_str());
        let has_option = |name| mount.super_options.iter().any(|option| option == name);
        let is_shared = is_of(&SHARED) || is_of(&SHARED_FUSE) && has_option("user_id=0");
        let is_local = mount.is_local();
        let is_fixed_disk = mount.is_on_disk()
            && !mount.device.starts_with(LOOP_DEVICES)
            && !REMOVABLE_MEDIA.iter().any(|folder| mount.point.starts_with(folder));
        // A question at every check would keep an automounted file system from ever expiring.
        let is_automounted = automounts.iter().any(|it| mount.point.starts_with(&it.point));

        let importance = if expected.contains(&mount.point) {
            Importance::Expected
        } else if essential.contains(&Some(mount)) && (is_local || is_shared) {
            Importance::Essential
        } else if (is_fixed_disk || is_shared || mount.point == Path::new("/dev/shm"))
            && !is_automounted
        {
            Importance::Other
        } else {
            continue;
        };
        let has_stopped_writes = ["ro", "emergency_ro", "shutdown"].into_iter().any(has_option);
        let access = match (mount.is_read_only, has_stopped_writes) {
            (false, false) => Access::Writable,
            (false, true) if is_fixed_disk => Access::ForcedReadOnly,
            _ => Access::ReadOnly,
        };
        let point = mount.point.to_string_lossy().into_owned();
        chosen.push(FileSystem {
            point,
            device: mount.device.clone(),
            importance,
            is_local,
            access,
        });
    }
    chosen.sort_by_key(|it| (it.importance, it.access == Access::ReadOnly, it.point.len()));
    chosen.into_iter().unique_by(|it| it.device.clone()).collect()
}

pub fn is_automount(mount: &Mount) -> bool {
    mount.file_system_type == "autofs"
}

impl FileSystem {
    /// If the server is dead, this blocks, and on some file systems not even SIGKILL ends it.
    pub fn ask(&self, root: &Sysroot) -> Answer {
        // Unlike `statfs` on the path, this does not trigger an automount.
        let folder = open(root.path(&self.point), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        match folder.and_then(fstatvfs) {
            Ok(usage) => Answer::Room {
                bytes: Capacity {
                    free: usage.f_bavail.saturating_mul(usage.f_frsize),
                    total: usage.f_blocks.saturating_mul(usage.f_frsize),
                },
                inodes: Capacity { free: usage.f_ffree, total: usage.f_files },
            },
            Err(errno) => Answer::Failure { errno: errno.raw_os_error() },
        }
    }

    /// Returns the name for the thread that asks, by which later checks find it.
    pub fn thread_name(&self) -> String {
        format!("{THREAD_NAME_PREFIX}{}", self.device)
    }
}

/// Returns for how long this user's earlier checks have been waiting, by the device that they asked.
pub fn open_questions(root: &Sysroot, table: &ProcessTable) -> BTreeMap<String, Duration> {
    let now = uptime(root).unwrap_or_default();
    let helpers = table.iter().filter(|(_, process)| {
        process.name.as_bytes() == HELPER_NAME.to_bytes() && process.user == getuid().as_raw()
    });
    let mut questions = BTreeMap::<String, Duration>::new();
    for (name, started) in helpers.flat_map(|(&pid, _)| processes::threads(root, pid)) {
        if let Some(device) = name.strip_prefix(THREAD_NAME_PREFIX) {
            let longest = questions.entry(device.to_owned()).or_default();
            *longest = now.saturating_sub(started).max(*longest);
        }
    }
    questions
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:1 /usr/lib /opt/lib ro - ext4 /dev/sda1 rw
3 1 0:5 / /proc rw - proc proc rw
4 1 0:6 / /dev/shm rw - tmpfs tmpfs rw
5 1 0:7 / /run/user/1000 rw - tmpfs tmpfs rw
6 1 7:0 / /snap/core ro - squashfs /dev/loop0 ro
7 1 7:1 / /mnt/image rw - ext4 /dev/loop1 ro
8 1 0:8 / /mnt/laptop rw - fuse.sshfs me@laptop: rw,user_id=1000
9 1 0:9 / /home rw - autofs auto.home rw
10 9 0:10 / /home/ann rw - nfs4 filer:/ann rw
11 9 0:11 / /home/bob rw - nfs4 filer:/bob rw
12 1 0:12 / /lustre rw - lustre mds@o2ib:/fs rw
13 1 259:0 / /nvme rw - ext4 /dev/nvme0n1 ro
14 1 259:1 / /raid rw - ext4 /dev/nvme1n1 rw,emergency_ro
15 1 259:2 / /reference ro - xfs /dev/nvme2n1 ro
16 1 0:13 / /var/lib/docker/1/merged rw - overlay overlay rw
17 1 8:17 / /media/ann/stick rw - ext4 /dev/sdb1 ro";

    #[test]
    fn images_automounts_and_users_own_mounts_are_left_alone() {
        let mounts = MOUNTS.lines().filter_map(|line| Mount::parse(line.as_bytes())).collect_vec();
        let chosen = choose(&mounts, &["/home/bob/".into(), "/home".into()]);
        let lines =
            chosen.iter().map(|it| format!("{} {:?} {:?}", it.point, it.importance, it.access));
        let expected = [
            "/home/bob Expected Writable",
            "/ Essential Writable",
            "/nvme Other ForcedReadOnly",
            "/raid Other ForcedReadOnly",
            "/lustre Other Writable",
            "/dev/shm Other Writable",
            "/reference Other ReadOnly",
        ];
        assert_eq!(lines.collect_vec(), expected);
    }
}
