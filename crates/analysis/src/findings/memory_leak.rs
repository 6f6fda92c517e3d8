//! Device memory that grows from launch to launch, and is never released.

use super::tallies::SiteShares;
use super::{Context, Rule, Verdict};
use crate::base::{Sum, slot};
use crate::resolve::{ResolvedEvent, Subject};
use crate::rules::is_requested;
use crate::sites::SiteNumber;
use crate::units::{bytes, count};
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

/// A program that sets up in stages grows a few times, and one that leaks does so in every round.
const LEAST_STEPS: u64 = 32;
const LEAST_BYTES: u64 = 1_000_000;

#[derive(Default)]
struct Process {
    held: Sum,
    /// The row of its last allocation.
    row: u32,
    launches: Sum,
    /// The bytes held at the first launch, and the most at any launch.
    first: Option<u64>,
    most: u64,
    /// How often `most` rose, and the number of launches at its last rise.
    steps: u64,
    last_step: u64,
}

impl Process {
    /// The growth since the first launch that was kept, if memory still grew in the last quarter.
    fn leaked(&self, at_most: u64) -> Option<u64> {
        let (kept, gained) = (self.held.0.checked_sub(self.first?)?, self.most - self.first?);
        let kept = kept.min(at_most);
        let is_growing = self.steps >= LEAST_STEPS && self.last_step >= self.launches.0 / 4 * 3;
        (is_growing && kept >= LEAST_BYTES && kept >= gained / 2).then_some(kept)
    }
}

#[derive(Default)]
pub(super) struct MemoryLeak {
    processes: Vec<Process>,
    /// The bytes that each site allocated after its process's first launch.
    grown: SiteShares,
}

impl MemoryLeak {
    /// The site with the most bytes that were allocated after the first launch and also kept.
    fn site(&self, context: &Context<'_>) -> Option<SiteNumber> {
        let held = context.report.memory.as_ref()?.sites.iter();
        let held: FxHashMap<_, _> = held.map(|it| (it.site.as_ref(), it.at_end_bytes)).collect();
        let mut kept = SiteShares::default();
        for (site, bytes) in self.grown.iter() {
            let held = held.get(&context.report.stack_table.site(site));
            kept.add(site, held.map_or(0, |&held| held.min(bytes)));
        }
        kept.largest()
    }
}

impl Rule for MemoryLeak {
    const ID: &str = "memory_leak";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str = "Release each buffer at the end of its iteration, or reuse one buffer.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let process = slot(&mut self.processes, event.process);
        let size = match event.subject {
            Subject::Memory { bytes, segment, .. } if is_requested(segment) => Some(bytes),
            _ => None,
        };
        match (event.kind, size) {
            (Kind::Kernel, _) => {
                process.launches += u64::from(event.weight);
                if process.first.is_none() {
                    (process.first, process.most) = (Some(process.held.0), process.held.0);
                } else if process.held.0 > process.most {
                    (process.most, process.last_step) = (process.held.0, process.launches.0);
                    process.steps += 1;
                }
            }
            (Kind::Allocate, Some(size)) => {
                process.held += size;
                process.row = row;
                self.grown.add(event.callers.site, process.first.map_or(0, |_| size));
            }
            (Kind::Free, Some(size)) => process.held.0 = process.held.0.saturating_sub(size),
            _ => {}
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        // A rule sees no release that comes after the window, but the memory section does.
        let allocations = context.report.memory.as_ref().and_then(|it| it.allocations.as_ref());
        let held: u64 = self.processes.iter().map(|it| it.held.0).fold(0, u64::saturating_add);
        let uncached = allocations
            .filter(|it| it.cached_bytes != 0)
            .map(|it| held.saturating_sub(it.cached_bytes));
        let at_most =
            allocations.and_then(|it| it.all.leaked_bytes).or(uncached).unwrap_or(u64::MAX);
        let leaks = self.processes.iter().filter_map(|it| Some((it.leaked(at_most)?, it)));
        let (leaked, process) = leaks.max_by_key(|leak| leak.0)?;
        // A process that was killed or is still running may have meant to release it later.
        let fate = match context.report.complete {
            true => "was not released",
            false => "was still held when the recording stopped",
        };
        let evidence = format!(
            "Memory from {} kept growing between launches ({} times), and {} of the growth {fate}.",
            context.name(process.row)?,
            count(process.steps),
            bytes(leaked),
        );
        // A library session holds only the releases that its caller chose to record.
        let has_calls = context.report.overhead.is_some() || context.report.wall_time.is_some();
        (has_calls && context.has_all_calls()).then_some(Verdict {
            evidence,
            focus: context.focus(|it| it.kind == Kind::Allocate).at_site(),
            saving_ns: None,
            site: self.site(context),
        })
    }
}
