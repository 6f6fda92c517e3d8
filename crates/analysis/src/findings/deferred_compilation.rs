//! Compilation that the driver put off until a kernel's first launch.

use super::tallies::{Blame, time};
use super::{Context, Rule, Verdict};
use crate::report::IdleCause;
use crate::resolve::ResolvedEvent;
use crate::units::count;

#[derive(Default)]
pub(super) struct DeferredCompilation {
    launches: u64,
    delay: Blame,
}

impl Rule for DeferredCompilation {
    const ID: &str = "deferred_compilation";
    const TOPIC: &str = "compiling";
    const REMEDY: &str = "Run it again: the driver caches what it compiles. If the cache is off, warm up each kernel with \
                          one launch while the host does other work.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        if let Some((start, _)) = event.ran_ns.filter(|_| event.setting.is_compiled_for) {
            self.launches += 1;
            self.delay.add(row, event.callers.site, start - event.unhindered_ns());
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let ns = context.report.wall_time?.deferred_compilation_ns;
        let ns = context.steady.map_or(ns, |_| ns.min(self.delay.total()));
        let launches = match self.launches {
            1 => "the first launch".into(),
            launches => format!("{} first launches", count(launches)),
        };
        let evidence = format!(
            "The host waited {} for {launches} of {} to start on an idle device. The driver was \
             probably compiling (JIT) or loading the code.",
            time(ns),
            self.delay.names(context)?,
        );
        context.has_timeline().then_some(Verdict {
            evidence,
            focus: self.delay.focus().and_idle(&[IdleCause::Compilation]).longest(),
            saving_ns: Some(ns),
            site: self.delay.site(),
        })
    }
}
