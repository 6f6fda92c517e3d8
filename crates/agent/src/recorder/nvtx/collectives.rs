//! Learns from NCCL's ranges what each of its kernels communicates.
//!
//! NCCL marks each of its calls with a range, whose payload has the call's arguments. NCCL launches the kernel within
//! that call, or for a group of calls, within `ncclGroupEnd`.

use super::schema::{Payload, Span};
use super::{Domain, SHARED};
use crate::sys::guard::{lock, quietly};
use kernelscope_record::{Collective, CollectiveKind};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The names of the payloads' entries that are read.
pub(super) const ENTRIES: [&[&CStr]; 5] = [
    &[c"NCCL communicator ID"],
    &[c"Message size [bytes]"],
    &[c"No. of ranks", c"No. of devices"],
    &[c"Rank"],
    &[c"Parent NCCL communicator ID"],
];
const MOST_COMMUNICATORS: usize = 4096;
const MOST_SCHEMAS: usize = 256;
/// NCCL can spread a larger group over several kernels, and does not say how.
const MOST_CALLS_IN_A_KERNEL: u32 = 32;

struct Arguments {
    communicator: Option<u64>,
    bytes: Option<u64>,
    ranks: Option<u64>,
    member: Option<u64>,
}

#[derive(Default)]
struct Communicator {
    ranks: Option<u64>,
    member: Option<u64>,
    collectives: u64,
    /// Whether the process is several of its ranks. Its calls then cannot be paired with its kernels.
    is_shared: bool,
}

pub(super) struct Library {
    /// By a schema's id, the places of [`ENTRIES`].
    schemas: BTreeMap<u64, [Option<Span>; 5]>,
    communicators: BTreeMap<u64, Communicator>,
}

#[derive(Clone, Copy)]
struct Thread {
    open_ranges: u32,
    open_groups: u32,
    /// The calls that have no kernel yet, and their details if those can be told.
    calls: u32,
    pending: Option<Collective>,
}

/// Until NCCL has been called, a launch need not reach the thread's variable.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD: Cell<Thread> = const { Cell::new(Thread { open_ranges: 0, open_groups: 0, calls: 0, pending: None }) };
}

pub(super) fn is_library(domain: Domain) -> bool {
    domain.is_some_and(|name| name == b"NCCL")
}

impl Library {
    pub(super) const NEW: Self = Self { schemas: BTreeMap::new(), communicators: BTreeMap::new() };

    pub(super) fn add_schema(&mut self, id: u64, places: [Option<Span>; 5]) {
        if self.schemas.len() < MOST_SCHEMAS {
            self.schemas.insert(id, places);
        }
    }

    /// # Safety
    /// The payload must be as its schema says.
    unsafe fn arguments(&self, payload: Option<&Payload>) -> Arguments {
        let places = payload.and_then(|it| self.schemas.get(&it.schema_id)).copied();
        // SAFETY: guaranteed by this function's caller.
        let [communicator, bytes, ranks, member, parent] =
            places.unwrap_or_default().map(|place| unsafe { payload?.number(place?) });
        // A communicator that is split from another comes with the size and the rank of that other one.
        let [ranks, member] = [ranks, member].map(|it| it.filter(|_| parent.is_none()));
        // A communicator that is still being made in the background has no id.
        Arguments { communicator: communicator.filter(|&id| id != 0), bytes, ranks, member }
    }

    fn communicator(&mut self, id: Option<u64>) -> Option<&mut Communicator> {
        let has_room = self.communicators.len() < MOST_COMMUNICATORS;
        let id = id.filter(|id| has_room || self.communicators.contains_key(id))?;
        Some(self.communicators.entry(id).or_default())
    }

