//! A window's questions, asked with typed times.

use super::{Intervals, Window};
use crate::base::WallNs;
use crate::resolve::ResolvedEvent;
use kernelscope_trace::Kind;

impl Window {
    /// Whether an event can bear on the window. An earlier event can still run or hold memory in the
    /// window, and a kernel that was launched in the window can fault after its end.
    #[inline]
    pub(crate) fn reaches(&self, event: &ResolvedEvent) -> bool {
        event.is_in_window || event.at_ns < self.time.end_ns() || event.kind == Kind::PageFault
    }
}

impl Intervals {
    #[inline]
    pub(crate) fn has(&self, time: WallNs) -> bool {
        self.contains(time.0)
    }

    /// The parts of an interval that lie within these intervals.
    #[inline]
    pub(crate) fn parts(
        &self,
        start: WallNs,
        end: WallNs,
    ) -> impl Iterator<Item = (WallNs, WallNs)> {
        self.clip(start.0, end.0).map(|(from, to)| (WallNs(from), WallNs(to)))
    }

    #[inline]
    pub(crate) fn end_ns(&self) -> WallNs {
        WallNs(self.end())
    }
}
