//! Looks at a file's pages in the page cache, and evicts them.

use std::fs::File;
use std::io;

use memmap2::MmapOptions;
use rustix::fs::{Advice, fadvise};

/// Returns whether the first page of a file that the user may write is in the page cache.
pub fn holds_first_page(file: &File) -> io::Result<bool> {
    let page = MmapOptions::new().len(1).map_raw_read_only(file)?;
    let mut state = 0;
    // SAFETY: The address is that of a mapping, and the kernel writes one byte for its one page.
    match unsafe { libc::mincore(page.as_mut_ptr().cast(), 1, &raw mut state) } {
        0 => Ok(state & 1 == 1),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Evicts the file's clean pages. A file system in memory keeps them.
pub fn evict(file: &File) -> io::Result<()> {
    Ok(fadvise(file, 0, None, Advice::DontNeed)?)
}
