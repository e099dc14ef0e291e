//! Turns a snapshot of a thread into the frames of its compiled code.

mod address_space;
mod backtrace;
mod binary;
mod demangle;
mod elf_file;
mod naming;
mod source_lines;
mod symbols;
mod unwind;

pub(crate) use address_space::AddressSpace;
pub use backtrace::PrintedAddress;
pub(crate) use binary::Binaries;
pub(crate) use unwind::{NativeStack, unwind};
