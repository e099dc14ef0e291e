//! The files through which the stacks of running ranks are requested, and the hangs that were found.
//!
//! ```text
//! stacks/requests      gets one byte for each request, so its size is the request's number
//! stacks/HOST.json     a node's last answer; renamed into place
//! hangs.json           renamed into place
//! ```

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use rankwise_model::stacks::{Hang, Stacks};
use rustix::fs::{AtFlags, StatxFlags, statx};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, at};
use crate::layout::{HANGS_FILE, STACKS_FOLDER};
use crate::lines::names_in;

const REQUESTS_FILE: &str = "requests";
const ANSWER_EXTENSION: &str = ".json";
/// A task that stalls again and again keeps its latest hangs.
const MAX_HANGS: usize = 20;

/// The stacks in the directory of a watched run, or of an attempt.
#[derive(Debug, Clone)]
pub struct StackFiles(PathBuf);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestNumber(u64);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeAnswer {
    /// The stacks were taken after this request.
    pub request: RequestNumber,
    pub stacks: Stacks,
    /// The node moves so much data that a call which has not returned may be a long transfer.
    pub has_busy_network: bool,
}

/// A node's view of the requests.
pub struct RequestWatch(File);

impl RequestWatch {
    /// Returns the number of the latest request, for one system call. NFS is made to ask its server.
    pub fn latest(&self) -> io::Result<RequestNumber> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
        let size = match statx(&self.0, "", flags, StatxFlags::SIZE) {
            Ok(status) => status.stx_size,
            // Linux has had `statx` since 4.11.
            Err(rustix::io::Errno::NOSYS) => self.0.metadata()?.len(),
            Err(error) => return Err(error.into()),
        };
        Ok(RequestNumber(size))
    }
}

impl StackFiles {
    pub fn of(directory: &Path) -> Self {
        Self(directory.to_owned())
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    fn folder(&self) -> PathBuf {
        self.0.join(STACKS_FOLDER)
    }

    fn answer_file(&self, host: &str) -> PathBuf {
        self.folder().join(host.replace('/', "_") + ANSWER_EXTENSION)
    }

    pub fn watch_requests(&self) -> Result<RequestWatch, Error> {
        // A run directory that the user has removed must not come back.
        let _ = fs::create_dir(self.folder());
        let path = self.folder().join(REQUESTS_FILE);
        File::options().append(true).create(true).open(&path).map(RequestWatch).map_err(at(&path))
    }

    /// Asks all nodes for their stacks. Two requests at the same moment may share a number.
    pub fn request(&self) -> Result<RequestNumber, Error> {
        let path = self.folder().join(REQUESTS_FILE);
        let append = || {
            let mut file = File::options().append(true).open(&path)?;
            file.write_all(b"\n")?;
            file.stream_position()
        };
        append().map(RequestNumber).map_err(at(&path))
    }

    pub fn write_answer(&self, host: &str, answer: &NodeAnswer) -> Result<(), Error> {
        replace(&self.answer_file(host), answer)
    }

    /// Lists the nodes that have ever had a rank. The listing also makes NFS look at each file anew.
    pub fn hosts(&self) -> Result<Vec<String>, Error> {
        let names = names_in(&self.folder())?;
        let hosts = names.iter().filter_map(|name| name.strip_suffix(ANSWER_EXTENSION));
        Ok(hosts.map(str::to_owned).collect())
    }

    pub fn answer(&self, host: &str) -> Option<NodeAnswer> {
        read(&self.answer_file(host))
    }

    /// Removes the requests and the answers, once no rank is left.
    pub fn remove_answers(&self) {
        let _ = fs::remove_dir_all(self.folder());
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

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn replace(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let writer =
        format!("{}-{}", rankwise_linux::host_name().replace('/', "_"), std::process::id());
    let draft = path.with_extension(format!("{writer}.draft"));
    let text = serde_json::to_vec(content).map_err(at(path))?;
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(at(path))
}
