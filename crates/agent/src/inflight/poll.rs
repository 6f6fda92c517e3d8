//! Reads the times of commands that have ended, and releases their handles.
//!
//! A backend polls before the program can act on the news that a command has ended, so that a crash loses
//! none of those commands. A poll never waits for the device. Event callbacks would be simpler, but on NVIDIA's
//! OpenCL driver they nearly double the cost of a launch.

use super::backlog::{Pending, Work};
use super::overtaken::{Dependency, Overtaken};
use super::queue::{self, Queue};
use super::thread::{self, FlagGuard, Thread};
use super::{Known, Polled, Progress};
use crate::recorder::{Recorder, SKEW_NS, now_ns};
use kernelscope_record::region::Slot;
use kernelscope_record::{State, Status};
use std::sync::atomic::Ordering;

const TIMEOUT_NS: u64 = 500_000_000;
/// How many ended commands share one reading of the host clock.
const GROUP: usize = 64;
/// How many handles stay unreleased in a callback. The driver may hold the locks of the latest handles, and the last
/// handle may be all that keeps its context alive.
const KEPT_IN_CALLBACK: usize = 1024;
/// Visiting more than the oldest few queues has a budget. Each poll of all queues adds `VISIT_CREDIT`. A visit costs
/// `BUSY_VISIT_COST` if the queue has pending commands, and 1 if the queue is idle.
const VISIT_CREDIT: i64 = 128;
const BUSY_VISIT_COST: i64 = 16;

/// Which commands a poll of a queue covers, and what is already known about them.
#[derive(Clone, Copy)]
pub(crate) struct Poll<B: Polled> {
    /// Commands whose calls began later are left alone.
    upto_ns: u64,
    timeout_ns: u64,
    notice: Option<B::Notice>,
    /// Whether the driver has said that the commands have ended.
    all_ended: bool,
    /// Whether to query every command of every queue, however many have not ended.
    is_exhaustive: bool,
}

impl<B: Polled> Poll<B> {
    /// A poll that only bounds the number of held handles. Nothing depends on its result.
    pub(crate) const ROUTINE: Self = Self {
        upto_ns: u64::MAX,
        timeout_ns: 0,
        notice: None,
        all_ended: false,
        is_exhaustive: true,
    };
    pub(crate) const THOROUGH: Self = Self { timeout_ns: TIMEOUT_NS, ..Self::ROUTINE };
    /// The program has learned that a command ended, but the agent cannot tell which command.
    pub(crate) const SOME_ENDED: Self = Self::THOROUGH.budgeted();

    /// The program has learned of the end of a command, and so of all that the command waited for.
    pub(crate) fn upto(upto_ns: u64) -> Self {
        Self { upto_ns: upto_ns + SKEW_NS, ..Self::SOME_ENDED }
    }

    /// For a poll that can happen once for each command, and so must not query every command each time.
    pub(crate) const fn budgeted(self) -> Self {
        Self { is_exhaustive: false, ..self }
    }

    /// The time that was given to [`upto`](Self::upto).
    fn named_ns(self) -> Option<u64> {
        (self.upto_ns != u64::MAX).then(|| self.upto_ns - SKEW_NS)
    }

    pub(crate) fn all_ended(self) -> Self {
        Self { all_ended: true, ..self }
    }

    pub(crate) fn with_notice(self, notice: B::Notice) -> Self {
        Self { notice: Some(notice), ..self }
    }
}

/// Polls a queue, and any other queues that it may have waited for. `None` means all queues.
#[inline]
pub(crate) fn with_awaited<B: Polled>(queue: Option<&Queue<B>>, poll: Poll<B>) {
    match queue {
        Some(queue) if !queue.waits_for_others() => self::queue(queue, poll),
        _ => {
            across_queues(queue, poll);
            queue
                .filter(|_| poll.upto_ns != u64::MAX)
                .inspect(|queue| queue.note_ended_upto(poll.upto_ns));
        }
    }
}

/// If there are many queues, most polls visit only their own queue and the oldest few. A command that waits for any
/// other queue has noted a [`Dependency`].
fn across_queues<B: Polled>(own: Option<&Queue<B>>, poll: Poll<B>) {
    let credit = &B::shared().visit_credit;
    if poll.is_exhaustive || queue::are_few::<B>() {
        queue::all::<B>().for_each(|queue| self::queue(queue, poll));
    } else if credit.fetch_add(VISIT_CREDIT, Ordering::Relaxed) >= 0 {
        let cost_of_visit = |queue: &Queue<B>| {
            self::queue(queue, poll);
            if queue.backlog.is_idle() { 1 } else { BUSY_VISIT_COST }
        };
        credit.store(
            VISIT_CREDIT - queue::all::<B>().map(cost_of_visit).sum::<i64>(),
            Ordering::Relaxed,
        );
    } else {
        own.filter(|it| it.position >= queue::FEW_QUEUES).inspect(|own| self::queue(own, poll));
        queue::oldest_few::<B>().for_each(|queue| self::queue(queue, poll));
    }
}

