//! Sequential and random reads and writes of one file, past the page cache, and file creation.
//!
//! It works in a private folder. The folder's name is chosen by the process that starts the worker,
//! which removes what a killed worker leaves.

mod access;
mod contents;
mod creation;
mod room;
mod test_file;

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use access::{Access, UnlinkedFile};
use bytesize::ByteSize;
use contents::Coverage;
use rankwise_compute::{Capacity, Cpu, Device};
use rankwise_linux::IoDirection;
use rankwise_model::bench::Role;
use room::Room;
use rustix::io::Errno;
use test_file::{Pattern, TestFile};

use crate::failure::{Failure, Result};
use crate::harness::{Harness, Metric, Work};
use crate::sizing::{MemoryBudget, format_bytes};
use crate::timing::Passes;
use crate::{Benchmark, Event, Scope, StorageSettings, StressFault};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "storage",
    summary: "sequential and random reads and writes, and file creation, under --path",
    scope: Scope::Storage,
    on_cpu: Some(run),
    on_accelerator: |harness| run(&harness.with_device(harness.device.host())),
    programs: Vec::new,
};

const TRANSFERS: [(&str, Role, Pattern, IoDirection); 4] = [
    ("sequential-write", Role::SequentialWrite, Pattern::Sequential, IoDirection::Write),
    ("sequential-read", Role::SequentialRead, Pattern::Sequential, IoDirection::Read),
    ("random-write", Role::RandomWrite, Pattern::Random, IoDirection::Write),
    ("random-read", Role::RandomRead, Pattern::Random, IoDirection::Read),
];

/// The limits that keep the benchmark short, however slow the storage is.
struct Effort {
    file_bytes: u64,
    /// The file stops growing after this time, since it is read in full after each kind of write.
    layout_time: Duration,
    pass_time: Duration,
    /// The most files that all passes of the creation make together.
    files: u64,
}

impl Effort {
    const FULL: Self = Self {
        file_bytes: 4 << 30,
        layout_time: Duration::from_secs(2),
        pass_time: Duration::from_millis(500),
        files: 20_000,
    };
    const QUICK: Self = Self {
        file_bytes: 512 << 20,
        layout_time: Duration::from_millis(400),
        pass_time: Duration::from_millis(150),
        files: 3000,
    };
}

fn run(harness: &Harness<Cpu>) {
    harness.run_part("", |harness| {
        let settings = harness.settings.storage.as_ref();
        let settings = settings.ok_or(Failure::unsupported("no directory was given"))?;
        let folder = PrivateFolder::create(settings)?;
        while harness.settings.stress.fault == Some(StressFault::Hang) {
            std::thread::park();
        }
        let effort = if harness.settings.quick { Effort::QUICK } else { Effort::FULL };
        let room = Room::in_folder(&folder, harness.team.map_or(1, |team| team.world.size))?;
        let mut file = lay_out(harness, &folder, &room, &effort, settings.file_bytes)?;
        for (name, role, pattern, direction) in TRANSFERS {
            let work = match pattern {
                Pattern::Sequential => Work::Bytes(pattern.block_bytes() as f64),
                Pattern::Random => Work::Requests(1.0),
            };
            let size = format!("{} x {}", format_bytes(pattern.block_bytes()), file.depth(pattern));
            let metric = Metric::new(name, size, work).with_role(role);
            let metric = Metric { in_cache: file.access.is_from_memory(direction), ..metric };
            let passes = measure(harness, name, &mut file, pattern, direction, effort.pass_time);
            harness.report_passes(&metric, &file.describe(), passes)?;
        }
        let in_cache = file.access == Access::Memory;
        drop(file);
        let metric = Metric::new(creation::NAME, "empty", Work::Files(1.0));
        let metric = Metric { in_cache, ..metric.with_role(Role::FileCreation) };
        let passes =
            creation::measure(harness, &folder, room.files(effort.files), effort.pass_time);
        harness.report_passes(&metric, "open and close, in one folder", passes)
    });
}

/// Writes the file for the first time, untimed. Unless the user has chosen its size, it grows only
/// while there is time and room.
fn lay_out<'a>(
    harness: &Harness<Cpu>,
    folder: &'a PrivateFolder,
    room: &Room,
    effort: &Effort,
    chosen_bytes: Option<u64>,
) -> Result<TestFile<'a>> {
    let unlinked = UnlinkedFile::create(&folder.path).map_err(|error| folder.refusal(error))?;
    if let Some(finding) = unlinked.access.finding(&folder.directory) {
        (harness.report)(Event::Finding(finding));
    }
    let budget = host_budget(harness)?;
    let memory = (unlinked.access == Access::Memory).then(|| budget.max_array_bytes(1));
    let bytes = room.file_bytes(chosen_bytes, effort.file_bytes, memory)?;
    budget.ensure_fits(&[TestFile::memory_bytes(bytes)])?;
    let mut file = TestFile::new(unlinked, folder, harness.settings.wrong_values_listed)?;
    let start = Instant::now();
    while file.bytes() < bytes {
        harness.heartbeat("");
        file.grow(bytes)?;
        if chosen_bytes.is_some() {
            room.ensure_not_exhausted()?;
        } else if start.elapsed() > effort.layout_time || room.is_half_gone()? {
            break;
        }
    }
    file.finish_layout()?;
    Ok(file)
}

