//! Notices which settings files and input decks are written while an attempt runs.
//!
//! One attempt cannot tell its program's writes from the user's edits. It only records what it saw,
//! and [`rankwise_model::job::own_outputs`] decides from all attempts together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rankwise_model::job::CodeVersion;

use super::hashes::open_regular;
use super::stamp::Stamp;
use crate::job_run::JobRun;

pub(crate) struct PossibleOutputs(Vec<WatchedFile>);

struct WatchedFile {
    /// The file's name in the [`CodeVersion`].
    key: String,
    path: PathBuf,
    at_launch: Option<Stamp>,
}

impl PossibleOutputs {
    pub(crate) fn before_launch(run: &JobRun, code: Option<&CodeVersion>) -> Self {
        let watch = |key: &String| {
            let path = run.dirs().place_of(&run.job.here.join(key));
            WatchedFile { key: key.clone(), at_launch: fresh_stamp(&path), path }
        };
        Self(code.iter().flat_map(|code| &code.possible_outputs).map(watch).collect())
    }

    /// Returns the files that have been written since the launch, even if with the same content.
    pub(crate) fn rewritten(&self) -> BTreeSet<String> {
        let changed = self.0.iter().filter(|file| fresh_stamp(&file.path) != file.at_launch);
        changed.map(|file| file.key.clone()).collect()
    }
}

/// Opens the file for its stamp, since only then does NFS show a write from another node.
fn fresh_stamp(path: &Path) -> Option<Stamp> {
    Some(Stamp::new(&open_regular(path)?.metadata().ok()?))
}
