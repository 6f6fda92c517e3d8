//! Collects a row's repeated launches, and adds them to the row together.
//!
//! A row spans several cache lines. With thousands of rows, an update of the row for each launch would
//! miss the cache on all of those lines.

use super::Row;
use crate::resolve::{ResolvedEvent, Subject};

/// The durations of timed launches that differ in nothing else. They fill two cache lines.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct Repeats {
    /// The hash of the build and the sizes that the launches share.
    pub(super) size: Option<u64>,
    /// How many durations all rows together had at the latest launch.
    all_durations: u64,
    count: u32,
    durations_ns: [u32; 25],
}

impl Repeats {
    /// Takes `event` if it is a repeat and there is room.
    #[inline(always)]
    pub(super) fn take(&mut self, event: &ResolvedEvent, all_durations: u64) -> bool {
        if matches!(event.subject, Subject::Launch { size, .. } if self.size == Some(size))
            && event.weight == 1
            && !event.is_only_counted
            && let Some(ns) = event.duration_ns().and_then(|ns| ns.try_into().ok())
            && let Some(place) = self.durations_ns.get_mut(self.count as usize)
        {
            (*place, self.count, self.all_durations) = (ns, self.count + 1, all_durations);
            return true;
        }
        false
    }

    #[inline]
    pub(super) fn move_to(&mut self, row: &mut Row) {
        if self.count != 0 {
            row.add_launches(&self.durations_ns[..std::mem::take(&mut self.count) as usize]);
            row.bound_memory(self.all_durations);
        }
    }
}
