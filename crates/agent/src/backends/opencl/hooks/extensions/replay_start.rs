//! Finds when the replay of a command buffer started, on a driver that does not say.
//!
//! A replay's event must span all of the replay's commands. PoCL instead returns the event of a marker after the last
//! command, which lasts under a microsecond. So on PoCL the agent enqueues its own marker before the replay, and takes
//! that marker's end as the replay's start.

use crate::backends::opencl::driver::{Driver, asking, invoke, query, query_text};
use crate::sys::registry::Registry;
use kernelscope_record::DeviceTimes;
use opencl_sys::*;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// One of the agent's own events, which is released on drop.
pub(super) struct Marker {
    driver: &'static Driver,
    event: cl_event,
}

// SAFETY: OpenCL objects may be used from any thread.
unsafe impl Send for Marker {}

/// The markers, by the event of the replay that follows each marker.
pub(super) static MARKERS: Registry<Marker> = Registry::new();
/// The number of markers, so that other commands need no look-up.
static KEPT: AtomicUsize = AtomicUsize::new(0);

impl Marker {
    /// Enqueues a marker that ends when the next command on `queue`, with these `waits`, could start. `None` if the
    /// driver needs no marker, or rejects the marker.
    ///
    /// # Safety
    /// `queue` and `waits` must be the driver's.
    pub(super) unsafe fn enqueue(
        driver: &'static Driver,
        queue: cl_command_queue,
        waits: &[cl_event],
    ) -> Option<Self> {
        // SAFETY: the caller guarantees this, and the other handles are those that the driver gives.
        unsafe {
            let handle =
                |what| query::<*mut _>(asking!(driver, clGetCommandQueueInfo(queue, what)));
            let device = handle(CL_QUEUE_DEVICE).filter(|&device| is_pocl(driver, device))?;
            let context = handle(CL_QUEUE_CONTEXT)?;
            let properties: cl_command_queue_properties =
                query(asking!(driver, clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES)))?;
            let turn = match properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE {
                0 => Some(Self::after(driver, queue, &[])?),
                _ => Self::after_barriers(driver, queue),
            };
            if waits.is_empty() && turn.is_some() {
                return turn;
            }
            // If the replay is then refused, its wait list must not hold up the program's queue.
            let create = driver.real.clCreateCommandQueue?;
            let aside = create(context, device, CL_QUEUE_PROFILING_ENABLE, null_mut());
            if aside.is_null() {
                return None;
            }
            let waits = Vec::from_iter(waits.iter().copied().chain(turn.as_ref().map(Self::event)));
            let marker = Self::after(driver, aside, &waits);
            invoke!(driver, clFlush(aside));
            invoke!(driver, clReleaseCommandQueue(aside));
            marker
        }
    }

    unsafe fn after(
        driver: &'static Driver,
        queue: cl_command_queue,
        waits: &[cl_event],
    ) -> Option<Self> {
        let (mut event, list) =
            (null_mut(), if waits.is_empty() { null() } else { waits.as_ptr() });
        // SAFETY: the handles are the driver's.
        let code = unsafe {
            invoke!(
                driver,
                clEnqueueMarkerWithWaitList(queue, waits.len() as cl_uint, list, &mut event)
            )
        };
        (code == CL_SUCCESS).then(|| Self { driver, event })
    }

    /// PoCL's markers wait for every command on an out-of-order queue, whatever their wait lists. An empty native
    /// kernel waits only for barriers, as the replay does. Not every device runs native kernels.
    unsafe fn after_barriers(driver: &'static Driver, queue: cl_command_queue) -> Option<Self> {
        extern "C" fn nothing(_: *mut c_void) {}
        let mut event = null_mut();
        // SAFETY: the queue is the driver's, and the agent is never unloaded.
        let code = unsafe {
            let enqueue = driver.real.clEnqueueNativeKernel?;
            enqueue(
                queue,
                Some(nothing),
                null_mut(),
                0,
                0,
                null(),
                null_mut(),
                0,
                null(),
                &mut event,
            )
        };
        (code == CL_SUCCESS).then(|| Self { driver, event })
    }

    pub(super) fn event(&self) -> cl_event {
        self.event
    }

    /// Keeps the marker until [`forget`] is called for `replay`.
    pub(super) fn keep_for(self, replay: cl_event) {
        KEPT.fetch_add(1, Relaxed);
        MARKERS.insert(replay, self);
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: this is the agent's own reference.
        unsafe { invoke!(self.driver, clReleaseEvent(self.event)) };
    }
}

unsafe fn is_pocl(driver: &Driver, device: cl_device_id) -> bool {
    // SAFETY: the device is the driver's, and so is its platform.
    let suffix = unsafe {
        query::<cl_platform_id>(asking!(driver, clGetDeviceInfo(device, CL_DEVICE_PLATFORM)))
            .and_then(|it| {
                query_text(asking!(driver, clGetPlatformInfo(it, CL_PLATFORM_ICD_SUFFIX_KHR)))
            })
    };
    suffix.is_some_and(|suffix| suffix.eq_ignore_ascii_case("pocl"))
}

/// Corrects the driver's times for `event`, if the event is a replay that has a marker.
#[inline]
pub(in crate::backends::opencl) fn correct(event: cl_event, times: DeviceTimes) -> DeviceTimes {
    #[cold]
    fn from_marker(replay: cl_event, end: Option<u64>) -> Option<DeviceTimes> {
        let (driver, event) = MARKERS.with(replay, |marker| (marker.driver, marker.event))?;
        // SAFETY: the marker is kept for as long as the replay's event, which the caller holds.
        let time = |which| unsafe { query(asking!(driver, clGetEventProfilingInfo(event, which))) };
        Some(DeviceTimes {
            queued: time(CL_PROFILING_COMMAND_QUEUED),
            submitted: time(CL_PROFILING_COMMAND_SUBMIT),
            start: time(CL_PROFILING_COMMAND_END),
            end,
        })
    }
    if KEPT.load(Relaxed) == 0 { times } else { from_marker(event, times.end).unwrap_or(times) }
}

/// Releases the marker of `event`, if it has one. Call it before the event is released.
#[inline]
pub(in crate::backends::opencl) fn forget(event: cl_event) {
    if KEPT.load(Relaxed) != 0 && MARKERS.release(event).is_some() {
        KEPT.fetch_sub(1, Relaxed);
    }
}
