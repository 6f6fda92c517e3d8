//! The named ranges that a program marks, through the three functions that are exported here.
//!
//! A range is one record, open from its beginning, so a crash leaves it in the trace. Programs
//! carry their own copies of `kernelscope.h`, so these functions keep their names and signatures
//! permanently.

use super::{Open, Recorder, attach, intern_name, intern_name_among, named};
use crate::sys::fork;
use crate::sys::guard::{contain, quietly};
use kernelscope_record::{Event, Flags, Kind, NameId, Record, State, Status, range_name};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

/// An open record keeps its region from being reused, so ranges deeper than this are only counted.
const MOST_OPEN: usize = 64;
const MOST_NAME_BYTES: usize = 1024;
/// How many names a thread caches, to avoid taking the process's lock for them.
const MOST_NAMES: usize = 1024;
/// A library can put a serial number in each name. Past this many, new names share one id.
const MOST_DEFINITIONS: u32 = 1 << 16;
/// Past this many names, labelled ids are removed from new names, so that ids do not use up the
/// remaining definitions. A report removes those ids anyway.
const MOST_WHOLE_NAMES: u32 = MOST_DEFINITIONS / 2;
pub(super) const UNNAMED: &[u8] = b"(unnamed)";
/// The ticket of a range that was only counted.
const TOO_DEEP: u64 = 0;

/// One NVTX range, or a run of ranges that were only counted, so that any nesting depth fits.
struct Pushed {
    domain: usize,
    ticket: u64,
    count: u64,
    /// The compiler's operation that the range is in.
    operation: Option<NameId>,
}

struct Ranges {
    /// The open ranges, each with its ticket, the innermost last. A range for which there was no
    /// room has no record.
    open: Vec<(u64, Option<Open>)>,
    too_deep: u64,
    /// NVTX's stacks, one for each domain.
    pushed: Vec<Pushed>,
    last_ticket: u64,
    names: FxHashMap<Box<[u8]>, Option<NameId>>,
}

/// Whether any thread has been in an operation. Until then, [`operation`] need not reach the thread's variable.
static HAS_OPERATIONS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OPERATION: Cell<Option<NameId>> = const { Cell::new(None) };
    // The variable has no destructor, so it works in the program's own thread-exit and process-exit
    // code.
    static RANGES: ManuallyDrop<RefCell<Ranges>> = const {
        let names = FxHashMap::with_hasher(FxBuildHasher);
        ManuallyDrop::new(RefCell::new(Ranges { open: Vec::new(), too_deep: 0, pushed: Vec::new(), last_ticket: 0, names }))
    };
}

/// Does nothing in a signal handler that has interrupted another range call.
fn with_ranges<T>(work: impl FnOnce(&mut Ranges) -> T) -> Option<T> {
    let result = contain(|| RANGES.with(|ranges| Some(work(&mut *ranges.try_borrow_mut().ok()?))));
    fork::resume_child();
    result?
}

pub(super) fn is_in_use() -> bool {
    RANGES.with(|ranges| ranges.try_borrow_mut().is_err())
}

/// The name of the compiler's operation that this thread is running, as its innermost such range gives it.
#[inline(always)]
pub(crate) fn operation() -> Option<NameId> {
    HAS_OPERATIONS.load(Ordering::Relaxed).then(|| OPERATION.get())?
}

impl Ranges {
    fn name(&mut self, bytes: &[u8]) -> Option<NameId> {
        let bytes =
            if bytes.is_empty() { UNNAMED } else { &bytes[..bytes.len().min(MOST_NAME_BYTES)] };
        if let Some(&known) = self.names.get(bytes) {
            return known;
        }
        if self.names.len() >= MOST_NAMES {
            self.names.clear();
        }
        quietly(|| {
            let intern = || {
                let name = String::from_utf8_lossy(bytes);
                let without_ids = || named(&range_name::without_ids(&name));
                intern_name_among(MOST_WHOLE_NAMES, named(&name))
                    .or_else(|| intern_name_among(MOST_DEFINITIONS, without_ids()))
                    .or_else(|| intern_name(named("(other names)")))
            };
            // A range can begin before any loader has loaded the agent.
            let id = attach().then(intern).flatten();
            *self.names.entry(bytes.into()).or_insert(id)
        })
    }

