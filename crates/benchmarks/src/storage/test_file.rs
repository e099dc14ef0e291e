//! The file that is read and written, and the loop that keeps its queue full.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};
use bytesize::ByteSize;
use rankwise_compute::{Cpu, Device};
use rankwise_linux::{IoDirection, IoQueue, IoRequest, page_cache};
use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};

use super::PrivateFolder;
use super::access::{Access, UnlinkedFile};
use super::contents::{Contents, Coverage, Origin, PAGE_BYTES};
use crate::Fault;
use crate::failure::Result;
use crate::random::split_mix;

/// The bytes that sequential requests have in flight. The file grows in steps of this size.
pub(super) const WINDOW_BYTES: usize =
    Pattern::Sequential.block_bytes() * Pattern::Sequential.depth();
/// The part of the queue's memory from which data is written. Reads land after it.
const POOL: Range<usize> = 0..WINDOW_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pattern {
    Sequential,
    /// Every page once, in a random order.
    Random,
}

impl Pattern {
    pub(super) const fn block_bytes(self) -> usize {
        match self {
            Self::Sequential => 1 << 20,
            Self::Random => PAGE_BYTES,
        }
    }

    const fn depth(self) -> usize {
        match self {
            Self::Sequential => 16,
            Self::Random => 32,
        }
    }
}

#[derive(Clone, Copy)]
enum Transfer {
    Write,
    Read(Coverage),
}

pub(super) struct TestFile<'a> {
    pub access: Access,
    folder: &'a PrivateFolder,
    queue: IoQueue,
    contents: Contents,
    shuffled_pages: Vec<u32>,
    /// For each pattern, the position at which its last pass has stopped and the next goes on.
    cursors: [usize; 2],
}

impl<'a> TestFile<'a> {
    /// Returns the host memory that a file of this size needs.
    pub(super) fn memory_bytes(file_bytes: u64) -> usize {
        2 * WINDOW_BYTES + file_bytes as usize / PAGE_BYTES * size_of::<(Origin, u32)>()
    }

    pub(super) fn new(
        UnlinkedFile { file, access }: UnlinkedFile,
        folder: &'a PrivateFolder,
        max_examples: usize,
    ) -> Result<Self> {
        // Without O_DIRECT, AIO finishes each request before it takes the next.
        let depth = if access == Access::Direct { Pattern::Random.depth() } else { 1 };
        let queue = IoQueue::new(file, 2 * WINDOW_BYTES, depth);
        let mut queue = queue.map_err(|error| folder.failure("allocating buffers", error))?;
        // The data of an earlier run or of another rank must not pass, so the key is not the seed.
        let contents = Contents::new(RandomState::new().hash_one(&folder.path), max_examples);
        contents.fill_pool(cast_slice_mut(queue.buffer_mut(POOL)));
        Ok(Self { access, folder, queue, contents, shuffled_pages: Vec::new(), cursors: [0; 2] })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.contents.bytes()
    }

    pub(super) fn blocks(&self, pattern: Pattern) -> usize {
        self.bytes() as usize / pattern.block_bytes()
    }

    pub(super) fn depth(&self, pattern: Pattern) -> usize {
        pattern.depth().min(self.queue.depth())
    }

    pub(super) fn describe(&self) -> String {
        let engine = if self.queue.depth() > 1 { "native AIO" } else { "pread and pwrite" };
        format!("{engine}, {}, a file of {}", self.access, ByteSize(self.bytes()))
    }

    /// Appends one step to the file, but not beyond `limit` bytes.
    pub(super) fn grow(&mut self, limit: u64) -> Result<()> {
        let old_bytes = self.bytes();
        let old_blocks = self.blocks(Pattern::Sequential);
        self.contents.grow_to(limit.min(old_bytes + WINDOW_BYTES as u64));
        // Writes that extend a file run one at a time. They report a lack of room themselves.
        let _ = fallocate(
            self.queue.file(),
            FallocateFlags::empty(),
            old_bytes,
            self.bytes() - old_bytes,
        );
        let new_blocks = self.blocks(Pattern::Sequential) - old_blocks;
        self.cursors[Pattern::Sequential as usize] = old_blocks;
        self.write(Pattern::Sequential, new_blocks, Duration::MAX).map(drop)
    }

    pub(super) fn finish_layout(&mut self) -> Result<()> {
        self.shuffled_pages = (0..self.blocks(Pattern::Random) as u32).collect();
        for last in 1..self.shuffled_pages.len() {
            self.shuffled_pages.swap(last, split_mix(0, last as u64) as usize % (last + 1));
        }
        self.flush()
    }

    /// Flushes the device's cache, which is when a write can fail last.
    pub(super) fn flush(&self) -> Result<()> {
        let flushed = self.queue.file().sync_data();
        flushed.map_err(|error| self.folder.failure("flushing the test file", error))
    }

