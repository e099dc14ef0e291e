//! POSIX access control lists.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// With such a list, the group bits of a file's mode no longer say what its group may do.
pub fn has_access_list(path: &Path) -> bool {
    rustix::fs::lgetxattr(path, "system.posix_acl_access", &mut [0_u8; 0]).is_ok()
}

/// Returns whether the mode lets other users read a file or enter a directory.
pub fn is_open_to_others(metadata: &Metadata) -> bool {
    metadata.mode() & if metadata.is_dir() { 0o001 } else { 0o004 } != 0
}
