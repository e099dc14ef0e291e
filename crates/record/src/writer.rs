//! Starts a record and appends to it.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use rankwise_model::profile::Profile;
use rankwise_model::run::{Entry, Header};
use rankwise_process::debug_log;

use crate::AttemptFolder;
use crate::error::{Error, at};
use crate::header::{header, is_run, write_header};
use crate::layout::{
    DEFAULT_FOLDER, ENTRIES_FOLDER, HEADER_FILE, RESERVED_NAMES, SAMPLES_EXTENSION,
    SNAPSHOT_EXTENSION,
};
use crate::lines::Log;

/// Tells the ranks of a job's task the folder of their attempt.
pub const ATTEMPT_VARIABLE: &str = "RANKWISE_ATTEMPT";
const MIN_FREE_MIB: u64 = 16;
const SAMPLES_PER_SPACE_CHECK: u64 = 256;

/// The place of a new run. No run ever replaces another.
#[derive(Debug, Clone)]
pub enum Location {
    /// A new directory inside this one, named after the launch or the time of the start.
    Under(PathBuf),
    /// This directory, or a new one inside it if it already holds a run.
    In(PathBuf),
    /// The folder of a job's attempt, which the other ranks record into as well.
    Attempt(PathBuf),
}

impl Location {
    /// Returns `--run-dir` if it was given, or else the folder of the attempt that this process is
    /// a part of, or else the default.
    pub fn of_measurement(run_dir: Option<PathBuf>) -> Self {
        let of_task = || Some(Self::Attempt(std::env::var_os(ATTEMPT_VARIABLE)?.into()));
        run_dir.map(Self::In).or_else(of_task).unwrap_or_default()
    }
}

impl Default for Location {
    fn default() -> Self {
        Self::Under(DEFAULT_FOLDER.into())
    }
}

/// This process's part of a record.
pub struct Writer {
    directory: PathBuf,
    entries: Log<Entry>,
    /// Samples have their own file, so that a report on a finished run need not read them.
    samples: Option<Log<Entry>>,
    sample_count: u64,
    has_snapshot: bool,
}

