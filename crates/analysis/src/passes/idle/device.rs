//! Finds a device's gaps from commands that come in the order of their calls.
//!
//! A gap is booked when the command after it is called. A later call can still run a command in the part of the gap
//! after that call, on another queue, so that part is remembered as a *hole* and can be taken back.

use super::ledger::Receipt;
use crate::base::WallNs;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug)]
pub(super) struct Hole {
    pub(super) from: WallNs,
    pub(super) to: WallNs,
    pub(super) receipt: Receipt,
}

#[derive(Debug, Default)]
pub(super) struct Device {
    /// When the last of the commands so far ends. It is zero before the first command.
    pub(super) free_ns: WallNs,
    /// The process, and the thread, of that command.
    pub(super) feeder: (u32, u32),
    /// The idle time in the judged steps.
    pub(super) judged_idle_ns: u64,
    /// Whether any command has run in the judged steps.
    pub(super) has_judged_work: bool,
    holes: VecDeque<Hole>,
}

impl Device {
    /// Adds a hole, at the call that began at `now`.
    #[inline(always)]
    pub(super) fn add_hole(&mut self, hole: Hole, now: WallNs) {
        while self.holes.front().is_some_and(|it| it.to <= now) {
            self.holes.pop_front();
        }
        self.holes.push_back(hole);
    }

    /// Gives the holes' parts from `time` on to `rebook`, which returns their new receipts.
    #[cold]
    pub(super) fn rebook_from(&mut self, time: WallNs, mut rebook: impl FnMut(Hole) -> Receipt) {
        let mut later = Vec::new();
        self.fill(time, WallNs::MAX, |hole| later.push(hole));
        self.holes.extend(later.into_iter().map(|hole| Hole { receipt: rebook(hole), ..hole }));
    }

    /// Takes a command's time out of the holes, and gives `visit` each part that it has filled.
    #[inline(always)]
    pub(super) fn fill(&mut self, start: WallNs, end: WallNs, mut visit: impl FnMut(Hole)) {
        if self.holes.back().is_none_or(|last| last.to <= start) {
            return;
        }
        let mut at = self.holes.partition_point(|hole| hole.to <= start);
        while let Some(&hole) = self.holes.get(at).filter(|hole| hole.from < end) {
            visit(Hole { from: hole.from.max(start), to: hole.to.min(end), ..hole });
            self.holes.remove(at);
            for rest in [Hole { to: start, ..hole }, Hole { from: end, ..hole }] {
                if rest.from < rest.to {
                    self.holes.insert(at, rest);
                    at += 1;
                }
            }
        }
    }
}
