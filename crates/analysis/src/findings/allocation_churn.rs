//! Memory that is released and then allocated again, over and over.

use super::tallies::{Blame, time};
use super::{Context, Rule, Verdict};
use crate::base::{Sum, slot};
use crate::resolve::{ResolvedEvent, Subject};
use crate::units::{bytes, count};
use kernelscope_trace::{Kind, Segment};

const LEAST_ALLOCATIONS: u64 = 20;

/// What a process has released and not yet allocated again.
#[derive(Default)]
struct Released {
    bytes: Sum,
    calls: Sum,
}

#[derive(Default)]
pub(super) struct AllocationChurn {
    processes: Vec<Released>,
    allocations: Blame,
    bytes: Sum,
    calls: Sum,
}

impl Rule for AllocationChurn {
    const ID: &str = "allocation_churn";
    const REMEDY: &str = "Allocate buffers once, outside the loop, or reuse them from a pool.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let Subject::Memory { bytes: size, segment, is_timed } = event.subject else { return };
        // Using a pool is this rule's remedy.
        if matches!(segment, Some(Segment::Pool | Segment::FromPool)) {
            return;
        }
        let released = slot(&mut self.processes, event.process);
        // One call is releasing several blocks, as a device reset does. No pool would outlive that.
        if event.kind == Kind::Free && !is_timed && !event.is_command {
            return *released = Released::default();
        }
        let Some(returned) = event.returned_ns else { return };
        // While the device is busy, the call holds nothing up, or is itself a wait for the device.
        let ns = returned.saturating_sub(event.unhindered_ns());
        if event.kind == Kind::Free {
            released.bytes += size;
            released.calls += ns;
        } else if let Some(left) = released.bytes.0.checked_sub(size) {
            released.bytes.0 = left;
            self.allocations.add(row, event.callers.site, 1);
            self.bytes += size;
            self.calls += ns.saturating_add(std::mem::take(&mut released.calls).0);
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let allocations = self.allocations.total();
        let evidence = format!(
            "{} allocations by {} reallocated {} that the program had released. The allocations and releases took {}.",
            count(allocations),
            self.allocations.names(context)?,
            bytes(self.bytes.0),
            time(self.calls.0),
        );
        (allocations >= LEAST_ALLOCATIONS && context.has_timeline()).then_some(Verdict {
            evidence,
            focus: self.allocations.focus(),
            saving_ns: Some(self.calls.0),
            site: self.allocations.site(),
        })
    }
}
