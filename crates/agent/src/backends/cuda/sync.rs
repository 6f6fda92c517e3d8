//! The wait after each command that `run --sync` asks for, so that a fault has one suspect.

use super::arguments::Arguments;
use super::callbacks::{Place, Thread};
use super::driver::NOT_READY;
use super::driver_calls::{self, Refusal};
use super::errors::Fault;
use super::{Cuda, flusher};
use crate::recorder::{now_ns, sync};
use crate::sys::guard::lock;
use crate::sys::timed_lock::TimedLock;
use kernelscope_record::QueueId;
use std::sync::Mutex;

/// One thread at a time launches and waits.
static LOCK: TimedLock = TimedLock::new(sync::PATIENCE_NS);
/// The streams on which a wait has timed out. Such a stream is not waited for again until it has been found idle.
static OVERDUE: Mutex<Vec<Option<QueueId>>> = Mutex::new(Vec::new());

pub(super) fn begin(thread: &Thread) {
    thread.holds_sync_lock.set(thread.holds_sync_lock.get() || LOCK.lock());
}

#[inline]
pub(super) fn end(thread: &Thread) {
    if thread.holds_sync_lock.take() {
        LOCK.unlock();
    }
}

/// Waits for the command that a call has queued. If the command faults, the fault is recorded against `blamed`.
#[cold]
pub(super) fn wait(cuda: &Cuda, call: Arguments<'_>, place: Place, blamed: Refusal) {
    // SAFETY: the driver has just accepted the stream.
    let Some(stream) = call.stream().filter(|&it| unsafe { !cuda.driver.is_capturing(it) }) else {
        return;
    };
    let queue = place.stream.and_then(|it| QueueId::new(it.id));
    let (is_overdue, mut code) = (lock(&OVERDUE).contains(&queue), NOT_READY);
    let mut has_ended = || {
        // SAFETY: as above.
        code = unsafe { cuda.driver.query(stream) };
        code != NOT_READY
    };
    let has_ended =
        if is_overdue { has_ended() } else { sync::wait(place.device, queue, has_ended) };
    let mut overdue = lock(&OVERDUE);
    overdue.retain(|&it| it != queue);
    overdue.extend((!has_ended).then_some(queue));
    drop(overdue);
    match Fault::of(code) {
        Some(_) => {
            driver_calls::refuse(cuda, Refusal { code, span: [blamed.span[0], now_ns()], ..blamed })
        }
        None => flusher::flush_after_wait(),
    }
}
