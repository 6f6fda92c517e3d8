//! Many transfers, each so small that the fixed cost of a transfer dominates.

use super::tallies::{Blame, Median, time};
use super::{Context, Rule, Verdict};
use crate::base::Sum;
use crate::resolve::ResolvedEvent;
use crate::units::{bytes, count};

const LEAST_TRANSFERS: u64 = 200;
/// A bus moves this many bytes in about the time that starting a transfer takes.
const SMALL_BYTES: u64 = 64 << 10;
/// A transfer that is not waited for may start late because nothing flushed it. Only this much counts.
const LATENCY_NS: u64 = 50_000;

#[derive(Default)]
pub(super) struct SmallTransfers {
    transfers: Blame,
    bytes: Sum,
    running: Sum,
    /// From the call to the end, without waiting for earlier commands.
    cost: Sum,
    each: Median,
}

impl Rule for SmallTransfers {
    const ID: &str = "small_transfers";
    const TOPIC: &str = "waiting";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str =
        "Combine the transfers into a few large ones, or pass small values as kernel arguments.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let is_transfer = event.kind.is_transfer() && event.is_device_work();
        let Some(size) = event.transfer_bytes().filter(|&it| it <= SMALL_BYTES && is_transfer)
        else {
            return;
        };
        let (Some((start, end)), Some(returned)) = (event.ran_ns, event.returned_ns) else {
            return;
        };
        let ns = end.wrapping_sub(start);
        let most_ns =
            ns.saturating_add(returned.wrapping_sub(event.at_ns)).saturating_add(LATENCY_NS);
        let cost_ns = end.max(returned).saturating_sub(event.unhindered_ns()).min(most_ns);
        self.transfers.add(row, event.callers.site, 1);
        self.bytes += size;
        self.running += ns.min(cost_ns);
        self.cost += cost_ns;
        self.each.add(cost_ns);
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (transfers, each_ns) = (self.transfers.total(), self.each.get()?);
        let own_ns = context.without_events(self.cost.0, each_ns);
        let evidence = format!(
            "{} transfers by {} moved {} on average, and took about {} each from call to end.",
            count(transfers),
            self.transfers.names(context)?,
            bytes(self.bytes.0 / transfers),
            time(each_ns),
        );
        let matters = context.matters(own_ns.max(self.running.0));
        (transfers >= LEAST_TRANSFERS && matters && context.has_both_timelines()).then_some(
            Verdict {
                evidence,
                focus: self.transfers.focus(),
                saving_ns: Some(self.cost.0),
                site: self.transfers.site(),
            },
        )
    }
}
