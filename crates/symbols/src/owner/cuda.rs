//! Recognises what nvcc adds to the user's binary: a static copy of the CUDA runtime, and stubs.
//!
//! `kernel<<<…>>>(…)` calls a *host stub* that has the kernel's name and line. That calls a generated `__device_stub__…`,
//! which calls the runtime. The site is the host stub's caller.

use super::{file_name, starts_with_any};
use crate::elf::{Elf, symbols};
use crate::{Frame, Owner, names};
use rustc_hash::FxHashSet;

const STUB: &str = "__device_stub_";

pub(super) fn is_generated_or_runtime(function: &str) -> bool {
    function.contains(STUB)
        || starts_with_any(function, &["__cuda", "libcudart_static_", "cudart::"])
}

/// Those of the symbols that are host stubs. The generated stub is often inlined and leaves no frame, but the binary
/// holds each kernel's symbol as a string, to register it with the runtime.
pub(crate) fn host_stubs<'a>(
    elf: &Elf,
    symbols: impl Iterator<Item = &'a str>,
) -> FxHashSet<String> {
    if !elf.has_section(".nv_fatbin") {
        return FxHashSet::default();
    }
    // A static kernel is registered without the `L` of internal linkage.
    let registered = |symbol: &str| names::without_suffix(symbol).replacen("_ZL", "_Z", 1);
    let symbols =
        Vec::from_iter(symbols.filter(|it| it.starts_with("_Z")).map(|it| (it, registered(it))));
    let found = symbols::among_constants(elf, &symbols.iter().map(|it| it.1.as_str()).collect());
    symbols.iter().filter(|it| found.contains(it.1.as_str())).map(|it| it.0.into()).collect()
}

/// Gives the driver the host stubs and the runtime's functions that only their callees show.
pub(crate) fn disown_stubs_and_runtime(frames: &mut [Frame]) {
    disown_runtime(frames);
    for at in 1..frames.len() {
        let (caller, callee) = (function(&frames[at - 1]), function(&frames[at]));
        // The runtime's header wraps some functions in templates and overloads, such as `cudaMalloc<T>`.
        let is_wrapper =
            is_api(callee) && frames[at].owner == Owner::Driver && base_name(caller) == callee;
        if is_wrapper
            || kernel_of_stub(callee).is_some_and(|kernel| base_name(&kernel) == base_name(caller))
        {
            frames[at - 1].owner = Owner::Driver;
        }
    }
}

/// Only the innermost function with a name like `cudaMemcpy` is the runtime's. Users choose such names too.
fn disown_runtime(frames: &mut [Frame]) {
    let is_entry = |it: &Frame| is_api(function(it)) || function(it).starts_with("__cudaLaunch");
    let Some(entry) = frames.iter().rposition(is_entry) else { return };
    let (entry_frame, inner) = (&frames[entry], &frames[entry + 1..]);
    let is_cuda =
        |it: &Frame| it.library.as_deref().is_some_and(|it| file_name(it).starts_with("libcu"));
    let is_runtimes = |it: &Frame| it.owner == Owner::Driver || it.function.is_none();
    if entry_frame.file.is_none() && inner.iter().any(is_cuda) && inner.iter().all(is_runtimes) {
        frames[entry..].iter_mut().for_each(|it| it.owner = Owner::Driver);
    }
}

fn function(frame: &Frame) -> &str {
    frame.function.as_deref().unwrap_or_default()
}

fn is_api(function: &str) -> bool {
    function.strip_prefix("cuda").is_some_and(|rest| {
        rest.starts_with(|it: char| it.is_ascii_uppercase()) && !rest.contains([':', '<'])
    })
}

/// A stub's name ends with its kernel's symbol, or with its kernel's name.
fn kernel_of_stub(stub: &str) -> Option<String> {
    let kernel = stub.split_once(STUB)?.1;
    Some(if kernel.starts_with("_Z") {
        names::readable(kernel)
    } else {
        kernel.trim_start_matches('_').into()
    })
}

/// The name without namespaces and template arguments, which debug information can lack.
fn base_name(function: &str) -> &str {
    let name = function.split('<').next().unwrap_or(function);
    name.rsplit("::").next().unwrap_or(name)
}
