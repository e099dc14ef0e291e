//! The code that one process has mapped. A binary is opened when a stack first passes through it.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use framehop::{
    CacheNative, FrameAddress, MayAllocateDuringUnwind, Module, Unwinder, UnwinderNative,
};
use procfs::FromBufRead;
use procfs::process::{MMapPath, MemoryMap, MemoryMaps};
use rankwise_linux::read_text;
use rankwise_linux::scheduling::thread_cpu_time;

use super::binary::{Binaries, Binary, FileId};
use super::elf_file::{Bytes, ElfFile};
use super::symbols;
use crate::arch::Registers;
use crate::memory::{self, Memory};

const LOWEST_ADDRESS: u64 = 4096;
const VDSO: &str = "[vdso]";
/// Reading the mappings holds up the process's own `mmap`, so the pause after it is this many times
/// as long. The pause doubles each time that an address turns out to be garbage.
const PAUSE_PER_READ: u32 = 100;
const PAUSE_PER_REFRESH: u32 = 500;
const MAX_DOUBLINGS: u32 = 6;
/// A library can be unloaded and another take its addresses, which no sample would show. `MPI_Init`
/// does that with its plugins. So mappings that have just changed are read again soon, and then at
/// doubling intervals.
const MIN_LIFETIME: Duration = Duration::from_millis(250);
const MAX_LIFETIME: Duration = Duration::from_secs(60);

struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    /// Code that was compiled at run time has no file.
    file: Option<FileId>,
    loaded: OnceCell<Option<LoadedBinary>>,
}

#[derive(Clone)]
pub(super) struct LoadedBinary {
    pub binary: Arc<Binary>,
    /// The difference between an address in the process and the same address in the file.
    pub bias: u64,
}

pub(crate) struct AddressSpace {
    pid: u32,
    binaries: Arc<Binaries>,
    /// The executable mappings, sorted by their addresses.
    mappings: Vec<Mapping>,
    read_at: Instant,
    read_cost: Duration,
    lifetime: Duration,
    futile_reads: u32,
    unwinder: UnwinderNative<Bytes, MayAllocateDuringUnwind>,
    rule_cache: CacheNative<MayAllocateDuringUnwind>,
}

impl AddressSpace {
    pub(crate) fn new(pid: u32, binaries: Arc<Binaries>) -> Self {
        let mut space = Self {
            pid,
            binaries,
            mappings: Vec::new(),
            read_at: Instant::now(),
            futile_reads: 0,
            read_cost: Duration::ZERO,
            lifetime: MIN_LIFETIME,
            unwinder: UnwinderNative::new(),
            rule_cache: CacheNative::new(),
        };
        space.reread();
        space
    }

