//! What a runtime has done, and what it holds.

use serde::Serialize;
use std::fmt;

/// A type of resource.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the type of that name")]
pub enum ResourceKind {
    Buffer,
    Texture,
    Pipeline,
    Library,
    /// A stream's queue.
    Queue,
    Event,
}

impl ResourceKind {
    pub(crate) fn name(self) -> &'static str {
        ["buffer", "texture", "pipeline", "library", "queue", "event"][self as usize]
    }
}

/// Something that the runtime holds for a caller.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resource {
    /// The resource's `resource_id` in the log.
    pub id: u64,
    /// The resource's type.
    pub kind: ResourceKind,
    /// The name that the caller gave, the kernel's name, or else the resource's type and id.
    pub name: String,
    /// A buffer's or texture's size, or that of a library's source.
    pub size_bytes: Option<u64>,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?}", self.kind.name(), self.name)?;
        self.size_bytes.map_or(Ok(()), |bytes| write!(f, " of {bytes} bytes"))
    }
}

/// The state of the circuit breaker.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BreakerState {
    /// Work goes to the device.
    Closed,
    /// Work fails fast, or falls back.
    Open,
    /// A single trial operation is allowed, to test whether the device works again.
    HalfOpen,
}

/// A runtime's figures at one moment. Events and health probes are not operations.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// The number of operations that have a result.
    pub operations: u64,
    /// How many of those operations failed.
    pub failures: u64,
    /// The share that succeeded, from 0 to 100. `None` if there are no operations.
    pub success_percent: Option<f64>,
    /// The mean time from submission to result. `None` if there are no operations.
    pub mean_ms: Option<f64>,
    /// The operations that have no result yet.
    pub active_operations: usize,
    /// The retries after transient errors and after freeing memory.
    pub retries: u64,
    /// How many times a lost device was reopened.
    pub device_recoveries: u64,
    /// The operations that were given to the CPU fallback.
    pub fallbacks: u64,
    /// The circuit breaker's state.
    pub breaker: BreakerState,
    /// The buffers, textures, pipelines, libraries and streams that are alive.
    pub resources: usize,
    /// The live buffers.
    pub buffers: usize,
    /// The live textures.
    pub textures: usize,
    /// The live pipelines.
    pub pipelines: usize,
    /// The streams that have a queue.
    pub streams: usize,
    /// The device memory that buffers and textures take.
    pub memory_bytes: u64,
    /// The device memory that is kept for reuse. It is not part of `memory_bytes`.
    pub pooled_bytes: u64,
    /// The events that are alive.
    pub events: usize,
    /// The number of events ever created, including the pools' initial events.
    pub events_created: u64,
    /// The events that came from a pool.
    pub events_reused: u64,
    /// `events_reused / (events_created + events_reused)`, or `None` if both are zero.
    pub event_reuse_ratio: Option<f64>,
    /// The time since the runtime was opened.
    pub uptime_s: f64,
}
