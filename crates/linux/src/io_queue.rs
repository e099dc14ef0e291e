//! Keeps several reads or writes in flight through Linux's native AIO, which is fio's `libaio`.
//! io_uring is disabled on many clusters.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::{io, ptr, slice};

use libc::{c_long, c_ulong, syscall};
use memmap2::{Advice, MmapRaw};

/// The values are those of `IOCB_CMD_PREAD` and `IOCB_CMD_PWRITE`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IoDirection {
    Read = 0,
    Write = 1,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IoRequest {
    pub direction: IoDirection,
    pub offset: u64,
    /// The bytes of the queue's memory that are filled or written.
    pub buffer: Range<usize>,
}

/// A file, page-aligned memory, and the requests that move data between the two.
pub struct IoQueue {
    /// Declared first, since the memory must outlive the requests.
    context: Option<Context>,
    file: File,
    memory: MmapRaw,
    depth: usize,
    in_flight: Vec<IoRequest>,
    completions: Vec<Completion>,
}

impl IoQueue {
    /// Makes a queue for up to `depth` requests. Where the kernel refuses AIO, it holds only one.
    pub fn new(file: File, memory_bytes: usize, depth: usize) -> io::Result<Self> {
        let memory = memmap2::MmapMut::map_anon(memory_bytes)?;
        // A buffer in a huge page is one segment for the device.
        let _ = memory.advise(Advice::HugePage);
        let context = if depth > 1 { Context::new(depth).ok() } else { None };
        let depth = if context.is_some() { depth } else { 1 };
        let completions = Vec::with_capacity(depth);
        Ok(Self { context, file, memory: memory.into(), depth, in_flight: Vec::new(), completions })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Returns the number of requests that can be in flight.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Returns a part of the memory. It panics if a request is using that part.
    pub fn buffer(&self, range: Range<usize>) -> &[u8] {
        let start = self.idle_address(&range);
        // SAFETY: The range lies in the mapping, and no request can begin to use it during this borrow.
        unsafe { slice::from_raw_parts(start, range.len()) }
    }

    /// Works like [`Self::buffer`].
    pub fn buffer_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        let start = self.idle_address(&range);
        // SAFETY: As in `buffer`, and this borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(start, range.len()) }
    }

    fn idle_address(&self, range: &Range<usize>) -> *mut u8 {
        let overlaps =
            |used: &IoRequest| used.buffer.start < range.end && range.start < used.buffer.end;
        assert!(range.start < range.end && range.end <= self.memory.len());
        assert!(!self.in_flight.iter().any(overlaps), "a request is using this buffer");
        self.memory.as_mut_ptr().wrapping_add(range.start)
    }

    /// Starts a request. The queue must have room for it.
    pub fn submit(&mut self, request: IoRequest) -> io::Result<()> {
        assert!(self.in_flight() < self.depth);
        let address = self.idle_address(&request.buffer);
        if let Some(Context(context)) = self.context {
            let block = ControlBlock {
                data: request.buffer.start as u64,
                opcode: request.direction as u16,
                file: self.file.as_raw_fd().cast_unsigned(),
                buffer: address.expose_provenance() as u64,
                bytes: request.buffer.len() as u64,
                offset: request.offset,
                ..ControlBlock::default()
            };
            // Each request starts at once, since waiting for a batch lowers the rate of random I/O.
            let blocks = [&raw const block];
            // SAFETY: The kernel copies the control block. The buffer is not lent out while the
            // request is in `in_flight`, and stays mapped until the context has been destroyed.
            checked(unsafe {
                syscall(libc::SYS_io_submit, context, 1 as c_long, blocks.as_ptr())
            })?;
        }
        self.in_flight.push(request);
        Ok(())
    }

