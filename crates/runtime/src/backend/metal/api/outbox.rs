//! Keeps command buffers on the host until their waits on the device will be short.
//!
//! Metal fails a command buffer that has waited some seconds for an event, and goes on to the next.
//! So a command buffer is committed only when its dependencies are next to run, and never behind a
//! wait that could still time out.

use super::objects::Held;
use super::timeline::Point;
use crate::lock;
use objc2_metal::MTLCommandBuffer;
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

/// The command buffers of one command, with their encoding finished.
pub(super) struct Parcel {
    pub(super) gate: Option<Held<dyn MTLCommandBuffer>>,
    pub(super) buffer: Held<dyn MTLCommandBuffer>,
    /// The points that must have passed before the commit. They all belong to commands that were
    /// posted earlier.
    pub(super) holds: SmallVec<[Point; 4]>,
}

#[derive(Default)]
struct State {
    /// Each queue's parcels, oldest first. A queue with no parcels has no entry.
    lines: BTreeMap<u64, VecDeque<Parcel>>,
    /// One thread commits at a time, which keeps the order without a lock around Metal's call.
    is_sending: bool,
}

impl State {
    fn take_due(&mut self) -> Option<Parcel> {
        let is_due = |it: &Parcel| it.holds.iter().all(Point::has_passed);
        let (&id, line) = self.lines.iter_mut().find(|it| it.1.front().is_some_and(is_due))?;
        let parcel = line.pop_front();
        if line.is_empty() {
            self.lines.remove(&id);
        }
        parcel
    }
}

/// The completion handlers share the outbox, so a parcel is committed even if its queue has been
/// dropped.
#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    lines_made: AtomicU64,
}

impl Outbox {
    pub(super) fn new_line(&self) -> u64 {
        self.lines_made.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn post(&self, line: u64, parcel: Parcel) {
        let mut state = lock(&self.state);
        state.lines.entry(line).or_default().push_back(parcel);
        self.send(state);
    }

    /// Commits the parcels that have become ready because a point has passed.
    pub(super) fn send_due(&self) {
        self.send(lock(&self.state));
    }

    fn send<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        if state.is_sending {
            return;
        }
        while let Some(parcel) = state.take_due() {
            state.is_sending = true;
            drop(state);
            parcel.gate.iter().chain([&parcel.buffer]).for_each(|it| it.commit());
            drop(parcel);
            state = lock(&self.state);
        }
        state.is_sending = false;
    }
}
