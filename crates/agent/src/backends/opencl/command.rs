//! The path that every enqueue takes.

use super::arguments::{Enqueue, Links};
use super::call::{Call, ErrorDetails, Span, slice};
use super::driver::invoke;
use super::exit::{self, Stage};
use super::hooks::events::{self, Waiter};
use super::hooks::is_barrier;
use super::polling::{Poll, Reference};
use super::queue::{HiddenQueueProperties, Queue};
use super::sync;
use crate::backends::opencl::OpenCl;
use crate::inflight::backlog::Pending;
use crate::inflight::overtaken::Dependencies;
use crate::inflight::poll;
use crate::inflight::watcher::Watched;
use crate::recorder::{self, Choice, Open, Recorder, Timing};
use crate::sys::guard::contain;
use kernelscope_record::region::Slot;
use kernelscope_record::{
    Detail, Event, EventId, Flags, Kind, NameId, Record, Status, UntimedCause,
};
use opencl_sys::*;
use std::ptr::null_mut;

/// A hook's description of a command.
pub(super) struct Command {
    pub(super) kind: Kind,
    pub(super) name: Option<NameId>,
    pub(super) blocking: bool,
    pub(super) detail: Detail,
    pub(super) attributes: Vec<u8>,
}

impl Command {
    #[inline]
    pub(super) fn new(kind: Kind, detail: Detail) -> Self {
        Self { kind, name: None, blocking: false, detail, attributes: Vec::new() }
    }

    #[inline]
    pub(super) fn blocking(self, blocking: cl_bool) -> Self {
        Self { blocking: blocking != CL_FALSE, ..self }
    }
}

/// The result of an enqueue.
#[derive(Clone, Copy)]
pub(super) struct Enqueued {
    pub(super) code: cl_int,
    pub(super) id: Option<EventId>,
    /// Whether the agent holds the event of an accepted command until the command ends.
    pub(super) is_followed: bool,
}

/// The state that is kept across the driver's call. The struct is small enough to stay in registers.
#[derive(Clone, Copy)]
struct Begun {
    queue: Option<&'static Queue>,
    id: Option<EventId>,
    kind: Kind,
    blocking: bool,
    /// Whether the agent will hold an event until the command ends.
    follow: bool,
    choice: Choice,
    probe: Option<u64>,
}

enum Start {
    Recorded(Begun),
    /// The command is only counted. The value is the start time of a measurement of the agent's own overhead, if one is
    /// due.
    Tallied(Option<u64>),
}

