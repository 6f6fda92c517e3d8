//! Finds the functions that hold a batch of addresses, in one pass over a symbol table.

use super::{ENDIAN, Elf, c_string};
use object::LittleEndian;
use object::elf::{self, Sym64};
use object::read::elf::Sym;
use rustc_hash::FxHashSet;
use std::os::unix::fs::FileExt;

type Symbol = Sym64<LittleEndian>;

const SYMBOLS_AT_ONCE: usize = 2048;
/// A longer name is cut, and then cannot be demangled.
const MOST_NAME_BYTES: u64 = 16 << 10;

/// For each of the sorted addresses, the mangled name of the function that holds it. An address beyond a function's
/// size has no name, since a stripped library's nearest symbol is some other function.
pub(crate) fn function_names(elf: &Elf, addresses: &[u64]) -> Option<Vec<Option<String>>> {
    let tables = |symbols, names| elf.section(symbols).zip(elf.section(names));
    let (table, names) = tables(".symtab", ".strtab").or_else(|| tables(".dynsym", ".dynstr"))?;
    // Of a function's aliases, the exported one is the one that callers know.
    let rank = |it: &Symbol| (it.st_size(ENDIAN), it.is_local(), it.is_weak());
    let mut best = vec![None::<Symbol>; addresses.len()];
    let mut buffer = vec![Symbol::default(); SYMBOLS_AT_ONCE];
    for start in table.bytes.clone().step_by(SYMBOLS_AT_ONCE * size_of::<Symbol>()) {
        let count = SYMBOLS_AT_ONCE.min((table.bytes.end - start) as usize / size_of::<Symbol>());
        let symbols = &mut buffer[..count];
        elf.file.read_exact_at(object::pod::bytes_of_slice_mut(symbols), start).ok()?;
        for symbol in
            symbols.iter().filter(|it| it.st_type() == elf::STT_FUNC && !it.is_undefined(ENDIAN))
        {
            let (start, size) = (symbol.st_value(ENDIAN), symbol.st_size(ENDIAN));
            let first = addresses.partition_point(|&address| address < start);
            let inside = addresses[first..].iter().take_while(|&&address| address - start < size);
            for (best, _) in best[first..].iter_mut().zip(inside) {
                if best.as_ref().is_none_or(|best| rank(symbol) < rank(best)) {
                    *best = Some(*symbol);
                }
            }
        }
    }
    let name = |symbol: Symbol| {
        let start = names.bytes.start + u64::from(symbol.st_name(ENDIAN));
        let read = |size: u64| elf.read(start..names.bytes.end.min(start + size));
        let bytes = read(512).filter(|it| it.contains(&0)).or_else(|| read(MOST_NAME_BYTES))?;
        Some(String::from_utf8_lossy(c_string(&bytes)).into_owned()).filter(|it| !it.is_empty())
    };
    Some(best.into_iter().map(|symbol| name(symbol?)).collect())
}

/// Those of the mangled C++ names that the file's constants hold as strings.
pub(crate) fn among_constants<'a>(elf: &Elf, names: &FxHashSet<&'a str>) -> FxHashSet<&'a str> {
    const PIECE: u64 = 256 << 10;
    let mut found = FxHashSet::default();
    let Some(constants) = elf.section(".rodata").filter(|_| !names.is_empty()) else {
        return found;
    };
    for start in constants.bytes.clone().step_by(PIECE as usize) {
        let piece = start..constants.bytes.end.min(start + PIECE + MOST_NAME_BYTES);
        let bytes = elf.read(piece).unwrap_or_default();
        let strings = memchr::memmem::find_iter(&bytes, b"_Z").map(|at| c_string(&bytes[at..]));
        found.extend(strings.filter_map(|it| names.get(str::from_utf8(it).ok()?).copied()));
    }
    found
}
