//! The file systems that this process sees.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::sysroot::Sysroot;

const DISKS: [&str; 7] = ["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs"];
const MEMORY_AND_OVERLAYS: [&str; 2] = ["tmpfs", "overlay"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// The major and minor device number, such as `8:1`, which all mounts of a file system share.
    pub device: String,
    /// The folder of the file system that is mounted. It is `/` except for a bind mount.
    pub root: PathBuf,
    pub point: PathBuf,
    pub is_read_only: bool,
    pub file_system_type: String,
    /// The options of the file system itself, as opposed to those of this mount of it.
    pub super_options: Vec<String>,
}

impl Mount {
    /// Lists the mounts, of which a later one hides an earlier one at the same point.
    pub fn all() -> Vec<Self> {
        Self::all_under(&Sysroot::at("/"))
    }

    pub fn all_under(root: &Sysroot) -> Vec<Self> {
        let table = fs::read(root.path("/proc/self/mountinfo")).unwrap_or_default();
        table.split(|&byte| byte == b'\n').filter_map(Self::parse).collect()
    }

    /// Parses a line of `mountinfo`. The procfs crate would leave the escapes in the paths, and
    /// refuse the whole table if any user's mount point were not UTF-8.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let text = |field| String::from_utf8_lossy(field).into_owned();
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let [_, _, device, root, point, options, rest @ ..] = &fields[..] else { return None };
        let separator = rest.iter().position(|field| field == b"-")?;
        let [_, file_system_type, _, super_options, ..] = &rest[separator..] else { return None };
        Some(Self {
            device: text(device),
            root: unescape(root),
            point: unescape(point),
            is_read_only: options.starts_with(b"ro"),
            file_system_type: text(file_system_type),
            super_options: super_options.split(|&byte| byte == b',').map(text).collect(),
        })
    }

    pub fn is_on_disk(&self) -> bool {
        DISKS.contains(&self.file_system_type.as_str())
    }

    /// Returns whether the file system is known to be this node's alone.
    pub fn is_local(&self) -> bool {
        self.is_on_disk() || MEMORY_AND_OVERLAYS.contains(&self.file_system_type.as_str())
    }

    /// Returns the mount that holds `path`, which must have no links in it.
    pub fn holding<'a>(path: &Path, mounts: &'a [Self]) -> Option<&'a Self> {
        let above = mounts.iter().filter(|mount| path.starts_with(&mount.point));
        above.max_by_key(|mount| mount.point.as_os_str().len())
    }
}

/// The kernel writes white space and backslashes in octal, such as `\040` for a space.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_have_any_bytes() {
        let line = b"36 35 8:1 /sub /my\\040d\xe4ta ro,noatime master:1 - ext4 /dev/sda1 rw,quota";
        let mount = Mount::parse(line).unwrap();
        assert_eq!(mount.point.into_os_string().into_vec(), b"/my d\xe4ta");
        assert_eq!((mount.is_read_only, mount.file_system_type.as_str()), (true, "ext4"));
        assert_eq!(mount.super_options, ["rw", "quota"]);
    }
}
