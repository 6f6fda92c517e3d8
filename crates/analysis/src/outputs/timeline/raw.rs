//! The driver's own timestamps of a command whose record holds aligned ones, as a session's does.
//!
//! As a rule all four differ from the aligned times by one offset, and only that is stored.

use kernelscope_trace::DeviceTimes;
use kernelscope_trace::attributes::{pairs, put, put_some, unsigned};

/// The key of the offset, with which the other keys begin.
pub(super) const OFFSET: &str = "raw";
const TIMES: [&str; 4] = ["raw.queued", "raw.submitted", "raw.start", "raw.end"];

fn shifted(times: &DeviceTimes, offset: u64) -> DeviceTimes {
    let [queued, submitted, start, end] = [times.queued, times.submitted, times.start, times.end]
        .map(|time| time.map(|ns| ns.wrapping_add(offset)));
    DeviceTimes { queued, submitted, start, end }
}

/// Appends the attributes that give `raw` back, for a record that holds `aligned`.
pub fn put_raw_times(attributes: &mut Vec<u8>, raw: &DeviceTimes, aligned: &DeviceTimes) {
    let offset = raw.start.zip(aligned.start).map(|(raw, aligned)| raw.wrapping_sub(aligned));
    match offset.filter(|&offset| shifted(aligned, offset) == *raw) {
        Some(offset) => put(attributes, OFFSET, offset),
        None => {
            for (key, time) in
                TIMES.into_iter().zip([raw.queued, raw.submitted, raw.start, raw.end])
            {
                put_some(attributes, key, time);
            }
        }
    }
}

/// The timestamps that [`put_raw_times`] stored.
pub(super) fn stored(attributes: &[u8], aligned: &DeviceTimes) -> Option<DeviceTimes> {
    if let Some(offset) = unsigned(attributes, OFFSET) {
        return Some(shifted(aligned, offset));
    }
    let [queued, submitted, start, end] = TIMES.map(|key| unsigned(attributes, key));
    Some(DeviceTimes { queued, submitted, start, end }).filter(|it| *it != DeviceTimes::default())
}

/// Whether `attributes` hold nothing but such timestamps.
#[inline]
pub(super) fn is_all(attributes: &[u8]) -> bool {
    attributes.is_empty() || pairs(attributes).all(|(key, _)| key.starts_with(OFFSET))
}
