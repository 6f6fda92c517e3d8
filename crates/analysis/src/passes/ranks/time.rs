//! Adds up one rank's computing and communication, and how much of the communication no computing hides.

use crate::base::{IntervalSet, IntervalStream, WallNs};
use crate::window::Intervals;

/// Fewer intervals are not worth a count.
const LEAST_INTERVALS: usize = 64;

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) compute_ns: u64,
    pub(super) communication_ns: u64,
    pub(super) exposed_ns: u64,
}

#[derive(Default)]
pub(super) struct RankTime {
    compute: IntervalStream,
    communication: IntervalStream,
    counted_until: WallNs,
    pub(super) all: Totals,
    pub(super) steady: Totals,
}

impl Totals {
    fn add(
        &mut self,
        [compute, communication, exposed]: &[IntervalSet; 3],
        (from, to): (WallNs, WallNs),
    ) {
        self.compute_ns += compute.total_within(from, to);
        self.communication_ns += communication.total_within(from, to);
        self.exposed_ns += exposed.total_within(from, to);
    }
}

impl RankTime {
    #[inline(always)]
    pub(super) fn add(&mut self, (start, end): (WallNs, WallNs), communicates: bool) {
        if communicates { &mut self.communication } else { &mut self.compute }.add(start, end);
    }

    /// Promises that no kernel still to come starts before the watermark.
    pub(super) fn advance(
        &mut self,
        watermark: WallNs,
        window: Option<&Intervals>,
        steady: Option<(WallNs, WallNs)>,
    ) {
        let is_due =
            |stream: &IntervalStream| stream.len() >= LEAST_INTERVALS && stream.has_doubled();
        if watermark <= self.counted_until
            || watermark != WallNs::MAX && !is_due(&self.compute) && !is_due(&self.communication)
        {
            return;
        }
        let [compute, communication] =
            [&mut self.compute, &mut self.communication].map(|it| it.take_until(watermark));
        let exposed = communication.split(&compute).1;
        let (sets, from) = (
            [compute, communication, exposed],
            std::mem::replace(&mut self.counted_until, watermark),
        );
        match window {
            Some(window) => window.clip(from, watermark).for_each(|span| self.all.add(&sets, span)),
            None => self.all.add(&sets, (from, watermark)),
        }
        steady.inspect(|&(start, end)| self.steady.add(&sets, (start.max(from), end)));
    }
}
