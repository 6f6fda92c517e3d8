//! Reads the times of commands that have ended, and lets go of their events.
//!
//! It runs before the program can act on the news that a command has ended, so that a crash loses
//! none of those. It never waits for the device. Event callbacks would be simpler, but on NVIDIA's
//! driver they nearly double the cost of a launch.

use super::backlog::{Pending, Reference, Work};
use super::driver::{Driver, asking, invoke, query};
use super::hooks::events;
use super::hooks::extensions::replay_start;
use super::overtaken::{Dependency, Overtaken};
use super::queue::{self, Queue};
use super::thread::{Raised, Thread};
use crate::guard::contain;
use crate::recorder::{Recorder, SKEW_NS, now_ns};
use kernelscope_record::region::Slot;
use kernelscope_record::{DeviceTimes, State, Status};
use opencl_sys::*;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

const PATIENCE_NS: u64 = 500_000_000;
/// Ended commands that share one reading of the host clock.
const GROUP: usize = 64;
/// Events that stay unreleased in a callback. The driver may hold the locks of the latest, and the
/// last may be all that keeps its context alive.
const KEPT_IN_CALLBACK: usize = 1024;
/// What each look at all queues earns towards visiting more than the oldest few, and what a visit to a queue with
/// pending commands costs. A visit to an idle queue costs 1.
const VISIT_CREDIT: i64 = 128;
const BUSY_VISIT_COST: i64 = 16;

/// What one look at a queue is for.
#[derive(Clone, Copy)]
pub(super) struct Look {
    /// Commands whose calls began later are left alone.
    upto_ns: u64,
    patience_ns: u64,
    /// The event whose callback this is, and the status that it was called with.
    reported: Option<(cl_event, cl_int)>,
    /// Whether the driver has said that the commands have ended.
    all_ended: bool,
    /// Whether to ask about every command of every queue, however many have not ended.
    is_exhaustive: bool,
}

impl Look {
    /// To bound what is held, when nobody depends on the outcome.
    pub(super) const ROUTINE: Self = Self {
        upto_ns: u64::MAX,
        patience_ns: 0,
        reported: None,
        all_ended: false,
        is_exhaustive: true,
    };
    pub(super) const THOROUGH: Self = Self { patience_ns: PATIENCE_NS, ..Self::ROUTINE };
    /// The program has learnt of an end, but the agent cannot tell of which command.
    pub(super) const SOME_ENDED: Self = Self::THOROUGH.rationed();

    /// The program has learnt of the end of a command, and so of all that the command waited for.
    pub(super) fn upto(upto_ns: u64) -> Self {
        Self { upto_ns: upto_ns + SKEW_NS, ..Self::SOME_ENDED }
    }

    /// For a look that can come once for each command, and so must not ask about them all each time.
    pub(super) const fn rationed(self) -> Self {
        Self { is_exhaustive: false, ..self }
    }

    /// The time that was given to [`upto`](Self::upto).
    fn named_ns(self) -> Option<u64> {
        (self.upto_ns != u64::MAX).then(|| self.upto_ns - SKEW_NS)
    }

    pub(super) fn all_ended(self) -> Self {
        Self { all_ended: true, ..self }
    }

    pub(super) fn reporting(self, event: cl_event, status: cl_int) -> Self {
        Self { reported: Some((event, status)), ..self }
    }
}

/// Settles a queue, and any others that it may have waited for. `None` stands for any queue.
#[inline]
pub(super) fn seen(thread: &Thread, queue: Option<&Queue>, look: Look) {
    match queue {
        Some(queue) if !queue.waits_for_others() => one(thread, queue, look),
        _ => {
            across_queues(thread, queue, look);
            queue
                .filter(|_| look.upto_ns != u64::MAX)
                .inspect(|queue| queue.note_ended_upto(look.upto_ns));
        }
    }
}

/// Among many queues, most looks visit only their own and the oldest few. A command that waits for
/// any other has noted a [`Dependency`].
fn across_queues(thread: &Thread, own: Option<&Queue>, look: Look) {
    static CREDIT: AtomicI64 = AtomicI64::new(0);
    if look.is_exhaustive || queue::are_few() {
        queue::all().for_each(|queue| one(thread, queue, look));
    } else if CREDIT.fetch_add(VISIT_CREDIT, Ordering::Relaxed) >= 0 {
        let cost_of_visit = |queue: &Queue| {
            one(thread, queue, look);
            if queue.backlog.is_idle() { 1 } else { BUSY_VISIT_COST }
        };
        CREDIT
            .store(VISIT_CREDIT - queue::all().map(cost_of_visit).sum::<i64>(), Ordering::Relaxed);
    } else {
        own.filter(|it| it.position >= queue::FEW_QUEUES).inspect(|own| one(thread, own, look));
        queue::oldest_few().for_each(|queue| one(thread, queue, look));
    }
}

