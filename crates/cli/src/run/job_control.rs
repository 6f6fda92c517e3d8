//! Stops the launcher while the program is stopped, since a shell sees only the launcher.

use super::system::{self, Terminal};
use super::witness::Witness;

/// Stops with the signal that stopped the program, and returns once either has been continued.
pub(super) fn stop_with(program: u32, signal: i32, witness: Option<&mut Witness>) {
    let will_be_woken = witness.is_some_and(|witness| witness.wake_with(program));
    // SIGSTOP usually comes from a tool that will continue the program alone.
    if signal == libc::SIGSTOP && !will_be_woken {
        return;
    }
    // A program that has made a process group of its own may have taken the terminal too.
    let terminal = Terminal::open().filter(|terminal| terminal.foreground() == Some(program));
    system::stop(signal);
    if let Some(terminal) = terminal.filter(|it| it.foreground().is_some_and(system::shares_group))
    {
        terminal.give_to(program);
    }
}

/// Passes SIGCONT on. A program that runs has had its own, and the signal was the witness's.
pub(super) fn resume(program: u32) {
    if super::procfs::is_stopped(program) {
        system::send_with_own_group(program, libc::SIGCONT);
    }
}
