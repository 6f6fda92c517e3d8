//! Finds out whether a module's kernels can launch work themselves. CUPTI has no record of such work.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

/// The device linker keeps these functions of the device runtime only in code that calls them.
fn is_launcher(symbol: &str) -> bool {
    symbol == "cudaGraphLaunch" || symbol.contains("cuda") && symbol.contains("LaunchDevice")
}

pub(super) fn launches_from_device(cubin: &[u8]) -> bool {
    ElfFile64::<LittleEndian>::parse(cubin).is_ok_and(|module| {
        // A kernel's name is mangled, and can be long.
        let names = module.symbols().filter_map(|it| it.name_bytes().ok());
        names
            .filter(|it| !it.starts_with(b"_Z"))
            .filter_map(|it| str::from_utf8(it).ok())
            .any(is_launcher)
    })
}
