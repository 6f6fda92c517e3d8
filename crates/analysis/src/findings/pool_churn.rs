//! A memory pool that gives its memory back to the device and then grows again, over and over.

use super::tallies::{Blame, time};
use super::{Context, Rule, Verdict};
use crate::base::{Sum, WallNs, slot};
use crate::resolve::{ResolvedEvent, Subject};
use crate::sites::SiteNumber;
use crate::units::{bytes, count};
use kernelscope_trace::{Kind, Segment};

const LEAST_REGROWTHS: u64 = 20;

/// A call that allocated from a pool.
#[derive(Clone, Copy)]
struct Call {
    row: u32,
    site: Option<SiteNumber>,
    /// The part of its time in which the device was idle, until a regrowth has been charged with it.
    idle_ns: u64,
    returned_ns: WallNs,
}

#[derive(Default)]
struct Process {
    /// What its pools have given back and not yet taken again.
    released_bytes: Sum,
    last: Option<Call>,
    /// Whether a pool has regrown for a call that is still to come, as one with the same time can be.
    has_regrown: bool,
}

#[derive(Default)]
pub(super) struct PoolChurn {
    processes: Vec<Process>,
    regrowths: u64,
    bytes: Sum,
    calls: Blame,
}

impl Rule for PoolChurn {
    const ID: &str = "pool_churn";
    const REMEDY: &str = "Raise the pool's release threshold, so that the pool keeps its memory across \
                          synchronisations, and do not trim the pool in the loop.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let Subject::Memory { bytes: size, segment: Some(segment), .. } = event.subject else {
            return;
        };
        let process = slot(&mut self.processes, event.process);
        match (segment, event.kind, event.returned_ns) {
            (Segment::Pool, Kind::Free, _) => process.released_bytes += size,
            (Segment::Pool, ..) if process.released_bytes.0 != 0 => {
                let again = size.min(process.released_bytes.0);
                process.released_bytes.0 -= again;
                self.regrowths += 1;
                self.bytes += again;
                match process.last.as_mut().filter(|call| event.at_ns <= call.returned_ns) {
                    Some(call) => {
                        self.calls.add(call.row, call.site, std::mem::take(&mut call.idle_ns))
                    }
                    None => process.has_regrown = true,
                }
            }
            (Segment::FromPool, Kind::Allocate, Some(returned_ns)) => {
                let mut idle_ns = returned_ns.saturating_sub(event.unhindered_ns());
                if std::mem::take(&mut process.has_regrown) {
                    self.calls.add(row, event.callers.site, std::mem::take(&mut idle_ns));
                }
                process.last = Some(Call { row, site: event.callers.site, idle_ns, returned_ns });
            }
            _ => {}
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let evidence = format!(
            "A memory pool gave memory back to the device and then grew again {} times, by {} in all. \
             The calls of {} that made the pool grow took {}.",
            count(self.regrowths),
            bytes(self.bytes.0),
            self.calls.names(context)?,
            time(self.calls.total()),
        );
        (self.regrowths >= LEAST_REGROWTHS && context.has_timeline()).then_some(Verdict {
            evidence,
            focus: self.calls.focus(),
            saving_ns: Some(self.calls.total()),
            site: self.calls.site(),
        })
    }
}
