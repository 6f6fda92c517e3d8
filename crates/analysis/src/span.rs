//! Decides whether a command's start and end can be a duration.

use kernelscope_trace::DeviceTimes;

/// Why a command's timestamps are no duration.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ImpossibleSpan {
    /// It lacks a start or an end. A driver may report success and write nothing, which reads as zero.
    Missing,
    /// Its end is before its start.
    EndBeforeStart,
    /// It is longer than the host's clock allows.
    TooLong,
}

/// A command's start and end, if they can be true of a command that lasted at most `longest_ns`.
#[inline(always)]
pub fn device_span(times: &DeviceTimes, longest_ns: u64) -> Result<(u64, u64), ImpossibleSpan> {
    let span = times.start.filter(|&ns| ns != 0).zip(times.end);
    let (start, end) = span.ok_or(ImpossibleSpan::Missing)?;
    match end.checked_sub(start) {
        None => Err(ImpossibleSpan::EndBeforeStart),
        Some(ns) if ns > longest_ns => Err(ImpossibleSpan::TooLong),
        Some(_) => Ok((start, end)),
    }
}
