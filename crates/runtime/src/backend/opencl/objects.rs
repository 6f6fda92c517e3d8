//! References to OpenCL's objects, and the classes of its errors.

use crate::backend::{self, Layout, Object, own};
use crate::{DriverError, ErrorClass};
use cl3::error_codes::*;
use std::ffi::c_void;

type Release = unsafe fn(*mut c_void) -> Result<(), i32>;

/// One reference to an object. Each constructor takes ownership of a handle that the driver has
/// just returned.
#[derive(Debug)]
pub(super) struct Handle(*mut c_void, Release);

// SAFETY: every OpenCL call but those that set a kernel's arguments may be made on any thread, and
// a kernel's handle is kept in a mutex.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

macro_rules! constructors {
    ($($name:ident: $release:path,)*) => {$(
        #[inline]
        pub(super) fn $name(raw: *mut c_void) -> Self {
            Self(raw, $release)
        }
    )*};
}

impl Handle {
    constructors! {
        context: cl3::context::release_context,
        queue: cl3::command_queue::release_command_queue,
        memory: cl3::memory::release_mem_object,
        program: cl3::program::release_program,
        kernel: cl3::kernel::release_kernel,
        event: cl3::event::release_event,
    }

    #[inline]
    pub(super) fn raw(&self) -> *mut c_void {
        self.0
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this releases the reference that the handle owns. A lost device may refuse, which
        // changes nothing.
        _ = unsafe { self.1(self.0) };
    }
}

pub(super) struct Memory {
    pub(super) handle: Handle,
    pub(super) layout: Layout,
}

#[inline]
pub(super) fn memory(object: &Object) -> backend::Result<&Memory> {
    own(&**object)
}

/// NVIDIA's code for a kernel that read or wrote where it must not.
const NVIDIA_ILLEGAL_ACCESS: i32 = -9999;

/// The class of a code that a call gave.
fn class_of(code: i32) -> ErrorClass {
    match code {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => ErrorClass::OutOfMemory,
        CL_OUT_OF_RESOURCES | CL_MAP_FAILURE | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
            ErrorClass::Transient
        }
        // The runtime's own handles are valid, so a driver that says otherwise has lost them.
        CL_DEVICE_NOT_AVAILABLE
        | CL_INVALID_DEVICE
        | CL_INVALID_CONTEXT
        | CL_INVALID_COMMAND_QUEUE
        | NVIDIA_ILLEGAL_ACCESS => ErrorClass::DeviceLost,
        _ => ErrorClass::Permanent,
    }
}

/// The error for a code that `call` gave.
pub(super) fn refused(call: &'static str) -> impl Fn(i32) -> DriverError {
    move |code| DriverError::new(class_of(code), call, Some(code), error_text(code))
}

/// The error for a command's status. The driver accepted the command's arguments, so the failure is
/// not the caller's mistake.
pub(super) fn failed(status: i32, faults_end_context: bool) -> DriverError {
    let class = match class_of(status) {
        ErrorClass::Transient if faults_end_context && status == CL_OUT_OF_RESOURCES => {
            ErrorClass::DeviceLost
        }
        ErrorClass::Permanent => ErrorClass::Transient,
        class => class,
    };
    // A status may be any negative number. PoCL's -1 does not mean CL_DEVICE_NOT_FOUND.
    let text = if status == -1 { "the driver ended it abnormally" } else { error_text(status) };
    DriverError::new(class, "the command", Some(status), text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use ErrorClass::*;

    #[test]
    fn a_code_is_classed_by_where_it_came_from() {
        let cases = [
            (-4, OutOfMemory, OutOfMemory),
            (-5, Transient, Transient),
            (-36, DeviceLost, DeviceLost),
            (-54, Permanent, Transient),
            (-1, Permanent, Transient),
        ];
        for (code, as_refusal, as_status) in cases {
            assert_eq!(
                (refused("call")(code).class(), failed(code, false).class()),
                (as_refusal, as_status)
            );
        }
        assert_eq!(failed(-5, true).class(), DeviceLost);
        assert_eq!(
            refused("clFlush")(-5).to_string(),
            "clFlush failed with code -5: CL_OUT_OF_RESOURCES"
        );
    }
}