/// Returns this rank's share of the host's memory. The team's own budget may be that of a GPU.
fn host_budget(harness: &Harness<Cpu>) -> Result<MemoryBudget> {
    let members = harness.team.iter().flat_map(|team| &team.members);
    let local_ranks = members.filter(|member| member.host == harness.host).count().max(1);
    let free = harness.device.capacity()?.free / local_ranks as u64;
    Ok(MemoryBudget::new(harness.device.info(), Capacity { free, largest_buffer: free }, false))
}

/// Times one kind of transfer. Then it compares every byte of the file if the transfer has written
/// it, and otherwise every byte of one more pass.
fn measure(
    harness: &Harness<Cpu>,
    name: &str,
    file: &mut TestFile,
    pattern: Pattern,
    direction: IoDirection,
    pass_time: Duration,
) -> Result<Passes> {
    let passes =
        harness.time_own_passes(name, || file.timed_pass(pattern, direction, pass_time))?;
    let (pattern, mut blocks_left) = match direction {
        IoDirection::Write => (Pattern::Sequential, file.blocks(Pattern::Sequential)),
        IoDirection::Read => (pattern, file.blocks(pattern)),
    };
    file.flush()?;
    if let Some(fault) = harness.settings.fault {
        file.inject(fault, pattern, harness.device)?;
    }
    file.evict(pattern)?;
    while blocks_left > 0 {
        harness.heartbeat(name);
        blocks_left -= file.read(pattern, Coverage::EveryByte, blocks_left, pass_time)?;
        if direction == IoDirection::Read {
            break;
        }
    }
    file.take_verdict().map(|()| passes)
}

/// A new folder that only the user can enter, and that is removed on drop.
struct PrivateFolder {
    /// The user's directory, which holds the folder.
    directory: PathBuf,
    path: PathBuf,
}

impl PrivateFolder {
    fn create(settings: &StorageSettings) -> Result<Self> {
        let directory = settings.directory().to_owned();
        let path = settings.folder();
        match DirBuilder::new().mode(0o700).create(&path) {
            Ok(()) => Ok(Self { directory, path }),
            Err(error) => Err(refusal(&directory, error)),
        }
    }

    fn refusal(&self, error: io::Error) -> Failure {
        refusal(&self.directory, error)
    }

    /// Explains an error of `action`, such as "writing the test file".
    fn failure(&self, action: &str, error: io::Error) -> Failure {
        failure(&self.directory, action, error)
    }

    fn no_room(&self, needed: u64, allowed: u64, limit: &str) -> Failure {
        let [needed, allowed] = [needed, allowed].map(ByteSize);
        let problem =
            format!("the test file needs {needed}, but may take only {allowed}, which is {limit}");
        Failure::NoRoom { path: self.directory.clone(), problem }
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Explains an error of the first steps, where the cause may be the user's choice of `directory`.
fn refusal(directory: &Path, error: io::Error) -> Failure {
    use ErrorKind::*;
    let is_loop = Errno::from_io_error(&error) == Some(Errno::LOOP);
    match error.kind() {
        NotFound | NotADirectory | InvalidFilename | PermissionDenied | ReadOnlyFilesystem => {}
        _ if is_loop => {}
        _ => return failure(directory, "creating a private folder with a file", error),
    }
    Failure::BadFile {
        path: directory.to_owned(),
        problem: format!("cannot create a folder in it: {error}"),
        advice: "Choose a directory that exists on this node and that you can write to.",
    }
}

/// Tells a fault of the storage from a lack of room, and from a limit of this process or kernel.
fn failure(directory: &Path, action: &str, error: io::Error) -> Failure {
    use ErrorKind::*;
    let path = directory.to_owned();
    let problem = format!("{action} failed: {error}");
    let lacks_descriptors =
        matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE));
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => Failure::NoRoom { path, problem },
        OutOfMemory | WouldBlock | InvalidInput | Unsupported => Failure::unsupported(&problem),
        _ if lacks_descriptors => Failure::unsupported(&problem),
        _ => Failure::StorageFailed { path, problem },
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::finding::Code;
    use rankwise_model::hardware::DeviceId;

    use super::*;

    #[test]
    fn only_a_fault_of_the_storage_is_blamed_on_it() {
        let code = |failure: Failure| failure.finding(DeviceId::Cpu, "storage", "").code;
        for (errno, at_the_start, later) in [
            (Errno::IO, Code::StorageFailed, Code::StorageFailed),
            (Errno::STALE, Code::StorageFailed, Code::StorageFailed),
            // A file system that meets an error remounts itself read-only.
            (Errno::ROFS, Code::UnreadableFile, Code::StorageFailed),
            (Errno::ACCESS, Code::UnreadableFile, Code::StorageFailed),
            (Errno::NOSPC, Code::DoesNotFit, Code::DoesNotFit),
            (Errno::DQUOT, Code::DoesNotFit, Code::DoesNotFit),
            (Errno::MFILE, Code::Unsupported, Code::Unsupported),
        ] {
            assert_eq!(code(refusal(Path::new("/d"), errno.into())), at_the_start, "{errno}");
            assert_eq!(code(failure(Path::new("/d"), "writing", errno.into())), later, "{errno}");
        }
    }
}
