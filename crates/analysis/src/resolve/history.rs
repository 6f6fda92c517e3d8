//! Places each event among the earlier ones: what the event had to wait for, and whether it is a first launch.

use super::{Novelty, ResolvedEvent, Subject};
use crate::base::{WallNs, slot};
use kernelscope_trace::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, sizes are taken for repeats. A program can give each launch a size of its own.
const MOST_SIZES: usize = 1 << 17;
/// If a first launch takes this long to start on a free device, the driver is taken to have compiled
/// the kernel. Loading compiled code takes less.
const COMPILING_NS: u64 = 10_000_000;

#[derive(Default)]
pub(crate) struct History {
    builds: FxHashSet<u64>,
    /// Each variant's number.
    sizes: FxHashMap<u64, u32>,
    /// For each row, the size and the variant of its latest launch. Most launches repeat that size.
    latest: Vec<Option<(u64, Option<u32>)>>,
    device_free_ns: WallNs,
    driver_free_ns: WallNs,
    /// Bytes allocated since the last launch. A driver may take a nanosecond for each byte at first use.
    fresh_bytes: u64,
    /// Whether there was a user event or an untimed command, which can delay a command with a wait list.
    has_hidden_delays: bool,
    /// For each process and device, when the latest page fault had been served.
    faults_end_ns: FxHashMap<(u32, Option<u32>), WallNs>,
    /// Whether the run's start was discarded, so that a launch which seems the first may not be.
    lacks_start: bool,
}

impl History {
    pub(crate) fn new(lacks_start: bool) -> Self {
        Self { lacks_start, ..Self::default() }
    }

    /// Fills in the event's `setting`. Events must come in the order of their calls.
    #[inline]
    pub(crate) fn place(&mut self, event: &mut ResolvedEvent) {
        if matches!(event.kind, Kind::Range | Kind::PageFault | Kind::Migrate)
            && self.is_overlay(event)
        {
            return event.setting.is_overlay = true;
        }
        event.setting.device_free_ns = self.device_free_ns;
        // The time before the first call is not known to be spent on anything that follows.
        event.setting.driver_free_ns =
            if self.driver_free_ns == WallNs(0) { event.at_ns } else { self.driver_free_ns };
        match (event.subject, event.kind) {
            (Subject::Launch { build, size }, _) => {
                match *slot(&mut self.latest, event.row.unwrap_or(0)) {
                    Some((last, variant)) if last == size => event.setting.variant = variant,
                    _ => self.identify(event, build, size),
                }
                self.fresh_bytes = 0;
            }
            (Subject::Memory { bytes, .. }, Kind::Allocate) => {
                self.fresh_bytes = self.fresh_bytes.saturating_add(bytes);
            }
            (_, Kind::UserEvent) => self.has_hidden_delays = true,
            _ => {}
        }
        self.has_hidden_delays |= event.outstanding_until_ns.is_some();
        self.device_free_ns = self.device_free_ns.max(event.ran_ns.unwrap_or_default().1);
        self.driver_free_ns = self.driver_free_ns.max(event.returned_ns.unwrap_or_default());
    }

    fn is_overlay(&mut self, event: &ResolvedEvent) -> bool {
        let owner = (event.process, event.device);
        match (event.kind, event.ran_ns) {
            (Kind::PageFault, Some((_, end))) => {
                let latest = self.faults_end_ns.entry(owner).or_default();
                *latest = end.max(*latest);
                true
            }
            // A migration with a call was queued by the program, and serves no page fault.
            (Kind::Migrate, Some((start, _))) if event.returned_ns.is_none() => {
                self.faults_end_ns.get(&owner).is_some_and(|&end| start < end)
            }
            (kind, _) => kind != Kind::Migrate,
        }
    }

    #[inline]
    fn identify(&mut self, event: &mut ResolvedEvent, build: u64, size: u64) {
        event.setting.variant = self.sizes.get(&size).copied();
        if event.setting.variant.is_none() {
            self.introduce(event, build, size);
        }
        *slot(&mut self.latest, event.row.unwrap_or(0)) = Some((size, event.setting.variant));
    }

    #[cold]
    fn introduce(&mut self, event: &mut ResolvedEvent, build: u64, size: u64) {
        let variant = (self.sizes.len() < MOST_SIZES).then_some(self.sizes.len() as u32);
        self.sizes.extend(variant.map(|number| (size, number)));
        let novelty = match self.builds.insert(build) {
            true => Novelty::First,
            false if variant.is_some() => Novelty::NewSize,
            false => return,
        };
        let delay_ns = event.ran_ns.map_or(0, |it| it.0.saturating_sub(event.unhindered_ns()));
        (event.setting.variant, event.setting.novelty) = (variant, novelty);
        event.setting.is_compiled_for = delay_ns >= COMPILING_NS.saturating_add(self.fresh_bytes)
            && !(event.has_wait_list && self.has_hidden_delays)
            && !self.lacks_start;
    }
}
