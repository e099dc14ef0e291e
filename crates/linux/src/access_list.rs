//! POSIX access control lists.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Returns whether a file has an ACL. If so, its mode's group bits do not say what the group may do.
pub fn has_access_list(path: &Path) -> bool {
    rustix::fs::lgetxattr(path, "system.posix_acl_access", &mut [0_u8; 0]).is_ok()
}

/// Returns whether the mode lets other users read a file or enter a directory.
pub fn is_open_to_others(metadata: &Metadata) -> bool {
    metadata.mode() & if metadata.is_dir() { 0o001 } else { 0o004 } != 0
}
