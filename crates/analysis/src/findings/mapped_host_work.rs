//! The host works on a mapped buffer between kernels, and the device has nothing to do meanwhile.

use super::tallies::{Blame, time};
use super::{Context, Rule, Verdict};
use crate::base::{Sum, slot};
use crate::resolve::{ResolvedEvent, Subject};
use crate::sites::SiteNumber;
use crate::units::count;
use kernelscope_trace::{EventId, Kind};
use rustc_hash::FxHashMap;

/// Filling the inputs once and reading the results once is no finding.
const LEAST_ROUNDS: u64 = 3;
const MOST_OPEN: usize = 1 << 16;

#[derive(Default)]
struct Process {
    /// The maps since its last launch, each with its row, its site and the idle time before it. A buffer that
    /// stays mapped across a launch holds nothing up.
    open: FxHashMap<EventId, (u32, Option<SiteNumber>, u64)>,
    /// Whether a map has ended since that launch.
    is_in_round: bool,
}

#[derive(Default)]
pub(super) struct MappedHostWork {
    processes: Vec<Process>,
    /// All the time so far in which no call was open and no command was left to run.
    idle: Sum,
    /// How much of that has been dealt with, so that maps which overlap count once.
    counted_ns: u64,
    rounds: u64,
    mapped: Blame,
}

impl Rule for MappedHostWork {
    const ID: &str = "mapped_host_work";
    const IS_ABOUT_WAITING: bool = true;
    const IS_COSTLY: bool = true;
    const REMEDY: &str = "Move the host's work into a kernel, or use two buffers so that the device works on one \
                          while the host works on the other.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        self.idle +=
            event.host_before_ns().min(event.at_ns.saturating_sub(event.setting.device_free_ns));
        match (event.kind, event.subject) {
            (Kind::Kernel, _) => {
                if let Some(process) = self.processes.get_mut(event.process as usize) {
                    process.open.clear();
                    process.is_in_round = false;
                }
            }
            (Kind::Map, Subject::Mapping(id)) => {
                let open = &mut slot(&mut self.processes, event.process).open;
                if open.len() < MOST_OPEN {
                    open.insert(id, (row, event.callers.site, self.idle.0));
                }
            }
            (Kind::Unmap, Subject::Mapping(id)) => {
                let process = slot(&mut self.processes, event.process);
                let Some((row, site, before_ns)) = process.open.remove(&id) else { return };
                self.mapped.add(row, site, self.idle.0 - before_ns.max(self.counted_ns));
                self.counted_ns = self.idle.0;
                self.rounds += u64::from(!std::mem::replace(&mut process.is_in_round, true));
            }
            _ => {}
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let ns = self.mapped.total();
        let evidence = format!(
            "{} times between kernels, the host worked on memory from {} while the device idled, for {} \
             on average.",
            count(self.rounds),
            self.mapped.names(context)?,
            time(ns / self.rounds),
        );
        // The profiler's work around the calls looks like the host's.
        let own_ns = ns.saturating_sub(context.report.overhead.map_or(0, |it| it.low_ns));
        (self.rounds >= LEAST_ROUNDS && context.matters(own_ns) && context.has_both_timelines())
            .then_some(Verdict {
                evidence,
                focus: self.mapped.focus(),
                saving_ns: Some(ns),
                site: self.mapped.site(),
            })
    }
}
