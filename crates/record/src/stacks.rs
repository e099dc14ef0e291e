//! The files through which the stacks of running ranks are requested, and the hangs that were found.
//!
//! ```text
//! stacks/              an exchange of requests and answers
//! hangs.json           renamed into place
//! ```

use std::path::{Path, PathBuf};

use rankwise_model::stacks::{Hang, Stacks};
use serde::{Deserialize, Serialize};

use crate::error::{Error, at};
use crate::exchange::{Exchange, RequestNumber, RequestWatch, read, replace};
use crate::layout::{HANGS_FILE, STACKS_FOLDER};

/// A task that stalls again and again keeps its latest hangs.
const MAX_HANGS: usize = 20;

/// The stacks in the directory of a watched run, or of an attempt.
#[derive(Debug, Clone)]
pub struct StackFiles(PathBuf);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeAnswer {
    /// The stacks were taken after this request.
    pub request: RequestNumber,
    pub stacks: Stacks,
    /// The node moves so much data that a call which has not returned may be a long transfer.
    pub has_busy_network: bool,
}

impl StackFiles {
    pub fn of(directory: &Path) -> Self {
        Self(directory.to_owned())
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    fn exchange(&self) -> Exchange {
        Exchange(self.0.join(STACKS_FOLDER))
    }

    pub fn watch_requests(&self) -> Result<RequestWatch, Error> {
        self.exchange().watch_requests()
    }

    /// Asks all nodes for their stacks. Two requests at the same moment may share a number.
    pub fn request(&self) -> Result<RequestNumber, Error> {
        let exchange = self.exchange();
        exchange.request().map_err(at(&exchange.requests_file()))
    }

    pub fn write_answer(&self, host: &str, answer: &NodeAnswer) -> Result<(), Error> {
        replace(&self.exchange().answer_file(host), answer)
    }

    /// Lists the nodes that have ever had a rank. The listing also makes NFS look at each file anew.
    pub fn hosts(&self) -> Result<Vec<String>, Error> {
        self.exchange().hosts()
    }

    pub fn answer(&self, host: &str) -> Option<NodeAnswer> {
        read(&self.exchange().answer_file(host))
    }

    /// Removes the requests and the answers, once no rank is left.
    pub fn remove_answers(&self) {
        self.exchange().remove();
    }

    /// Returns the hangs, with the oldest first.
    pub fn hangs(&self) -> Vec<Hang> {
        // NFS caches that a file is missing until its directory is opened again.
        let _ = self.0.read_dir();
        read(&self.0.join(HANGS_FILE)).unwrap_or_default()
    }

    /// Returns the latest hang, unless progress has resumed since.
    pub fn open_hang(&self) -> Option<Hang> {
        self.hangs().pop().filter(|hang| !hang.has_resumed)
    }

    pub fn write_hangs(&self, hangs: &[Hang]) -> Result<(), Error> {
        replace(&self.0.join(HANGS_FILE), &&hangs[hangs.len().saturating_sub(MAX_HANGS)..])
    }
}
