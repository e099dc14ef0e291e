//! Reads a record, whole or cut off.

use std::fs;
use std::path::Path;

use rankwise_model::run::{Header, Run};
use serde::de::IgnoredAny;

use crate::{Entries, Error, FORMAT, HEADER_FILE, Samples, Versioned, at};

/// The run in `directory`, with all its samples.
pub fn read(directory: &Path) -> Result<Run, Error> {
    let mut run = Run::new(header(directory)?);
    Entries(directory).read(Samples::All, |entry| run.add(entry))?;
    Ok(run)
}

pub fn header(directory: &Path) -> Result<Header, Error> {
    read_header(&directory.join(HEADER_FILE))
}

pub fn is_run(directory: &Path) -> bool {
    directory.join(HEADER_FILE).is_file()
}

pub(crate) fn read_header(path: &Path) -> Result<Header, Error> {
    let text = fs::read(path).map_err(at(path))?;
    // The version first: a later format may have another header.
    let Versioned::<IgnoredAny> { format, .. } = serde_json::from_slice(&text).map_err(at(path))?;
    if format > FORMAT {
        return Err(Error::TooNew { path: path.to_owned(), found: format });
    }
    serde_json::from_slice(&text).map_err(at(path))
}
