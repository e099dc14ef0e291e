//! Creates the test file, and finds out how its data can be kept out of the page cache.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rankwise_linux::{IoDirection, page_cache};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rustix::fs::{OFlags, fstatfs};

use super::contents::PAGE_BYTES;

const ZFS_MAGIC: u32 = 0x2fc1_2fc1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub(super) enum Access {
    #[strum(to_string = "O_DIRECT")]
    Direct,
    /// The file system refuses or ignores O_DIRECT. Each write is flushed, and the file is evicted
    /// from the page cache before each pass of reads.
    #[strum(to_string = "O_DSYNC and eviction")]
    Flushed,
    /// Each write is flushed, but reads come from ZFS's own cache, which a user cannot evict.
    #[strum(to_string = "O_DSYNC on ZFS")]
    Zfs,
    /// The page cache is all that there is, as on tmpfs.
    #[strum(to_string = "in memory")]
    Memory,
}

impl Access {
    pub(super) fn is_from_memory(self, direction: IoDirection) -> bool {
        self == Self::Memory || self == Self::Zfs && direction == IoDirection::Read
    }

    /// Tells the user what the rates mean, unless they are those of direct I/O.
    pub(super) fn finding(self, directory: &Path) -> Option<Finding> {
        let (message, advice) = match self {
            Self::Direct => return None,
            Self::Flushed => (
                "its file system does not bypass the page cache with O_DIRECT",
                "Instead, one request runs at a time, each write is flushed, and the file is evicted before it is read.",
            ),
            Self::Zfs => (
                "ZFS can serve reads from its own cache even with O_DIRECT",
                "One request runs at a time, each write is flushed, and the reads are marked in-cache.",
            ),
            Self::Memory => (
                "its file system keeps the data in memory",
                "The rates are those of the memory, and are marked in-cache.",
            ),
        };
        let subject = Entity::File { path: directory.display().to_string(), line: None };
        Some(Finding::new(Severity::Info, Code::Unsupported, subject, message, advice))
    }
}

/// An open file without a name, whose space returns however its process ends.
pub(super) struct UnlinkedFile {
    pub file: File,
    pub access: Access,
}

impl UnlinkedFile {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join("data");
        let open = |flags: OFlags| {
            let flags = flags.bits().cast_signed();
            File::options().read(true).write(true).create(true).custom_flags(flags).open(&path)
        };
        let flushed = open(OFlags::DSYNC)?;
        let direct = open(OFlags::DIRECT);
        fs::remove_file(&path)?;
        if fstatfs(&flushed)?.f_type as u32 == ZFS_MAGIC {
            return Ok(Self { file: flushed, access: Access::Zfs });
        }
        // A file system that cannot map files cannot be asked, and is taken at its word.
        let is_cached = || page_cache::holds_first_page(&flushed).unwrap_or(false);
        match direct.and_then(|file| write_pages(&file).map(|()| file)) {
            Ok(file) if !is_cached() => return Ok(Self { file, access: Access::Direct }),
            Err(error) if error.kind() != ErrorKind::InvalidInput => return Err(error),
            _ => {}
        }
        write_pages(&flushed)?;
        page_cache::evict(&flushed)?;
        let access = if is_cached() { Access::Memory } else { Access::Flushed };
        Ok(Self { file: flushed, access })
    }
}

/// Writes two pages singly, since a file system may need a larger alignment for O_DIRECT.
fn write_pages(file: &File) -> io::Result<()> {
    #[repr(align(4096))]
    struct Page([u8; PAGE_BYTES]);

    let page = Page([1; PAGE_BYTES]);
    file.write_all_at(&page.0, 0)?;
    file.write_all_at(&page.0, PAGE_BYTES as u64)
}
