//! The functions that stand in for a driver's, one file for each family of calls.

/// Defines hooks, and `list`, which gives them all.
///
/// A hook's body has two names of the caller's choice: the [`Call`](super::call::Call), and the
/// driver's own function. The driver is that of the first argument, or of `via`. Signatures are
/// checked against `opencl-sys`. They allow unwinding, which is how `pthread_cancel` ends a thread.
///
/// An argument whose name starts with `optional_` is never blamed for a refusal.
macro_rules! hooks {
    (@first $first:ident $($rest:ident)*; $via:expr) => { $via };
    (@first $first:ident $($rest:ident)*;) => { $first };
    (|$call:ident, $real:ident| $(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $(, via $via:expr)? => $body:block
    )*) => {
        $(
            $(#[$doc])*
            #[allow(non_snake_case)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                use $crate::backends::opencl::call::{Call, Shown};
                type Checked = Option<unsafe extern "C" fn($($type),*) -> $result>;
                type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the arguments are the program's own, valid as OpenCL requires, and the
                // body reads them only as the driver will. An entry is hooked only if the driver
                // has it, so the driver's function is not null.
                unsafe {
                    let driver = $crate::backends::opencl::driver::Driver::of(hooks!(@first $($argument)*; $($via)?));
                    let $real = std::mem::transmute::<Checked, Real>(driver.real.$name);
                    let name = kernelscope_record::NameId::new(entry!($name) as u32 + 1);
                    let arguments = &move || vec![$((stringify!($argument), $argument.shown())),*];
                    Call::enter(driver, name, arguments, #[inline(always)] |$call| $body)
                }
            }
        )*

        pub(super) fn list() -> Vec<$crate::backends::opencl::attach::Hook> {
            vec![$($crate::backends::opencl::attach::Hook {
                name: stringify!($name),
                entry: entry!($name),
                function: $name as *const std::ffi::c_void,
            }),*]
        }
    };
}

/// A function's position in the dispatch table. One more is the id of its name.
macro_rules! entry {
    ($name:ident) => {
        std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name) / size_of::<usize>()
    };
}

/// The addresses of sixteen copies of a function that is generic over a number, from `base` on.
/// That is how a function without a handle among its arguments knows whom it stands in for.
macro_rules! copies {
    ($function:ident, $base:literal) => { copies!($function, $base, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    ($function:ident, $base:literal, $($index:literal)*) => {
        [$($function::<{ $base + $index }> as *const std::ffi::c_void),*]
    };
}
pub(super) use copies;

mod builds;
mod callbacks;
mod contexts;
pub(super) mod events;
pub(super) mod extensions;
mod housekeeping;
mod images;
mod kernels;
mod maps;
mod memory;
mod ordering;
mod programs;
mod queries;
mod queues;
mod svm;
mod transfers;

pub(super) use extensions::stand_in;
pub(super) use ordering::is_barrier;
pub(super) use queries::platform_info_hook;

use super::attach::Hook;
use crate::sys::fork::Held;

/// Every hook, for the driver with this index.
pub(super) fn all(driver: usize) -> Vec<Hook> {
    let families = [
        builds::list(),
        callbacks::list(),
        contexts::list(),
        contexts::list_for(driver),
        events::list(),
        extensions::list(),
        housekeeping::list(),
        images::list(),
        kernels::list(),
        maps::list(),
        memory::list(),
        ordering::list(),
        programs::list(),
        queries::list(),
        queries::list_for(driver),
        queues::list(),
        svm::list(),
        transfers::list(),
    ];
    families.into_iter().flatten().collect()
}

pub(super) fn lock_for_fork(held: &mut Held) {
    events::EVENTS.lock_for_fork(held);
    extensions::lock_for_fork(held);
    kernels::KERNELS.lock_for_fork(held);
    memory::OBJECTS.lock_for_fork(held);
    programs::PROGRAMS.lock_for_fork(held);
    held.lock(&builds::NOTIFIED);
    held.lock(&maps::MAPS);
    held.lock(&svm::ALLOCATIONS);
}
