//! Files of JSON Lines, each with one writer.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, at};
use crate::newer::NewerLine;

/// A file that stays open and is only appended to. So the few lines that say how something ended
/// can still be written when the disk has filled up or the directory has become read-only.
#[derive(Debug)]
pub struct Log<T> {
    path: PathBuf,
    pub(crate) file: File,
    line: PhantomData<fn(T)>,
}

impl<T: Serialize> Log<T> {
    pub(crate) fn create(path: PathBuf) -> Result<Self, Error> {
        let file = File::options().append(true).create_new(true).open(&path).map_err(at(&path))?;
        Ok(Self { path, file, line: PhantomData })
    }

    pub(crate) fn reopen(path: PathBuf) -> Result<Self, Error> {
        let file = File::options().append(true).open(&path).map_err(at(&path))?;
        Ok(Self { path, file, line: PhantomData })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Hands the line to the kernel at once, in one write.
    pub fn append(&self, line: &T) -> Result<(), Error> {
        let text = serde_json::to_string(line).map_err(at(&self.path))? + "\n";
        (&self.file).write_all(text.as_bytes()).map_err(at(&self.path))
    }

    /// Flushes the lines to storage. Only then do other hosts see them, and does a network file
    /// system report a full quota.
    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(at(&self.path))
    }

    /// Returns a second descriptor of the file.
    pub fn duplicate(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub(crate) fn touch(&self) -> Result<(), Error> {
        self.file.set_modified(SystemTime::now()).map_err(at(&self.path))
    }
}

/// One line of a file, as far as this release can read it.
pub(crate) enum Line<T> {
    Read(T),
    Newer(NewerLine),
    /// The number of a line that is not valid JSON.
    Damaged(usize),
}

/// Calls `each` for the lines that can be read, and passes over the others.
pub(crate) fn read<T: DeserializeOwned>(
    file: impl io::Read,
    mut each: impl FnMut(T),
) -> io::Result<()> {
    read_all(file, |line| {
        if let Line::Read(item) = line {
            each(item);
        }
    })
}

pub(crate) fn read_all<T: DeserializeOwned>(
    file: impl io::Read,
    mut each: impl FnMut(Line<T>),
) -> io::Result<()> {
    for (number, line) in (1..).zip(BufReader::new(file).split(b'\n')) {
        let line = line?;
        if let Ok(item) = serde_json::from_slice(&line) {
            each(Line::Read(item));
        } else if let Some(newer) = NewerLine::parse(&line) {
            each(newer.adapted().map_or(Line::Newer(newer), Line::Read));
        } else if !line.trim_ascii().is_empty() {
            each(Line::Damaged(number));
        }
    }
    Ok(())
}

/// Returns the names in a folder, or none if it does not exist.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let listing = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.map_err(at(folder))?,
    };
    let name = |entry: io::Result<std::fs::DirEntry>| {
        Ok(entry?.file_name().to_string_lossy().into_owned())
    };
    listing.map(name).collect::<io::Result<_>>().map_err(at(folder))
}

/// Returns the names of the files of JSON Lines in a folder, sorted.
pub(crate) fn jsonl_names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let mut names = names_in(folder)?;
    names.retain(|name| name.ends_with(".jsonl"));
    names.sort();
    Ok(names)
}
