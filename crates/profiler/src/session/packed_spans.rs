//! Operations with nothing but a kind, a name and their times, packed until the session ends.
//!
//! Page faults on fresh memory are a large part of the cost of recording, and a packed span is an
//! eighth of the size of an [`Event`].

use kernelscope_trace::{Event, Flags, Kind, NameId, State, Status};

#[derive(Clone, Copy, Debug)]
struct PackedSpan {
    end_ns: u64,
    duration_ns: u32,
    /// The name's id in the upper bytes, and the kind in the lowest byte.
    label: u32,
}

#[derive(Debug, Default)]
pub(super) struct PackedSpans {
    list: Vec<PackedSpan>,
    /// The list index at which each run of one thread's spans begins, with that thread's number.
    threads: Vec<(usize, u32)>,
}

/// The event of a call that ran over `span`.
pub(super) fn event(kind: Kind, name: Option<NameId>, thread: u32, span: (u64, u64)) -> Event {
    let event = Event::new(kind, Flags::NONE, None, span.0).with_host_end(span.1);
    event.with_name(name).with_thread(thread).with_status(Status::new(State::Done))
}

impl PackedSpans {
    /// Adds an operation, unless it does not fit.
    #[inline]
    pub(super) fn push(&mut self, kind: Kind, name: NameId, thread: u32, span: (u64, u64)) -> bool {
        let label = u64::from(name.get()) << 8 | kind as u64;
        let (Ok(duration_ns), Ok(label)) = ((span.1 - span.0).try_into(), label.try_into()) else {
            return false;
        };
        if self.threads.last().is_none_or(|last| last.1 != thread) {
            self.threads.push((self.list.len(), thread));
        }
        self.list.push(PackedSpan { end_ns: span.1, duration_ns, label });
        true
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    /// A copy of all but the first `count`, without their threads.
    pub(super) fn after(&self, count: usize) -> Self {
        Self { list: self.list[count..].to_vec(), threads: Vec::new() }
    }

    pub(super) fn events(&self) -> impl Iterator<Item = Event> {
        let (mut changes, mut thread) = (self.threads.iter().peekable(), 0);
        self.list.iter().enumerate().map(
            move |(index, &PackedSpan { end_ns, duration_ns, label })| {
                thread =
                    changes.next_if(|change| change.0 == index).map_or(thread, |change| change.1);
                let kind = Kind::from_number(label as u8).unwrap_or(Kind::Other);
                event(
                    kind,
                    NameId::new(label >> 8),
                    thread,
                    (end_ns - u64::from(duration_ns), end_ns),
                )
            },
        )
    }
}
