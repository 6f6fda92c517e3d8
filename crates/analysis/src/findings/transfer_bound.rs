//! Moving data between the host and the device takes longer than computing on it.

use super::context::name;
use super::tallies::time;
use super::{Context, Rule, Verdict};
use crate::base::{Sum, WallNs};
use crate::resolve::ResolvedEvent;
use crate::units::{bytes, significant};
use kernelscope_trace::Kind::{self, DeviceToHost, HostToDevice, Kernel, Map, Migrate, Unmap};

const TRANSFERS: &[Kind] = &[HostToDevice, DeviceToHost, Map, Unmap, Migrate];

#[derive(Default)]
pub(super) struct TransferBound {
    /// The time in which a kernel that gave no duration, such as one that never ended, may have run.
    unmeasured: Sum,
    unmeasured_until_ns: WallNs,
}

impl Rule for TransferBound {
    const ID: &str = "transfer_bound";
    const REMEDY: &str =
        "Keep data on the device between kernels, move only what changed, and use pinned memory.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, _row: u32) {
        if let (Kernel, Some(until_ns)) = (event.kind, event.outstanding_until_ns) {
            let from_ns = event.unhindered_ns().max(self.unmeasured_until_ns);
            self.unmeasured += until_ns.saturating_sub(from_ns);
            self.unmeasured_until_ns = self.unmeasured_until_ns.max(until_ns);
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let rows =
            |kinds: &'static [Kind]| context.commands().filter(|it| kinds.contains(&it.kind));
        let total =
            |kinds| rows(kinds).filter_map(|it| context.time_of(it)).reduce(u64::saturating_add);
        let (moving_ns, computing_ns) = (total(TRANSFERS)?, total(&[Kernel])?);
        let largest = rows(TRANSFERS).max_by_key(|row| context.time_of(row))?;
        let size = largest
            .bytes
            .filter(|_| context.steady.is_none())
            .map(|size| format!(" for {}", bytes(size)));
        let moved = largest
            .gb_per_s
            .map(|rate| format!("{} at {} GB/s", size.unwrap_or_default(), significant(rate)));
        let evidence = format!(
            "Transfers took {}{} and kernels {}. {} took {}{}.",
            if context.has_gaps { "about " } else { "" },
            time(moving_ns),
            time(computing_ns),
            name(largest),
            time(context.time_of(largest)?),
            moved.unwrap_or_default(),
        );
        (moving_ns > computing_ns.saturating_add(self.unmeasured.0) && context.has_totals())
            .then_some(Verdict {
                evidence,
                focus: context.focus_on(rows(TRANSFERS)),
                saving_ns: Some(moving_ns),
                site: context.site_of(rows(TRANSFERS)),
            })
    }
}
