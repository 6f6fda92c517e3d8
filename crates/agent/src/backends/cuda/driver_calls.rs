//! What the agent does at the entry and at the exit of each of the driver's calls.

use super::arguments::Arguments;
use super::callbacks::{Place, RuntimeCall, Thread};
use super::calls::{BlockCall, Blocking, Domain, Role, Target};
use super::driver::NOT_READY;
use super::errors::{self, Fault};
use super::graph_stacks::{self, Instantiation};
use super::tracker::{Tracker, tracker};
use super::{Cuda, REPORTS_UPDATED_NODES, buffers, flusher, graph_memory, padding, sync};
use crate::correlate::{Moment, Outcome, QueueKey};
use crate::recorder::{self, Recorder, now_ns};
use crate::stacks::name_with_stack;
use crate::sys::guard::quietly;
use kernelscope_record::attributes::{key, put};
use kernelscope_record::{
    Detail, DeviceId, Event, EventId, Flags, Kind, NameId, QueueId, Record, State, Status,
};
use std::sync::atomic::Ordering::Relaxed;

/// The upper bound on the profiler's overhead counts at most this much of each call. CUPTI adds 1 to 3 µs to a launch.
const MAX_COST_NS: u64 = 4_000;
/// A call that returns a fault after this long has been waiting for the device.
const LONG_CALL_NS: u64 = 100_000;
/// A call that makes a round trip to the device takes at least this long.
const ROUND_TRIP_NS: u64 = 5_000;
/// The longest wait list that is recorded. A record must be far smaller than a region.
const MAX_WAITS: usize = 1024;
/// `CUDA_ERROR_NOT_PERMITTED` and `CUDA_ERROR_NOT_SUPPORTED`. PyTorch and NCCL learn from these errors that a system
/// has no fabric memory, and then ask for another kind of memory.
const PROBE_ERRORS: [i32; 2] = [800, 801];

/// A call that failed.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub(super) name: Option<NameId>,
    pub(super) domain: Domain,
    pub(super) code: i32,
    pub(super) span: [u64; 2],
    pub(super) device: Option<DeviceId>,
}

impl Refusal {
    fn record(self, cuda: &Cuda) -> (Event, Vec<u8>) {
        let mut attributes = Vec::new();
        put(
            &mut attributes,
            key::CODE,
            errors::name(&cuda.driver, self.domain, self.code).as_str(),
        );
        let event = Event::new(Kind::Other, Flags::NONE, self.name, self.span[0])
            .with_host_end(self.span[1])
            .with_thread(Recorder::with(Recorder::thread_id))
            .with_status(Status::new(State::Refused).with_code(self.code));
        (event, attributes)
    }
}

/// Records a failed call. Records the device's fault too, if this call is the first to return the fault.
#[cold]
pub(super) fn refuse(cuda: &Cuda, refusal: Refusal) {
    let (mut event, mut attributes) = refusal.record(cuda);
    let is_first = |_: &Fault| {
        let faulted = &mut tracker().faulted;
        let is_known =
            faulted.contains(&refusal.device) || refusal.device.is_none() && !faulted.is_empty();
        faulted.extend((!is_known).then_some(refusal.device));
        !is_known
    };
    let fault = Fault::of(refusal.code).filter(is_first);
    if let Some(fault) = fault {
        fault.describe(&mut attributes);
        event = event.with_device(refusal.device);
    }
    Recorder::with(|it| {
        it.write_for_another(Record { event: &event, waits: &[], attributes: &attributes })
    });
    if fault.is_some() {
        tracker().in_flight.leave_taken_early_unfinished(refusal.device);
        flusher::flush_after_fault(refusal.device);
    }
}

#[inline(always)]
fn place_of(cuda: &Cuda, thread: &Thread, call: Arguments<'_>) -> Place {
    match call.role {
        Role::CreateContext | Role::DestroyContext => Place::default(),
        // SAFETY: the handles are the call's own.
        _ => unsafe { thread.place(cuda, call.context(), call.stream()) },
    }
}

/// The unfinished commands that a wait, a query or a host function waits for.
fn tail(tracker: &mut Tracker, call: Arguments<'_>, place: Place) -> Vec<EventId> {
    let is_pending = &|id| tracker.in_flight.is_pending(id);
    match (call.event(), place.stream) {
        (Some(event), _) => tracker.streams.tail_of_event(event, is_pending),
        (None, Some(stream)) => tracker.streams.tail(stream, is_pending),
        (None, None) => Vec::new(),
    }
}

