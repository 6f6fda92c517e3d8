//! Runs the [rules](crate::findings) that make the report's findings.

use super::{Draft, Pass, Scope, without_overlays};
use crate::base::WallNs;
use crate::findings::{Context, Rules};
use crate::resolve::ResolvedEvent;
use crate::resolve::recording::on_wall_clock;
use kernelscope_trace::{Error, Trace};

const MANY_EVENTS: u64 = 2_000_000;
const NEARLY_ALL: f64 = 0.98;

pub(super) struct Findings {
    rules: Rules,
    /// When the calls of the steady steps begin and end.
    steady_calls: [WallNs; 2],
}

impl Findings {
    pub(super) fn new(traces: &[Trace], scope: &Scope) -> Self {
        let (from, to) = scope.main_loop.as_ref().map(|it| it.judged_calls).unwrap_or_default();
        let (mut all, mut steady) = (0, 0);
        for (trace, chunk) in
            traces.iter().flat_map(|trace| trace.extents().map(move |it| (trace, it)))
        {
            let is_steady = from <= on_wall_clock(trace, chunk.first_ns)
                && on_wall_clock(trace, chunk.last_ns) < to;
            all += u64::from(chunk.events);
            steady += if is_steady { u64::from(chunk.events) } else { 0 };
        }
        let is_nearly_all = steady >= MANY_EVENTS && steady as f64 >= NEARLY_ALL * all as f64;
        Self { rules: Rules::new(is_nearly_all), steady_calls: [from, to] }
    }

    fn observe_part<const IS_STEADY: bool>(&mut self, events: &[ResolvedEvent]) {
        for event in without_overlays(events) {
            // In its own copy of the rules, the compiler drops the tests that a timed launch always passes or fails.
            if event.is_timed_launch() {
                self.rules.observe::<IS_STEADY>(event);
            } else {
                observe_other::<IS_STEADY>(&mut self.rules, event);
            }
        }
    }
}

#[inline(never)]
fn observe_other<const IS_STEADY: bool>(rules: &mut Rules, event: &ResolvedEvent) {
    rules.observe::<IS_STEADY>(event);
}

impl Pass for Findings {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        let [from, to] =
            self.steady_calls.map(|time| events.partition_point(|event| event.at_ns < time));
        self.observe_part::<false>(&events[..from]);
        self.observe_part::<true>(&events[from..to.max(from)]);
        self.observe_part::<false>(&events[to.max(from)..]);
    }

    fn conclude(self: Box<Self>, draft: &mut Draft<'_>) -> Result<(), Error> {
        let &mut Draft { ref report, has_gaps, page_fault_ns, .. } = draft;
        let context = Context {
            report,
            steady: None,
            is_known_to_matter: false,
            has_gaps,
            clocks_hold: draft.clocks_hold(),
            page_fault_ns,
        };
        draft.report.findings = self.rules.conclude(&context);
        Ok(())
    }
}