    /// Transfers blocks until `time` is up or each has had its turn. Returns the time for one block.
    pub(super) fn timed_pass(
        &mut self,
        pattern: Pattern,
        direction: IoDirection,
        time: Duration,
    ) -> Result<Duration> {
        let blocks = self.blocks(pattern);
        self.evict(pattern)?;
        let start = Instant::now();
        let done = match direction {
            IoDirection::Write => self.write(pattern, blocks, time)?,
            IoDirection::Read => self.read(pattern, Coverage::Stamps, blocks, time)?,
        };
        Ok(start.elapsed().div_f64(done as f64))
    }

    /// Makes the next reads come from the storage, where O_DIRECT does not see to that.
    pub(super) fn evict(&self, pattern: Pattern) -> Result<()> {
        if self.access != Access::Flushed {
            return Ok(());
        }
        let read_ahead = if pattern == Pattern::Random { Advice::Random } else { Advice::Normal };
        page_cache::evict(self.queue.file())
            .and_then(|()| Ok(fadvise(self.queue.file(), 0, None, read_ahead)?))
            .map_err(|error| {
                self.folder.failure("evicting the test file from the page cache", error)
            })
    }

    fn write(&mut self, pattern: Pattern, blocks: usize, time: Duration) -> Result<usize> {
        self.contents.begin_pass();
        self.transfer(pattern, Transfer::Write, blocks, time)
            .map_err(|error| self.folder.failure("writing the test file", error))
    }

    /// Reads and compares up to `blocks` blocks, until `time` is up. Returns their number.
    pub(super) fn read(
        &mut self,
        pattern: Pattern,
        coverage: Coverage,
        blocks: usize,
        time: Duration,
    ) -> Result<usize> {
        self.transfer(pattern, Transfer::Read(coverage), blocks, time)
            .map_err(|error| self.folder.failure("reading the test file", error))
    }

    fn transfer(
        &mut self,
        pattern: Pattern,
        transfer: Transfer,
        blocks: usize,
        time: Duration,
    ) -> io::Result<usize> {
        let block_bytes = pattern.block_bytes();
        let depth = self.depth(pattern);
        let (direction, memory) = match transfer {
            Transfer::Write => (IoDirection::Write, POOL),
            Transfer::Read(_) => (IoDirection::Read, POOL.end..POOL.end + depth * block_bytes),
        };
        let mut idle_buffers: VecDeque<_> = memory.step_by(block_bytes).collect();
        let start = Instant::now();
        let mut submitted = 0;
        loop {
            if self.queue.in_flight() < depth
                && (submitted == 0 || submitted < blocks && start.elapsed() < time)
                && let Some(buffer) = idle_buffers.pop_front()
            {
                let offset = self.next_offset(pattern);
                let buffer = buffer..buffer + block_bytes;
                if direction == IoDirection::Write {
                    let block = cast_slice_mut(self.queue.buffer_mut(buffer.clone()));
                    self.contents.stamp(block, buffer.start, offset);
                }
                self.queue.submit(IoRequest { direction, offset, buffer })?;
                self.cursors[pattern as usize] =
                    (self.cursors[pattern as usize] + 1) % self.blocks(pattern);
                submitted += 1;
            } else if self.queue.in_flight() > 0 {
                let IoRequest { offset, buffer, .. } = self.queue.complete()?;
                idle_buffers.push_back(buffer.start);
                if let Transfer::Read(coverage) = transfer {
                    let block = cast_slice(self.queue.buffer(buffer));
                    self.contents.compare(
                        block,
                        offset,
                        cast_slice(self.queue.buffer(POOL)),
                        coverage,
                    );
                }
            } else {
                return Ok(submitted);
            }
        }
    }

    fn next_offset(&self, pattern: Pattern) -> u64 {
        let cursor = self.cursors[pattern as usize];
        let block = match pattern {
            Pattern::Sequential => cursor,
            Pattern::Random => self.shuffled_pages[cursor] as usize,
        };
        (block * pattern.block_bytes()) as u64
    }

    /// Corrupts, on the storage itself, one word of the page that `pattern` reads next.
    pub(super) fn inject(&self, fault: Fault, pattern: Pattern, cpu: &Cpu) -> Result<()> {
        let offset = self.next_offset(pattern);
        let failure = |error| self.folder.failure("injecting the fault", error);
        let mut page = cpu.alloc::<u32>(PAGE_BYTES / size_of::<u32>())?;
        self.queue.file().read_exact_at(cast_slice_mut(&mut page), offset).map_err(failure)?;
        fault.inject(&mut page)?;
        self.queue.file().write_all_at(cast_slice(&page), offset).map_err(failure)
    }

    /// Fails if a read has found wrong data since the last call.
    pub(super) fn take_verdict(&mut self) -> Result<()> {
        self.contents.take_verdict(&format!("a file under {}", self.folder.directory.display()))
    }
}
