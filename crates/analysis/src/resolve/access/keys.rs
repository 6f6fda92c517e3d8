//! The attribute keys of a library session's events.

/// What every key of a caller's metadata is stored behind, so that it can be no recorder's key.
pub const USER: &str = "user.";
/// What the keys below begin with.
pub const MEMORY: &str = "memory.";

/// Marks an event whose memory figures all came from its caller, so that none is to be derived.
pub(super) const STATED: &str = "memory.stated";
/// The bytes of an event whose kind has no word for them.
pub const BYTES: &str = "memory.bytes";
pub(super) const SEGMENT: &str = "memory.segment";
pub(super) const QUEUE_DEPTH: &str = "memory.queue_depth";
pub(super) const PATTERN: &str = "memory.pattern";
pub(super) const COALESCING_EFFICIENCY: &str = "memory.coalescing_efficiency";
pub(super) const CACHE_HIT_RATE: &str = "memory.cache_hit_rate";

/// A rectangular transfer's bytes to a row, rows and slices, as the agent stores them too.
pub const REGION: &str = "region";
/// The row and slice pitches of its source and of its destination, where those are buffers.
pub const PITCHES: [&str; 2] = ["from_pitches", "to_pitches"];
