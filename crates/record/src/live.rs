//! The [`Exchange`] in `live/`, through which each node says what its ranks and GPUs are doing now.
//! It exists only while they run.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use rankwise_model::live::NodeReading;

use crate::error::Error;
use crate::exchange::{Exchange, RequestWatch, replace};
use crate::follow::FileVersion;
use crate::layout::LIVE_FOLDER;

/// This is long enough for several unasked readings, and for clocks that differ a little.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

/// The live readings in the directory of a watched run, or of an attempt.
#[derive(Debug, Clone)]
pub struct LiveFiles(Exchange);

impl LiveFiles {
    pub fn of(directory: &Path) -> Self {
        Self(Exchange(directory.join(LIVE_FOLDER)))
    }

    pub fn watch_requests(&self) -> Result<RequestWatch, Error> {
        self.0.watch_requests()
    }

    /// Asks all nodes for a new reading. This fails for a user who may only read the record.
    pub fn request(&self) -> io::Result<()> {
        self.0.request().map(drop)
    }

    pub fn write(&self, host: &str, reading: &NodeReading) -> Result<(), Error> {
        replace(&self.0.answer_file(host), reading)
    }

    /// Lists the nodes on which ranks run, or were killed. Call this before reading their files,
    /// since it makes NFS look at each of them anew.
    pub fn hosts(&self) -> Result<Vec<String>, Error> {
        self.0.hosts()
    }

    /// Returns whether any node has written lately. Each reading is renamed into the folder, which
    /// changes its time. Opening the folder makes NFS look at that anew.
    pub fn is_in_use(&self) -> bool {
        let changed = File::open(&self.0.0).and_then(|folder| folder.metadata()?.modified());
        changed.is_ok_and(|time| time.elapsed().unwrap_or_default() < ABANDONED_AFTER)
    }

    /// Returns a node's reading, unless it is still the version that was `seen`.
    pub fn read_if_new(&self, host: &str, seen: &mut FileVersion) -> Option<NodeReading> {
        serde_json::from_slice(&seen.read_if_replaced(&self.0.answer_file(host))?).ok()
    }

    /// Removes a node's reading, and the folder if no other node is left. Each node removes its file
    /// before it looks, so of two that leave together at least one finds the folder empty.
    pub fn leave(&self, host: &str) {
        let _ = fs::remove_file(self.0.answer_file(host));
        if self.hosts().is_ok_and(|hosts| hosts.is_empty()) {
            self.remove();
        }
    }

    /// Removes what the nodes that were killed have left.
    pub fn remove(&self) {
        self.0.remove();
    }
}
