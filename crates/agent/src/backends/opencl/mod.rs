//! Records OpenCL by hooking each driver's dispatch table in place.
//!
//! Every loader reaches a driver through the table that its handles point to, so one set of hooks
//! serves any loader, and several at once, and sits below the user's own layers.

mod arguments;
mod attach;
mod call;
mod command;
mod devices;
mod driver;
mod errors;
mod exit;
mod hooks;
mod meaning;
mod polling;
mod queue;
mod sync;
mod thread;

use crate::backend::Backend;
use crate::inflight;
use crate::sys::fork::{ForkAware, Held};

#[derive(Clone, Copy, Default)]
pub(crate) struct OpenCl;

impl ForkAware for OpenCl {
    fn lock_for_fork(held: &mut Held) {
        queue::lock_for_fork(held);
        devices::lock_for_fork(held);
        hooks::lock_for_fork(held);
    }

    fn is_in_use() -> bool {
        thread::Thread::with(|thread| thread.in_hook.get())
    }

    fn leave_parent() {
        inflight::background::leave_parent();
    }

    unsafe fn start_child() {
        // SAFETY: the caller guarantees this.
        unsafe { inflight::start_child::<Self>() };
    }
}

impl Backend for OpenCl {
    fn finish() -> bool {
        exit::last_poll()
    }
}