    fn begin(&mut self, name: &[u8]) -> Option<u64> {
        let event = Event::new(Kind::Range, Flags::NONE, None, 0).with_name(Some(self.name(name)?));
        Recorder::with(|recorder| {
            let now_ns = recorder.close_counts();
            if self.open.len() >= MOST_OPEN {
                let event = event.with_host_begin(now_ns).with_host_end(now_ns);
                recorder.write(Record::plain(&event.with_status(Status::new(State::Untimed))));
                self.too_deep += 1;
                return None;
            }
            self.last_ticket += 1;
            let event = event.with_status(Status::new(State::Running));
            self.open.push((self.last_ticket, recorder.open(Record::plain(&event))));
            Some(self.last_ticket)
        })
    }

    fn end(&mut self, ticket: u64) {
        if ticket == TOO_DEEP {
            self.too_deep = self.too_deep.saturating_sub(1);
        } else if let Some(position) = self.open.iter().rposition(|it| it.0 == ticket)
            && let Some(open) = self.open.remove(position).1
            && let Some(slot) = open.returned(Recorder::with(Recorder::close_counts))
        {
            slot.close(Status::new(State::Done));
        }
    }
}

/// Begins a range on this thread, and gives a ticket for [`kernelscope_end_ticket`].
#[unsafe(no_mangle)]
unsafe extern "C" fn kernelscope_begin(name: *const c_char) -> u64 {
    // SAFETY: the program passes null or a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes());
    with_ranges(|ranges| ranges.begin(name.unwrap_or_default())).flatten().unwrap_or(TOO_DEEP)
}

/// Ends this thread's innermost range.
#[unsafe(no_mangle)]
extern "C" fn kernelscope_end() {
    with_ranges(|ranges| {
        let innermost = ranges.open.last().filter(|_| ranges.too_deep == 0);
        ranges.end(innermost.map_or(TOO_DEEP, |it| it.0));
    });
}

/// Ends one of this thread's ranges, wherever it is among the open ones.
#[unsafe(no_mangle)]
extern "C" fn kernelscope_end_ticket(ticket: u64) {
    with_ranges(|ranges| ranges.end(ticket));
}

pub(super) fn name(bytes: &[u8]) -> Option<NameId> {
    with_ranges(|ranges| ranges.name(bytes))?
}

pub(super) fn push(domain: usize, name: &[u8]) {
    with_ranges(|ranges| {
        let ticket = ranges.begin(name).unwrap_or(TOO_DEEP);
        let innermost = ranges.pushed.iter_mut().rfind(|it| it.domain == domain);
        if let Some(run) = innermost.filter(|it| it.ticket == TOO_DEEP && ticket == TOO_DEEP) {
            run.count += 1;
        } else if ranges.pushed.len() < MOST_NAMES {
            // The stack must not grow without limit in a program that never pops.
            let own = range_name::operation(name).and_then(|name| ranges.name(name.as_bytes()));
            own.inspect(|_| HAS_OPERATIONS.store(true, Ordering::Relaxed));
            let operation = own.or(OPERATION.get());
            OPERATION.set(operation);
            ranges.pushed.push(Pushed { domain, ticket, count: 1, operation });
        }
    });
}

pub(super) fn pop(domain: usize) {
    with_ranges(|ranges| {
        let innermost = ranges.pushed.iter().rposition(|it| it.domain == domain)?;
        let Pushed { ticket, count, .. } = ranges.pushed[innermost];
        match count {
            1 => _ = ranges.pushed.remove(innermost),
            _ => ranges.pushed[innermost].count -= 1,
        }
        OPERATION.set(ranges.pushed.last().and_then(|it| it.operation));
        ranges.end(ticket);
        Some(())
    });
}

/// The ranges that a thread leaves open end with the thread, untimed.
pub(super) fn thread_ends() {
    with_ranges(|ranges| {
        (ranges.open, ranges.too_deep, ranges.pushed, ranges.names) = Default::default()
    });
}

/// In the child of a fork the open records are the parent's, and ending them does nothing.
pub(super) fn start_child() {
    with_ranges(|ranges| ranges.open.iter_mut().for_each(|it| std::mem::forget(it.1.take())));
}
