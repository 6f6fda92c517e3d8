//! A first reading of the steps and the idle time: which steps to keep whole, and the time of each stack.

use crate::outputs::summary::observe_idle;
use crate::passes::idle::detail::{IdleObserver, IdleStack, IdleTotals, StepSpan};
use crate::report::Report;
use crate::sites::StackNumber;
use crate::window::Window;
use kernelscope_trace::{Error, Trace};
use rustc_hash::FxHashMap;

/// The times by stack that a report lacks.
#[derive(Debug, Default)]
pub struct StackTimes {
    /// The device time in the steady steps, by the operation's position and the stack.
    pub steady_work: FxHashMap<(usize, Option<StackNumber>), u64>,
    /// These add up to the report's idle time.
    pub idle: Vec<IdleStack>,
}

impl StackTimes {
    /// Reads the traces again. `report` is of the same traces and window.
    pub(crate) fn read(
        traces: &[Trace],
        report: &Report,
        window: Option<&Window>,
    ) -> Result<Self, Error> {
        Ok(Survey::read(traces, report, window)?.take_stack_times(report))
    }
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    median_ns: u64,
    /// The report's slow steps, the slowest first, each with its times once they have been seen.
    slow: Vec<(u64, Option<StepSpan>)>,
    /// The time of the shortest of those.
    least_slow_ns: u64,
    /// The steady step that is nearest to the median.
    pub(super) typical: Option<StepSpan>,
    pub(super) totals: IdleTotals,
}

impl Survey {
    pub(super) fn read(
        traces: &[Trace],
        report: &Report,
        window: Option<&Window>,
    ) -> Result<Self, Error> {
        if report.idle.is_none() {
            return Ok(Self::default());
        }
        let median_ns = report.steps.as_ref().map_or(0, |it| it.median_ns);
        let slow = report.steps.iter().flat_map(|it| &it.slow).map(|it| (it.step, None)).collect();
        let least_slow_ns =
            report.steps.as_ref().and_then(|it| it.slow.last()).map_or(u64::MAX, |it| it.ns);
        observe_idle(
            traces,
            window,
            report.row_index.by,
            Self { median_ns, slow, least_slow_ns, ..Self::default() },
        )
    }

    pub(super) fn slow(&self) -> impl Iterator<Item = StepSpan> {
        self.slow.iter().filter_map(|it| it.1)
    }

    pub(super) fn take_stack_times(&mut self, report: &Report) -> StackTimes {
        // A live trace is read as a snapshot, so both readings number the rows alike.
        let work = self.totals.steady_work.drain().filter_map(|((row, stack), ns)| {
            Some(((*report.row_index.operations.get(row as usize)? as usize, stack), ns))
        });
        StackTimes { steady_work: work.collect(), idle: std::mem::take(&mut self.totals.stacks) }
    }
}

impl IdleObserver for Survey {
    fn step(&mut self, step: StepSpan) {
        let distance = |it: StepSpan| (it.to - it.from).abs_diff(self.median_ns);
        if step.is_steady && self.typical.is_none_or(|best| distance(step) < distance(best)) {
            self.typical = Some(step);
        }
        if step.to - step.from >= self.least_slow_ns
            && let Some(slow) = self.slow.iter_mut().find(|it| it.0 == step.number)
        {
            slow.1 = Some(step);
        }
    }

    fn finish(&mut self, totals: IdleTotals) {
        self.totals = totals;
    }
}
