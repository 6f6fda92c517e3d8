//! Reads from a module's symbols what its kernels can do with no call of the host's.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

/// The bit of `st_other` that nvcc sets for a `__managed__` variable.
const IS_MANAGED: u8 = 4;

#[derive(Default)]
pub(super) struct Abilities {
    /// Whether it launches kernels or graphs. CUPTI has no record of such work.
    pub(super) launches_from_device: bool,
    pub(super) has_managed_variable: bool,
}

/// The device linker keeps these functions of the device runtime only in code that calls them.
fn is_launcher(symbol: &str) -> bool {
    symbol == "cudaGraphLaunch" || symbol.contains("cuda") && symbol.contains("LaunchDevice")
}

pub(super) fn inspect(cubin: &[u8]) -> Abilities {
    let mut found = Abilities::default();
    for symbol in ElfFile64::<LittleEndian>::parse(cubin).iter().flat_map(|module| module.symbols())
    {
        // A kernel's name is mangled, and can be long.
        let plain = symbol.name().ok().filter(|name| !name.starts_with("_Z"));
        found.launches_from_device |= plain.is_some_and(is_launcher);
        found.has_managed_variable |= symbol.elf_symbol().st_other.0 & IS_MANAGED != 0;
    }
    found
}