impl Call<'_> {
    /// Forwards an enqueue to the driver, and records the command.
    #[inline(always)]
    pub(super) fn enqueue(
        &self,
        real: Enqueue<impl FnOnce(*mut cl_event) -> cl_int>,
        describe: impl FnOnce() -> Command,
        details: impl FnOnce() -> ErrorDetails,
    ) -> Enqueued {
        // SAFETY: `enqueue` is given null, the program's event pointer, or a pointer to `own`.
        let (links, enqueue) = unsafe { real.into_parts() };
        // These are not part of `begin`'s result, which would otherwise be copied whole for every command.
        let (mut to_tally, mut open, mut dependencies) = (None, None, Dependencies::default());
        // SAFETY: an `Enqueue` holds the arguments of a call in progress.
        let begun = match contain(
            #[inline(always)]
            || unsafe { self.begin(links, describe, &mut to_tally, &mut open, &mut dependencies) },
        ) {
            Some(Start::Recorded(begun)) => begun,
            Some(Start::Tallied(probe)) => return self.tally(&to_tally, probe, details, enqueue),
            None => return Enqueued { code: enqueue(links.event), id: None, is_followed: false },
        };
        let mut own = null_mut();
        let to = if begun.follow && links.event.is_null() { &raw mut own } else { links.event };
        let watched = begun.blocking.then(|| Watched::begin(begun.queue));
        let code = enqueue(to);
        drop(watched);
        let end_ns = self.recorder.now_ns();
        let span = Span { begin_ns: open.as_ref().map_or(end_ns, |open| open.begin_ns), end_ns };
        let slot = open.and_then(|open| open.returned(end_ns));
        if code == CL_SUCCESS {
            // SAFETY: a driver that accepts a command has written its event.
            let made = if to.is_null() { null_mut() } else { unsafe { *to } };
            let reference = Reference { event: made, shared: !links.event.is_null() };
            // SAFETY: as above.
            contain(
                #[inline(always)]
                || unsafe { self.accepted(begun, span, slot, reference, dependencies) },
            );
            if recorder::syncs_each_launch()
                && let Some(queue) = begun.queue.filter(|_| !begun.blocking)
            {
                // SAFETY: the driver has just accepted the handle.
                contain(|| unsafe { sync::wait(self, links.queue, queue, begun.kind) });
            }
        } else {
            self.refuse_open(slot, code, details);
            if code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST {
                contain(|| poll::with_awaited(begun.queue, Poll::upto(end_ns)));
            }
        }
        Enqueued { code, id: begun.id, is_followed: begun.follow }
    }

    #[inline(always)]
    fn tally(
        &self,
        event: &Option<Event>,
        probe: Option<u64>,
        details: impl FnOnce() -> ErrorDetails,
        enqueue: impl FnOnce(*mut cl_event) -> cl_int,
    ) -> Enqueued {
        let probe = probe.map(|entered_ns| (entered_ns, self.recorder.now_ns()));
        let code = enqueue(null_mut());
        let probe =
            probe.map(|(entered_ns, begin_ns)| [entered_ns, begin_ns, self.recorder.now_ns()]);
        if let (CL_SUCCESS, Some(event)) = (code, event) {
            contain(
                #[inline(always)]
                || self.recorder.tally(event, probe),
            );
        }
        Enqueued { code: self.check(code, details), id: None, is_followed: false }
    }

    #[inline(always)]
    unsafe fn begin(
        &self,
        links: Links,
        describe: impl FnOnce() -> Command,
        to_tally: &mut Option<Event>,
        open: &mut Option<Open>,
        dependencies: &mut Dependencies<OpenCl>,
    ) -> Start {
        let probe = self.recorder.start_probe();
        // A queue that an extension created is first seen here.
        let queue = Queue::find(self.thread, links.queue)
            // SAFETY: the loader reached this driver through the handle.
            .or_else(|| unsafe {
                Queue::add(self.driver, links.queue, HiddenQueueProperties::default())
            });
        let can_follow = (links.can_add_event || !links.event.is_null())
            && queue.is_some_and(|queue| queue.is_timed() && queue.backlog.has_room());
        // A barrier is recognised by the id of its name.
        let (wants_stack, is_thrifty) = (!is_barrier(self.name), recorder::counts_without_stacks());
        let mut call = if wants_stack && !is_thrifty { self.name_with_stack() } else { self.name };
        // Called last, so that the result need not be spilled across the calls above.
        let command = describe();
        let choice = match can_follow && links.event.is_null() {
            true => self.recorder.choose(command.name.or(self.name), command.detail.size()),
            false => Choice::always(Timing::Given),
        };
        let skipped = choice.timing == Timing::Skipped;
        // A command that blocks or has a wait list, or that another command will refer to, needs its own record.
        let is_simple = !command.blocking
            && links.wait_count == 0
            && !matches!(command.kind, Kind::Map | Kind::Free);
        if is_thrifty && wants_stack && !(skipped && is_simple) {
            call = self.name_with_stack();
        }
        let flags =
            Flags::COMMAND.with(Flags::BLOCKING, command.blocking).with(Flags::SKIPPED, skipped);
        let event = &Event::new(command.kind, flags, call, 0)
            .with_name(command.name)
            .with_device(queue.and_then(Queue::device))
            .with_queue(queue.and_then(Queue::id))
            .with_detail(command.detail);
        if skipped && is_simple {
            *to_tally = Some(*event);
            return Start::Tallied(probe);
        }
        let id = self.recorder.new_id();
        let event = &event.with_id(id);
        // SAFETY: this is the program's wait list.
        let waits = unsafe { slice(links.waits, links.wait_count) };
        let collective =
            (command.kind == Kind::Kernel).then(recorder::collectives::of_launch).flatten();
        // If the two branches were one expression, both records would go through the same memory, stored as words and
        // loaded as pairs. That load would wait for the record's stores.
        if waits.is_empty() && command.attributes.is_empty() && collective.is_none() {
            *open = self.recorder.open(Record::plain(event));
        } else {
            let waiter = queue.map(|queue| Waiter { queue, dependencies });
            let attributes = collective.as_deref().unwrap_or(&command.attributes);
            *open = open_with_tail(self.recorder, *event, waits, waiter, attributes);
        }
        let follow = can_follow && !skipped && open.is_some();
        let Command { kind, blocking, .. } = command;
        Start::Recorded(Begun { queue, id, kind, blocking, follow, choice, probe })
    }

    #[inline(always)]
    unsafe fn accepted(
        &self,
        begun: Begun,
        span: Span,
        slot: Option<Slot>,
        reference: Reference,
        dependencies: Dependencies<OpenCl>,
    ) {
        let (Begun { queue, choice, .. }, Span { begin_ns, end_ns }) = (begun, span);
        let follow = begun.follow && !reference.event.is_null();
        if reference.shared {
            if follow {
                // SAFETY: the event is live until the program has had it.
                unsafe { invoke!(self.driver, clRetainEvent(reference.event)) };
            }
            events::track(reference.event, begun.id, end_ns, queue, follow);
        }
        let poll_now = match (slot, queue) {
            (Some(slot), Some(queue)) if follow => {
                slot.note_queued(choice.weight);
                exit::watch(Stage::Enqueued);
                let Choice { weight, variant, poll_now, .. } = choice;
                queue.backlog.add(Pending {
                    handle: reference,
                    slot,
                    begin_ns,
                    end_ns,
                    weight,
                    variant,
                    dependencies,
                }) || poll_now
            }
            (slot, queue) => {
                slot.into_iter().for_each(|slot| slot.close(untimed_on(queue)));
                queue.is_some_and(|queue| queue.backlog.is_stale(end_ns))
            }
        };
        self.recorder.count_cost(choice.timing, (begin_ns, end_ns), begun.blocking, begun.probe);
        if begun.blocking {
            poll::with_awaited(queue, Poll::upto(end_ns));
        }
        if let Some(queue) = queue.filter(|_| poll_now) {
            poll::queue(queue, Poll::ROUTINE);
        }
        if self.recorder.take_changed_region() {
            poll::stale::<OpenCl>(end_ns);
        }
    }
}

/// The status of a command on `queue` that the agent does not follow.
#[inline(never)]
fn untimed_on(queue: Option<&Queue>) -> Status {
    Status::untimed(queue.and_then(|queue| match queue.is_timed() {
        true => (!queue.backlog.has_room()).then_some(UntimedCause::PendingLimit),
        false => Some(UntimedCause::QueueNotProfiled),
    }))
}

#[inline(never)]
fn open_with_tail(
    recorder: &Recorder,
    event: Event,
    waits: &[cl_event],
    waiter: Option<Waiter<'_>>,
    attributes: &[u8],
) -> Option<Open> {
    events::with_ids(waits, waiter, |waits| {
        recorder.open(Record { event: &event, waits, attributes })
    })
}
