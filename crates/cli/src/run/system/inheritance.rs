//! Gives the program the signal dispositions, signal mask and closed streams that it would have had.
//!
//! Rust's runtime changes some of them before `main`, so a constructor saves them.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// The signals whose dispositions Rust or the launcher changes.
const CHANGED: [libc::c_int; 3] = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGXFSZ];

#[derive(Clone, Copy)]
struct Inheritance {
    mask: libc::sigset_t,
    dispositions: [libc::sighandler_t; CHANGED.len()],
    closed: [bool; 3],
}

static INHERITANCE: OnceLock<Inheritance> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_BEFORE_MAIN: extern "C" fn() = note;

extern "C" fn note() {
    // SAFETY: these calls only read the process's state into plain structures.
    INHERITANCE.get_or_init(|| unsafe {
        let mut mask = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, null(), &mut mask);
        let dispositions = CHANGED.map(|signal| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action.sa_sigaction
        });
        Inheritance {
            mask,
            dispositions,
            closed: [0, 1, 2].map(|stream| libc::fcntl(stream, libc::F_GETFD) < 0),
        }
    });
}

pub(crate) fn pass_on_inheritance(command: &mut Command) {
    let Some(&Inheritance { mask, dispositions, closed }) = INHERITANCE.get() else { return };
    // SAFETY: the closure makes only calls that are safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            for (signal, disposition) in CHANGED.into_iter().zip(dispositions) {
                libc::signal(signal, disposition);
            }
            for (stream, _) in (0..).zip(closed).filter(|&(_, closed)| closed) {
                libc::close(stream);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
            Ok(())
        });
    }
}
