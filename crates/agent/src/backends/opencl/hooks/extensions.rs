//! Functions that the program gets by name, and calls without the dispatch table.
//!
//! A function whose signature is known has an ordinary hook. An unknown enqueue is counted and forwarded unchanged. The
//! agent cannot tell which of its arguments is the event, so its command cannot be timed.

/// As `hooks!`, for the functions of extensions. `extensions` returns them all.
///
/// Each function's name ends in `suffix`. A function has one wrapper for each driver, since its first argument need not
/// lead to a dispatch table.
macro_rules! extension_hooks {
    (suffix $suffix:literal, |$call:ident, $real:ident| $(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty $(as $view:ident)?),* $(,)?) -> $result:ty
            $(as $form:ident)? => $body:block
    )*) => {
        #[allow(non_snake_case)]
        pub(super) fn extensions() -> Vec<$crate::backends::opencl::hooks::extensions::Extension> {
            use $crate::backends::opencl::call::{Call, Shown};
            use $crate::backends::opencl::hooks::extensions::{Extension, Target, Targets};
            vec![$({
                static TARGETS: Targets = [const { std::sync::OnceLock::new() }; _];

                $(#[$doc])*
                #[inline(never)]
                #[allow(clippy::too_many_arguments, clippy::unused_unit)]
                unsafe fn $name(target: &Target, $($argument: $type),*) -> $result {
                    type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
                    // SAFETY: the extension's specification gives the function this signature.
                    let function = unsafe { std::mem::transmute::<usize, Real>(target.function) };
                    let arguments = &move || vec![$((stringify!($argument), $argument.shown())),*];
                    Call::enter(target.driver, target.name, arguments, #[inline(always)] |$call| {
                        let $real = bind_real!([$($form)?] function [] $($argument)*);
                        $($(bind_view!($argument as $view);)?)*
                        $body
                    })
                }

                unsafe extern "C-unwind" fn stand_in<const INDEX: usize>($($argument: $type),*) -> $result {
                    // SAFETY: the arguments are the program's own.
                    unsafe { $name(TARGETS[INDEX].wait(), $($argument),*) }
                }

                let name = concat!(stringify!($name), $suffix);
                Extension { name, targets: &TARGETS, wrappers: copies!(stand_in, 0).to_vec() }
            }),*]
        }
    };
    ($($hooks:tt)*) => { extension_hooks! { suffix "", $($hooks)* } };
}
pub(super) use extension_hooks;

mod command_buffers;
pub(in crate::backends::opencl) mod replay_start;
mod usm;
mod vendors;

use super::queues::create_from_list;
use super::{memory, svm, transfers};
use crate::backends::opencl::attach::hook_for;
use crate::backends::opencl::call::{Call, ErrorDetails, c_text, write};
use crate::backends::opencl::driver::{Driver, MAX_DRIVERS};
use crate::backends::opencl::polling::Poll;
use crate::backends::opencl::queue::Queue;
use crate::inflight::poll;
use crate::recorder;
use crate::sys::fork::Held;
use crate::sys::guard::contain;
use kernelscope_record::attributes::{Value, key, put};
use kernelscope_record::{Event, Flags, Kind, NameId, Record, State, Status};
use opencl_sys::*;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

/// A driver's function, in whose place the program got a wrapper.
pub(super) struct Target {
    pub(super) driver: &'static Driver,
    pub(super) function: usize,
    pub(super) name: Option<NameId>,
}

pub(super) type Targets = [OnceLock<Target>; MAX_DRIVERS];

/// An extension's function. Each wrapper calls the target that has the same index.
pub(super) struct Extension {
    pub(super) name: &'static str,
    pub(super) targets: &'static [OnceLock<Target>],
    pub(super) wrappers: Vec<*const c_void>,
}

static UNKNOWN_ENQUEUES: [OnceLock<Target>; 48] = [const { OnceLock::new() }; 48];

pub(super) fn lock_for_fork(held: &mut Held) {
    command_buffers::QUEUES.lock_for_fork(held);
    replay_start::MARKERS.lock_for_fork(held);
}

extension_hooks! { |call, real|
    fn clCreateCommandQueueWithPropertiesKHR(
        context: cl_context, device: cl_device_id, optional_properties: *const cl_queue_properties,
        optional_status: *mut cl_int,
    ) -> cl_command_queue as Raw => {
        // SAFETY: the arguments are the program's, except for the valid list and status that `create_from_list` passes.
        unsafe { create_from_list(&call, optional_properties, optional_status, |list, status| real(context, device, list, status)) }
    }
}

