//! An executable or a shared library, and the frames that its addresses stand for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use rankwise_model::profile::{Frame, Origin};

use super::demangle::function_name;
use super::elf_file::ElfFile;
use super::source_lines::{SourceFrame, SourceLines};
use super::symbols::SymbolIndex;
use crate::classify::{self, Marker};

/// A binary's cache starts anew at this size, so that memory stays flat however long the program runs.
const MAX_CACHED_ADDRESSES: usize = 20_000;
/// A program has many libraries, and their addresses are cheap to look up again, having no lines.
const MAX_CACHED_LIBRARY_ADDRESSES: usize = 3500;
/// Parsed debug information is large. Once the hot addresses are cached, it is seldom needed.
const SOURCE_LINES_LIFETIME: Duration = Duration::from_secs(120);

/// The device, the inode and the path, as `/proc/PID/maps` gives them.
pub(super) type FileId = ((i32, i32), u64, PathBuf);

/// The binaries that any profiled process uses. A binary is closed when the last of them has gone,
/// since an open file keeps a container mounted, and a folder on NFS from being removed.
#[derive(Default)]
pub(crate) struct Binaries(Mutex<HashMap<FileId, Weak<Binary>>>);

impl Binaries {
    pub(super) fn get_or_open(
        &self,
        id: &FileId,
        open: impl FnOnce() -> Option<ElfFile>,
    ) -> Option<Arc<Binary>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(binary) = known.get(id).and_then(Weak::upgrade) {
            return Some(binary);
        }
        let binary = Arc::new(Binary::new(open()?, &id.2));
        known.retain(|_, binary| binary.strong_count() > 0);
        known.insert(id.clone(), Arc::downgrade(&binary));
        Some(binary)
    }

    pub(crate) fn drop_old_source_lines(&self) {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for binary in known.values().filter_map(Weak::upgrade) {
            if let Ok(mut parsed) = binary.source_lines.try_lock() {
                parsed.take_if(|(_, since)| since.elapsed() > SOURCE_LINES_LIFETIME);
            }
        }
    }
}

pub(super) struct Binary {
    pub file: ElfFile,
    pub name: String,
    pub origin: Origin,
    symbols: OnceLock<SymbolIndex>,
    source_lines: Mutex<Option<(SourceLines, Instant)>>,
    addresses: Mutex<HashMap<u64, Arc<CodeAddress>>>,
}

/// What is known of one address in a binary.
pub(super) struct CodeAddress {
    address: u64,
    symbol: Option<String>,
    pub marker: Option<Marker>,
    /// Most frames inside a library are left out of the stack, so they are named only on demand.
    frames: OnceLock<Vec<Arc<Frame>>>,
}

impl CodeAddress {
    pub(super) fn has_symbol(&self) -> bool {
        self.symbol.is_some()
    }
}

impl Binary {
    pub(super) fn new(file: ElfFile, path: &Path) -> Self {
        let path = path.to_string_lossy();
        let path = path.trim_end_matches(" (deleted)");
        Self {
            name: classify::file_name(path).to_owned(),
            origin: classify::origin_of_binary(path, SourceLines::are_in(&file)),
            file,
            symbols: OnceLock::new(),
            source_lines: Mutex::default(),
            addresses: Mutex::default(),
        }
    }

    pub(super) fn is_glibc(&self) -> bool {
        ["libc.", "libc-", "libpthread", "ld-"].iter().any(|start| self.name.starts_with(start))
    }

    pub(super) fn look_up(&self, address: u64) -> Arc<CodeAddress> {
        let mut cache = self.addresses.lock().unwrap_or_else(PoisonError::into_inner);
        let is_library = self.origin == Origin::Library;
        let limit = if is_library { MAX_CACHED_LIBRARY_ADDRESSES } else { MAX_CACHED_ADDRESSES };
        if cache.len() >= limit {
            cache.clear();
        }
        let describe = || {
            let symbols = self.symbols.get_or_init(|| SymbolIndex::new(&self.file, is_library));
            let names = symbols.names_at(&self.file, address);
            Arc::new(CodeAddress {
                address,
                marker: classify::native_marker(&self.name, &names),
                symbol: names.first().map(|&name| name.to_owned()),
                frames: OnceLock::new(),
            })
        };
        Arc::clone(cache.entry(address).or_insert_with(describe))
    }

    /// Returns the frames at an address, with the innermost first. Inlining makes several.
    pub(super) fn frames<'a>(&self, code: &'a CodeAddress) -> &'a [Arc<Frame>] {
        code.frames.get_or_init(|| {
            let is_library = self.origin == Origin::Library || code.marker.is_some();
            let mut sources = if is_library { Vec::new() } else { self.sources_at(code.address) };
            if sources.is_empty() {
                sources.push(SourceFrame { symbol: None, path: None, line: None });
            }
            sources.into_iter().map(|source| Arc::new(self.frame(code, source))).collect()
        })
    }

    fn sources_at(&self, address: u64) -> Vec<SourceFrame> {
        if !SourceLines::are_in(&self.file) {
            return Vec::new();
        }
        let mut parsed = self.source_lines.lock().unwrap_or_else(PoisonError::into_inner);
        if parsed.is_none() {
            *parsed = SourceLines::new(&self.file).map(|lines| (lines, Instant::now()));
        }
        parsed.as_ref().map(|(lines, _)| lines.at(address)).unwrap_or_default()
    }

    fn frame(&self, code: &CodeAddress, SourceFrame { symbol, path, line }: SourceFrame) -> Frame {
        let Some(symbol) = symbol.as_ref().or(code.symbol.as_ref()) else {
            // The user can look up an address in the user's own binary, but not one in a library.
            let start = (self.origin != Origin::Library)
                .then(|| self.file.function_start(code.address).unwrap_or(code.address));
            return Frame::unnamed(start, self.name.clone(), self.origin);
        };
        let function = classify::mpi_call(symbol).filter(|_| code.marker.is_some());
        let function = function.unwrap_or_else(|| function_name(symbol));
        let is_library =
            code.marker.is_some() || classify::is_library_code(&function, path.as_deref());
        let origin = if is_library { Origin::Library } else { self.origin };
        Frame {
            function,
            file: path.as_deref().map_or(&*self.name, classify::file_name).to_owned(),
            // The lines of a library would only tell apart stacks that are the same to the user.
            line: line.filter(|_| !is_library),
            origin,
        }
    }
}