    /// Returns the paths of the files whose code is mapped.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.mappings.iter().filter_map(|mapping| Some(&*mapping.file.as_ref()?.2))
    }

    /// Returns the address of a variable that the mapped file at `path` exports.
    pub(crate) fn address_of(&mut self, path: &Path, variable: &str) -> Option<u64> {
        let is_file = |mapping: &&Mapping| mapping.file.as_ref().is_some_and(|id| id.2 == path);
        let start = self.mappings.iter().find(is_file)?.addresses.start;
        let LoadedBinary { binary, bias } = self.binary_at(start)?;
        Some(symbols::address_of(&binary.file, variable)?.wrapping_add(bias))
    }

    pub(super) fn is_code(&self, address: u64) -> bool {
        mapping_at(&self.mappings, address).is_some()
    }

    /// Reads the mappings again if `address` is in none of them.
    pub(super) fn update_for(&mut self, address: u64) {
        if self.is_code(address) || address < LOWEST_ADDRESS {
            return;
        }
        let pause = self.read_cost * (PAUSE_PER_READ << self.futile_reads.min(MAX_DOUBLINGS));
        if self.read_at.elapsed() > pause {
            self.reread();
            self.futile_reads = if self.is_code(address) { 0 } else { self.futile_reads + 1 };
        }
    }

    pub(crate) fn update_if_old(&mut self) {
        if self.read_at.elapsed() > self.lifetime.max(self.read_cost * PAUSE_PER_REFRESH) {
            self.reread();
        }
    }

    fn reread(&mut self) {
        let start = thread_cpu_time();
        let text = read_text(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
        // A program with PyTorch has thousands of mappings, and few of them are code.
        let is_code = |line: &&str| line.split(' ').nth(1).is_some_and(|it| it.contains('x'));
        let code: String = text.split_inclusive('\n').filter(is_code).collect();
        let maps = MemoryMaps::from_buf_read(code.as_bytes()).map_or(Vec::new(), |maps| maps.0);
        let mut mappings: Vec<_> = maps.into_iter().map(Mapping::new).collect();
        let mut has_changed = mappings.len() != self.mappings.len();
        for old in self.mappings.drain(..) {
            let is_same =
                |new: &&mut Mapping| new.addresses == old.addresses && new.file == old.file;
            match mappings.iter_mut().find(is_same) {
                Some(new) => *new = old,
                None => {
                    self.unwinder.remove_module(old.addresses.start);
                    has_changed = true;
                }
            }
        }
        self.mappings = mappings;
        self.lifetime =
            if has_changed { MIN_LIFETIME } else { MAX_LIFETIME.min(2 * self.lifetime) };
        self.read_at = Instant::now();
        self.read_cost = thread_cpu_time() - start;
    }

    pub(super) fn binary_at(&mut self, address: u64) -> Option<LoadedBinary> {
        let mapping = mapping_at(&self.mappings, address)?;
        let load = || {
            let id = mapping.file.as_ref()?;
            let binary = self.binaries.get_or_open(id, || mapping.open(self.pid, &id.2))?;
            let bias = binary.file.load_bias(&mapping.addresses, mapping.offset)?;
            let sections = binary.file.unwind_sections();
            let addresses = mapping.addresses.clone();
            self.unwinder.add_module(Module::new(binary.name.clone(), addresses, bias, sections));
            Some(LoadedBinary { binary, bias })
        };
        mapping.loaded.get_or_init(load).clone()
    }

    /// Returns the caller's registers, or `None` at the outermost frame. [`Self::binary_at`] must
    /// have been called for the address.
    pub(super) fn caller_of(
        &mut self,
        address: FrameAddress,
        mut registers: Registers,
        memory: &mut Memory,
    ) -> Result<Option<Registers>, framehop::Error> {
        let mut read = |address| memory.word(address).ok_or(());
        let cache = &mut self.rule_cache;
        let caller =
            self.unwinder.unwind_frame(address, &mut registers.unwind, cache, &mut read)?;
        Ok(caller.map(|pc| Registers { pc, ..registers }))
    }
}

fn mapping_at(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    let position = mappings.partition_point(|mapping| mapping.addresses.end <= address);
    mappings.get(position).filter(|mapping| mapping.addresses.contains(&address))
}

impl Mapping {
    fn new(map: MemoryMap) -> Self {
        let path = match map.pathname {
            MMapPath::Path(path) if !path.starts_with("/dev") || path.starts_with("/dev/shm") => {
                Some(path)
            }
            MMapPath::Vdso => Some(VDSO.into()),
            _ => None,
        };
        Self {
            addresses: map.address.0..map.address.1,
            offset: map.offset,
            file: path.map(|path| (map.dev, map.inode, path)),
            loaded: OnceCell::new(),
        }
    }

    fn open(&self, pid: u32, path: &Path) -> Option<ElfFile> {
        if path == VDSO {
            let length = (self.addresses.end - self.addresses.start) as usize;
            return ElfFile::new(Bytes::new(memory::read(pid, self.addresses.start, length).ok()?));
        }
        // The first link still works after the program has been rebuilt, and the second leads into
        // a container. A process that has only changed its root shows paths as they are outside.
        let program = PathBuf::from(format!("/proc/{pid}/exe"));
        let in_root = PathBuf::from(format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?);
        if program.read_link().is_ok_and(|target| target == path) {
            ElfFile::open(&program)
        } else {
            ElfFile::open(&in_root).or_else(|| ElfFile::open(path))
        }
    }
}
