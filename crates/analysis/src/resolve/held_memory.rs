//! How much memory each process holds. Peaks, memory tracks and the live figures all use these rules.

use super::{RecordedProcess, ResolvedEvent};
use crate::base::{Ordered, WallNs};
use crate::rules::held_bytes;
use kernelscope_trace::{Event, Flags, Kind};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Effect {
    Allocate(u64),
    Release(u64),
    /// The end of a process releases all that the process still holds.
    ProcessEnds,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryChange {
    pub(crate) at_ns: WallNs,
    pub(crate) process: u32,
    /// Where the memory is: usually a device's position. A context with several devices gives none.
    pub(crate) place: Option<u32>,
    pub(crate) effect: Effect,
}

impl MemoryChange {
    /// The change that an event makes to its device's memory, if any.
    #[inline]
    pub(crate) fn of(event: &ResolvedEvent, stored: &Event) -> Option<Self> {
        let has_effect = matches!(event.kind, Kind::Allocate | Kind::Free)
            && !event.is_refused()
            && !stored.flags().has(Flags::COUNT_ONLY);
        let bytes = has_effect.then(|| held_bytes(stored))??;
        Some(Self::new(event, stored, event.device, bytes))
    }

    /// Memory is held from the end of the allocating call to the start of the releasing call.
    pub(crate) fn new(
        event: &ResolvedEvent,
        stored: &Event,
        place: Option<u32>,
        bytes: u64,
    ) -> Self {
        let call_ns = stored.host_last_ns() - stored.host_begin_ns();
        let (at_ns, effect) = match event.kind {
            Kind::Allocate => (event.at_ns.plus(call_ns), Effect::Allocate(bytes)),
            _ => (event.at_ns, Effect::Release(bytes)),
        };
        Self { at_ns, process: event.process, place, effect }
    }

    /// The end of each process.
    pub(crate) fn ends(processes: &[RecordedProcess]) -> impl Iterator<Item = Self> {
        (0..).zip(processes).map(|(process, &RecordedProcess { last_ns: at_ns, .. })| Self {
            at_ns,
            process,
            place: None,
            effect: Effect::ProcessEnds,
        })
    }
}

impl Ordered for MemoryChange {
    type Rank = bool;

    fn time(&self) -> WallNs {
        self.at_ns
    }

    fn rank(&self) -> bool {
        self.effect == Effect::ProcessEnds
    }
}

/// Applies changes, which must come in time order.
#[derive(Debug, Default)]
pub(crate) struct HeldMemory {
    /// By process and place.
    by_holder: BTreeMap<(u32, Option<u32>), u128>,
    by_place: BTreeMap<Option<u32>, u128>,
}

fn saturated(bytes: u128) -> u64 {
    bytes.try_into().unwrap_or(u64::MAX)
}

impl HeldMemory {
    /// Gives `visit` each place that the change affects, with what the process now holds there.
    pub(crate) fn apply(&mut self, change: &MemoryChange, mut visit: impl FnMut(Option<u32>, u64)) {
        let &MemoryChange { process, mut place, effect, .. } = change;
        match effect {
            Effect::Allocate(_) => _ = self.by_holder.entry((process, place)).or_default(),
            // A queue releases on its own device what a context with several devices allocated on none.
            Effect::Release(bytes) => {
                let held = self.by_holder.get(&(process, place));
                place = place.filter(|_| held >= Some(&bytes.into()));
            }
            Effect::ProcessEnds => {}
        }
        let last = if effect == Effect::ProcessEnds { Some(u32::MAX) } else { place };
        for (&(_, place), held) in self.by_holder.range_mut((process, place)..=(process, last)) {
            let now = match effect {
                Effect::Allocate(bytes) => *held + u128::from(bytes),
                // The child of a fork can release what its parent allocated.
                Effect::Release(bytes) => held.saturating_sub(bytes.into()),
                Effect::ProcessEnds => 0,
            };
            let all = self.by_place.entry(place).or_default();
            *all = *all + now - std::mem::replace(held, now);
            visit(place, saturated(now));
        }
    }

    /// The bytes of each process in each place.
    pub(crate) fn by_holder(&self) -> impl Iterator<Item = ((u32, Option<u32>), u64)> {
        self.by_holder.iter().map(|(&holder, &bytes)| (holder, saturated(bytes)))
    }

    /// The bytes of all processes in each place that has had an allocation.
    pub(crate) fn by_place(&self) -> impl Iterator<Item = (Option<u32>, u64)> {
        self.by_place.iter().map(|(&place, &bytes)| (place, saturated(bytes)))
    }

    pub(crate) fn total(&self) -> u64 {
        saturated(self.by_place.values().sum())
    }
}
