//! Decides, once for all its ranks, whether a collective is in the window and in a steady step.
//!
//! Both are stretches of one trace's clock: the main loop's, or else the first's. Other hosts' clocks differ.

use super::totals::{Launch, Place};
use crate::base::WallNs;
use crate::window::Intervals;

pub(super) struct Judge {
    /// Each process's trace.
    pub(super) traces: Vec<usize>,
    /// By trace, what to add to its times to get those of the deciding clock, once a collective has shown that.
    offsets_ns: Vec<Option<u64>>,
    deciding: usize,
    /// When the calls of the window and of the steady steps were made.
    window: Option<Intervals>,
    steady: Option<(WallNs, WallNs)>,
}

impl Judge {
    pub(super) fn new(
        traces: Vec<usize>,
        window: Option<Intervals>,
        steady: Option<(u32, (WallNs, WallNs))>,
    ) -> Self {
        let deciding = steady.map_or(0, |it| traces[it.0 as usize]);
        let count = traces.iter().max().map_or(0, |last| last + 1);
        let offsets_ns = (0..count).map(|trace| (trace == deciding).then_some(0)).collect();
        Self { traces, offsets_ns, deciding, window, steady: steady.map(|it| it.1) }
    }

    /// By trace, the offset of its clock. Unless the collectives can be believed, only the deciding trace has one.
    pub(super) fn offsets_ns(&self, is_believed: bool) -> Vec<Option<i64>> {
        let offsets = self.offsets_ns.iter().enumerate();
        offsets
            .map(|(trace, ns)| ns.filter(|_| is_believed || trace == self.deciding))
            .map(|ns| ns.map(u64::cast_signed))
            .collect()
    }

    fn offset_ns(&self, launch: &Launch) -> Option<u64> {
        self.offsets_ns[self.traces[launch.process as usize]]
    }

    /// Puts the launch whose clock is best known first, and places the collective by that launch.
    pub(super) fn place(&mut self, launches: &mut [Launch], is_numbered: bool) -> Place {
        launches.sort_unstable_by_key(|it| {
            (
                self.traces[it.process as usize] != self.deciding,
                self.offset_ns(it).is_none(),
                it.process,
            )
        });
        let (first, offset_ns) = (launches[0], self.offset_ns(&launches[0]));
        if let Some((offset_ns, (_, first_end))) =
            offset_ns.zip(first.ran_ns).filter(|_| is_numbered && first.kind.is_barrier())
        {
            for (launch, (_, end)) in launches.iter().filter_map(|it| Some((it, it.ran_ns?))) {
                let own = &mut self.offsets_ns[self.traces[launch.process as usize]];
                own.get_or_insert(offset_ns.wrapping_add(first_end.wrapping_sub(end)));
            }
        }
        let at_ns = WallNs(first.at_ns.0.wrapping_add(offset_ns.unwrap_or(0)));
        match self.window.as_ref().is_none_or(|it| it.contains(at_ns)) {
            true if self.steady.is_none_or(|(from, to)| (from..to).contains(&at_ns)) => {
                Place::Judged
            }
            true => Place::InWindow,
            false => Place::Outside,
        }
    }
}