/// An event's device is the device of its commands, which need not be the thread's current device.
#[inline(always)]
fn device_of(
    tracker: &Tracker,
    call: Arguments<'_>,
    place: Place,
    tail: &[EventId],
) -> Option<DeviceId> {
    let of_commands = tail
        .last()
        .filter(|_| call.event().is_some())
        .and_then(|&id| tracker.in_flight.device_of(id));
    of_commands.or(place.device)
}

/// The ids of the commands on other streams that a call waits for. For a wait, `tail` has the awaited commands.
#[inline(always)]
fn wait_list(tracker: &mut Tracker, role: Role, place: Place, tail: &[EventId]) -> Vec<u64> {
    let numbers = |ids: &[EventId]| Vec::from_iter(ids.iter().take(MAX_WAITS).map(|it| it.get()));
    match (role, place.stream) {
        (_, Some(stream)) if role.is_command() || matches!(role, Role::Wait(Target::Stream)) => {
            numbers(tracker.streams.dependencies(stream, &|id| tracker.in_flight.is_pending(id)))
        }
        // A wait with no list and no stream would be read as a wait for the whole device.
        (Role::Wait(Target::Event | Target::Stream), _) if tail.is_empty() => vec![0],
        _ => numbers(tail),
    }
}

/// Whether a command can overtake the previous command, which is on another stream, and the budget allows padding.
#[inline(always)]
fn must_pad(tracker: &mut Tracker, place: Place) -> bool {
    let Tracker { streams, in_flight, switches, .. } = tracker;
    let is_pending = &|id| in_flight.is_pending(id);
    place.stream.is_some_and(|stream| {
        switches.latest_elsewhere(stream.id).is_some_and(|latest| {
            is_pending(latest)
                && padding::is_possible()
                && switches.may_pad(now_ns())
                && !streams.dependencies(stream, is_pending).contains(&latest)
        })
    })
}

#[inline(always)]
pub(super) fn enter(cuda: &Cuda, thread: &Thread, call: Arguments<'_>) {
    let role = call.role;
    if matches!(role, Role::Query(_) | Role::DestroyEvent | Role::FindVariable) {
        return thread.begin_ns.set(now_ns());
    }
    let runtime_call = thread.runtime_call.get().filter(|_| !role.has_own_name());
    let (name, mut begin_ns) =
        runtime_call.map_or_else(|| (call.of, now_ns()), |it| (it.of, it.begin_ns));
    let place = place_of(cuda, thread, call);
    match role {
        Role::Memory { .. } if call.of.name == "cuMemAllocManaged" => cuda.collect_managed_memory(),
        Role::FindManagedVariable => cuda.collect_managed_memory(),
        // An activity record can name the device before any other callback has listed the GPUs.
        Role::CreateContext => _ = cuda.driver.gpus(),
        Role::InstantiateGraph if call.makes_device_graph() => super::note_device_launches(),
        Role::HostFunction => queue_flush(cuda, call, place),
        _ if role.is_command() && recorder::syncs_each_launch() => {
            sync::begin(thread);
            begin_ns = now_ns();
        }
        _ => {}
    }
    if matches!(role, Role::InstantiateGraph) {
        thread.instantiation.replace(Some(Instantiation::default()));
    }
    let name = if role.has_stack() { name_with_stack(name.name_id()) } else { name.name_id() };
    let mut locked = tracker();
    if role.is_command() && must_pad(&mut locked, place) {
        drop(locked);
        padding::before_command();
        (begin_ns, locked) = (now_ns(), tracker());
    }
    let tracker = &mut *locked;
    thread.begin_ns.set(begin_ns);
    thread.has_captured.set(false);

    let flags =
        Flags::NONE.with(Flags::COMMAND, role.is_command()).with(Flags::BLOCKING, role.is_wait());
    let event = Event::new(role.kind(), flags, name, begin_ns)
        .with_detail(call.launch_size().map_or(Detail::None, Detail::Launch));
    let has_queue =
        role.is_command() || matches!(role, Role::Wait(_) | Role::Gate | Role::HostFunction);
    let event =
        event.with_queue(place.stream.filter(|_| has_queue).and_then(|it| QueueId::new(it.id)));
    let event = event.with_id(Some(tracker.in_flight.id(call.data.correlationId)));
    let known_kernels = tracker.names.kernel_count();
    let event = event.with_name(call.symbol().and_then(|symbol| tracker.names.launched(symbol)));
    if tracker.names.kernel_count() != known_kernels {
        tracker.switches.note_new_kernel();
    }
    let tail = if matches!(role, Role::Wait(_)) { tail(tracker, call, place) } else { Vec::new() };
    thread.awaited.set(std::array::from_fn(|nth| tail.iter().rev().nth(nth).copied()));
    let event = event.with_device(device_of(tracker, call, place, &tail));
    if let Some(outer) = runtime_call {
        thread.runtime_call.set(Some(RuntimeCall {
            has_record: true,
            device: event.device(),
            ..outer
        }));
    }
    let waits = wait_list(tracker, role, place, &tail);
    let record = Record { event: &event, waits: &waits, attributes: &[] };
    if !tracker.is_closed {
        let queue = place.stream.map(|it| QueueKey { id: it.id, context: it.context });
        tracker.in_flight.open(record, role.expected(), queue, buffers::newest());
    }
}

