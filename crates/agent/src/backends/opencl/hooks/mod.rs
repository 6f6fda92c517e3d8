//! The hooks that replace a driver's functions, one file for each family of calls.

/// Defines hooks, and `list`, which returns them all.
///
/// A hook's body is safe code. It gets two variables, whose names the caller chooses: the
/// [`Call`](super::call::Call), and a way to call the driver, whose type `as` selects (see `bind_real!`).
/// An argument declared `as Triple` reaches the body as a [`Triple`](super::arguments::Triple).
///
/// The driver is the one that owns the first argument, or the handle after `via`. Signatures are checked
/// against `opencl-sys`. They allow unwinding, which is how `pthread_cancel` ends a thread.
///
/// An argument whose name starts with `optional_` is never blamed when the call fails.
macro_rules! hooks {
    (@first $first:ident $($rest:ident)*; $via:expr) => { $via };
    (@first $first:ident $($rest:ident)*;) => { $first };
    (|$call:ident, $real:ident| $(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty $(as $view:ident)?),* $(,)?) -> $result:ty
            $(as $form:ident)? $(, via $via:expr)? => $body:block
    )*) => {
        $(
            $(#[$doc])*
            #[allow(non_snake_case)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                use $crate::backends::opencl::call::{Call, Shown};
                type Checked = Option<unsafe extern "C" fn($($type),*) -> $result>;
                type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
                let handle = hooks!(@first $($argument)*; $($via)?);
                // SAFETY: the loader reached the hook through this handle.
                let driver = unsafe { $crate::backends::opencl::driver::Driver::of(handle) };
                // SAFETY: an entry is hooked only if the driver has it, so the function is not null.
                let function = unsafe { std::mem::transmute::<Checked, Real>(driver.real.$name) };
                let name = kernelscope_record::NameId::new(entry!($name) as u32 + 1);
                let arguments = &move || vec![$((stringify!($argument), $argument.shown())),*];
                Call::enter(driver, name, arguments, #[inline(always)] |$call| {
                    let $real = bind_real!([$($form)?] function [] $($argument)*);
                    $($(bind_view!($argument as $view);)?)*
                    $body
                })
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

/// Binds the driver's `function` to a hook's arguments, which are valid as OpenCL requires.
///
/// | form | for a function that ends in | the body gets |
/// | --- | --- | --- |
/// | none | anything | A closure that forwards the program's arguments unchanged, and can be called once |
/// | `Enqueue` | a wait list and an event, and begins with a queue | An [`Enqueue`](super::arguments::Enqueue) |
/// | `Create` | a status pointer | A [`Create`](super::arguments::Create) |
/// | `Raw` | anything | The unsafe function, for a hook that changes other arguments |
macro_rules! bind_real {
    ([Raw] $function:ident [] $($argument:ident)*) => { $function };
    ([] $function:ident [] $($argument:ident)*) => {
        // SAFETY: this is the call that the program asked for.
        $crate::backends::opencl::arguments::once(|| unsafe { $function($($argument),*) })
    };
    ([Enqueue] $function:ident [$queue:ident $($other:ident)*] $count:ident $waits:ident $event:ident) => {{
        use $crate::backends::opencl::arguments::{Enqueue, Links};
        let links = Links::new($queue, $count, $waits, $event);
        // SAFETY: the arguments are the program's, except that `Enqueue` passes a valid pointer for the event.
        unsafe { Enqueue::new(links, |event| $function($queue, $($other,)* $count, $waits, event)) }
    }};
    ([Create] $function:ident [$($other:ident)*] $status:ident) => {
        // SAFETY: the arguments are the program's, except that `Create` passes a valid pointer for the status.
        unsafe { $crate::backends::opencl::arguments::Create::new($status, |status| $function($($other,)* status)) }
    };
    ($form:tt $function:ident [$($other:ident)*] $next:ident $($rest:ident)*) => {
        bind_real!($form $function [$($other)* $next] $($rest)*)
    };
}

/// Replaces a hook's pointer argument with a type that is safe to read.
macro_rules! bind_view {
    ($argument:ident as Triple) => {
        // SAFETY: OpenCL requires an origin or a region to have three numbers.
        let $argument = unsafe { $crate::backends::opencl::arguments::Triple::new($argument) };
    };
}

/// A function's index in the dispatch table. The id of its name is the index plus one.
macro_rules! entry {
    ($name:ident) => {
        std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name) / size_of::<usize>()
    };
}

/// The addresses of sixteen instances of a function that is generic over a number, from `base` on. The number tells a
/// hook that has no handle among its arguments which driver function it replaces.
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