    /// Waits until one of the requests in flight has moved all its bytes, and returns it.
    pub fn complete(&mut self) -> io::Result<IoRequest> {
        assert!(self.in_flight() > 0);
        let Some(context) = &self.context else {
            let request = self.in_flight.remove(0);
            return self.transfer(&request).map(|()| request);
        };
        let Completion { data, result, .. } = loop {
            match self.completions.pop() {
                Some(completion) => break completion,
                None => context.reap(&mut self.completions)?,
            }
        };
        let position = self.in_flight.iter().position(|it| it.buffer.start as u64 == data);
        let request = self.in_flight.swap_remove(position.expect("the request was submitted"));
        match usize::try_from(result) {
            Ok(bytes) if bytes == request.buffer.len() => {}
            // A short transfer gives no reason. A second try finishes it, or fails with the reason.
            Ok(_) => self.transfer(&request)?,
            Err(_) => return Err(io::Error::from_raw_os_error(-result as i32)),
        }
        Ok(request)
    }

    fn transfer(&mut self, request: &IoRequest) -> io::Result<()> {
        let start = self.idle_address(&request.buffer);
        // SAFETY: As in `buffer_mut`, which would borrow the file too.
        let buffer = unsafe { slice::from_raw_parts_mut(start, request.buffer.len()) };
        match request.direction {
            IoDirection::Read => self.file.read_exact_at(buffer, request.offset),
            IoDirection::Write => self.file.write_all_at(buffer, request.offset),
        }
    }
}

/// An `aio_context_t`.
struct Context(c_ulong);

impl Context {
    fn new(depth: usize) -> io::Result<Self> {
        let mut id: c_ulong = 0;
        // SAFETY: The kernel writes one `aio_context_t`.
        checked(unsafe { syscall(libc::SYS_io_setup, depth as c_long, &raw mut id) })?;
        Ok(Self(id))
    }

    /// Waits for completions, and fills the empty list with them. A signal leaves it empty.
    fn reap(&self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let room = completions.capacity() as c_long;
        let list = completions.as_mut_ptr();
        let no_timeout = ptr::null::<libc::timespec>();
        // SAFETY: The kernel writes at most `room` events.
        let count =
            unsafe { syscall(libc::SYS_io_getevents, self.0, 1 as c_long, room, list, no_timeout) };
        match checked(count) {
            // SAFETY: The kernel has written that many.
            Ok(count) => unsafe { completions.set_len(count) },
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: The context is not used again. The call waits for the requests in flight.
        unsafe { syscall(libc::SYS_io_destroy, self.0) };
    }
}

fn checked(returned: c_long) -> io::Result<usize> {
    usize::try_from(returned).map_err(|_| io::Error::last_os_error())
}

/// `struct iocb` of `<linux/aio_abi.h>`.
#[derive(Default)]
#[repr(C)]
struct ControlBlock {
    data: u64,
    key_and_rw_flags: u64,
    opcode: u16,
    priority: i16,
    file: u32,
    buffer: u64,
    bytes: u64,
    offset: u64,
    reserved: u64,
    flags: u32,
    event_fd: u32,
}

/// `struct io_event` of `<linux/aio_abi.h>`.
#[repr(C)]
struct Completion {
    data: u64,
    control_block: u64,
    result: i64,
    second_result: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(direction: IoDirection, offset: u64, buffer: Range<usize>) -> IoRequest {
        IoRequest { direction, offset, buffer }
    }

    #[test]
    fn data_makes_the_round_trip_and_the_end_of_the_file_is_an_error_with_and_without_aio() {
        for depth in [1, 4] {
            let mut queue = IoQueue::new(tempfile::tempfile().unwrap(), 16, depth).unwrap();
            queue.buffer_mut(0..4).copy_from_slice(b"data");
            for request in
                [request(IoDirection::Write, 2, 0..4), request(IoDirection::Read, 1, 8..13)]
            {
                queue.submit(request.clone()).unwrap();
                assert_eq!(queue.complete().unwrap(), request);
            }
            assert_eq!(queue.buffer(8..13), b"\0data");

            queue.submit(request(IoDirection::Read, 4, 0..4)).unwrap();
            assert_eq!(queue.complete().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    #[should_panic = "a request is using this buffer"]
    fn a_buffer_is_not_lent_out_while_the_kernel_has_it() {
        let mut queue = IoQueue::new(tempfile::tempfile().unwrap(), 16, 4).unwrap();
        queue.submit(request(IoDirection::Write, 0, 0..8)).unwrap();
        queue.buffer(7..9);
    }
}
