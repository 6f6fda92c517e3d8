//! Ends CUPTI's newest buffer early, so that one stream's unfinished command does not hold back another stream's times.
//!
//! CUPTI completes a buffer's records in order, and has no call that ends a buffer. So the agent pads the rest of the
//! buffer with the records of an idle call. The agent pads before a command that can overtake the previous command, as
//! far as a budget allows, and otherwise once a command has held a buffer back for a while.

use super::buffer_alloc::MAX_BYTES;
use super::buffers::{self, MIN_RECORD_BYTES};
use super::tracker::tracker;
use super::{Cuda, flusher};
use crate::recorder::now_ns;
use crate::sys::guard::quietly;
use kernelscope_record::EventId;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Padding may take 1/`BUDGET_PARTS` of the program's time, and `BURST_NS` in one burst. Padding a buffer takes about
/// 0.1 ms in a program that pads often, and up to 4 ms in a program that has large buffers.
const BUDGET_PARTS: u64 = 100;
const BURST_NS: u64 = 10_000_000;
/// A command that has held back the newest buffer for this long counts as long.
const LONG_NS: u64 = 20_000_000;

static IS_POSSIBLE: AtomicBool = AtomicBool::new(false);

pub(super) fn is_possible() -> bool {
    IS_POSSIBLE.load(Relaxed)
}

pub(super) fn allow(is_possible: bool) {
    IS_POSSIBLE.store(is_possible, Relaxed);
}

/// Pads the buffer with this serial number until CUPTI starts another buffer.
pub(super) fn end_buffer(cuda: &Cuda, serial: u64) {
    let is_due = || is_possible() && buffers::newest() == serial;
    buffers::make_next_small();
    for _ in (0..MAX_BYTES / MIN_RECORD_BYTES).take_while(|_| is_due()) {
        cuda.driver.make_idle_call();
    }
    // If the idle calls did not fill the buffer, this CUPTI does not record them.
    IS_POSSIBLE.fetch_and(buffers::newest() != serial, Relaxed);
}

#[derive(Clone, Copy)]
struct Command {
    id: EventId,
    stream: u32,
    /// The serial number of the buffer that has the command's record.
    buffer: u64,
}

/// Tracks where consecutive commands of the process are on different streams.
#[derive(Default)]
pub(super) struct Switches {
    latest: Option<Command>,
    /// The serial number of the buffer that was the newest at the latest change.
    buffer: u64,
    /// The time by which the budget has paid for all padding so far.
    paid_ns: u64,
    /// Whether a kernel has had its first launch since the last padding. Such a kernel may never end.
    has_new_kernel: bool,
}

impl Switches {
    /// The latest command, unless that command is on `stream`.
    #[inline]
    pub(super) fn latest_elsewhere(&self, stream: u32) -> Option<EventId> {
        self.latest.filter(|it| it.stream != stream).map(|it| it.id)
    }

    /// Notes a command whose record has gone to the buffer with this serial number.
    #[inline]
    pub(super) fn note_command(&mut self, stream: u32, id: EventId, buffer: u64) {
        if self.latest.replace(Command { id, stream, buffer }).is_some_and(|it| it.stream != stream)
        {
            self.buffer = buffer;
        }
    }

    /// Whether a command can have overtaken another in one of these buffers, whose serial numbers are in order.
    pub(super) fn are_in(&self, buffers: &[u64]) -> bool {
        buffers.first().is_some_and(|&first| self.buffer >= first)
    }

    pub(super) fn note_new_kernel(&mut self) {
        self.has_new_kernel = true;
    }

    /// Whether the budget allows a launch to wait for padding now.
    pub(super) fn may_pad(&self, now_ns: u64) -> bool {
        self.has_new_kernel || self.paid_ns <= now_ns + BURST_NS * BUDGET_PARTS
    }

    /// Forgets the latest command if its buffer has ended. Padding can time out, and another thread can launch meanwhile.
    fn note_newest_buffer(&mut self, newest: u64) {
        self.latest.take_if(|it| it.buffer < newest);
    }

    fn charge(&mut self, [begin_ns, end_ns]: [u64; 2]) {
        if !std::mem::take(&mut self.has_new_kernel) {
            self.paid_ns = self.paid_ns.max(begin_ns) + (end_ns - begin_ns) * BUDGET_PARTS;
        }
    }
}

/// Blocks a thread that is about to launch until the newest buffer has ended.
#[cold]
pub(super) fn before_command() {
    let begin_ns = now_ns();
    quietly(flusher::end_newest_buffer);
    let end_ns = now_ns();
    super::add_cost(end_ns - begin_ns);
    let switches = &mut tracker().switches;
    switches.note_newest_buffer(buffers::newest());
    switches.charge([begin_ns, end_ns]);
}

/// The newest buffer's serial number, the command that holds the buffer back, and the time when that was first seen.
pub(super) type Blocked = Option<((u64, EventId), u64)>;

/// Ends the newest buffer if a long command holds the buffer back, and other streams have launched commands since.
pub(super) fn behind_long_command(
    cuda: &Cuda,
    blocker: Option<(u64, EventId)>,
    earlier: Blocked,
) -> Blocked {
    let blocker @ (serial, _) = blocker?;
    let since_ns = earlier.filter(|it| it.0 == blocker).map_or_else(now_ns, |it| it.1);
    if now_ns() - since_ns >= LONG_NS && tracker().switches.are_in(&[serial]) {
        end_buffer(cuda, serial);
    }
    Some((blocker, since_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_stream_counts_unless_padding_ended_the_buffer() {
        for (newest, can_overtake) in [(5, true), (6, false)] {
            let mut switches = Switches::default();
            switches.note_command(1, EventId::correlated(1), 5);
            switches.note_newest_buffer(newest);
            switches.note_command(2, EventId::correlated(2), newest);
            assert_eq!(switches.are_in(&[5]), can_overtake);
        }
    }

    #[test]
    fn a_program_that_always_changes_streams_pays_one_percent() {
        const START_NS: u64 = 5_000_000_000;
        let (mut switches, mut now_ns, mut spent_ns) = (Switches::default(), START_NS, 0);
        while now_ns < START_NS + 10_000_000_000 {
            let cost_ns = if switches.may_pad(now_ns) { 25_000 } else { 0 };
            switches.charge([now_ns, now_ns + cost_ns]);
            (now_ns, spent_ns) = (now_ns + cost_ns + 10_000, spent_ns + cost_ns);
        }
        assert_eq!((spent_ns + 500_000) / 1_000_000, 100 + 10);
        switches.charge([now_ns, now_ns + 4_000_000]);
        assert!(!switches.may_pad(now_ns));
        switches.note_new_kernel();
        assert!(switches.may_pad(now_ns));
    }
}
