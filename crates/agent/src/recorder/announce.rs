//! Announces this process to the launcher, which can then learn how the process ends.

use super::descriptors::with_own_table;
use super::{Launcher, launcher};
use crate::sys::guard::{contain, quietly};
use kernelscope_record::announcement::{self, Announcement};
use kernelscope_record::control::Control;
use kernelscope_record::region::new_process;
use kernelscope_record::{Loss, ProcessId};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

/// The pid that last began to record. The child of a fork inherits its parent's.
static RECORDING_PID: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    /// glibc's `atexit` that also gives the status. Before Linux 6.15, only a parent can learn the
    /// status otherwise.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub(super) fn attached(control: &Control) {
    extern "C" fn at_exit(status: c_int, _: *mut c_void) {
        let has_recorded = RECORDING_PID.load(Ordering::Relaxed) == std::process::id();
        if let Some(launcher) = launcher().filter(|_| has_recorded) {
            contain(|| send(&launcher.control, None, Some(status as u8)));
        }
    }
    send(control, None, None);
    // SAFETY: the agent is never unloaded.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) };
}

/// Gives the process its id, and announces that it has begun to record.
pub(super) fn recording(Launcher { spool, control }: &Launcher) -> Result<ProcessId, Loss> {
    let process = match new_process(spool, control) {
        Err(Loss::Descriptors) => {
            with_own_table(|| new_process(spool, control)).ok_or(Loss::Descriptors)?
        }
        process => process,
    }?;
    RECORDING_PID.store(std::process::id(), Ordering::Relaxed);
    send(control, Some(process), None);
    Ok(process)
}

fn send(control: &Control, process: Option<ProcessId>, exit_code: Option<u8>) {
    quietly(|| {
        let executable = std::env::current_exe().unwrap_or_default();
        let name = executable.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let announcement = Announcement { process, pid: std::process::id(), exit_code, name };
        send_without_waiting(&announcement::socket_name(control), &announcement.encode(control));
    });
}

/// The standard library's `connect` would block while the launcher is stopped and its backlog is full.
fn send_without_waiting(socket_name: &str, bytes: &[u8]) {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    // An abstract name follows a zero byte.
    for (to, byte) in address.sun_path[1..].iter_mut().zip(socket_name.bytes()) {
        *to = byte as libc::c_char;
    }
    let length = std::mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + socket_name.len();
    let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
    // SAFETY: both pointers are valid for the lengths given, and the descriptor is this function's own.
    unsafe {
        let socket = libc::socket(libc::AF_UNIX, kind, 0);
        if socket < 0 {
            return;
        }
        if libc::connect(socket, (&raw const address).cast(), length as libc::socklen_t) == 0 {
            libc::send(socket, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL);
        }
        libc::close(socket);
    }
}
