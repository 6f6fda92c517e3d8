//! Runs the [rules](crate::findings) that make the report's findings.

use super::{Draft, Pass, without_overlays};
use crate::findings::{Context, Rules};
use crate::resolve::ResolvedEvent;
use kernelscope_trace::Error;

#[inline(never)]
fn observe_other(rules: &mut Rules, event: &ResolvedEvent) {
    rules.observe(event);
}

impl Pass for Rules {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        for event in without_overlays(events) {
            // In its own copy of the rules, the compiler drops the tests that a timed launch always passes or fails.
            if event.is_timed_launch() {
                Rules::observe(self, event)
            } else {
                observe_other(self, event)
            }
        }
    }

    fn conclude(self: Box<Self>, draft: &mut Draft<'_>) -> Result<(), Error> {
        let &mut Draft { ref report, has_gaps, page_fault_ns, .. } = draft;
        let context = Context { report, has_gaps, clocks_hold: draft.clocks_hold(), page_fault_ns };
        draft.report.findings = Rules::conclude(*self, &context);
        Ok(())
    }
}
