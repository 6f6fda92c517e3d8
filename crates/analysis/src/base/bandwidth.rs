//! Which operations have a bandwidth, and what it is.

use kernelscope_trace::Kind;

/// A map may move nothing and an allocation never does, so their size over their time is no bandwidth.
#[inline]
pub(crate) fn has_bandwidth(kind: Kind) -> bool {
    kind.is_transfer() || kind == Kind::Fill
}

/// Bytes to the nanosecond, which is GB/s, for the kinds that have a bandwidth. No time at all gives
/// none, and not infinity.
#[inline]
pub fn gb_per_s(kind: Kind, bytes: u64, duration_ns: u64) -> Option<f64> {
    (has_bandwidth(kind) && duration_ns != 0).then(|| bytes as f64 / duration_ns as f64)
}
