//! Names the addresses in a backtrace that a crashed program has printed.

use std::path::Path;

use rankwise_model::profile::Frame;

use super::binary::Binary;
use super::elf_file::ElfFile;
use super::symbols;

/// An address as glibc's `backtrace_symbols` prints it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PrintedAddress<'a> {
    pub binary: &'a Path,
    /// The exported function from which `offset` counts. Without one, it counts from the binary's start.
    pub symbol: Option<&'a str>,
    pub offset: u64,
    /// All frames but the one that a signal has interrupted point just after their call.
    pub is_return_address: bool,
}

impl PrintedAddress<'_> {
    /// Returns the frames at the address, with the innermost first, or none if the binary is gone.
    pub fn frames(&self) -> Vec<Frame> {
        let frames = || {
            let file = ElfFile::open(self.binary)?;
            let start = self.symbol.map_or(Some(0), |name| symbols::address_of(&file, name))?;
            let address =
                start.checked_add(self.offset)?.checked_sub(self.is_return_address.into())?;
            let binary = Binary::new(file, &self.binary.canonicalize().ok()?);
            let code = binary.look_up(address);
            Some(binary.frames(&code).iter().map(|frame| Frame::clone(frame)).collect())
        };
        frames().unwrap_or_default()
    }
}
