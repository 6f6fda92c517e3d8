//! The commands of one queue whose end has not been recorded yet.
//!
//! A backlog has two locks, so that an enqueue never waits for a thread that is in the driver. Adding a command holds
//! the first lock briefly. Polling holds the second lock, which is taken only with `try_lock`.

use super::Polled;
use super::overtaken::{Dependencies, Overtaken};
use crate::recorder::{Variant, now_ns};
use crate::sys::guard::lock;
use kernelscope_record::region::Slot;
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, TryLockError};

/// The most commands that the agent tracks for one queue. Further commands are counted, but not timed.
const MAX_PENDING: u64 = 1 << 18;
/// Commands between two polls of a queue that the program does not wait for.
const POLL_EVERY: u64 = 1024;
/// How long a queue that gets no new commands may keep finished commands, which keep their regions in use.
const STALE_NS: u64 = 100_000_000;

pub(crate) struct Pending<B: Polled> {
    pub(crate) handle: B::Handle,
    pub(crate) slot: Slot,
    pub(crate) begin_ns: u64,
    pub(crate) end_ns: u64,
    pub(crate) weight: u32,
    pub(crate) variant: Option<&'static Variant>,
    pub(crate) dependencies: Dependencies<B>,
}

/// The state that a thread owns while it polls the driver.
pub(crate) struct Work<B: Polled> {
    /// Sorted by the time at which each command's call began.
    pub(crate) pending: VecDeque<Pending<B>>,
    /// On an out-of-order queue, the commands that a poll found still pending move here.
    pub(crate) overtaken: Overtaken<B>,
    /// The handles of recorded commands, which have yet to be released.
    pub(crate) to_release: Vec<B::Handle>,
}

impl<B: Polled> Default for Work<B> {
    fn default() -> Self {
        Self { pending: VecDeque::new(), overtaken: Overtaken::default(), to_release: Vec::new() }
    }
}

impl<B: Polled> Work<B> {
    pub(crate) fn unfinished(&self) -> usize {
        self.pending.len() + self.overtaken.len()
    }

    fn newest(&self) -> Option<&Pending<B>> {
        self.pending.back().or_else(|| self.overtaken.newest())
    }
}

#[derive(Default)]
struct State<B: Polled> {
    incoming: Mutex<Vec<Pending<B>>>,
    work: Mutex<Work<B>>,
    added: AtomicU64,
    released: AtomicU64,
    poll_at_added: AtomicU64,
    poll_at_ns: AtomicU64,
    status_poll_at_ns: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Backlog<B: Polled>(UnsafeCell<State<B>>);

// SAFETY: the state is itself `Sync`, and is replaced only while there is one thread.
unsafe impl<B: Polled> Sync for Backlog<B> {}

impl<B: Polled> Backlog<B> {
    #[inline]
    fn state(&self) -> &State<B> {
        // SAFETY: see `Sync` above.
        unsafe { &*self.0.get() }
    }

    /// Resets the backlog, including its locks, without reading or dropping the old state. For the child of a fork.
    ///
    /// # Safety
    /// The process must have one thread.
    pub(crate) unsafe fn abandon(&self) {
        // SAFETY: the caller guarantees this.
        unsafe { self.0.get().write(State::default()) };
    }

    #[inline]
    pub(crate) fn held(&self) -> u64 {
        let released = self.state().released.load(Acquire);
        self.state().added.load(Acquire).saturating_sub(released)
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.held() == 0
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.held() < MAX_PENDING
    }

    /// Adds a command, and returns whether it is time to poll.
    #[inline(always)]
    pub(crate) fn add(&self, pending: Pending<B>) -> bool {
        let state = self.state();
        let mut incoming = lock(&state.incoming);
        incoming.push(pending);
        let added = state.added.load(Relaxed) + 1;
        state.added.store(added, Release);
        added >= state.poll_at_added.load(Relaxed).max(POLL_EVERY)
    }

    /// Notes a flush in the record of the newest command. Returns false if that record is not available.
    pub(crate) fn note_flush(&self) -> bool {
        let note = |command: &Pending<B>| command.slot.note_flushed();
        if self.is_idle() || lock(&self.state().incoming).last().map(note).is_some() {
            return true;
        }
        self.try_lock_for_poll(0).map(|guard| guard.work.newest().map(note)).is_some()
    }

    /// Whether the backlog has commands that have not been polled for a while.
    pub(crate) fn is_stale(&self, now_ns: u64) -> bool {
        !self.is_idle() && now_ns >= self.state().poll_at_ns.load(Relaxed)
    }

    /// Whether the backlog is stale, and has had no status poll for a while either.
    pub(crate) fn is_due_a_status_poll(&self, now_ns: u64) -> bool {
        self.is_stale(now_ns) && now_ns >= self.state().status_poll_at_ns.load(Relaxed)
    }

    /// Takes the right to poll. The wait has a timeout, because the thread that is polling may be waiting for a lock
    /// that the driver holds around this thread's callback.
    pub(crate) fn try_lock_for_poll(&self, timeout_ns: u64) -> Option<PollGuard<'_, B>> {
        let (state, mut deadline) = (self.state(), None);
        let mut work = loop {
            match state.work.try_lock() {
                Ok(work) => break work,
                Err(TryLockError::Poisoned(_)) => return None,
                Err(TryLockError::WouldBlock) => {
                    let now = now_ns();
                    if now >= *deadline.get_or_insert(now + timeout_ns) {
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
        Some(PollGuard { state, held: work.unfinished() + work.to_release.len(), work })
    }
}

/// The exclusive right to poll a backlog's commands.
pub(crate) struct PollGuard<'a, B: Polled> {
    state: &'a State<B>,
    held: usize,
    pub(crate) work: MutexGuard<'a, Work<B>>,
}

impl<B: Polled> PollGuard<'_, B> {
    /// Postpones the next routine poll. The delay is longer after a poll that found many commands pending.
    pub(crate) fn postpone_poll(&self, now_ns: u64, still_pending: u64) {
        let added = self.state.added.load(Relaxed);
        self.state.poll_at_added.store(added + POLL_EVERY.max(still_pending), Relaxed);
        self.state.poll_at_ns.store(stale_at_ns(now_ns, still_pending), Relaxed);
    }

    /// Postpones the next status poll. The next full poll stays due, since a status poll releases nothing.
    pub(crate) fn postpone_status_poll(&self, now_ns: u64, still_pending: u64) {
        self.state.status_poll_at_ns.store(stale_at_ns(now_ns, still_pending), Relaxed);
    }
}

fn stale_at_ns(polled_ns: u64, still_pending: u64) -> u64 {
    polled_ns + STALE_NS + 2000 * still_pending
}

impl<B: Polled> Drop for PollGuard<'_, B> {
    fn drop(&mut self) {
        let released = self.held - self.work.unfinished() - self.work.to_release.len();
        self.state.released.store(self.state.released.load(Relaxed) + released as u64, Release);
    }
}
