//! Runs the [rules](crate::findings) that make the report's findings.

use super::{Draft, Pass, without_overlays};
use crate::findings::{Context, Rules};
use crate::resolve::ResolvedEvent;
use kernelscope_trace::Error;

impl Pass for Rules {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        without_overlays(events).for_each(|event| Rules::observe(self, event));
    }

    fn conclude(self: Box<Self>, draft: &mut Draft<'_>) -> Result<(), Error> {
        let &mut Draft { ref report, has_gaps, page_fault_ns, .. } = draft;
        let context = Context { report, has_gaps, clocks_hold: draft.clocks_hold(), page_fault_ns };
        draft.report.findings = Rules::conclude(*self, &context);
        Ok(())
    }
}
