//! Turns a function's symbol into a name that is short enough to read.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use std::fmt::{self, Write};

/// Template arguments are left out, from the innermost outwards, until a name is this short.
const READABLE_BYTES: usize = 120;
const MOST_BYTES: usize = 200;
/// A symbol of a few hundred bytes can expand to megabytes.
const MOST_EXPANDED_BYTES: usize = 64 << 10;
const MOST_NESTING: u32 = 192;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() < MOST_EXPANDED_BYTES).then(|| self.0 += text).ok_or(fmt::Error)
    }
}

pub(crate) fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z") || symbol.starts_with("_R")
}

/// A Rust symbol of the older scheme is valid C++ too, but ends with a hash.
pub(crate) fn is_rust(symbol: &str) -> bool {
    is_mangled(symbol)
        && rustc_demangle::try_demangle(symbol).is_ok()
        && (symbol.starts_with("_R") || symbol.contains("17h"))
}

/// The name without its parameters, its hash, its version, or a suffix such as `.cold` or `.isra.0`.
pub(crate) fn readable(symbol: &str) -> String {
    let mut text = Bounded(String::new());
    if is_rust(symbol) {
        let symbol = symbol
            .rfind("E.")
            .filter(|_| symbol.starts_with("_Z"))
            .map_or(symbol, |end| &symbol[..=end]);
        _ = write!(text, "{:#}", rustc_demangle::demangle(symbol));
    } else {
        let symbol = without_suffix(symbol);
        if write_cpp(symbol, &mut text).is_none() && text.0.len() < MOST_EXPANDED_BYTES {
            text.0 = symbol.into();
        }
    }
    shortened(text.0)
}

/// A C or C++ symbol without what the compiler or the linker appended.
pub(crate) fn without_suffix(symbol: &str) -> &str {
    let is_suffix = |suffix: &str| {
        let copies =
            ["cold", "constprop", "isra", "llvm", "lto_priv", "part", "localalias", "__uniq"];
        is_mangled(symbol) || copies.iter().any(|it| suffix.starts_with(it))
    };
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    symbol.split_once('.').filter(|it| is_suffix(it.1)).map_or(symbol, |it| it.0)
}

fn write_cpp(symbol: &str, text: &mut Bounded) -> Option<()> {
    // The demangler would take a plain name, such as `f`, for a type.
    symbol.starts_with("_Z").then_some(())?;
    let parsed =
        Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MOST_NESTING));
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(MOST_NESTING);
    parsed.ok()?.structured_demangle(text, &options).ok()
}

fn shortened(name: String) -> String {
    let mut short = name.clone();
    for depth in [2, 1, 0] {
        if short.len() > READABLE_BYTES {
            short = without_arguments(&name, depth);
        }
    }
    if short.len() > MOST_BYTES {
        // Both ends matter: the start says whose code this is, and the end names the function.
        let is_boundary = |&at: &usize| short.is_char_boundary(at);
        let start = (0..=MOST_BYTES / 2 - 2).rfind(is_boundary).unwrap_or_default();
        let end = (short.len() - (MOST_BYTES / 2 - 2)..).find(is_boundary).unwrap_or_default();
        short.replace_range(start..end, "…");
    }
    short
}

/// Replaces the lists of template arguments that are inside `kept` other lists.
fn without_arguments(name: &str, kept: usize) -> String {
    // For each open bracket, whether it holds arguments. Rust's `<Type as Trait>` does not.
    let (mut open, mut depth, mut short) = (Vec::new(), 0, String::new());
    for (at, character) in name.char_indices() {
        let before = &name[..at];
        let is_operator = || before.trim_end_matches(['<', '>', '=']).ends_with("operator");
        match character {
            '<' if !is_operator() => {
                let is_list =
                    before.ends_with(|it: char| it.is_alphanumeric() || "_:]".contains(it));
                open.push(is_list);
                depth += usize::from(is_list);
                if is_list && depth == kept + 1 {
                    short += "<…";
                }
            }
            '>' if !is_operator() && !before.ends_with('-') => {
                depth -= usize::from(open.pop() == Some(true))
            }
            _ => {}
        }
        if depth <= kept {
            short.push(character);
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_have_no_parameters_hashes_or_suffixes() {
        for (symbol, name) in [
            ("main", "main"),
            ("f", "f"),
            ("step.constprop.0.isra.0", "step"),
            ("main._omp_fn.0", "main._omp_fn.0"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            (
                "_ZN2at4_ops6linear4callERKNS_6TensorES4_RKSt8optionalIS2_E.cold",
                "at::_ops::linear::call",
            ),
            ("_Z4tmplIfEvPT_", "tmpl<float>"),
            ("_ZN3app4main17h0123456789abcdefE.llvm.123", "app::main"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
            ("_Znot valid", "_Znot valid"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn a_long_name_loses_its_innermost_arguments_first() {
        let long = "x".repeat(150);
        for (name, short) in [
            (format!("a::b<c<{long}>, d>::operator<<"), "a::b<c<…>, d>::operator<<"),
            (format!("a::b<{long}>::operator->"), "a::b<…>::operator->"),
            (format!("<a::B<fn() -> {long}> as c::D>::run"), "<a::B<…> as c::D>::run"),
        ] {
            assert_eq!(shortened(name), short);
        }
        let short = shortened(format!("std::{}::run", "é".repeat(500)));
        assert!(
            short.len() <= MOST_BYTES && short.starts_with("std::é") && short.ends_with("é::run")
        );
    }
}
