//! The most memory held at once, from allocations and releases that arrive nearly in order.

use crate::base::{Reorder, WallNs};
use crate::resolve::{Effect, HeldMemory, MemoryChange};
use crate::window::{Intervals, Window};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(super) struct Peaks {
    changes: Reorder<MemoryChange>,
    held: HeldMemory,
    /// The time within which peaks count, if not the whole run.
    window: Option<Intervals>,
    last_change_ns: WallNs,
    by_place: BTreeMap<Option<u32>, u64>,
    /// Over all places. `None` if nothing was allocated or released.
    pub(super) overall: Option<u64>,
}

impl Peaks {
    pub(super) fn new(window: Option<&Window>) -> Self {
        Self { window: window.map(|window| window.time.clone()), ..Self::default() }
    }

    pub(super) fn add(&mut self, change: MemoryChange) {
        if change.effect != Effect::ProcessEnds {
            self.overall.get_or_insert(0);
        }
        self.changes.push(change);
    }

    /// Promises that no change still to come is before the watermark.
    pub(super) fn advance(&mut self, watermark: WallNs) {
        self.changes.release(watermark, |changes| {
            for change in changes {
                // What has been held since the last change counts, even if it came before the window.
                let since = std::mem::replace(&mut self.last_change_ns, change.at_ns);
                let until = change.at_ns.plus(1);
                if self.window.as_ref().is_none_or(|it| it.clip(since, until).next().is_some()) {
                    self.overall = self.overall.map(|peak| peak.max(self.held.total()));
                    for (place, bytes) in self.held.by_place() {
                        self.by_place.entry(place).and_modify(|peak| *peak = bytes.max(*peak));
                    }
                }
                self.held.apply(change, |place, _| _ = self.by_place.entry(place).or_default());
            }
        });
    }

    pub(super) fn of_place(&self, place: u32) -> Option<u64> {
        self.by_place.get(&Some(place)).copied()
    }
}
