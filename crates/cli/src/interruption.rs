//! Lets a signal stop a command before the process ends, so that no temporary file is left.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

#[derive(Debug, Default)]
pub(crate) struct Interruption {
    cancel: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
}

impl Interruption {
    pub(crate) fn listen(&self) -> io::Result<()> {
        // With a handler, a write past the limit on a file's size fails, and does not end the process.
        #[cfg(unix)]
        signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
        ending_signals().into_iter().try_for_each(|signal| {
            signal_hook::flag::register_usize(signal, self.signal.clone(), signal as usize)?;
            signal_hook::flag::register(signal, self.cancel.clone()).map(drop)
        })
    }

    /// Set once a signal has come.
    pub(crate) fn flag(&self) -> &AtomicBool {
        &self.cancel
    }

    /// Ends the process as the signal would have.
    pub(crate) fn obey(&self) -> io::Result<()> {
        signal_hook::low_level::emulate_default_handler(self.signal.load(Ordering::SeqCst) as c_int)
    }
}

/// The termination signals that the process does not ignore. `nohup` and a shell's `&` start a
/// process with some of them ignored.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call reads a signal's disposition")]
fn ending_signals() -> Vec<c_int> {
    // SAFETY: this only reads the disposition into a plain structure.
    let is_ignored = |signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    };
    let signals = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
    signals.into_iter().filter(|&signal| !is_ignored(signal)).collect()
}

#[cfg(not(unix))]
fn ending_signals() -> Vec<c_int> {
    signal_hook::consts::TERM_SIGNALS.to_vec()
}
