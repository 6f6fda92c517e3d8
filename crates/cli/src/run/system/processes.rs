//! This process and its descendants.

use std::io;
use std::time::Duration;

pub(crate) fn user() -> u32 {
    // SAFETY: this cannot fail.
    unsafe { libc::geteuid() }
}

pub(crate) fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has the room that is stated, plus a terminating zero.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Makes orphaned descendants children of this process, so that [`reap`] tells if any are left.
pub(crate) fn adopt_orphans() {
    // SAFETY: this takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Reaped {
    Child { pid: u32, status: i32 },
    Stopped { pid: u32, signal: i32 },
    AllRunning,
    NoChildren,
}

/// Collects one child that has ended or stopped, without waiting.
pub(crate) fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED) } {
        0 => Reaped::AllRunning,
        pid @ 1.. if libc::WIFSTOPPED(status) => {
            Reaped::Stopped { pid: pid as u32, signal: libc::WSTOPSIG(status) }
        }
        pid @ 1.. => Reaped::Child { pid: pid as u32, status },
        _ => Reaped::NoChildren,
    }
}

/// Whether this process has any child, ended or not.
pub(crate) fn has_children() -> bool {
    let (mut info, options) =
        (std::mem::MaybeUninit::uninit(), libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
    // SAFETY: `info` is valid for the write.
    unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), options) == 0 }
}

/// Signals a child that has not been reaped.
pub(crate) fn send(child: u32, signal: i32) {
    // SAFETY: this takes only numbers.
    unsafe { libc::kill(child as libc::pid_t, signal) };
}

/// Signals a child that has not been reaped, and the process group that it leads, if it has made one.
pub(crate) fn send_with_own_group(child: u32, signal: i32) {
    let child = child as libc::pid_t;
    // SAFETY: these take only numbers.
    unsafe { libc::kill(if libc::getpgid(child) == child { -child } else { child }, signal) };
}

/// The processor time that the calling thread has used.
pub(crate) fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub(crate) fn exists(pid: u32) -> bool {
    // SAFETY: this takes only numbers, and changes nothing.
    unsafe { libc::getpgid(pid as libc::pid_t) >= 0 }
}

pub(crate) fn shares_group(pid: u32) -> bool {
    // SAFETY: these take only numbers, and change nothing.
    unsafe { libc::getpgid(pid as libc::pid_t) == libc::getpgrp() }
}

/// Runs `work` on a thread with a lower priority than the program. Threads that `work` starts
/// inherit that priority.
pub(crate) fn at_low_priority<T: Send>(
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            // SAFETY: this takes only a number. On Linux it changes the calling thread alone.
            unsafe { libc::nice(10) };
            work()
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Does `work` in a detached copy of this process. No other thread may be running.
pub(crate) fn in_background(work: impl FnOnce()) -> io::Result<()> {
    // SAFETY: any other thread only waits for a collector that does not answer, and holds no lock that
    // the copy takes. The copy never returns.
    unsafe {
        match libc::fork() {
            0 => {
                libc::setsid();
                super::close_inherited_files();
                drop(std::env::set_current_dir("/"));
                work();
                libc::_exit(0)
            }
            1.. => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
