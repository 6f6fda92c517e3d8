//! The program's other callbacks, each of which tells the program that commands have ended.

use crate::backends::opencl::arguments::{Enqueue, Links};
use crate::backends::opencl::call::{ErrorDetails, slice};
use crate::backends::opencl::command::Command;
use crate::backends::opencl::polling::Poll;
use crate::backends::opencl::queue::Queue;
use crate::backends::opencl::thread::Thread;
use crate::inflight::poll;
use crate::inflight::thread::{FlagGuard, in_callback};
use crate::sys::checkers::races::Ignored;
use crate::sys::guard::contain;
use kernelscope_record::{Detail, Kind};
use opencl_sys::*;
use std::ffi::c_void;

type Native = unsafe extern "C" fn(*mut c_void);
type Destructor = unsafe extern "C" fn(cl_mem, *mut c_void);
pub(super) type SvmFree =
    unsafe extern "C" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void);

/// Boxes data for one of the agent's callbacks, which the driver may run on another thread.
pub(super) fn boxed<T>(data: T) -> *mut c_void {
    let _ignored = Ignored::begin();
    Box::into_raw(Box::new(data)).cast()
}

/// # Safety
/// `data` must be from [`boxed`], of this type, and not be used again.
pub(super) unsafe fn unbox<T>(data: *mut c_void) -> T {
    let _ignored = Ignored::begin();
    // SAFETY: the caller guarantees this.
    let data = unsafe { Box::from_raw(data.cast::<T>()) };
    *data
}

/// Records what has ended on `queue`, or on any queue, and then runs the program's `callback`.
fn after_polling(queue: Option<cl_command_queue>, callback: impl FnOnce()) {
    Thread::with(|thread| {
        let _in_hook = FlagGuard::new(&thread.in_hook);
        in_callback(|| {
            let known = || queue.and_then(|queue| Queue::find(thread, queue));
            contain(|| poll::with_awaited(known(), Poll::SOME_ENDED));
            callback();
        });
    });
}

unsafe extern "C" fn destroyed(object: cl_mem, own: *mut c_void) {
    // SAFETY: the box was made for this one call, which is the one that the driver would have made.
    unsafe {
        let (callback, data) = unbox::<(Destructor, *mut c_void)>(own);
        after_polling(None, || callback(object, data));
    }
}

/// The callback and the data to pass to the driver in place of the program's. If the driver rejects the call, the small
/// box leaks.
pub(super) fn wrap_svm_free(
    callback: Option<SvmFree>,
    data: *mut c_void,
) -> (Option<SvmFree>, *mut c_void) {
    unsafe extern "C" fn free(
        queue: cl_command_queue,
        count: cl_uint,
        pointers: *mut *mut c_void,
        own: *mut c_void,
    ) {
        // SAFETY: as for `destroyed`.
        unsafe {
            let (callback, data) = unbox::<(SvmFree, *mut c_void)>(own);
            after_polling(Some(queue), || callback(queue, count, pointers, data));
        }
    }
    callback.map_or((None, data), |callback| (Some(free), boxed((callback, data))))
}

/// The header that the agent puts before a native kernel's arguments. The header's size preserves their alignment.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Prefix {
    function: Native,
    queue: cl_command_queue,
    has_arguments: bool,
}

unsafe extern "C" fn run_native(block: *mut c_void) {
    // SAFETY: the block is the driver's copy of one that began with a prefix.
    unsafe {
        let Prefix { function, queue, has_arguments } = block.cast::<Prefix>().read_unaligned();
        let arguments =
            if has_arguments { block.byte_add(size_of::<Prefix>()) } else { std::ptr::null_mut() };
        after_polling(Some(queue), || function(arguments));
    }
}

hooks! { |call, real|
    fn clSetMemObjectDestructorCallback(object: cl_mem, callback: Option<Destructor>, optional_data: *mut c_void) -> cl_int as Raw => {
        let real = || match callback {
            // SAFETY: `destroyed` expects a box with the program's callback and data.
            Some(own) => unsafe { real(object, Some(destroyed), boxed((own, optional_data))) },
            // SAFETY: the arguments are the program's.
            None => unsafe { real(object, None, optional_data) },
        };
        call.forward(real, ErrorDetails::default)
    }

    fn clEnqueueNativeKernel(
        queue: cl_command_queue, function: Option<Native>, arguments: *mut c_void, size: usize,
        object_count: cl_uint, optional_objects: *const cl_mem, optional_places: *mut *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Raw => {
        // Invalid arguments reach the driver unchanged, so that the driver rejects them.
        let has_arguments = !arguments.is_null();
        let is_sound = has_arguments == (size != 0) && (has_arguments || object_count == 0) && size < 1 << 24;
        let real = |function, block, size, places, event| {
            // SAFETY: the callers below pass the program's function and arguments, or `run_native` and a prefixed copy.
            unsafe { real(queue, function, block, size, object_count, optional_objects, places, wait_count, waits, event) }
        };
        let enqueue = |event| {
            let Some(function) = function.filter(|_| is_sound) else {
                return real(function, arguments, size, optional_places, event);
            };
            let mut block = vec![0u8; size_of::<Prefix>()];
            // SAFETY: OpenCL requires the arguments to have `size` bytes.
            block.extend_from_slice(unsafe { slice(arguments.cast_const().cast(), size as cl_uint) });
            let start = block.as_mut_ptr().cast::<c_void>();
            // SAFETY: the block begins with room for a prefix.
            unsafe { start.cast::<Prefix>().write_unaligned(Prefix { function, queue, has_arguments }) };
            let moved = |place: &*const c_void| {
                start.wrapping_byte_add(size_of::<Prefix>()).wrapping_byte_add(place.addr().wrapping_sub(arguments.addr())).cast_const()
            };
            // SAFETY: OpenCL requires one location for each object.
            let mut places: Vec<*const c_void> = unsafe { slice(optional_places, object_count) }.iter().map(moved).collect();
            let places = if places.is_empty() { optional_places } else { places.as_mut_ptr() };
            real(Some(run_native), start, block.len(), places, event)
        };
        // SAFETY: the links are the program's.
        let real = unsafe { Enqueue::new(Links::new(queue, wait_count, waits, optional_event), enqueue) };
        call.enqueue(real, || Command::new(Kind::Kernel, Detail::None), ErrorDetails::default).code
    }
}
