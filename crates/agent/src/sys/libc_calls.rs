//! Runs a function of the agent's before the program's calls that end its process or set a signal's action.
//!
//! Nothing is preloaded, so the agent changes the addresses that each loaded object has imported.

use super::library::Library;
use super::objects;
use crate::sys::guard::lock;
use std::ffi::{CStr, c_int};
use std::ptr::with_exposed_provenance;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Call {
    Exit,
    Exec,
    SetAction,
}

type Trampoline = unsafe extern "C" fn();

macro_rules! calls {
    ($($call:ident: $($index:literal $name:literal)*;)*) => {
        const CALLS: &[(&CStr, Call, Trampoline)] = &[$($(($name, Call::$call, trampoline::<$index>),)*)*];
    };
}

calls! {
    Exit: 0 c"_exit" 1 c"_Exit";
    Exec: 2 c"execl" 3 c"execle" 4 c"execlp" 5 c"execv" 6 c"execve" 7 c"execveat" 8 c"execvp" 9 c"execvpe" 10 c"fexecve";
    SetAction: 11 c"sigaction" 12 c"signal" 13 c"__sysv_signal";
}

static ORIGINALS: [AtomicUsize; CALLS.len()] = [const { AtomicUsize::new(0) }; CALLS.len()];
static BEFORE: OnceLock<fn(Call, c_int)> = OnceLock::new();

/// Gives the address of the function that the program meant to call.
extern "C" fn run_before(first_argument: c_int, index: usize) -> usize {
    BEFORE.get().inspect(|before| before(CALLS[index].1, first_argument));
    ORIGINALS[index].load(Acquire)
}

/// It leaves the arguments' registers and the stack as they were, since `execl` takes any number of arguments.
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

/// Has `before` run with each call's first argument, in all objects that are loaded now. It gives false if the
/// program has its own version of a function that sets a signal's action, as a sanitizer's runtime is.
pub(crate) fn redirect(before: fn(Call, c_int)) -> bool {
    /// The addresses of the objects that have been changed, in order.
    static DONE: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    BEFORE.get_or_init(|| before);
    let mut loaded = Vec::new();
    objects::for_each(|object| loaded.push(object.base));
    loaded.sort_unstable();
    if *lock(&DONE) != loaded {
        // This waits for any `dlopen` in progress, so the dynamic linker has finished with the objects in the list.
        find_originals();
        let done = &mut *lock(&DONE);
        objects::for_each(|object| {
            let is_in = |list: &[usize]| list.binary_search(&object.base).is_ok();
            if is_in(&loaded) && !is_in(done) && !object.holds((&raw const DONE).addr()) {
                redirect_in(object);
            }
        });
        *done = loaded;
    }
    let is_redirected = |original: &AtomicUsize| original.load(Acquire) != 0;
    CALLS.iter().zip(&ORIGINALS).all(|(call, it)| call.1 != Call::SetAction || is_redirected(it))
}

/// A function that the program or a preloaded library defines too is left alone.
fn find_originals() {
    let Some(libc) = Library::open(b"libc.so.6", libc::RTLD_NOLOAD) else { return };
    for (&(name, ..), original) in CALLS.iter().zip(&ORIGINALS) {
        let address = libc.address(name).filter(|&it| Library::GLOBAL.address(name) == Some(it));
        address.inspect(|&it| original.store(it, Release));
    }
}

fn redirect_in(object: &objects::Object<'_>) {
    object.imports(|name, word| {
        let Some(index) = CALLS.iter().position(|it| it.0 == name) else { return };
        let original = ORIGINALS[index].load(Acquire);
        // SAFETY: the word is in the object's table of addresses.
        let bound = unsafe { *with_exposed_provenance::<usize>(word) };
        // Until the first call, the word may point into the object itself, at the code that binds the function.
        if original != 0 && (bound == original || object.holds(bound)) {
            // SAFETY: the trampoline goes on to the same function.
            drop(unsafe { objects::store((word, CALLS[index].2 as usize)) });
        }
    });
}
