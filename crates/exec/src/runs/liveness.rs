//! Tells whether a run of `watch`, `bench`, `hpl` or `check` that has recorded no end is still going.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use rankwise_linux::Process;
use rankwise_record::{Activity, Entries};

/// A run that is sampled writes at least this often.
const USUAL_SILENCE: SignedDuration = SignedDuration::from_mins(2);

/// A benchmark, or a run with a long interval between its samples, writes at least this often.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Liveness {
    Alive,
    Unknown,
    Dead,
}

#[derive(Default)]
pub(super) struct LivenessProbe {
    /// The names of the files that this user's processes have open.
    open_files: OnceLock<HashSet<OsString>>,
}

impl LivenessProbe {
    /// A process keeps its file of entries open. That shows it also inside a container, where it has
    /// another process id. Of other hosts and other users, only their latest write is known.
    pub(super) fn of(&self, directory: &Path) -> Liveness {
        let user = rustix::process::geteuid().as_raw();
        let writers = Entries(directory).writers();
        let is_visible = |file: &Path| {
            Entries::is_of_this_host(file) && file.metadata().is_ok_and(|it| it.uid() == user)
        };
        let open_files = self.open_files.get_or_init(open_files);
        if writers.iter().filter_map(|file| file.file_name()).any(|it| open_files.contains(it)) {
            return Liveness::Alive;
        }
        if !writers.is_empty() && writers.iter().all(|file| is_visible(file)) {
            return Liveness::Dead;
        }
        match Activity::in_directory(directory).map(|it| Timestamp::now().duration_since(it.last)) {
            Some(silence) if silence < USUAL_SILENCE => Liveness::Alive,
            Some(silence) if silence > LONGEST_SILENCE => Liveness::Dead,
            _ => Liveness::Unknown,
        }
    }
}

fn open_files() -> HashSet<OsString> {
    let files = Process::all_of_this_user().into_iter().flat_map(|process| process.open_files());
    files.filter_map(|file| Some(Path::new(&file).file_name()?.to_owned())).collect()
}
