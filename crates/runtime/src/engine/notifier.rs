//! Wakes the threads that wait for something to change.

use crate::lock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// A count of changes. A thread reads the count, checks the state, and sleeps only if the count is
/// unchanged.
#[derive(Debug, Default)]
pub(super) struct Signal {
    count: AtomicU64,
    sleepers: AtomicUsize,
    gate: Mutex<()>,
    condition: Condvar,
}

impl Signal {
    pub(super) fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub(super) fn raise(&self) {
        self.count.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) != 0 {
            drop(lock(&self.gate));
            self.condition.notify_all();
        }
    }

    pub(super) fn sleep(&self, seen: u64, at_most: Duration) {
        self.sleepers.fetch_add(1, SeqCst);
        drop(
            self.condition.wait_timeout_while(lock(&self.gate), at_most, |()| self.count() == seen),
        );
        self.sleepers.fetch_sub(1, SeqCst);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Notifier {
    /// Raised whenever a command ends.
    pub(super) progress: Signal,
    /// Raised only to wake an idle supervisor.
    pub(super) alarm: Signal,
}

impl Notifier {
    /// Signals that a command has ended. It takes no lock of the engine's, so any thread may call
    /// it.
    pub(crate) fn notify_progress(&self) {
        self.progress.raise();
    }

    pub(super) fn wake_supervisor(&self) {
        self.progress.raise();
        self.alarm.raise();
    }
}