/// Polls the queues that the program has left alone for a while.
pub(crate) fn stale<B: Polled>(now_ns: u64) {
    let stale = queue::all::<B>().filter(|queue| queue.backlog.is_stale(now_ns));
    stale.for_each(|queue| self::queue(queue, Poll::ROUTINE));
}

/// Records the status of commands on queues that have not been polled for a while. Releases no handles, so that none of
/// the program's destructor callbacks runs from here.
pub(crate) fn status_of_stale<B: Polled>() {
    if thread::may_ask_for_status() {
        Thread::with(|thread| {
            let _polling = FlagGuard::new(&thread.is_polling);
            record_stale::<B>(now_ns());
        });
    }
}

fn record_stale<B: Polled>(began_ns: u64) {
    let mut implied = Vec::new();
    for queue in queue::all::<B>().filter(|queue| queue.backlog.is_due_a_status_poll(began_ns)) {
        if let Some(mut guard) = queue.backlog.try_lock_for_poll(0) {
            let (polled_ns, still_pending) =
                record_ended(queue, &mut guard.work, Poll::ROUTINE, false, &mut implied);
            guard.postpone_status_poll(polled_ns, still_pending);
        }
    }
    while let Some(Dependency { queue, enqueued_ns }) = implied.pop() {
        if let Some(mut guard) = queue.backlog.try_lock_for_poll(0) {
            record_ended(queue, &mut guard.work, Poll::upto(enqueued_ns), false, &mut implied);
        }
    }
}

/// Whether one query at most shows that all of a queue's commands have ended.
pub(super) fn has_ended<B: Polled>(queue: &Queue<B>) -> bool {
    let ask_newest = |thread: &Thread| {
        let _polling = FlagGuard::new(&thread.is_polling);
        let guard = queue.backlog.try_lock_for_poll(0)?;
        // SAFETY: only the thread that holds the guard can release the handle.
        Some(unsafe { B::has_succeeded(guard.work.pending.back()?.handle) })
    };
    queue.backlog.is_idle()
        || (queue.is_in_order()
            && thread::may_ask_for_status()
            && Thread::with(ask_newest) == Some(true))
}

/// Polls a queue, and the dependencies of its commands that have ended.
pub(crate) fn queue<B: Polled>(queue: &Queue<B>, poll: Poll<B>) {
    if queue.backlog.is_idle() {
        return;
    }
    Thread::with(|thread| {
        let mut implied = Vec::new();
        visit(thread, queue, poll, &mut implied);
        while let Some(Dependency { queue, enqueued_ns }) = implied.pop() {
            let poll = Poll { timeout_ns: poll.timeout_ns, ..Poll::upto(enqueued_ns) };
            visit(thread, queue, poll, &mut implied);
        }
    });
}

fn visit<B: Polled>(
    thread: &Thread,
    queue: &Queue<B>,
    poll: Poll<B>,
    implied: &mut Vec<Dependency<B>>,
) {
    if queue.backlog.is_idle() || thread.is_polling.get() {
        return;
    }
    let (polling, began_ns) = (FlagGuard::new(&thread.is_polling), now_ns());
    let Some(mut guard) = queue.backlog.try_lock_for_poll(poll.timeout_ns) else { return };
    let in_callback = thread.in_callback.get();
    let (polled_ns, still_pending) =
        record_ended(queue, &mut guard.work, poll, in_callback, implied);
    if poll.is_exhaustive || guard.work.unfinished() == 0 {
        guard.postpone_poll(polled_ns, still_pending);
    }
    let to_release = &mut guard.work.to_release;
    let mut releasing = match in_callback {
        true => to_release.drain(..to_release.len().saturating_sub(KEPT_IN_CALLBACK)).collect(),
        false => std::mem::take(to_release),
    };
    // A release can run the program's destructor callbacks, which can come back here.
    drop((guard, polling));
    let released = releasing.len() as u64;
    if released != 0 {
        // SAFETY: the handles have left the backlog.
        unsafe { B::release(releasing.drain(..)) };
        // Handing the memory back keeps the next poll from allocating.
        if let Some(mut guard) =
            queue.backlog.try_lock_for_poll(0).filter(|it| it.work.to_release.capacity() == 0)
        {
            guard.work.to_release = releasing;
        }
    }
    Recorder::with(|recorder| recorder.count_bookkeeping((began_ns, recorder.now_ns()), released));
}

