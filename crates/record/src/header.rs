//! `run.json`, which has the format's version and says what was started.

use std::fs;
use std::path::Path;

use rankwise_model::run::Header;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::error::{Error, at};
use crate::layout::{ENTRIES_FOLDER, FORMAT, HEADER_FILE};

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub fn is_run(directory: &Path) -> bool {
    directory.join(HEADER_FILE).is_file()
}

/// Reads the header of the run in `directory`.
pub fn header(directory: &Path) -> Result<Header, Error> {
    let path = directory.join(HEADER_FILE);
    let text = fs::read(&path).map_err(at(&path))?;
    // The version is read first, since a later format may have another header.
    let Versioned::<IgnoredAny> { format, .. } =
        serde_json::from_slice(&text).map_err(at(&path))?;
    if format > FORMAT {
        return Err(Error::TooNew { path, found: format });
    }
    serde_json::from_slice(&text).map_err(at(&path))
}

pub(crate) fn write_header(directory: &Path, header: &Header) -> Result<(), Error> {
    let draft = directory.join(ENTRIES_FOLDER).join(HEADER_FILE);
    let path = directory.join(HEADER_FILE);
    let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, content: header })
        .map_err(at(&draft))?;
    fs::write(&draft, text + "\n").and_then(|()| fs::rename(&draft, &path)).map_err(at(&path))
}
