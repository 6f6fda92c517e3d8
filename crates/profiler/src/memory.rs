//! The profile of one transfer, allocation or release, or of a kernel that has hardware counters.

use crate::{AccessPattern, Kind, ProfiledEvent, Segment};
use kernelscope_analysis::timeline::Access;
use std::time::{Duration, SystemTime};

/// How an operation accessed memory. What was not measured is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MemoryAccess {
    /// The type of memory, from the buffer's flags. For a copy, this describes the destination. For
    /// a kernel, it is global memory.
    pub segment: Option<Segment>,
    /// How many memory operations were outstanding on the queue when this one was enqueued.
    pub queue_depth: Option<u64>,
    /// A transfer's pattern comes from its geometry and from the offsets of earlier transfers on
    /// the same buffer. For a kernel launch, this field and the next two come from the hardware
    /// counters of all launches of the same kernel variant.
    pub pattern: Option<AccessPattern>,
    /// Ideal memory transactions over actual ones, from 0 to 1. It needs hardware counters.
    pub coalescing_efficiency: Option<f64>,
    /// The L2 cache hit rate, from 0 to 1. It needs hardware counters.
    pub cache_hit_rate: Option<f64>,
}

impl MemoryAccess {
    pub(crate) fn of(access: Access) -> Self {
        Self {
            segment: access.segment.and_then(|it| Segment::named(it.name())),
            queue_depth: access.queue_depth,
            pattern: access.pattern.and_then(|it| AccessPattern::named(it.name())),
            coalescing_efficiency: access.coalescing_efficiency,
            cache_hit_rate: access.cache_hit_rate,
        }
    }

    pub(crate) fn stored(self) -> Access {
        Access {
            segment: self.segment.map(Segment::stored),
            queue_depth: self.queue_depth,
            pattern: self.pattern.map(AccessPattern::stored),
            coalescing_efficiency: self.coalescing_efficiency,
            cache_hit_rate: self.cache_hit_rate,
        }
    }
}

/// One operation on memory.
///
/// ```
/// use kernelscope::{Kind, MemoryOperation, Segment, Session};
/// use std::time::Duration;
///
/// let mut upload = MemoryOperation::new(Kind::HostToDevice, "dma", 4_000, Duration::from_micros(1));
/// upload.access.segment = Some(Segment::Pinned);
/// let session = Session::begin("own measurements")?;
/// session.record_memory(&upload)?;
///
/// let recorded = session.end()?.memory_operations().next().unwrap()?;
/// assert_eq!((recorded.gb_per_s(), recorded.access), (Some(4.0), upload.access));
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemoryOperation {
    /// The type of operation, which for a transfer is its direction.
    pub kind: Kind,
    /// The name of the operation's event.
    pub name: String,
    /// The operation's size in bytes.
    pub bytes: Option<u64>,
    /// The device's name, which is unique within the profile.
    pub device: Option<String>,
    /// The device's [id](ProfiledEvent::device_id).
    pub device_id: Option<String>,
    /// When the operation began. If a caller leaves this out, the session assumes that the
    /// operation has just ended.
    pub start_time: Option<SystemTime>,
    /// How long the operation took.
    pub duration: Option<Duration>,
    /// How the operation accessed memory.
    pub access: MemoryAccess,
}

/// The time `ns` nanoseconds after `origin`.
pub(crate) fn time_after(origin: SystemTime, ns: i64) -> Option<SystemTime> {
    let distance = Duration::from_nanos(ns.unsigned_abs());
    if ns < 0 { origin.checked_sub(distance) } else { origin.checked_add(distance) }
}

impl MemoryOperation {
    /// An operation that the caller measured, for
    /// [`Session::record_memory`](crate::Session::record_memory).
    pub fn new(kind: Kind, name: impl Into<String>, bytes: u64, duration: Duration) -> Self {
        Self {
            kind,
            name: name.into(),
            bytes: Some(bytes),
            device: None,
            device_id: None,
            start_time: None,
            duration: Some(duration),
            access: MemoryAccess::default(),
        }
    }

    pub(crate) fn of(event: ProfiledEvent, origin: Option<SystemTime>) -> Option<Self> {
        Some(Self {
            access: event.memory?,
            start_time: origin.zip(event.start_ns).and_then(|(origin, ns)| time_after(origin, ns)),
            duration: event.duration(),
            kind: event.kind,
            name: event.name,
            bytes: event.bytes,
            device: event.device,
            device_id: event.device_id,
        })
    }

    /// A transfer's or a fill's bandwidth, in 10⁹ bytes a second. `None` if the duration is zero.
    pub fn gb_per_s(&self) -> Option<f64> {
        crate::event::gb_per_s(self.kind, self.bytes, self.duration)
    }
}