/// Settles the queues that the program has left alone for a while.
pub(super) fn stale(thread: &Thread, now_ns: u64) {
    let stale = queue::all().filter(|queue| queue.backlog.is_stale(now_ns));
    stale.for_each(|queue| one(thread, queue, Look::ROUTINE));
}

/// Records how far the queues that have been left alone have come. It releases nothing, so that
/// none of the program's destructor callbacks runs from here.
pub(super) fn glance(thread: &Thread) {
    if !thread.may_ask_for_status() {
        return;
    }
    let (_settling, began_ns) = (Raised::new(&thread.settling), now_ns());
    let mut implied = Vec::new();
    for queue in queue::all().filter(|queue| queue.backlog.is_due_a_glance(began_ns)) {
        if let Some(mut turn) = queue.backlog.take_turn(0) {
            let (looked_ns, in_vain) =
                record_ended(queue, &mut turn.work, Look::ROUTINE, false, &mut implied);
            turn.rest_from_glancing(looked_ns, in_vain);
        }
    }
    while let Some(Dependency { queue, enqueued_ns }) = implied.pop() {
        if let Some(mut turn) = queue.backlog.take_turn(0) {
            record_ended(queue, &mut turn.work, Look::upto(enqueued_ns), false, &mut implied);
        }
    }
}

/// Whether one question at most shows that all of a queue's commands have ended.
pub(super) fn has_ended(thread: &Thread, queue: &Queue) -> bool {
    let ask_newest = || {
        let _settling = Raised::new(&thread.settling);
        let turn = queue.backlog.take_turn(0)?;
        let event = turn.work.pending.back()?.reference.event;
        // SAFETY: the agent holds a reference to the event, which only a turn can give up.
        unsafe {
            let driver = Driver::of(event);
            query(asking!(driver, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS)))
        }
    };
    queue.backlog.is_idle()
        || (queue.is_in_order() && thread.may_ask_for_status() && ask_newest() == Some(CL_COMPLETE))
}

/// Settles a queue, and the dependencies of its commands that have ended.
pub(super) fn one(thread: &Thread, queue: &Queue, look: Look) {
    let mut implied = Vec::new();
    visit(thread, queue, look, &mut implied);
    while let Some(Dependency { queue, enqueued_ns }) = implied.pop() {
        visit(
            thread,
            queue,
            Look { patience_ns: look.patience_ns, ..Look::upto(enqueued_ns) },
            &mut implied,
        );
    }
}

fn visit(thread: &Thread, queue: &Queue, look: Look, implied: &mut Vec<Dependency>) {
    if queue.backlog.is_idle() || thread.settling.get() {
        return;
    }
    let (settling, began_ns) = (Raised::new(&thread.settling), now_ns());
    let Some(mut turn) = queue.backlog.take_turn(look.patience_ns) else { return };
    let in_callback = thread.in_callback.get();
    let (looked_ns, in_vain) = record_ended(queue, &mut turn.work, look, in_callback, implied);
    if look.is_exhaustive || turn.work.unfinished() == 0 {
        turn.rest(looked_ns, in_vain);
    }
    let spent = &mut turn.work.spent;
    let mut releasing = match in_callback {
        true => spent.drain(..spent.len().saturating_sub(KEPT_IN_CALLBACK)).collect(),
        false => std::mem::take(spent),
    };
    // A release can run the program's destructor callbacks, which can come back here.
    drop((turn, settling));
    let released = releasing.len() as u64;
    if released != 0 {
        releasing.drain(..).for_each(release);
        // Handing the memory back keeps the next look from allocating.
        if let Some(mut turn) =
            queue.backlog.take_turn(0).filter(|it| it.work.spent.capacity() == 0)
        {
            turn.work.spent = releasing;
        }
        watch_exit(Stage::Settled);
    }
    Recorder::with(|recorder| recorder.count_chore((began_ns, recorder.now_ns()), released));
}

