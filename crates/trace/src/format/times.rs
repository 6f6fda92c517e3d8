//! An event's six times, each stored as its difference from the time that best predicts it.
//!
//! All arithmetic wraps, so whatever a driver gave comes back exactly.

use kernelscope_record::{Event, Status, word};

/// Host begin, host end, queued, submitted, start, end.
pub(super) const COLUMNS: usize = 6;

/// Predicts the next event's times from the earlier events in a chunk.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Predictor {
    host_end: u64,
    /// The device's clock minus the host's.
    offset: u64,
    device_end: u64,
    /// Whether the driver last submitted a command only once the one before had ended.
    submits_late: bool,
}

impl Predictor {
    /// Walks the columns in order. `resolve` gets each column's prediction, and returns the actual
    /// value.
    #[inline(always)]
    fn walk(&mut self, present: [bool; 4], mut resolve: impl FnMut(usize, u64) -> u64) {
        let begin = resolve(0, self.host_end);
        self.host_end = resolve(1, begin);
        let mut device = |index: usize, guess: u64| match present[index] {
            true => resolve(2 + index, guess),
            false => guess,
        };
        let queued = device(0, begin.wrapping_add(self.offset));
        self.offset = queued.wrapping_sub(begin);
        let after = queued.max(self.device_end);
        let submitted = device(1, if self.submits_late { after } else { queued });
        if after != queued {
            self.submits_late = submitted.abs_diff(after) < submitted.abs_diff(queued);
        }
        let start = device(2, submitted.max(self.device_end));
        let end = device(3, start);
        if present[3] {
            self.device_end = end;
        }
    }

    /// The differences to store for `event`. A column that the event lacks keeps its value in
    /// `columns`.
    #[inline(always)]
    pub(super) fn subtract(&mut self, event: &Event, columns: &mut [u64; COLUMNS]) {
        self.walk(present(event.status()), |column, guess| {
            let value = event.0[word::HOST_BEGIN + column];
            columns[column] = value.wrapping_sub(guess);
            value
        });
    }

    /// When the next event's call began, for a reader that needs none of its other times.
    #[inline(always)]
    pub(super) fn host_begin(&mut self, difference: impl Fn(usize) -> u64) -> u64 {
        let begin = self.host_end.wrapping_add(difference(0));
        self.host_end = begin.wrapping_add(difference(1));
        begin
    }

    /// Fills in the times of `event`, which are zero, from the stored `difference` of each column.
    #[inline(always)]
    pub(super) fn restore(
        &mut self,
        event: &mut Event,
        status: Status,
        difference: impl Fn(usize) -> u64,
    ) {
        let restore = |column, guess: u64| {
            let value = guess.wrapping_add(difference(column));
            event.0[word::HOST_BEGIN + column] = value;
            value
        };
        // The usual sets of times each get a copy of the walk that has no tests.
        match present(status) {
            [true, true, true, true] => self.walk([true; 4], restore),
            [false, false, true, true] => self.walk([false, false, true, true], restore),
            present => self.walk(present, restore),
        }
    }
}

#[inline(always)]
fn present(status: Status) -> [bool; 4] {
    std::array::from_fn(|index| status.has_time(index))
}