/// A host function is how some programs, JAX among them, learn that their commands have finished.
fn queue_flush(cuda: &Cuda, call: Arguments<'_>, place: Place) {
    let has_commands = !tail(&mut tracker(), call, place).is_empty();
    if let Some(stream) = call.stream().filter(|_| has_commands) {
        // SAFETY: the program is queueing a function on this stream itself.
        unsafe { cuda.driver.queue_host_function(stream, flusher::flush_before_host_function) };
    }
}

#[inline(always)]
pub(super) fn exit(cuda: &Cuda, thread: &Thread, call: Arguments<'_>) {
    let (role, code, span) = (call.role, call.code(), [thread.begin_ns.get(), now_ns()]);
    if code == NOT_READY && matches!(role, Role::Query(_)) {
        return;
    }
    if matches!(role, Role::FindVariable) {
        if call.found_variable().is_some_and(|address| cuda.driver.is_managed(address)) {
            cuda.collect_managed_memory();
        }
        return;
    }
    let outcome = match code {
        0 if thread.has_captured.get() && role.can_be_captured() => Outcome::Captured,
        0 => Outcome::Accepted,
        _ if Fault::of(code).is_some() && (role.is_wait() || span[1] - span[0] >= LONG_CALL_NS) => {
            Outcome::Faulted
        }
        _ => Outcome::Refused,
    };
    let place = place_of(cuda, thread, call);
    let must_flush = close(cuda, thread, call, Closing { place, span, outcome });

    let runtime_call = thread.runtime_call.get();
    if runtime_call.is_some() && (code == 0 || role.has_own_name()) {
        thread.runtime_call.set(runtime_call.map(|it| RuntimeCall { begin_ns: span[1], ..it }));
    }
    let name = runtime_call.map_or(call.of, |it| it.of).name_id();
    let is_needed = code != 0 || recorder::syncs_each_launch();
    let name = if is_needed { name_with_stack(name) } else { name };
    let mut refusal = Refusal { name, domain: Domain::Driver, code, span, device: place.device };
    if code != 0 {
        let tracker = &mut *tracker();
        let tail = tail(tracker, call, place);
        refusal.device = device_of(tracker, call, place, &tail);
    }
    match code {
        0 if role.is_command() && recorder::syncs_each_launch() => {
            sync::wait(cuda, call, place, refusal)
        }
        0 if must_flush || may_have_waited(cuda, call, span) && outcome == Outcome::Accepted => {
            flusher::flush_after_wait();
        }
        0 => {}
        // The runtime may translate the error code, or retry in another way.
        _ if runtime_call.is_some() => {}
        _ if matches!(role, Role::Block(BlockCall::Create)) && PROBE_ERRORS.contains(&code) => {
            let record = refusal.record(cuda);
            tracker().probe = Some(record);
        }
        _ => refuse(cuda, refusal),
    }
    sync::end(thread);
}

#[derive(Clone, Copy)]
struct Closing {
    place: Place,
    span: [u64; 2],
    outcome: Outcome,
}

