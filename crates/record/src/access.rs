//! Who may read a job's record: nobody who could not read the files that the job came from.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rankwise_linux::{has_access_list, is_open_to_others};

pub(crate) const EVERYONE: u32 = 0o777;
const OWNER_AND_GROUP: u32 = 0o770;
pub(crate) const OWNER: u32 = 0o700;

/// Returns the permission bits that the files in `record` may have.
pub(crate) fn mask(record: &Path, read_from: &[PathBuf]) -> io::Result<u32> {
    let record = record.canonicalize()?;
    let group = record.metadata()?.gid();
    let mut mask = EVERYONE;
    for file in read_from {
        // A pipe, as from `<(...)`, has no path and belongs to its owner alone.
        let Ok(file) = file.canonicalize() else { return Ok(OWNER) };
        // A closed folder around both protects the record as well.
        for path in file.ancestors().take_while(|path| !record.starts_with(path)) {
            let metadata = path.metadata()?;
            if !is_open_to_others(&metadata) {
                let group_bit = if metadata.is_dir() { 0o010 } else { 0o040 };
                let is_shared = metadata.gid() == group
                    && metadata.mode() & group_bit != 0
                    && !has_access_list(path);
                mask &= if is_shared { OWNER_AND_GROUP } else { OWNER };
            }
        }
    }
    Ok(mask)
}
