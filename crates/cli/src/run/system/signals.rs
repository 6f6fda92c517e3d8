//! Receives signals by waiting for them, so that there is no handler.

use libc::{SIGCHLD, SIGINT, c_int, sigset_t};
use std::ptr::null_mut;
use std::time::Duration;

/// The signals that people, terminals and job schedulers send to a program.
const PASSED_ON: [c_int; 17] = {
    use libc::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF,
        SIGWINCH, SIGXCPU, SIGPWR, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,
    ]
};

/// Dies of SIGINT if the parent is a shell. A shell shows 130 either way, but it stops a loop or a
/// script at Ctrl-C only if its child died of the signal.
pub(crate) fn end_by_interrupt_under_a_shell() {
    let parent = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    let shells = ["sh", "bash", "dash", "zsh", "ksh", "fish", "tcsh", "busybox"];
    if parent.is_ok_and(|parent| shells.iter().any(|shell| parent.ends_with(shell))) {
        // SAFETY: these take only numbers. The signal is no longer blocked.
        unsafe {
            libc::signal(SIGINT, libc::SIG_DFL);
            libc::raise(SIGINT);
        }
    }
}

/// Whether the signal's default action is to stop a process.
pub(crate) fn is_stop(signal: c_int) -> bool {
    matches!(signal, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU)
}

/// Stops this process by a signal that is blocked, and returns when it has been continued.
pub(crate) fn stop(signal: c_int) {
    let set = set_of([signal]);
    // SAFETY: the set is valid, and no handler is installed. For SIGSTOP, all but `raise` do nothing.
    unsafe {
        let disposition = libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set, null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &set, null_mut());
        libc::signal(signal, disposition);
    }
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: the set is initialised before it is added to.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn wait_for(set: &sigset_t, limit: Duration) -> Option<c_int> {
    let limit =
        libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: both pointers are valid, and the signal's details are not asked for.
    Some(unsafe { libc::sigtimedwait(set, null_mut(), &limit) }).filter(|&signal| signal > 0)
}

/// While this value exists, the signals that concern the program are blocked, and stay pending
/// until they are waited for.
#[derive(Debug)]
pub(crate) struct Signals(());

impl Signals {
    fn set() -> sigset_t {
        set_of(PASSED_ON.into_iter().chain([SIGCHLD]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()))
    }

    /// The process must have one thread.
    pub(crate) fn take_over() -> Self {
        // SAFETY: no handler is installed.
        unsafe {
            // If SIGCHLD were ignored, the kernel would discard the program's status.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            // A limit on file size is then an error to handle, like a full disk.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::sigprocmask(libc::SIG_BLOCK, &Self::set(), null_mut());
        }
        Self(())
    }

    /// The next signal, if one comes within `limit`.
    pub(crate) fn wait(&self, limit: Duration) -> Option<c_int> {
        wait_for(&Self::set(), limit)
    }

    /// Whether a signal that is blocked is pending, or comes within `limit`.
    pub(crate) fn take_one(signal: c_int, limit: Duration) -> bool {
        wait_for(&set_of([signal]), limit).is_some()
    }
}

impl Drop for Signals {
    /// Discards pending signals, which were meant for the program. A later Ctrl-C or Ctrl-Z can
    /// then interrupt a long summary.
    fn drop(&mut self) {
        while self.wait(Duration::ZERO).is_some() {}
        // SAFETY: the set is valid.
        unsafe {
            libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([SIGINT, libc::SIGTSTP]), null_mut())
        };
    }
}
