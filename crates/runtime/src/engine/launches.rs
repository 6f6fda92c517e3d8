//! Launches that succeeded, packed until their session ends.
//!
//! Page faults on fresh memory are a large part of the cost of recording, and a packed launch is a
//! quarter of the size of an [`Event`].

use crate::backend::Extent;
use kernelscope_trace::{DeviceTimes, Event};
use rustc_hash::FxHashMap;

/// What many launches have in common: a label, a stream, a thread and a size.
pub(super) type Shape = (usize, (u64, u32), Extent);

struct Launch {
    start_ns: u64,
    /// The host time at which the launch was seen to have ended.
    seen_ns: u64,
    duration_ns: u32,
    /// The time from queued to start.
    latency_ns: u32,
    /// The time from submission to start, or [`NOT_SUBMITTED`].
    since_submission_ns: u32,
    event: u32,
}

/// Marks a launch without a submitted time. An `Option` would make each launch 8 bytes larger.
const NOT_SUBMITTED: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Launches {
    list: Vec<Launch>,
    /// Each shape's event, without times.
    events: Vec<Event>,
    shapes: FxHashMap<Shape, u32>,
    /// The last shape that was found, which is usually the next one needed.
    latest: Option<(Shape, u32)>,
}

impl Launches {
    #[inline]
    pub(super) fn find(&mut self, shape: &Shape) -> Option<u32> {
        if self.latest.as_ref().is_none_or(|it| it.0 != *shape) {
            self.latest = Some((*shape, *self.shapes.get(shape)?));
        }
        self.latest.as_ref().map(|it| it.1)
    }

    #[cold]
    pub(super) fn define(&mut self, shape: Shape, event: Event) -> Option<u32> {
        let number = self.events.len().try_into().ok()?;
        self.events.push(event);
        self.shapes.insert(shape, number);
        Some(number)
    }

    /// Adds a launch, unless its times do not fit.
    #[inline]
    pub(super) fn push(&mut self, event: u32, times: &DeviceTimes, seen_ns: u64) -> Option<()> {
        let start_ns = times.start?;
        let since_submission_ns = match times.submitted {
            Some(ns) => {
                u32::try_from(start_ns.checked_sub(ns)?).ok().filter(|&ns| ns != NOT_SUBMITTED)?
            }
            None => NOT_SUBMITTED,
        };
        let duration_ns = times.end?.checked_sub(start_ns)?.try_into().ok()?;
        let latency_ns = start_ns.checked_sub(times.queued?)?.try_into().ok()?;
        self.list.push(Launch {
            start_ns,
            seen_ns,
            duration_ns,
            latency_ns,
            since_submission_ns,
            event,
        });
        Some(())
    }

    /// Reuses the allocation of an earlier session's launches, if it is larger than this one.
    pub(super) fn inherit(&mut self, earlier: &mut Self) {
        if earlier.list.capacity() > self.list.capacity() {
            earlier.list.clear();
            earlier.list.append(&mut self.list);
            std::mem::swap(&mut self.list, &mut earlier.list);
        }
    }

    /// Each launch's event, its times, and when it was seen.
    pub(super) fn unpack(&self) -> impl Iterator<Item = (Event, DeviceTimes, u64)> {
        self.list.iter().map(|it| {
            let (queued, end) =
                (it.start_ns - u64::from(it.latency_ns), it.start_ns + u64::from(it.duration_ns));
            let times = DeviceTimes {
                queued: Some(queued),
                submitted: (it.since_submission_ns != NOT_SUBMITTED)
                    .then(|| it.start_ns - u64::from(it.since_submission_ns)),
                start: Some(it.start_ns),
                end: Some(end),
            };
            (self.events[it.event as usize], times, it.seen_ns)
        })
    }
}
