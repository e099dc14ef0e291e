//! Finds the symbols of a function by its address.

use elf::abi::{STT_FUNC, STT_GNU_IFUNC};
use elf::endian::NativeEndian;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;

use super::elf_file::ElfFile;

type Tables<'a> = (SymbolTable<'a, NativeEndian>, StringTable<'a>);

/// The functions of one file, sorted. Their names stay in the file.
#[derive(Default)]
pub(super) struct SymbolIndex {
    /// The address of each function, and its position in the symbol table.
    functions: Vec<(u32, u32)>,
    only_exported: bool,
}

impl SymbolIndex {
    /// The full table of a library such as PyTorch has hundreds of thousands of functions. Its
    /// exported ones are enough to tell which call the program has made.
    pub(super) fn new(file: &ElfFile, only_exported: bool) -> Self {
        let mut functions = Vec::new();
        if let Some((symbols, _)) = tables(file, only_exported) {
            for (position, symbol) in (0..).zip(symbols) {
                let is_function = [STT_FUNC, STT_GNU_IFUNC].contains(&symbol.st_symtype());
                if is_function
                    && !symbol.is_undefined()
                    && let Ok(address) = u32::try_from(symbol.st_value)
                {
                    functions.push((address, position));
                }
            }
        }
        functions.sort_unstable_by_key(|&(address, _)| address);
        functions.shrink_to_fit();
        Self { functions, only_exported }
    }

    /// Returns the names of the function around `address`, with the most usual one first.
    pub(super) fn names_at<'a>(&self, file: &'a ElfFile, address: u64) -> Vec<&'a str> {
        let Some((symbols, strings)) = tables(file, self.only_exported) else { return Vec::new() };
        let end = self.functions.partition_point(|&(start, _)| u64::from(start) <= address);
        let aliases = self.functions[..end].chunk_by(|a, b| a.0 == b.0).next_back();
        let name = |&(_, position): &(u32, u32)| {
            let symbol = symbols.get(position as usize).ok()?;
            let contains = address.wrapping_sub(symbol.st_value) < symbol.st_size;
            strings.get(symbol.st_name as usize).ok().filter(|_| contains)
        };
        let mut names: Vec<_> = aliases.into_iter().flatten().filter_map(name).collect();
        names.sort_by_key(|name| (name.starts_with('_'), name.len(), *name));
        names
    }
}

/// Returns the address of an exported variable or function.
pub(super) fn address_of(file: &ElfFile, name: &str) -> Option<u64> {
    let (symbols, strings) = tables(file, true)?;
    let mut defined = symbols.into_iter().filter(|symbol| !symbol.is_undefined());
    let symbol = defined.find(|symbol| strings.get(symbol.st_name as usize).ok() == Some(name))?;
    Some(symbol.st_value)
}

fn tables(file: &ElfFile, only_exported: bool) -> Option<Tables<'_>> {
    let elf = file.parse()?;
    let all = || elf.symbol_table().ok().flatten();
    let exported = || elf.dynamic_symbol_table().ok().flatten();
    if only_exported { exported().or_else(all) } else { all().or_else(exported) }
}
