//! Runs an agent function before the program's calls that end its process, set a signal's action or load a library.
//!
//! Nothing is preloaded, so the agent patches the addresses that each loaded object has imported.

use super::library::Library;
use super::objects::{self, Import};
use crate::sys::guard::lock;
use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Call {
    Exit,
    Exec,
    SetAction,
    /// The new library's own calls are not redirected until the next [`redirect`].
    Load,
}

type Trampoline = unsafe extern "C" fn();

macro_rules! calls {
    ($($call:ident: $($index:literal $name:literal)*;)*) => {
        const CALLS: &[(&CStr, Call, Trampoline)] = &[$($(($name, Call::$call, trampoline::<$index>),)*)*];
    };
}

calls! {
    Exit: 0 c"_exit" 1 c"_Exit" 2 c"quick_exit";
    Exec: 3 c"execl" 4 c"execle" 5 c"execlp" 6 c"execv" 7 c"execve" 8 c"execveat" 9 c"execvp" 10 c"execvpe" 11 c"fexecve";
    SetAction: 12 c"sigaction" 13 c"__sigaction" 14 c"signal" 15 c"bsd_signal" 16 c"ssignal" 17 c"sysv_signal"
        18 c"__sysv_signal" 19 c"sigset";
    Load: 20 c"dlopen" 21 c"dlmopen";
}

static ORIGINALS: [AtomicUsize; CALLS.len()] = [const { AtomicUsize::new(0) }; CALLS.len()];
static BEFORE: OnceLock<fn(Call, c_int)> = OnceLock::new();

/// Returns the address of the function that the program meant to call.
extern "C" fn run_before(first_argument: c_int, index: usize) -> usize {
    BEFORE.get().inspect(|before| before(CALLS[index].1, first_argument));
    ORIGINALS[index].load(Acquire)
}

/// Leaves the argument registers and the stack as they were: `execl` takes any number of arguments, and `dlopen`
/// finds its caller's search path by the return address.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline<const INDEX: usize>() {
    std::arch::naked_asm!(
        "endbr64",
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
        "mov esi, {index}",
        "call {run_before}",
        "mov r11, rax",
        "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp r11",
        index = const INDEX,
        run_before = sym run_before,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline<const INDEX: usize>() {
    std::arch::naked_asm!(
        "stp x29, x30, [sp, -80]!",
        "stp x0, x1, [sp, 16]", "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]", "stp x6, x7, [sp, 64]",
        "mov x1, {index}",
        "bl {run_before}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]", "ldp x2, x3, [sp, 32]", "ldp x4, x5, [sp, 48]", "ldp x6, x7, [sp, 64]",
        "ldp x29, x30, [sp], 80",
        "br x16",
        index = const INDEX,
        run_before = sym run_before,
    )
}

/// The objects that are loaded at one moment.
#[derive(Default, Eq, PartialEq)]
struct Loaded {
    /// Their base addresses, sorted.
    bases: Vec<usize>,
    unloads: u64,
}

impl Loaded {
    fn now() -> Self {
        let mut loaded = Self::default();
        objects::for_each(|object| {
            loaded.bases.push(object.base);
            loaded.unloads = object.unloads;
        });
        loaded.bases.sort_unstable();
        loaded
    }

    /// After an unload, the object at a known address may be a different object, so no object
    /// counts as known.
    fn has(&self, object: &objects::Object<'_>) -> bool {
        object.unloads == self.unloads && self.bases.binary_search(&object.base).is_ok()
    }
}

/// Makes `before` run with each call's first argument, in all objects that are loaded now. Returns false if the
/// program has its own version of a function that sets a signal's action, as a sanitizer's runtime does.
pub(crate) fn redirect(before: fn(Call, c_int)) -> bool {
    static PATCHED: Mutex<Loaded> = Mutex::new(Loaded { bases: Vec::new(), unloads: 0 });
    BEFORE.get_or_init(|| before);
    let loaded = Loaded::now();
    if *lock(&PATCHED) != loaded {
        // This waits for any `dlopen` in progress, so the dynamic linker has finished with the objects in the list.
        find_originals();
        let patched = &mut *lock(&PATCHED);
        objects::for_each(|object| {
            let is_agent = object.holds((&raw const PATCHED).addr());
            if loaded.has(object) && !patched.has(object) && !is_agent {
                redirect_in(object);
            }
        });
        *patched = loaded;
    }
    let is_redirected = |original: &AtomicUsize| original.load(Acquire) != 0;
    CALLS.iter().zip(&ORIGINALS).all(|(call, it)| call.1 != Call::SetAction || is_redirected(it))
}

/// A function that the program or a preloaded library defines too is left alone.
fn find_originals() {
    // Before glibc 2.34, `dlopen` is in libdl, and libpthread has a `sigaction` of its own.
    let glibc = [&b"libc.so.6"[..], b"libpthread.so.0", b"libdl.so.2"]
        .map(|name| Library::open(name, libc::RTLD_NOLOAD));
    for (&(name, ..), original) in CALLS.iter().zip(&ORIGINALS) {
        let is_glibcs =
            |&address: &usize| glibc.iter().flatten().any(|it| it.address(name) == Some(address));
        Library::GLOBAL.address(name).filter(is_glibcs).inspect(|&it| original.store(it, Release));
    }
}

fn redirect_in(object: &objects::Object<'_>) {
    object.imports(|Import { name, word, target, is_unbound }| {
        let Some(index) = CALLS.iter().position(|it| it.0 == name) else { return };
        let original = ORIGINALS[index].load(Acquire);
        if original != 0 && (target == original || is_unbound) {
            // SAFETY: the trampoline goes on to the same function.
            drop(unsafe { objects::store((word, CALLS[index].2 as usize)) });
        }
    });
}
