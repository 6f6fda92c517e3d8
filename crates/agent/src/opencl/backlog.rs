//! The commands of one queue whose end has not been recorded yet.
//!
//! It has two locks, so that an enqueue never waits for a thread that is in the driver. Adding
//! takes the first for a moment. Asking the driver holds the second, which is only ever tried.

use super::overtaken::{Dependencies, Overtaken};
use crate::guard::lock;
use crate::recorder::{Variant, now_ns};
use kernelscope_record::region::Slot;
use opencl_sys::cl_event;
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, TryLockError};

/// The most events that the agent holds for one queue. Commands past it are counted only.
const MAX_PENDING: u64 = 1 << 18;
/// Commands between two looks at a queue that the program does not wait for.
const LOOK_EVERY: u64 = 1024;
/// How long a queue that gets no commands may keep ended ones, and with them their regions.
const STALE_NS: u64 = 100_000_000;

/// A reference of the agent's to a driver's event.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub(super) event: cl_event,
    /// Whether the program has the event too.
    pub(super) shared: bool,
}

// SAFETY: OpenCL objects may be used from any thread.
unsafe impl Send for Reference {}

pub(super) struct Pending {
    pub(super) reference: Reference,
    pub(super) slot: Slot,
    pub(super) begin_ns: u64,
    pub(super) end_ns: u64,
    pub(super) weight: u32,
    pub(super) variant: Option<&'static Variant>,
    pub(super) dependencies: Dependencies,
}

/// What a thread works on while it asks the driver.
#[derive(Default)]
pub(super) struct Work {
    /// In the order in which their calls began.
    pub(super) pending: VecDeque<Pending>,
    /// On an out-of-order queue, those that were found pending move here.
    pub(super) overtaken: Overtaken,
    /// Events that are recorded, and wait to be released.
    pub(super) spent: Vec<Reference>,
}

impl Work {
    pub(super) fn unfinished(&self) -> usize {
        self.pending.len() + self.overtaken.len()
    }

    fn newest(&self) -> Option<&Pending> {
        self.pending.back().or_else(|| self.overtaken.newest())
    }
}

#[derive(Default)]
struct State {
    incoming: Mutex<Vec<Pending>>,
    work: Mutex<Work>,
    added: AtomicU64,
    let_go: AtomicU64,
    look_at_added: AtomicU64,
    look_at_ns: AtomicU64,
    glance_at_ns: AtomicU64,
}

#[derive(Default)]
pub(super) struct Backlog(UnsafeCell<State>);

// SAFETY: the state is itself `Sync`, and is replaced only while there is one thread.
unsafe impl Sync for Backlog {}

impl Backlog {
    #[inline]
    fn state(&self) -> &State {
        // SAFETY: see `Sync` above.
        unsafe { &*self.0.get() }
    }

    /// Forgets everything, locks included, without touching it. For the child of a fork.
    ///
    /// # Safety
    /// The process must have one thread.
    pub(super) unsafe fn abandon(&self) {
        // SAFETY: as this function's.
        unsafe { self.0.get().write(State::default()) };
    }

    #[inline]
    pub(super) fn held(&self) -> u64 {
        let let_go = self.state().let_go.load(Acquire);
        self.state().added.load(Acquire).saturating_sub(let_go)
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.held() == 0
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.held() < MAX_PENDING
    }

    /// Adds a command, and tells whether it is time to look for ended ones.
    #[inline(always)]
    pub(super) fn add(&self, pending: Pending) -> bool {
        let state = self.state();
        let mut incoming = lock(&state.incoming);
        incoming.push(pending);
        let added = state.added.load(Relaxed) + 1;
        state.added.store(added, Release);
        added >= state.look_at_added.load(Relaxed).max(LOOK_EVERY)
    }

    /// Notes a flush in the record of the newest command, or gives false if that is out of reach.
    pub(super) fn note_flush(&self) -> bool {
        let note = |command: &Pending| command.slot.note_flushed();
        if self.is_idle() || lock(&self.state().incoming).last().map(note).is_some() {
            return true;
        }
        self.take_turn(0).map(|turn| turn.work.newest().map(note)).is_some()
    }

    /// Whether it holds events that have not been asked about for a while.
    pub(super) fn is_stale(&self, now_ns: u64) -> bool {
        !self.is_idle() && now_ns >= self.state().look_at_ns.load(Relaxed)
    }

    /// Whether it is stale, and has had no glance for a while either.
    pub(super) fn is_due_a_glance(&self, now_ns: u64) -> bool {
        self.is_stale(now_ns) && now_ns >= self.state().glance_at_ns.load(Relaxed)
    }

    /// Takes the turn to ask the driver. The wait for it is bounded, because the thread that has it
    /// may be waiting for a lock that the driver holds around this thread's callback.
    pub(super) fn take_turn(&self, patience_ns: u64) -> Option<Turn<'_>> {
        let (state, mut deadline) = (self.state(), None);
        let mut work = loop {
            match state.work.try_lock() {
                Ok(work) => break work,
                Err(TryLockError::Poisoned(_)) => return None,
                Err(TryLockError::WouldBlock) => {
                    let now = now_ns();
                    if now >= *deadline.get_or_insert(now + patience_ns) {
                        return None;
                    }
                    std::thread::yield_now();
                }
            }
        };
        let mut incoming = lock(&state.incoming);
        work.overtaken.earn(incoming.len());
        if work.pending.is_empty() && incoming.is_sorted_by_key(|command| command.begin_ns) {
            // The usual case swaps the two lists' memory, and copies nothing.
            let empty = Vec::from(std::mem::take(&mut work.pending));
            work.pending = std::mem::replace(&mut *incoming, empty).into();
        }
        for command in incoming.drain(..) {
            // Only threads that share the queue can add commands out of order.
            if work.pending.back().is_none_or(|last| last.begin_ns <= command.begin_ns) {
                work.pending.push_back(command);
            } else {
                let place = work.pending.partition_point(|it| it.begin_ns <= command.begin_ns);
                work.pending.insert(place, command);
            }
        }
        Some(Turn { state, held: work.unfinished() + work.spent.len(), work })
    }
}

/// The right to ask the driver about a backlog's commands.
pub(super) struct Turn<'a> {
    state: &'a State,
    held: usize,
    pub(super) work: MutexGuard<'a, Work>,
}

impl Turn<'_> {
    /// Puts off the next routine look, by more after one that asked about many commands in vain.
    pub(super) fn rest(&self, now_ns: u64, asked_in_vain: u64) {
        let added = self.state.added.load(Relaxed);
        self.state.look_at_added.store(added + LOOK_EVERY.max(asked_in_vain), Relaxed);
        self.state.look_at_ns.store(stale_at_ns(now_ns, asked_in_vain), Relaxed);
    }

    /// Puts off the next glance. The next look stays due, since a glance releases nothing.
    pub(super) fn rest_from_glancing(&self, now_ns: u64, asked_in_vain: u64) {
        self.state.glance_at_ns.store(stale_at_ns(now_ns, asked_in_vain), Relaxed);
    }
}

fn stale_at_ns(looked_ns: u64, asked_in_vain: u64) -> u64 {
    looked_ns + STALE_NS + 2000 * asked_in_vain
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let let_go = self.held - self.work.unfinished() - self.work.spent.len();
        self.state.let_go.store(self.state.let_go.load(Relaxed) + let_go as u64, Release);
    }
}
