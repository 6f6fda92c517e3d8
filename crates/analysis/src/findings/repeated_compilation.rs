//! The same source, built again with the same options for the same device.

use super::tallies::{SiteShares, time};
use super::{Context, Rule, Verdict};
use crate::base::slot;
use crate::resolve::{ResolvedEvent, Subject};
use crate::units::counted;
use kernelscope_trace::CallRole;
use rustc_hash::FxHashMap;

const MOST_SOURCES: usize = 1 << 16;

#[derive(Default)]
struct Repeats {
    sources: u64,
    builds: u64,
    ns: u64,
    sites: SiteShares,
}

#[derive(Default)]
pub(super) struct RepeatedCompilation {
    /// Whether each has been built more than once.
    sources: FxHashMap<u64, bool>,
    rows: Vec<Repeats>,
}

impl Rule for RepeatedCompilation {
    const ID: &str = "repeated_compilation";
    const TOPIC: &str = "compiling";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str = "Build each program once, and keep the program and its context.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let Subject::Source(source) = event.subject else { return };
        if let Some((was_repeated, ns)) = self.sources.get_mut(&source).zip(event.call_ns()) {
            let repeats = slot(&mut self.rows, row);
            repeats.sources += u64::from(!std::mem::replace(was_repeated, true));
            repeats.sites.add(event.callers.site, ns);
            (repeats.builds, repeats.ns) = (repeats.builds + 1, repeats.ns.saturating_add(ns));
        } else if self.sources.len() < MOST_SOURCES {
            self.sources.insert(source, false);
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        // A link is known by its inputs' sources, which may have been compiled with other options.
        let mut rows = Vec::from_iter(context.report.operations.iter().zip(self.rows));
        rows.retain(|(row, repeats)| repeats.builds != 0 && row.role != Some(CallRole::Link));
        let (row, worst) = rows.iter().max_by_key(|(_, repeats)| repeats.ns)?;
        let name = super::context::name(row);
        let sum = |part: fn(&Repeats) -> u64| {
            rows.iter().map(|it| part(&it.1)).fold(0, u64::saturating_add)
        };
        let evidence = format!(
            "{name} took {} to repeat {} of {} with the same options.",
            time(sum(|it| it.ns)),
            counted(sum(|it| it.builds), "build"),
            counted(sum(|it| it.sources), "source"),
        );
        context.has_all_calls().then_some(Verdict {
            evidence,
            focus: context.focus_on(rows.iter().map(|it| it.0)),
            saving_ns: Some(sum(|it| it.ns)),
            site: worst.sites.largest(),
        })
    }
}
