//! Stops the launcher while the program is stopped, since a shell sees only the launcher.

use super::signal_probe::SignalProbe;
use super::system::{self, Terminal};

/// Stops with the signal that stopped the program, and returns once the launcher or the program has
/// been continued.
pub(super) fn stop_with(program: u32, signal: i32, probe: Option<&mut SignalProbe>) {
    let will_be_woken = probe.is_some_and(|probe| probe.wake_with(program));
    // SIGSTOP usually comes from a tool that will continue only the program.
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

/// Passes SIGCONT on. A running program needs no SIGCONT: the signal then came from the signal probe.
pub(super) fn resume(program: u32) {
    if super::procfs::is_stopped(program) {
        system::send_with_own_group(program, libc::SIGCONT);
    }
}
