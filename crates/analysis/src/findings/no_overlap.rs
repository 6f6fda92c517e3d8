//! Large copies and kernels that take turns, where a device could run both at once.

use super::tallies::{Blame, time};
use super::{Context, Rule, Verdict};
use crate::base::{Sum, WallNs};
use crate::resolve::ResolvedEvent;
use crate::units::count;
use kernelscope_trace::Kind;

/// With fewer turns there is no next piece to copy while this one is computed.
const LEAST_TURNS: u64 = 4;
/// A smaller copy is mostly latency, which overlap does not hide.
const LARGE_BYTES: u64 = 256 << 10;
/// Kernels and copies must each take a fifth of the other's time, or else the larger is the problem.
const MOST_IMBALANCE: u64 = 5;

/// Kernels, or copies in one direction.
#[derive(Clone, Copy, Default)]
struct Engine {
    busy: Sum,
    /// When the last of its commands so far ends.
    free_ns: WallNs,
}

#[derive(Default)]
pub(super) struct NoOverlap {
    kernels: Engine,
    up: Engine,
    down: Engine,
    overlap: Sum,
    copies: Blame,
    was_copy: bool,
    turns: u64,
}

impl Rule for NoOverlap {
    const ID: &str = "no_overlap";
    const IS_ABOUT_WAITING: bool = true;
    const IS_COSTLY: bool = true;
    const REMEDY: &str = "If the chunks of data are independent, copy the next chunk from pinned memory on a \
                          second {queue} while a GPU kernel processes the current chunk.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let Some((start, end)) = event.ran_ns else { return };
        let (ns, is_large) = (end.wrapping_sub(start), event.bytes() >= Some(LARGE_BYTES));
        let (other_ns, engine) = match event.kind {
            Kind::Kernel => (self.up.free_ns.max(self.down.free_ns), &mut self.kernels),
            Kind::HostToDevice if is_large => (self.kernels.free_ns, &mut self.up),
            Kind::DeviceToHost if is_large => (self.kernels.free_ns, &mut self.down),
            _ => return,
        };
        // To run before the end of a command that was called earlier is to overlap it or overtake it.
        self.overlap += end.min(other_ns).saturating_sub(start);
        engine.busy += ns;
        engine.free_ns = engine.free_ns.max(end);
        if is_large {
            self.copies.add(row, event.callers.site, ns);
        }
        self.turns += u64::from(std::mem::replace(&mut self.was_copy, is_large) && !is_large);
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let [kernels_ns, up_ns, down_ns] = [self.kernels, self.up, self.down].map(|it| it.busy.0);
        let copies_ns = self.copies.total();
        let (less_ns, more_ns) = (copies_ns.min(kernels_ns), copies_ns.max(kernels_ns));
        let evidence = format!(
            "Copies by {} ({}) and kernels ({}) alternated {} times, and {} overlapped.",
            self.copies.names(context)?,
            time(copies_ns),
            time(kernels_ns),
            count(self.turns),
            if self.overlap.0 == 0 { "never" } else { "hardly ever" },
        );
        // At best the two directions and the kernels all run at once, and the longest is what is left.
        let saving_ns = copies_ns.saturating_add(kernels_ns) - kernels_ns.max(up_ns).max(down_ns);
        let could_gain = self.turns >= LEAST_TURNS && less_ns >= more_ns / MOST_IMBALANCE;
        (could_gain && self.overlap.0 <= less_ns / 20 && context.has_timeline()).then_some(
            Verdict {
                evidence,
                focus: self.copies.focus(),
                saving_ns: Some(saving_ns),
                site: self.copies.site(),
            },
        )
    }
}