    fn describe(&mut self, kind: CollectiveKind, arguments: &Arguments) -> Option<Collective> {
        let known = Collective { bytes: arguments.bytes, ..Collective::of_kind(kind) };
        let Some(own) = self.communicator(arguments.communicator) else { return Some(known) };
        let is_numbered = kind != CollectiveKind::SendReceive;
        own.collectives += u64::from(is_numbered);
        (!own.is_shared).then_some(Collective {
            communicator: arguments.communicator,
            sequence: is_numbered.then_some(own.collectives),
            ranks: own.ranks,
            member: own.member,
            ..known
        })
    }
}

/// The details of a kernel that serves two calls.
fn merge(first: Collective, next: Collective, calls: u32) -> Option<Collective> {
    let is_alike = first.kind == next.kind;
    let bytes = first.bytes.zip(next.bytes).filter(|_| is_alike && calls <= MOST_CALLS_IN_A_KERNEL);
    (first.communicator == next.communicator).then_some(Collective {
        kind: if is_alike { first.kind } else { CollectiveKind::Other },
        sequence: first.sequence.or(next.sequence),
        bytes: bytes.map(|(first, next)| first.saturating_add(next)),
        ..first
    })
}

/// Notes that one of NCCL's functions has begun.
///
/// # Safety
/// The payload must be as its schema says.
pub(super) unsafe fn begin(function: &[u8], payload: Option<&Payload>) {
    IS_IN_USE.store(true, Relaxed);
    let (mut thread, library) = (THREAD.get(), &mut lock(&SHARED).collectives);
    // SAFETY: guaranteed by this function's caller.
    let arguments = unsafe { library.arguments(payload) };
    thread.open_ranges += 1;
    match function {
        b"ncclGroupStart" => thread.open_groups += 1,
        b"ncclGroupEnd" => thread.open_groups = thread.open_groups.saturating_sub(1),
        b"ncclCommDestroy" => {
            _ = arguments.communicator.map(|id| library.communicators.remove(&id))
        }
        _ => {}
    }
    if let Some(kind) =
        arguments.bytes.and_then(|_| CollectiveKind::mentioned_in(str::from_utf8(function).ok()?))
    {
        let next = library.describe(kind, &arguments);
        thread.calls += 1;
        thread.pending = match thread.calls {
            1 => next,
            calls => thread.pending.zip(next).and_then(|(first, next)| merge(first, next, calls)),
        };
    }
    THREAD.set(thread);
}

/// Notes that one of NCCL's functions has ended. A function that makes a communicator describes it only then.
///
/// # Safety
/// The payload must be as its schema says.
pub(super) unsafe fn end(payload: Option<&Payload>) {
    let mut thread = THREAD.get();
    thread.open_ranges = thread.open_ranges.saturating_sub(1);
    if thread.open_ranges == 0 && thread.open_groups == 0 {
        (thread.calls, thread.pending) = (0, None);
    }
    THREAD.set(thread);
    if payload.is_some() {
        let library = &mut lock(&SHARED).collectives;
        // SAFETY: guaranteed by this function's caller.
        let Arguments { communicator, ranks, member, .. } = unsafe { library.arguments(payload) };
        if let Some(own) = library.communicator(communicator.filter(|_| ranks.is_some())) {
            // `ncclCommInitAll` makes all the ranks at once, and so gives no rank.
            own.is_shared |= member.is_none() || own.member.is_some_and(|it| Some(it) != member);
            (own.ranks, own.member) = (ranks, member);
        }
    }
}

/// The attributes of the launch that this thread is making, if NCCL makes that launch.
#[inline(always)]
pub(crate) fn of_launch() -> Option<Vec<u8>> {
    IS_IN_USE.load(Relaxed).then(take_pending)?
}

#[inline(never)]
fn take_pending() -> Option<Vec<u8>> {
    let thread = Some(THREAD.get()).filter(|it| it.open_ranges != 0 && it.open_groups == 0)?;
    let collective = thread.pending?;
    THREAD.set(Thread { pending: None, ..thread });
    quietly(|| {
        let mut attributes = Vec::new();
        collective.put(&mut attributes);
        Some(attributes)
    })
}
