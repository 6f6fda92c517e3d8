//! Turns a kernel's mangled name into the C++ that it stands for.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use std::fmt::{self, Write};

/// A symbol of a few hundred bytes can expand to megabytes of C++.
pub(crate) const MAX_NAME_BYTES: usize = 16 << 10;
const MAX_NESTING: u32 = 192;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() + text.len() <= MAX_NAME_BYTES).then(|| self.0 += text).ok_or(fmt::Error)
    }
}

/// A function's signature, or the type that names a SYCL kernel. `None` unless the symbol is mangled.
pub(crate) fn demangled(symbol: &[u8]) -> Option<String> {
    // The demangler would take a plain name, such as `f`, for a type.
    if !symbol.starts_with(b"_Z") {
        return None;
    }
    let parsing = ParseOptions::default().recursion_limit(MAX_NESTING);
    let parsed = Symbol::new_with_options(symbol, &parsing).ok()?;
    let mut text = Bounded(String::new());
    let options = DemangleOptions::new().recursion_limit(MAX_NESTING);
    parsed.structured_demangle(&mut text, &options).ok()?;
    // A SYCL compiler gives a kernel the symbol of its type's `typeid` name.
    Some(text.0.strip_prefix("typeinfo name for ").map(str::to_owned).unwrap_or(text.0))
}
