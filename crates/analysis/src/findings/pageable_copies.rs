//! Large copies from or to host memory that is not pinned, which the driver stages while the thread waits.

use super::tallies::{Blame, time};
use super::{Context, Rule, Verdict};
use crate::base::Sum;
use crate::resolve::ResolvedEvent;
use crate::units::{bytes, counted, significant};

/// Pinning memory costs more than one copy of it saves.
const LEAST_COPIES: u64 = 4;
/// A smaller copy takes no longer for being pageable.
const LARGE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(super) struct PageableCopies {
    copies: u64,
    bytes: Sum,
    /// From the call to the end, without waiting for earlier commands.
    cost: Blame,
}

impl Rule for PageableCopies {
    const ID: &str = "pageable_copies";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Copy through pinned memory that is allocated once and reused.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        if event.is_pageable
            && event.is_device_work()
            && let Some(size) = event.transfer_bytes().filter(|&size| size > LARGE_BYTES)
            && let Some(((start, end), returned)) = event.ran_ns.zip(event.returned_ns)
        {
            self.copies += 1;
            self.bytes += size;
            let ns = end.max(returned).saturating_sub(event.unhindered_ns().min(start));
            self.cost.add(row, event.callers.site, ns);
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let ns = Some(self.cost.total()).filter(|&ns| ns != 0)?;
        let evidence = format!(
            "{} of pageable memory moved {} in {} from call to end, at {} GB/s.",
            counted(self.copies, "transfer"),
            bytes(self.bytes.0),
            time(ns),
            significant(self.bytes.0 as f64 / ns as f64),
        );
        (self.copies >= LEAST_COPIES && context.has_both_timelines()).then_some(Verdict {
            evidence,
            focus: self.cost.focus(),
            saving_ns: Some(ns),
            site: self.cost.site(),
        })
    }
}
