//! Copies one file's content, and computes its checksum on the way.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::SeekFrom;
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::Interrupt;

/// A file is read in blocks of this size, which stay in the processor's cache.
const BLOCK: usize = 256 << 10;
/// The smallest hole that a copy keeps.
const PAGE: usize = 4 << 10;
/// The permission bits that a copy can have.
pub(crate) const ALL_PERMISSIONS: u32 = 0o777;
pub(crate) const OWNER_ONLY: u32 = 0o700;

/// The result of reading a whole file.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Digest {
    /// The checksum depends on the content alone, whether its zeros are holes or not.
    pub checksum: u128,
    /// Holes are not read, so this may be far less than the file's length.
    pub bytes_read: u64,
}

/// A file that is open to be read.
pub(crate) struct Source {
    file: File,
    /// Only as much is read as the file had when it was opened.
    pub metadata: Metadata,
}

impl Source {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { metadata: file.metadata()?, file })
    }

    pub(crate) fn digest(&self, interrupt: &Interrupt) -> io::Result<Digest> {
        self.read_blocks(interrupt, |_, _| Ok(()))
    }

    /// Makes a new file with the same content, holes and modification time. From its first byte, it
    /// has only those of the original's permissions that are `allowed`, but its owner can always
    /// read and replace it.
    pub(crate) fn copy_to(
        &self,
        path: &Path,
        allowed: u32,
        interrupt: &Interrupt,
    ) -> io::Result<Digest> {
        let mode = self.metadata.mode() & allowed | 0o600;
        let copy = File::options().write(true).create_new(true).mode(mode).open(path)?;
        let digest = if self.is_sparse() {
            copy.set_len(self.metadata.len())?;
            self.read_blocks(interrupt, |offset, block| write_sparse(&copy, offset, block))?
        } else {
            self.read_blocks(interrupt, |offset, block| copy.write_all_at(block, offset))?
        };
        copy.set_modified(self.metadata.modified()?)?;
        // SAFETY: the descriptor is open, and nothing else owns it. NFS reports a failed write only here.
        unsafe { rustix::io::try_close(copy.into_raw_fd()) }?;
        Ok(digest)
    }

    fn is_sparse(&self) -> bool {
        self.metadata.blocks() * 512 + (1 << 20) < self.metadata.len()
    }

    /// Calls `on_block` with each block and its offset, except for the blocks within a hole.
    fn read_blocks(
        &self,
        interrupt: &Interrupt,
        on_block: impl Fn(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<Digest> {
        let length = self.metadata.len();
        let mut buffer = vec![0; length.min(BLOCK as u64) as usize];
        let mut digest = Digest::default();
        let mut offset = self.next_block(0)?;
        while offset < length {
            interrupt.check()?;
            let block = &mut buffer[..(length - offset).min(BLOCK as u64) as usize];
            self.file.read_exact_at(block, offset)?;
            if !is_zeros(block) {
                digest.checksum = digest.checksum.wrapping_add(xxh3_128_with_seed(block, offset));
            }
            digest.bytes_read += block.len() as u64;
            on_block(offset, block)?;
            offset = self.next_block(offset + BLOCK as u64)?;
        }
        Ok(digest)
    }

    /// Returns the offset of the first block from `offset` on that has data.
    fn next_block(&self, offset: u64) -> io::Result<u64> {
        if !self.is_sparse() {
            return Ok(offset);
        }
        match rustix::fs::seek(&self.file, SeekFrom::Data(offset)) {
            Ok(data) => Ok(data - data % BLOCK as u64),
            Err(Errno::NXIO) => Ok(self.metadata.len()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Writes a block, except for the pages that hold only zeros.
fn write_sparse(file: &File, mut offset: u64, mut block: &[u8]) -> io::Result<()> {
    while !block.is_empty() {
        let data: usize =
            block.chunks(PAGE).take_while(|page| !is_zeros(page)).map(<[u8]>::len).sum();
        file.write_all_at(&block[..data], offset)?;
        let done = block.len().min(data + PAGE);
        block = &block[done..];
        offset += done as u64;
    }
    Ok(())
}

fn is_zeros(bytes: &[u8]) -> bool {
    static ZEROS: [u8; PAGE] = [0; PAGE];
    bytes.chunks(PAGE).all(|page| page == &ZEROS[..page.len()])
}