impl Writer {
    pub fn create(location: &Location, header: &Header, host: &str) -> Result<Self, Error> {
        let directory = find_directory(location, header)?;
        // The main thread's id is the process's. A sampler that is a thread gets a file of its own.
        let thread = rustix::thread::gettid().as_raw_pid();
        let name = format!("{}-{thread}.jsonl", host.replace('/', "_"));
        let entries = Log::create(directory.join(ENTRIES_FOLDER).join(name))?;
        Ok(Self { directory, entries, samples: None, sample_count: 0, has_snapshot: false })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn append(&mut self, entry: &Entry) -> Result<(), Error> {
        if matches!(entry, Entry::Samples(_)) {
            if self.sample_count.is_multiple_of(SAMPLES_PER_SPACE_CHECK) {
                require_free_space(&self.entries.file).map_err(at(self.entries.path()))?;
            }
            self.sample_count += 1;
            let samples = match &mut self.samples {
                Some(samples) => samples,
                none => {
                    none.insert(Log::create(self.entries.path().with_extension(SAMPLES_EXTENSION))?)
                }
            };
            return samples.append(entry);
        }
        self.entries.append(entry)?;
        if matches!(entry, Entry::End(_)) {
            self.entries.sync()?;
            if self.has_snapshot {
                let _ = fs::remove_file(self.entries.path().with_extension(SNAPSHOT_EXTENSION));
            }
        }
        Ok(())
    }

    /// Stores the profiles so far in place of the earlier ones, so that a rank that still runs or
    /// was killed has a profile, and the record does not grow.
    pub fn replace_snapshot(&mut self, profiles: &[Profile]) -> Result<(), Error> {
        let snapshot = self.entries.path().with_extension(SNAPSHOT_EXTENSION);
        let draft = self.entries.path().with_extension("draft");
        require_free_space(&self.entries.file).map_err(at(&snapshot))?;
        let write = || {
            let log = Log::create(draft.clone())?;
            for profile in profiles {
                log.append(&Entry::Profile(profile.clone().into()))?;
            }
            drop(log);
            fs::rename(&draft, &snapshot).map_err(at(&snapshot))
        };
        self.has_snapshot = true;
        write().inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Fails if the disk of `file` is nearly full. The record must never take its last space from the
/// job's output.
pub fn require_free_space(file: &fs::File) -> io::Result<()> {
    if let Ok(disk) = rustix::fs::fstatvfs(file)
        && disk.f_blocks > 0
        && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_MIB << 20
    {
        let message = format!("the disk has less than {MIN_FREE_MIB} MiB free");
        return Err(io::Error::new(ErrorKind::StorageFull, message));
    }
    Ok(())
}

/// Creates or joins the directory that this process records into, and moves the debug log there.
pub fn find_directory(location: &Location, header: &Header) -> Result<PathBuf, Error> {
    let directory = claim_or_join(location, header)?;
    if log::log_enabled!(log::Level::Debug) {
        let attempt = AttemptFolder::at(directory.clone());
        let run = if is_run(&directory) { Some(&*directory) } else { attempt.run_directory() };
        debug_log::write_into(run.unwrap_or(&directory));
        log::debug!("recording into {}", directory.display());
    }
    Ok(directory)
}

/// Returns the name of a run's directory, unless `--run-dir` has chosen it.
pub(crate) fn default_name(header: &Header) -> String {
    header.launch.clone().unwrap_or(header.started.strftime("%Y%m%dT%H%M%SZ").to_string())
}

/// Returns the first directory that is free, or that a rank of the same launch has claimed.
fn claim_or_join(location: &Location, header: &Header) -> Result<PathBuf, Error> {
    let (first_choice, parent) = match location {
        Location::In(directory) => (Some(directory.clone()), directory),
        Location::Under(parent) => (None, parent),
        Location::Attempt(folder) => {
            let entries = folder.join(ENTRIES_FOLDER);
            return fs::create_dir_all(&entries).map(|()| folder.clone()).map_err(at(&entries));
        }
    };
    let stamp = default_name(header);
    let named =
        (1u64..).map(|n| parent.join(if n == 1 { stamp.clone() } else { format!("{stamp}-{n}") }));
    for directory in first_choice.into_iter().chain(named) {
        if claim(&directory).map_err(at(&directory))? {
            keep_out_of_git(&directory);
            return write_header(&directory, header).map(|()| directory);
        }
        if header.launch.is_some() && launch_in(&directory) == header.launch {
            return Ok(directory);
        }
    }
    unreachable!("there is no last name")
}

/// Gives `rankwise-runs` a `.gitignore`, since it holds checkpoints and `[env]`. Any other folder
/// around a run is the user's own, and so is the target of a link.
fn keep_out_of_git(run: &Path) {
    let folder = run.ancestors().take(2).find(|folder| folder.ends_with(DEFAULT_FOLDER));
    if let Some(folder) = folder.filter(|folder| !folder.is_symlink()) {
        let _ = fs::File::create_new(folder.join(".gitignore"))
            .and_then(|mut file| file.write_all(b"# Written by rankwise.\n*\n"));
    }
}

/// Returns the launch that has claimed a directory. It waits up to two seconds, since the rank that
/// made the claim may still be writing the header.
fn launch_in(directory: &Path) -> Option<String> {
    if directory.join(ENTRIES_FOLDER).exists() {
        for _ in 0..200 {
            if directory.join(HEADER_FILE).exists() {
                break;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
    header(directory).ok()?.launch
}

/// Returns whether this process has got the directory for a new run. `mkdir` succeeds for exactly
/// one of the processes that try, on NFS and Lustre too.
fn claim(directory: &Path) -> io::Result<bool> {
    fs::create_dir_all(directory)?;
    if RESERVED_NAMES.iter().chain([&HEADER_FILE]).any(|name| directory.join(name).exists()) {
        return Ok(false);
    }
    match fs::create_dir(directory.join(ENTRIES_FOLDER)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|()| true),
    }
}