/// Gives the host time of the look, and the number of commands that it found still pending. What the
/// ended commands waited for, and the look did not reach, is added to `implied`.
fn record_ended(
    queue: &Queue,
    work: &mut Work,
    look: Look,
    in_callback: bool,
    implied: &mut Vec<Dependency>,
) -> (u64, u64) {
    let Work { pending, overtaken, spent } = work;
    let (mut group, mut grouped) = ([const { None }; GROUP], 0);
    let (in_order, implied_before) = (queue.is_in_order(), implied.len());
    let mut in_vain = match overtaken.len() {
        0 => 0,
        _ => record_overtaken(overtaken, spent, look, in_callback, implied),
    };
    let (mut kept, mut first_kept, mut upto_ns) = (Vec::new(), None, look.upto_ns);
    while pending.front().is_some_and(|command| command.begin_ns <= upto_ns)
        && let Some(command) = pending.pop_front()
    {
        // SAFETY: the agent holds a reference to the event.
        match unsafe { ask(&command, look, in_callback) } {
            Some(status) => {
                spent.push(command.reference);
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
                in_vain += 1;
            }
            None => {
                // Behind a pending command, only those whose calls overlapped its own can have ended.
                // In a callback a failed command looks pending, so one is looked past.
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
    in_vain += kept.len();
    kept.into_iter().rev().chain(first_kept).for_each(|command| pending.push_front(command));
    if implied.len() != implied_before {
        let is_reached =
            |it: &mut Dependency| std::ptr::eq(it.queue, queue) && !overtaken.has(it.enqueued_ns);
        implied.extract_if(implied_before.., is_reached).for_each(drop);
    }
    (close(&mut group[..grouped]), in_vain as u64)
}

/// The same for the commands that were overtaken. It is apart, to keep the loop over the others tight.
#[inline(never)]
fn record_overtaken(
    overtaken: &mut Overtaken,
    spent: &mut Vec<Reference>,
    look: Look,
    in_callback: bool,
    implied: &mut Vec<Dependency>,
) -> usize {
    let mut ended = Vec::new();
    let in_vain = overtaken.ask(
        look.is_exhaustive,
        look.named_ns(),
        |command| match command.begin_ns <= look.upto_ns {
            // SAFETY: the agent holds a reference to the event.
            true => unsafe { ask(command, look, in_callback) },
            false => None,
        },
        |command, status| {
            spent.push(command.reference);
            command.dependencies.move_to(implied);
            ended.push(Some((command.slot, status)));
        },
    );
    close(&mut ended);
    in_vain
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
unsafe fn ask(command: &Pending, look: Look, in_callback: bool) -> Option<Status> {
    let event = command.reference.event;
    // SAFETY: the event is live.
    let driver = unsafe { Driver::of(event) };
    // SAFETY: as above.
    let time = |which| unsafe { query(asking!(driver, clGetEventProfilingInfo(event, which))) };
    let ended = |status: Status, duration_ns| {
        command.variant.inspect(|variant| variant.ended(duration_ns));
        status.with_weight(command.weight)
    };
    // Only a complete command has times. Asking for one first saves asking for the status, and PoCL
    // can run a callback while it holds the lock of an earlier event, which that would take.
    let end = (look.all_ended || in_callback).then(|| time(CL_PROFILING_COMMAND_END)).flatten();
    // NVIDIA's driver gives zeros, and no error, for a command that waits for a user event.
    let end = end.filter(|&end: &u64| end != 0);
    let status = match look.reported {
        Some((reported, status)) if reported == event => status,
        _ if end.is_some() => CL_COMPLETE,
        _ if in_callback => return None,
        // SAFETY: as above.
        _ => match unsafe {
            query(asking!(driver, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS)))
        } {
            Some(status) => status,
            None => return Some(ended(Status::new(State::Done), None)),
        },
    };
    match status {
        CL_COMPLETE => {
            let times = DeviceTimes {
                queued: time(CL_PROFILING_COMMAND_QUEUED),
                submitted: time(CL_PROFILING_COMMAND_SUBMIT),
                start: time(CL_PROFILING_COMMAND_START),
                end: end.or_else(|| time(CL_PROFILING_COMMAND_END)),
            };
            let times = replay_start::correct(event, times);
            command.slot.set_times(&times);
            let duration_ns =
                times.end.zip(times.start).and_then(|(end, start)| end.checked_sub(start));
            return Some(ended(Status::new(State::Done).with_times(&times), duration_ns));
        }
        ..0 => return Some(ended(Status::new(State::Failed).with_code(status), None)),
        CL_RUNNING => command.slot.note_checked(State::Running, now_ns()),
        CL_SUBMITTED => command.slot.note_checked(State::Submitted, now_ns()),
        CL_QUEUED => command.slot.note_checked(State::Queued, now_ns()),
        _ => {}
    }
    None
}

#[inline]
fn release(reference: Reference) {
    replay_start::forget(reference.event);
    if reference.shared {
        events::let_go(reference.event);
    }
    // SAFETY: this is the agent's own reference.
    unsafe { invoke!(Driver::of(reference.event), clReleaseEvent(reference.event)) };
}

/// Moments by which a driver may have registered exit handlers of its own.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Allocated,
    Enqueued,
    Settled,
}

/// Takes a last look at exit. Handlers run newest first, so registering anew at each stage puts
/// that look ahead of whatever takes the driver apart.
#[inline]
pub(super) fn watch_exit(stage: Stage) {
    static WATCHING: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    static LOOKED: AtomicBool = AtomicBool::new(false);
    extern "C" fn at_exit() {
        super::background::stop_for_exit();
        Thread::with(|thread| {
            // From within a hook, the driver may hold locks on this very thread.
            if !LOOKED.swap(true, Ordering::Relaxed) && !thread.in_hook.get() {
                contain(|| seen(thread, None, Look::THOROUGH));
                contain(crate::recorder::note_exit);
            }
        });
    }
    let watching = &WATCHING[stage as usize];
    if !watching.load(Ordering::Relaxed) && !watching.swap(true, Ordering::Relaxed) {
        // SAFETY: the agent is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}
