//! The ranges between `nvtxRangeStart` and `nvtxRangeEnd`, which any thread may end.

use crate::recorder::{Open, Recorder, now_ns};
use crate::sys::fork::Held;
use crate::sys::guard::lock;
use kernelscope_record::{Event, Flags, Kind, NameId, Record, State, Status};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// How many ranges can be written to the trace as soon as they start. An open record keeps its
/// region from being reused.
const MOST_OPEN_RECORDS: usize = 64;
/// With more ranges than this open, the oldest is counted and gets no duration.
const MOST_RANGES: usize = 1 << 16;

enum Range {
    InTrace(Open),
    /// The range is written when it ends.
    Deferred(Event),
}

struct Started {
    by_id: BTreeMap<u64, Range>,
    open_records: usize,
    last_id: u64,
}

/// No record is written under this lock, since writing can take the recorder's lock.
static STARTED: Mutex<Started> =
    Mutex::new(Started { by_id: BTreeMap::new(), open_records: 0, last_id: 0 });

impl Started {
    fn remove(&mut self, id: u64) -> Option<Range> {
        let range = self.by_id.remove(&id)?;
        self.open_records -= usize::from(matches!(range, Range::InTrace(_)));
        Some(range)
    }
}

impl Range {
    fn close(self, state: State) {
        match self {
            Self::InTrace(open) => {
                if let Some(slot) = open.returned(now_ns()) {
                    slot.close(Status::new(state));
                }
            }
            Self::Deferred(event) => {
                let event = event.with_host_end(now_ns()).with_status(Status::new(state));
                Recorder::with(|recorder| recorder.write_for_another(Record::plain(&event)));
            }
        }
    }
}

/// Starts a range, and gives its id.
pub(super) fn start(name: NameId) -> u64 {
    let may_open = lock(&STARTED).open_records < MOST_OPEN_RECORDS;
    let range = Recorder::with(|recorder| {
        let event = Event::new(Kind::Range, Flags::NONE, None, recorder.close_counts())
            .with_name(Some(name))
            .with_thread(recorder.thread_id())
            .with_status(Status::new(State::Running));
        let open = may_open.then(|| recorder.open_if_room(&event)).flatten();
        open.map_or(Range::Deferred(event), Range::InTrace)
    });
    let mut started = lock(&STARTED);
    let id = started.last_id + 1;
    started.last_id = id;
    started.open_records += usize::from(matches!(range, Range::InTrace(_)));
    started.by_id.insert(id, range);
    let oldest = started.by_id.keys().next().copied().filter(|_| started.by_id.len() > MOST_RANGES);
    let oldest = oldest.and_then(|id| started.remove(id));
    drop(started);
    oldest.into_iter().for_each(|range| range.close(State::Untimed));
    id
}

pub(super) fn end(id: u64) {
    let range = lock(&STARTED).remove(id);
    range.into_iter().for_each(|range| range.close(State::Done));
}

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&STARTED);
}

/// The ranges that are open at a fork are the parent's.
pub(crate) fn start_child() {
    let mut started = lock(&STARTED);
    std::mem::forget(std::mem::take(&mut started.by_id));
    started.open_records = 0;
}