/// Returns the host time of the poll, and the number of commands that were still pending. Dependencies of the ended
/// commands that the poll did not reach are added to `implied`.
fn record_ended<B: Polled>(
    queue: &Queue<B>,
    work: &mut Work<B>,
    poll: Poll<B>,
    in_callback: bool,
    implied: &mut Vec<Dependency<B>>,
) -> (u64, u64) {
    let Work { pending, overtaken, to_release } = work;
    let (mut group, mut grouped) = ([const { None }; GROUP], 0);
    let (in_order, implied_before) = (queue.is_in_order(), implied.len());
    let mut still_pending = match overtaken.len() {
        0 => 0,
        _ => record_overtaken(overtaken, to_release, poll, in_callback, implied),
    };
    let (mut kept, mut first_kept, mut upto_ns) = (Vec::new(), None, poll.upto_ns);
    while pending.front().is_some_and(|command| command.begin_ns <= upto_ns)
        && let Some(command) = pending.pop_front()
    {
        match ask(&command, poll, in_callback) {
            Some(status) => {
                to_release.push(command.handle);
                command.dependencies.move_to(implied);
                group[grouped] = Some((command.slot, status));
                grouped += 1;
                if grouped == GROUP {
                    close(&mut group);
                    grouped = 0;
                }
            }
            None if !in_order => {
                overtaken.insert(command);
                still_pending += 1;
            }
            None => {
                // After a pending command, only commands whose calls overlapped that command's call can have ended. In
                // a callback a failed command appears pending, so the first pending command does not stop the poll.
                if !in_callback || first_kept.is_some() {
                    upto_ns = upto_ns.min(command.end_ns + SKEW_NS);
                }
                match first_kept {
                    None => first_kept = Some(command),
                    Some(_) => kept.push(command),
                }
            }
        }
    }
    still_pending += kept.len();
    kept.into_iter().rev().chain(first_kept).for_each(|command| pending.push_front(command));
    if implied.len() != implied_before {
        let is_reached = |it: &mut Dependency<B>| {
            std::ptr::eq(it.queue, queue) && !overtaken.has(it.enqueued_ns)
        };
        implied.extract_if(implied_before.., is_reached).for_each(drop);
    }
    (close(&mut group[..grouped]), still_pending as u64)
}

/// [`record_ended`], for the overtaken commands. A separate function keeps the main loop tight.
#[inline(never)]
fn record_overtaken<B: Polled>(
    overtaken: &mut Overtaken<B>,
    to_release: &mut Vec<B::Handle>,
    poll: Poll<B>,
    in_callback: bool,
    implied: &mut Vec<Dependency<B>>,
) -> usize {
    let mut ended = Vec::new();
    let still_pending = overtaken.ask(
        poll.is_exhaustive,
        poll.named_ns(),
        |command| match command.begin_ns <= poll.upto_ns {
            true => ask(command, poll, in_callback),
            false => None,
        },
        |command, status| {
            to_release.push(command.handle);
            command.dependencies.move_to(implied);
            ended.push(Some((command.slot, status)));
        },
    );
    close(&mut ended);
    still_pending
}

fn close(ended: &mut [Option<(Slot, Status)>]) -> u64 {
    let now_ns = now_ns();
    for (slot, status) in ended.iter_mut().filter_map(Option::take) {
        slot.set_seen(now_ns);
        slot.close(status);
    }
    now_ns
}

/// The command's last status, with its times stored, if it has ended.
#[inline(always)]
fn ask<B: Polled>(command: &Pending<B>, poll: Poll<B>, in_callback: bool) -> Option<Status> {
    let known = Known { all_ended: poll.all_ended, in_callback, notice: poll.notice };
    // SAFETY: a pending command's handle has not been released.
    let (status, duration_ns) = match unsafe { B::query(command.handle, known) } {
        Progress::Pending(state) => {
            state.inspect(|&state| command.slot.note_checked(state, now_ns()));
            return None;
        }
        Progress::Failed(code) => (Status::new(State::Failed).with_code(code), None),
        Progress::Done(times) => {
            command.slot.set_times(&times);
            let duration_ns =
                times.end.zip(times.start).and_then(|(end, start)| end.checked_sub(start));
            (Status::new(State::Done).with_times(&times), duration_ns)
        }
    };
    command.variant.inspect(|variant| variant.ended(duration_ns));
    Some(status.with_weight(command.weight))
}
