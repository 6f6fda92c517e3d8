//! Types that carry what OpenCL guarantees about a hook's arguments. Each is unsafe to construct and safe to use.

use super::call::slice;
use opencl_sys::*;

/// Hides that `forward` could be called twice, which would for instance release an object twice.
#[inline(always)]
pub(super) fn once<T>(forward: impl FnOnce() -> T) -> impl FnOnce() -> T {
    forward
}

/// The arguments that every enqueue has.
#[derive(Clone, Copy)]
pub(super) struct Links {
    pub(super) queue: cl_command_queue,
    pub(super) wait_count: cl_uint,
    pub(super) waits: *const cl_event,
    pub(super) event: *mut cl_event,
    /// Whether the driver can be asked for an event that the program did not ask for.
    pub(super) can_add_event: bool,
}

impl Links {
    #[inline]
    pub(super) fn new(
        queue: cl_command_queue,
        wait_count: cl_uint,
        waits: *const cl_event,
        event: *mut cl_event,
    ) -> Self {
        Self { queue, wait_count, waits, event, can_add_event: true }
    }

    /// For the calls of OpenCL 1.1 that have no event, or that reject a null event.
    pub(super) fn without_added_event(self) -> Self {
        Self { can_add_event: false, ..self }
    }
}

/// One of the program's enqueue calls that has not reached the driver yet.
pub(super) struct Enqueue<F> {
    links: Links,
    forward: F,
}

impl<T, F: FnOnce(*mut cl_event) -> T> Enqueue<F> {
    /// `forward` calls the driver, with the given pointer in place of the program's event pointer.
    ///
    /// # Safety
    /// `links` must hold the arguments of a call in progress, and the result must not outlive that call.
    #[inline(always)]
    pub(super) unsafe fn new(links: Links, forward: F) -> Self {
        Self { links, forward }
    }

    /// Passes the driver's result through `convert`.
    pub(super) fn map<U>(
        self,
        convert: impl FnOnce(T) -> U,
    ) -> Enqueue<impl FnOnce(*mut cl_event) -> U> {
        Enqueue { links: self.links, forward: move |event| convert((self.forward)(event)) }
    }

    /// # Safety
    /// The closure must be given null, the program's event pointer, or another writable event pointer.
    #[inline(always)]
    pub(super) unsafe fn into_parts(self) -> (Links, F) {
        (self.links, self.forward)
    }
}

/// A call that returns a pointer and writes a status, and that has not reached the driver yet.
pub(super) struct Create<F> {
    status: *mut cl_int,
    forward: F,
}

impl<T, F: FnOnce(*mut cl_int) -> *mut T> Create<F> {
    /// `forward` calls the driver, with the given pointer in place of the program's status pointer.
    ///
    /// # Safety
    /// `status` must be null, or stay valid for as long as the result lives.
    pub(super) unsafe fn new(status: *mut cl_int, forward: F) -> Self {
        Self { status, forward }
    }

    /// Calls the driver. Returns the error code too, even if the program passed no status pointer.
    pub(super) fn run(self) -> (cl_int, *mut T) {
        let mut own = CL_SUCCESS;
        let status = if self.status.is_null() { &raw mut own } else { self.status };
        let object = (self.forward)(status);
        // SAFETY: the pointer is valid, and a driver that returns null has written the reason there.
        (if object.is_null() { unsafe { *status } } else { CL_SUCCESS }, object)
    }
}

/// An origin or a region that the program has passed.
#[derive(Clone, Copy)]
pub(super) struct Triple(*const usize);

impl Triple {
    /// # Safety
    /// `numbers` must be null, or point to three numbers that outlive the result.
    pub(super) unsafe fn new(numbers: *const usize) -> Self {
        Self(numbers)
    }

    /// `None` for a null pointer.
    pub(super) fn get(self) -> Option<[u64; 3]> {
        // SAFETY: `new` requires three numbers.
        unsafe { slice(self.0, 3) }.first_chunk().map(|three| three.map(|it| it as u64))
    }

    /// A null pointer reads as zeros. The driver will reject the call.
    pub(super) fn or_zeros(self) -> [u64; 3] {
        self.get().unwrap_or_default()
    }
}
