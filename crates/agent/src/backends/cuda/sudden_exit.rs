//! Forces a flush when a process ends by `_exit`, `exec` or SIGTERM while an unfinished command holds back the
//! times of commands that the program has waited for.
//!
//! A forced flush loses the unfinished command's own times, so it is right only when the process ends. The hooks are
//! installed only once a wait has left records held back, which [`padding`](super::padding) prevents in most programs.
//! The SIGTERM handler is installed only while records are held back, and only in place of the default action. The
//! handler is removed before the program's `sigaction` or `signal` could see it, and before the program loads a
//! library, whose calls are not redirected yet.
//!
//! Any of these calls can come from a signal handler or the child of a `vfork`, so the caller takes no lock.

use crate::sys::guard::quietly;
use crate::sys::libc_calls::{self, Call};
use kernelscope_record::clock::now_ns;
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8};
use std::time::Duration;

/// How long the end of a process waits for the flush. A signal can interrupt a thread that holds a lock which the flush needs.
const TIMEOUT_NS: u64 = 500_000_000;

/// The process whose records are held back, or zero.
static ARMED_PROCESS: AtomicI32 = AtomicI32::new(0);
static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
/// The flusher's periods until it redirects a newly loaded library's calls, or zero.
static PERIODS_AFTER_LOAD: AtomicU8 = AtomicU8::new(0);
/// The requests for a forced flush, by [`Ending`].
static IS_REQUESTED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Ending {
    Certain,
    /// An `exec` can fail, and the process then goes on.
    Likely,
}

fn process_id() -> i32 {
    std::process::id().cast_signed()
}

/// Redirects the C library's calls, and returns what [`Prepared::arm`] needs. Do not call this under the flusher's
/// lock, since it waits for any `dlopen` in progress.
pub(super) fn prepare() -> Prepared {
    Prepared { can_hide_handler: libc_calls::redirect(before_call) }
}

pub(super) struct Prepared {
    can_hide_handler: bool,
}

impl Prepared {
    /// Notes that records are held back.
    pub(super) fn arm(self) {
        let process = process_id();
        ARMED_PROCESS.store(process, SeqCst);
        // The default action does not end the first process of a PID namespace.
        if self.can_hide_handler && process != 1 && !HAS_HANDLER.swap(true, SeqCst) {
            replace_action(libc::SIG_DFL, handler());
        }
    }
}

/// Notes that no records are held back.
pub(super) fn disarm() {
    ARMED_PROCESS.store(0, SeqCst);
    remove_handler();
}

fn remove_handler() {
    if HAS_HANDLER.swap(false, SeqCst) {
        replace_action(handler(), libc::SIG_DFL);
    }
}

/// Counts one of the flusher's periods, and returns whether it is time to arm again after a library was loaded.
pub(super) fn is_due_after_load() -> bool {
    PERIODS_AFTER_LOAD.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1)
}

/// Runs `flush` if a thread that is ending the process has requested a flush.
pub(super) fn serve(flush: impl Fn(Ending)) {
    for ending in [Ending::Certain, Ending::Likely] {
        if IS_REQUESTED[ending as usize].load(SeqCst) {
            flush(ending);
            IS_REQUESTED[ending as usize].store(false, SeqCst);
        }
    }
}

fn request_flush(ending: Ending) {
    if ARMED_PROCESS.load(SeqCst) != process_id() || super::recording().is_none() {
        return;
    }
    let (is_requested, deadline_ns) = (&IS_REQUESTED[ending as usize], now_ns() + TIMEOUT_NS);
    is_requested.store(true, SeqCst);
    while is_requested.load(SeqCst) && now_ns() < deadline_ns {
        quietly(|| std::thread::sleep(Duration::from_millis(1)));
    }
}

fn before_call(call: Call, first_argument: c_int) {
    match call {
        Call::Exit => request_flush(Ending::Certain),
        Call::Exec => request_flush(Ending::Likely),
        Call::SetAction if first_argument != libc::SIGTERM => {}
        Call::SetAction => hide_handler(),
        Call::Load if ARMED_PROCESS.load(SeqCst) == 0 => {}
        Call::Load => {
            // A whole period passes first, by when the `dlopen` has the dynamic linker's lock or has returned.
            PERIODS_AFTER_LOAD.store(2, SeqCst);
            hide_handler();
        }
    }
}

fn hide_handler() {
    if ARMED_PROCESS.load(SeqCst) == process_id() {
        remove_handler();
    } else if HAS_HANDLER.load(SeqCst) {
        // The child of a `vfork` has signal actions of its own, but shares its parent's memory.
        replace_action(handler(), libc::SIG_DFL);
    }
}

fn handler() -> libc::sighandler_t {
    extern "C" fn on_sigterm(signal: c_int) {
        // Another thread may have restored the default action since the signal arrived. Any other action
        // is a handler of the program's that has learned this handler's address, and is chaining to it.
        if [handler(), libc::SIG_DFL].contains(&action()) {
            request_flush(Ending::Certain);
            replace_action(handler(), libc::SIG_DFL);
            raise_now(signal);
        }
    }
    on_sigterm as extern "C" fn(c_int) as libc::sighandler_t
}

/// Raises a signal from its own handler. Left pending, the signal would be blocked again when `sigsuspend`
/// or `ppoll` restores the program's mask.
fn raise_now(signal: c_int) {
    // SAFETY: zeros are an empty set, and all three functions are async-signal-safe.
    unsafe {
        let mut only: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        libc::raise(signal);
    }
}

fn action() -> libc::sighandler_t {
    // SAFETY: zeros are a valid action, and the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTERM, std::ptr::null(), &mut current);
        current.sa_sigaction
    }
}

/// Makes `new` the action for SIGTERM if `expected` is the action now.
fn replace_action(expected: libc::sighandler_t, new: libc::sighandler_t) {
    if action() != expected {
        return;
    }
    // SAFETY: zeros are a valid action, and `new` is the default or the handler, which is never unloaded.
    unsafe {
        let [mut own, mut replaced]: [libc::sigaction; 2] = std::mem::zeroed();
        own.sa_sigaction = new;
        libc::sigaction(libc::SIGTERM, &own, &mut replaced);
        // Another thread has just set an action, which must stay.
        if replaced.sa_sigaction != expected {
            libc::sigaction(libc::SIGTERM, &replaced, std::ptr::null_mut());
        }
    }
}