fn find(name: &str) -> Option<Extension> {
    let families = [
        extensions,
        command_buffers::extensions,
        memory::extensions,
        svm::extensions,
        transfers::extensions,
        usm::extensions,
        vendors::extensions,
    ];
    let unknown_enqueue = || Extension {
        name: "clEnqueue",
        targets: &UNKNOWN_ENQUEUES,
        wrappers: [copies!(enqueue, 0), copies!(enqueue, 16), copies!(enqueue, 32)].concat(),
    };
    let known = families.into_iter().flat_map(|family| family()).find(|it| it.name == name);
    known.or_else(|| name.starts_with("clEnqueue").then(unknown_enqueue))
}

hooks! { |call, real|
    fn clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char) -> *mut c_void => {
        let function = real();
        if function.is_null() {
            return function;
        }
        // SAFETY: the driver has just found a function by this C string.
        let name = || unsafe { c_text(name) };
        contain(|| stand_in(call.driver, &name()?, function)).flatten().unwrap_or(function)
    }
}

/// The wrapper to give the program in place of the driver's `function`, whose name is `text`. `None` if the function
/// needs no wrapper.
pub(in crate::backends::opencl) fn stand_in(
    driver: &'static Driver,
    text: &str,
    function: *mut c_void,
) -> Option<*mut c_void> {
    if let Some(hook) = hook_for(driver, function) {
        return Some(hook);
    }
    let Extension { targets, wrappers, .. } = find(text)?;
    let attributes = crate::backends::opencl::meaning::call_named(text);
    let (name, function) = (recorder::intern_name(attributes), function as usize);
    let is_ours = |target: &OnceLock<Target>| {
        let target = target.get_or_init(|| Target { driver, function, name });
        (target.function, target.name) == (function, name)
    };
    let index = targets.iter().position(is_ours);
    if index.is_none() {
        recorder::report(&format!(
            "the program uses too many OpenCL extension functions, so calls of {text} are not counted"
        ));
    }
    index.map(|index| wrappers[index].cast_mut())
}

macro_rules! pass_through {
    ($first:ident $($rest:ident)*) => {
        /// OpenCL's arguments are all integers or pointers, each in its own register or stack word. So forwarding more
        /// words than any enqueue takes forwards all the arguments of this enqueue.
        unsafe extern "C-unwind" fn enqueue<const INDEX: usize>($first: usize, $($rest: usize),*) -> usize {
            type Real = unsafe extern "C-unwind" fn(usize, $(pass_through!(@word $rest)),*) -> usize;
            let target = UNKNOWN_ENQUEUES[INDEX].wait();
            // SAFETY: see above. The function ignores the words that it has no use for.
            count(target, $first, &|| unsafe { std::mem::transmute::<usize, Real>(target.function)($first, $($rest),*) })
        }
    };
    (@word $name:ident) => { usize };
}
pass_through!(a b c d e f g h i j k l m n o p);

fn count(target: &Target, first_argument: usize, real: &dyn Fn() -> usize) -> usize {
    Call::enter(target.driver, target.name, &Vec::new, |call @ Call { thread, .. }| {
        let (result, span) = call.time(Kind::Other, real);
        contain(|| {
            let queue = Queue::find(thread, first_argument as cl_command_queue);
            let event = Event::new(Kind::Other, Flags::COMMAND, target.name, span.begin_ns)
                .with_host_end(span.end_ns)
                .with_queue(queue.and_then(Queue::id))
                .with_device(queue.and_then(Queue::device));
            // A few enqueues give a pointer, which does not look like one of OpenCL's codes.
            if let code @ -9999..0 = result as cl_int {
                return call.refuse(event, code, ErrorDetails::default);
            }
            let mut attributes = Vec::new();
            put(&mut attributes, key::EXTENSION, Value::Bool(true));
            write(Record {
                event: &event.with_status(Status::new(State::Untimed)),
                waits: &[],
                attributes: &attributes,
            });
            // The command may have waited for any queue, and the call may have blocked.
            queue.inspect(|queue| queue.note_wait_for_other());
            poll::with_awaited(None, Poll::upto(span.begin_ns));
        });
        result
    })
}