/// Closes the call in the tracker, and returns whether the call has waited for commands that have no times yet.
#[inline(always)]
fn close(
    cuda: &Cuda,
    thread: &Thread,
    call: Arguments<'_>,
    Closing { place, span, outcome }: Closing,
) -> bool {
    let is_accepted = outcome == Outcome::Accepted;
    let destroyed_context = thread.destroyed_context.take();
    if let Some(context) = destroyed_context {
        tracker().in_flight.note_context_finished(context.handle, span[1]);
        // The context's last allocations are among the records.
        quietly(flusher::flush_after_wait);
    }
    let block_change =
        is_accepted.then(|| call.block_change()).flatten().inspect(|_| _ = cuda.driver.gpus());
    let new_stream = is_accepted.then(|| call.new_blocking_stream()).flatten();
    // SAFETY: the call has just made the stream.
    let new_stream =
        new_stream.and_then(|it| unsafe { thread.place(cuda, call.context(), Some(it)) }.stream);
    // An event that is recorded during a capture orders a graph's nodes, and nothing that is running.
    // SAFETY: the driver has just accepted the stream.
    let is_capturing = |stream| unsafe { cuda.driver.is_capturing(stream) };
    let is_captured_event = is_accepted
        && matches!(call.role, Role::RecordEvent)
        && call.stream().is_some_and(is_capturing);
    let place = if is_captured_event { Place::default() } else { place };
    let at = Moment { ns: span[1], buffer: buffers::newest() };
    if is_accepted && matches!(call.role, Role::InstantiateGraph | Role::UpdateGraph) {
        graph_memory::read(cuda, call);
    }
    if matches!(call.role, Role::InstantiateGraph) {
        graph_stacks::end_instantiation(cuda, thread, is_accepted.then_some(call));
    }

    let tracker = &mut *tracker();
    let id = tracker.in_flight.known_id(call.data.correlationId);
    block_change.into_iter().for_each(|change| tracker.change_blocks(id, change, at.ns));
    new_stream.into_iter().for_each(|stream| tracker.streams.make_blocking(stream));
    if is_accepted && matches!(call.role, Role::Graph) {
        call.executable_graph().inspect(|&graph| tracker.write_graph_memory(graph));
    }
    if is_accepted && matches!(call.role, Role::UpdateGraph) && !REPORTS_UPDATED_NODES.load(Relaxed)
    {
        call.executable_graph().inspect(|&graph| tracker.graph_stacks.forget(graph, id));
    }
    if matches!(call.role, Role::Unload | Role::DestroyContext) {
        tracker.names.forget_addresses();
    }
    if let Some(context) = destroyed_context {
        tracker.release_context(id, context.id, span[0]);
        tracker.faulted.retain(|&it| it != context.device);
    }
    if !matches!(call.role, Role::Query(_) | Role::DestroyEvent) {
        tracker.in_flight.close(id, at, outcome);
        tracker.cost_ns += (span[1] - span[0]).min(MAX_COST_NS);
    }
    is_accepted && note_order(tracker, thread, call, place, (id, at))
}

/// Notes what a successful call says about the order of commands, and returns whether the call has waited for any.
#[inline(always)]
fn note_order(
    tracker: &mut Tracker,
    thread: &Thread,
    call: Arguments<'_>,
    place: Place,
    (id, at): (EventId, Moment),
) -> bool {
    let begin_ns = thread.begin_ns.get();
    let Tracker { streams, in_flight, switches, .. } = tracker;
    let is_pending = &|id| in_flight.is_pending(id);
    match (call.role, place.stream, call.event()) {
        (role, Some(stream), _) if role.is_command() => {
            streams.enqueue(stream, id);
            switches.note_command(stream.id, id, at.buffer);
        }
        (Role::RecordEvent, Some(stream), Some(event)) => {
            streams.record_event(event, stream, is_pending)
        }
        (Role::WaitForEvent, Some(stream), Some(event)) => {
            streams.wait_for_event(stream, event, is_pending)
        }
        (Role::RecordEvent | Role::DestroyEvent, _, Some(event)) => streams.forget_event(event),
        (Role::Wait(Target::Context), ..) => {
            in_flight.note_context_finished(call.context().addr(), begin_ns);
            return in_flight.awaits_records();
        }
        (Role::Wait(_), ..) => {
            in_flight.note_finished(thread.awaited.get().into_iter().flatten(), begin_ns);
            return in_flight.awaits_records();
        }
        // A program can poll events that completed long ago, so a query causes a flush only if it shows that more
        // commands have finished.
        (Role::Query(_), ..) => {
            let tail = tail(tracker, call, place);
            tracker.in_flight.note_finished(tail.iter().copied(), begin_ns);
            return !tail.is_empty();
        }
        _ => {}
    }
    false
}

/// Whether a call that is not an explicit wait may have waited for the device, or has records that are cheap to flush
/// now.
#[inline(always)]
fn may_have_waited(cuda: &Cuda, call: Arguments<'_>, [begin_ns, end_ns]: [u64; 2]) -> bool {
    match call.role {
        Role::Copy(_, Blocking::Yes)
        | Role::Memory { is_stream_ordered: false, .. }
        | Role::Block(_) => true,
        Role::Copy(_, Blocking::IfPageable) => {
            call.destination().is_some_and(|it| cuda.driver.is_pageable(it))
        }
        Role::Copy(_, Blocking::IfSlow) => end_ns - begin_ns >= ROUND_TRIP_NS,
        _ => false,
    }
}
