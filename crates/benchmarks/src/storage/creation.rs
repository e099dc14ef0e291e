//! Creates empty files in one folder, one after another, as fio's `filecreate` does.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rankwise_compute::Cpu;
use rustix::fs::{Mode, OFlags, openat};

use super::PrivateFolder;
use crate::failure::{Failure, Result};
use crate::harness::Harness;
use crate::timing::{Passes, TimingPlan};

pub(super) const NAME: &str = "file-creation";
const FILES_PER_HEARTBEAT: u64 = 100;

/// Times the passes, which make up to `max_files` together, and checks that each file is there.
pub(super) fn measure(
    harness: &Harness<Cpu>,
    folder: &PrivateFolder,
    max_files: u64,
    pass_time: Duration,
) -> Result<Passes> {
    if max_files == 0 {
        let problem = "the file system has next to no free inodes".to_owned();
        return Err(Failure::NoRoom { path: folder.directory.clone(), problem });
    }
    let files_per_pass = (max_files / TimingPlan::new(harness.settings).max_passes()).max(1);
    let failure = |error| folder.failure("creating, listing and removing empty files", error);
    // The private folder can hold another name, under which NFS keeps the unlinked test file.
    let path = folder.path.join("files");
    let parent = fs::create_dir(&path).and_then(|()| File::open(&path)).map_err(failure)?;

    // Nothing is removed between passes, since a file system may defer that work to the next one.
    let mut created = 0;
    let passes = harness.time_own_passes(NAME, || {
        let first = created;
        let start = Instant::now();
        while created == first || created - first < files_per_pass && start.elapsed() < pass_time {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            openat(&parent, created.to_string(), flags, Mode::RUSR | Mode::WUSR)
                .map_err(|error| failure(error.into()))?;
            created += 1;
        }
        Ok(start.elapsed().div_f64((created - first) as f64))
    })?;
    if harness.settings.fault.is_some() {
        fs::remove_file(path.join("0")).map_err(failure)?;
    }
    match remove_listed(harness, &path, created).map_err(failure)? {
        0 => Ok(passes),
        missing => Err(Failure::WrongResult(format!(
            "a folder under {} lacks {missing} of the {created} files that were created in it",
            folder.directory.display()
        ))),
    }
}

/// Removes those of the `created` files that the folder lists, and counts the others.
fn remove_listed(harness: &Harness<Cpu>, path: &Path, created: u64) -> io::Result<u64> {
    let listed = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let listed: HashSet<_> = listed.collect::<io::Result<_>>()?;
    let mut missing = 0;
    for number in 0..created {
        if number % FILES_PER_HEARTBEAT == 0 {
            harness.heartbeat(NAME);
        }
        match listed.get(&path.join(number.to_string())) {
            Some(file) => fs::remove_file(file)?,
            None => missing += 1,
        }
    }
    Ok(missing)
}
