//! The uncommitted diffs of the code that a job's attempts ran.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::JobRecord;
use crate::error::{Error, at};
use crate::layout::DIFFS_FOLDER;

impl JobRecord {
    /// Returns the path of the diff with this hash.
    pub fn diff(&self, hash: &str) -> PathBuf {
        self.directory().join(DIFFS_FOLDER).join(format!("{hash}.diff"))
    }

    /// Stores a diff unless it is there already. Only the owner can read it, since uncommitted
    /// changes often hold tokens.
    pub fn store_diff(&self, hash: &str, text: &[u8]) -> Result<(), Error> {
        let path = self.diff(hash);
        if path.exists() {
            return Ok(());
        }
        // Tasks on other nodes may be storing the same diff at this moment.
        let draft = path.with_extension(format!("{:016x}", RandomState::new().hash_one(())));
        let store = || {
            if let Err(error) = fs::create_dir(self.directory().join(DIFFS_FOLDER))
                && error.kind() != ErrorKind::AlreadyExists
            {
                return Err(error);
            }
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            file.write_all(text)?;
            file.sync_data()?;
            fs::rename(&draft, &path)
        };
        store().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(at(&path))
    }
}
