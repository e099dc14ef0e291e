//! When a run or an attempt whose record has no end was last alive.

use std::path::Path;

use jiff::Timestamp;

use crate::attempt::{EVENTS_FILE, LOG_FILE};
use crate::layout::{ENTRIES_FOLDER, HEADER_FILE};
use crate::lines::names_in;

/// The earliest and the latest time at which one of a record's files was last written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Activity {
    first: Timestamp,
    pub last: Timestamp,
}

impl Activity {
    /// Looks at the files in the directory of a run or of an attempt.
    pub fn in_directory(directory: &Path) -> Option<Self> {
        let entries = directory.join(ENTRIES_FOLDER);
        let of_ranks =
            names_in(&entries).unwrap_or_default().into_iter().map(|it| entries.join(it));
        let header = directory.join(HEADER_FILE);
        // Beside a run's header, a file named `log` is the user's.
        let own = if header.exists() {
            vec![header]
        } else {
            vec![directory.join(EVENTS_FILE), directory.join(LOG_FILE)]
        };
        let times: Vec<Timestamp> = of_ranks
            .chain(own)
            .filter_map(|file| file.metadata().ok()?.modified().ok()?.try_into().ok())
            .collect();
        Some(Self { first: *times.iter().min()?, last: *times.iter().max()? })
    }

    /// Returns for how long it has lived at least. Both times are the file server's, so neither a
    /// node's clock nor a later copy of the record can make that longer.
    pub fn seconds(self) -> f64 {
        self.last.duration_since(self.first).as_secs_f64()
    }
}
