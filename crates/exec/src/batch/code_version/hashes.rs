//! SHA-256 hashes of programs, scripts and images.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::stamp::{FileCache, Stamp};

/// A larger file is hashed only by its size and its two ends. Its start holds a program's build ID,
/// or an image's time of creation.
const MAX_WHOLE_FILE_BYTES: u64 = 64 << 20;
const END_OF_LARGE_FILE: u64 = 8 << 20;
const READ_SIZE: usize = 1 << 20;

pub(super) const ELF_MAGIC: &[u8] = b"\x7fELF";

#[derive(Default)]
pub(super) struct FileHashes(FileCache<(), Option<String>>);

impl FileHashes {
    /// Returns a file's hash, or `None` if it is not a regular file or cannot be read.
    pub(super) fn of(&self, path: &Path) -> Option<String> {
        // NFS refreshes the metadata of a file when it is opened, but not for a `stat` by name.
        let file = open_regular(path)?;
        let stamp = Stamp::new(&file.metadata().ok()?);
        self.0.get(stamp, (), || hash_file(&file, stamp.size).ok())
    }
}

pub(crate) fn hash_of(bytes: &[u8]) -> String {
    hexadecimal(&Sha256::digest(bytes))
}

/// Opens only a regular file, since opening a named pipe would wait for its writer.
pub(super) fn open_regular(path: &Path) -> Option<File> {
    if path.is_file() { File::open(path).ok() } else { None }
}

pub(crate) fn is_elf(file: &Path) -> bool {
    starts_with(file, ELF_MAGIC)
}

pub(super) fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    open_regular(path).is_some_and(|file| file.read_exact_at(&mut start, 0).is_ok())
        && start == magic
}

fn hash_file(mut file: &File, size: u64) -> io::Result<String> {
    let mut hasher = Sha256::new();
    if size <= MAX_WHOLE_FILE_BYTES {
        update(&mut hasher, file.take(size))?;
    } else {
        hasher.update(size.to_le_bytes());
        for start in [0, size - END_OF_LARGE_FILE] {
            file.seek(SeekFrom::Start(start))?;
            update(&mut hasher, file.take(END_OF_LARGE_FILE))?;
        }
    }
    Ok(hexadecimal(&hasher.finalize()))
}

fn update(hasher: &mut Sha256, content: impl Read) -> io::Result<()> {
    let mut content = BufReader::with_capacity(READ_SIZE, content);
    while let block @ [_, ..] = content.fill_buf()? {
        hasher.update(block);
        let length = block.len();
        content.consume(length);
    }
    Ok(())
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
