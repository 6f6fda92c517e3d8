//! Places each fact among those before it: what it had to wait for, and whether it is the first of its sort.

use super::{Fact, Novelty, Subject};
use kernelscope_trace::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, sizes are taken for repeats. A program can give each launch a size of its own.
const MOST_SIZES: usize = 1 << 17;
/// A first launch that takes this long to start, on a free device, is taken to be compiled for.
/// Loading code that is ready takes less.
const COMPILING_NS: u64 = 10_000_000;

#[derive(Default)]
pub(super) struct History {
    builds: FxHashSet<u64>,
    /// Each variant's number.
    sizes: FxHashMap<u64, u32>,
    last: Option<(u64, Option<u32>)>,
    device_free_ns: u64,
    driver_free_ns: u64,
    /// Allocated since the last launch. A driver may take a nanosecond for each at its first use.
    fresh_bytes: u64,
    /// Once there is a user event or a command without times, it may be what holds a command with a wait list.
    has_hidden_delays: bool,
    /// Whether the run's start was discarded, so that a launch which seems the first may not be.
    lacks_start: bool,
}

impl History {
    pub(super) fn new(lacks_start: bool) -> Self {
        Self { lacks_start, ..Self::default() }
    }

    #[inline]
    pub(super) fn place(&mut self, fact: &mut Fact) {
        fact.setting.device_free_ns = self.device_free_ns;
        // The time before the first call is not known to be spent on anything that follows.
        fact.setting.driver_free_ns =
            if self.driver_free_ns == 0 { fact.at_ns } else { self.driver_free_ns };
        match (fact.subject, fact.kind) {
            (Subject::Launch { build, size }, _) => {
                match self.last {
                    Some((last, variant)) if last == size => fact.setting.variant = variant,
                    _ => self.identify(fact, build, size),
                }
                self.fresh_bytes = 0;
            }
            (Subject::Memory { bytes, .. }, Kind::Allocate) => {
                self.fresh_bytes = self.fresh_bytes.saturating_add(bytes);
            }
            (_, Kind::UserEvent) => self.has_hidden_delays = true,
            _ => {}
        }
        self.has_hidden_delays |= fact.outstanding_until_ns.is_some();
        self.device_free_ns = self.device_free_ns.max(fact.ran_ns.map_or(0, |(_, end)| end));
        self.driver_free_ns = self.driver_free_ns.max(fact.returned_ns.unwrap_or(0));
    }

    #[inline]
    fn identify(&mut self, fact: &mut Fact, build: u64, size: u64) {
        fact.setting.variant = self.sizes.get(&size).copied();
        if fact.setting.variant.is_none() {
            self.introduce(fact, build, size);
        }
        self.last = Some((size, fact.setting.variant));
    }

    #[cold]
    fn introduce(&mut self, fact: &mut Fact, build: u64, size: u64) {
        let variant = (self.sizes.len() < MOST_SIZES).then_some(self.sizes.len() as u32);
        self.sizes.extend(variant.map(|number| (size, number)));
        let novelty = match self.builds.insert(build) {
            true => Novelty::First,
            false if variant.is_some() => Novelty::NewSize,
            false => return,
        };
        let delay_ns = fact.ran_ns.map_or(0, |it| it.0.saturating_sub(fact.unhindered_ns()));
        (fact.setting.variant, fact.setting.novelty) = (variant, novelty);
        fact.setting.is_compiled_for = delay_ns >= COMPILING_NS.saturating_add(self.fresh_bytes)
            && !(fact.has_wait_list && self.has_hidden_delays)
            && !self.lacks_start;
    }
}
