//! A folder through which a task's nodes are asked for something, and answer.
//!
//! ```text
//! requests      gets one byte for each request, so its size is the request's number
//! HOST.json     a node's last answer; renamed into place
//! ```

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, StatxFlags, statx};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, at};
use crate::lines::names_in;

pub(crate) const REQUESTS_FILE: &str = "requests";
const ANSWER_EXTENSION: &str = ".json";

#[derive(Debug, Clone)]
pub(crate) struct Exchange(pub PathBuf);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestNumber(u64);

/// A node's view of the requests.
pub struct RequestWatch(File);

impl RequestWatch {
    /// Returns the number of the latest request, for one system call. NFS is made to ask its server.
    /// This fails once the file has been removed.
    pub fn latest(&self) -> io::Result<RequestNumber> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
        let (size, links) = match statx(&self.0, "", flags, StatxFlags::SIZE | StatxFlags::NLINK) {
            Ok(status) => (status.stx_size, status.stx_nlink.into()),
            // Linux has had `statx` since 4.11.
            Err(rustix::io::Errno::NOSYS) => self.0.metadata().map(|it| (it.len(), it.nlink()))?,
            Err(error) => return Err(error.into()),
        };
        if links == 0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(RequestNumber(size))
    }
}

impl Exchange {
    pub(crate) fn answer_file(&self, host: &str) -> PathBuf {
        self.0.join(host.replace('/', "_") + ANSWER_EXTENSION)
    }

    pub(crate) fn requests_file(&self) -> PathBuf {
        self.0.join(REQUESTS_FILE)
    }

    pub(crate) fn watch_requests(&self) -> Result<RequestWatch, Error> {
        // A run directory that the user has removed must not come back.
        let _ = fs::create_dir(&self.0);
        let path = self.requests_file();
        File::options().append(true).create(true).open(&path).map(RequestWatch).map_err(at(&path))
    }

    /// Asks all nodes. Two requests at the same moment may share a number.
    pub(crate) fn request(&self) -> io::Result<RequestNumber> {
        let mut file = File::options().append(true).open(self.requests_file())?;
        file.write_all(b"\n")?;
        file.stream_position().map(RequestNumber)
    }

    /// Lists the nodes that have an answer. The listing also makes NFS look at each file anew.
    pub(crate) fn hosts(&self) -> Result<Vec<String>, Error> {
        let names = names_in(&self.0)?;
        let hosts = names.iter().filter_map(|name| name.strip_suffix(ANSWER_EXTENSION));
        Ok(hosts.map(str::to_owned).collect())
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub(crate) fn replace(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let writer =
        format!("{}-{}", rankwise_linux::host_name().replace('/', "_"), std::process::id());
    let draft = path.with_extension(format!("{writer}.draft"));
    let text = serde_json::to_vec(content).map_err(at(path))?;
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(at(path))
}
