//! The enqueues of smaller extensions: semaphores, shared objects, pipes, variables and rectangles of SVM.

use crate::backends::opencl::arguments::Triple;
use crate::backends::opencl::call::ErrorDetails;
use crate::backends::opencl::command::Command;
use crate::backends::opencl::hooks::svm::copying;
use crate::backends::opencl::hooks::transfers::moving;
use crate::backends::opencl::queue::Queue;
use crate::sys::guard::contain;
use kernelscope_record::attributes::put;
use kernelscope_record::{Detail, Kind};
use opencl_sys::*;
use std::ffi::{c_char, c_void};

/// A command that the report treats as a marker.
fn ordering() -> Command {
    Command::new(Kind::Queue, Detail::None)
}

/// One side of a rectangle of SVM.
struct Side {
    pointer: *const c_void,
    origin: Triple,
    row_pitch: usize,
    slice_pitch: usize,
}

impl Side {
    /// The address of the side's first byte. Also stores the side's pitches under `key`. The arithmetic wraps, since it
    /// runs before the driver has checked the numbers.
    fn start(
        &self,
        [width, height, _]: [u64; 3],
        key: &str,
        attributes: &mut Vec<u8>,
    ) -> *const c_void {
        let row = if self.row_pitch == 0 { width } else { self.row_pitch as u64 };
        let slice =
            if self.slice_pitch == 0 { row.wrapping_mul(height) } else { self.slice_pitch as u64 };
        put(attributes, key, &[row, slice][..]);
        let [x, y, z] = self.origin.or_zeros();
        self.pointer.wrapping_byte_add(
            x.wrapping_add(y.wrapping_mul(row)).wrapping_add(z.wrapping_mul(slice)) as usize,
        )
    }
}

fn copying_rectangle(region: Triple, from: Side, to: Side) -> Command {
    let mut attributes = Vec::new();
    let region = region.or_zeros();
    put(&mut attributes, "region", &region[..]);
    let from = from.start(region, "from_pitches", &mut attributes);
    let to = to.start(region, "to_pitches", &mut attributes);
    let command = copying(region.into_iter().fold(1, u64::wrapping_mul) as usize, from, to);
    Command { attributes, ..command }
}

/// Defines the given hooks, and one hook for each named call that acquires or releases another API's memory objects.
macro_rules! with_acquire_and_release {
    ($($name:ident)*; |$call:ident, $real:ident| $($others:tt)*) => {
        extension_hooks! { |$call, $real| $(
            fn $name(
                queue: cl_command_queue, count: cl_uint, objects: *const cl_mem,
                wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
            ) -> cl_int as Enqueue => {
                $call.enqueue($real, ordering, ErrorDetails::default).code
            }
        )* $($others)* }
    };
}

with_acquire_and_release! {
    clEnqueueAcquireExternalMemObjectsKHR clEnqueueReleaseExternalMemObjectsKHR
    clEnqueueAcquireGrallocObjectsIMG clEnqueueReleaseGrallocObjectsIMG
    clEnqueueAcquireVA_APIMediaSurfacesINTEL clEnqueueReleaseVA_APIMediaSurfacesINTEL;

    |call, real|
    fn clEnqueueWaitSemaphoresKHR(
        queue: cl_command_queue, count: cl_uint, semaphores: *const c_void, optional_payloads: *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        // Any queue can signal a semaphore.
        contain(|| Queue::find(call.thread, queue).inspect(|queue| queue.note_wait_for_other()));
        call.enqueue(real, ordering, ErrorDetails::default).code
    }

    fn clEnqueueSignalSemaphoresKHR(
        queue: cl_command_queue, count: cl_uint, semaphores: *const c_void, optional_payloads: *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(real, ordering, ErrorDetails::default).code
    }

    fn clEnqueueReadHostPipeINTEL(
        queue: cl_command_queue, program: cl_program, pipe: *const c_char, blocking: cl_bool, pointer: *mut c_void, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::DeviceToHost, size, None, None).blocking(blocking),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueWriteHostPipeINTEL(
        queue: cl_command_queue, program: cl_program, pipe: *const c_char, blocking: cl_bool, pointer: *const c_void, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::HostToDevice, size, None, None).blocking(blocking),
            ErrorDetails::default,
        ).code
    }

    /// SYCL copies from a `device_global` with this.
    fn clEnqueueReadGlobalVariableINTEL(
        queue: cl_command_queue, program: cl_program, variable: *const c_char, blocking: cl_bool, size: usize, offset: usize,
        pointer: *mut c_void, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::DeviceToHost, size, None, None).blocking(blocking),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueWriteGlobalVariableINTEL(
        queue: cl_command_queue, program: cl_program, variable: *const c_char, blocking: cl_bool, size: usize, offset: usize,
        pointer: *const c_void, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::HostToDevice, size, None, None).blocking(blocking),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueSVMMemcpyRectPOCL(
        queue: cl_command_queue, blocking: cl_bool, to: *mut c_void, from: *const c_void,
        to_origin: *const usize as Triple, from_origin: *const usize as Triple, region: *const usize as Triple,
        to_row_pitch: usize, to_slice_pitch: usize, from_row_pitch: usize, from_slice_pitch: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let source = Side { pointer: from, origin: from_origin, row_pitch: from_row_pitch, slice_pitch: from_slice_pitch };
        let destination = Side { pointer: to, origin: to_origin, row_pitch: to_row_pitch, slice_pitch: to_slice_pitch };
        call.enqueue(
            real,
            || copying_rectangle(region, source, destination).blocking(blocking),
            ErrorDetails::default,
        ).code
    }
}
