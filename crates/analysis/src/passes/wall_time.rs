//! Splits the wall time, so that each moment is in exactly one part.
//!
//! A moment goes to the first of these that holds for any thread: compiling; waiting while a kernel
//! runs; waiting while a transfer does; waiting for a command that has no times; in the driver. What
//! is left is the host's own work.

use super::{Draft, Pass, without_overlays};
use crate::base::{IntervalSet, IntervalStream, WallNs};
use crate::report::WallTime;
use crate::resolve::ResolvedEvent;
use crate::window::Intervals;
use kernelscope_trace::{Error, Kind};

/// A call that takes this long counts as a wait, even if not marked as blocking: an enqueue blocks on a full queue.
const LONG_CALL_NS: u64 = 100_000;
/// How many of the scope's intervals are accounted for together, unless more calls are pending.
const SCOPE_STEP: usize = 4096;

#[derive(Default)]
pub(super) struct WallTimeSplit {
    /// Whether some command has no call, as in a library session. A driver's own commands are on no
    /// thread, and do not count.
    lacks_calls: bool,
    first_call_ns: Option<WallNs>,
    scope: Intervals,
    /// The time before this is accounted for.
    closed_ns: WallNs,
    compiling: IntervalStream,
    calling: IntervalStream,
    waiting: IntervalStream,
    kernels: IntervalStream,
    transfers: IntervalStream,
    /// While the driver compiled a kernel at its first launch.
    starting: IntervalStream,
    /// While a command that has no times may have run.
    outstanding: IntervalStream,
    /// How many intervals the last advance left.
    backlog: usize,
    parts: WallTime,
    /// All the waiting, whatever for.
    waiting_ns: u64,
}

impl WallTimeSplit {
    pub(super) fn new(scope: Intervals) -> Self {
        Self { scope, ..Self::default() }
    }

    #[inline]
    fn add(&mut self, event: &ResolvedEvent) {
        match (event.busy_ns(), event.kind) {
            (Some((start, end)), Kind::Kernel) => self.kernels.add(start, end),
            (None, _) => {}
            (Some((start, end)), _) => self.transfers.add(start, end),
        }
        if let Some(until) = event.outstanding_until_ns {
            self.outstanding.add(event.at_ns, until);
        }
        let Some(returned) = event.returned_ns else {
            self.lacks_calls |= event.is_command && event.thread != 0;
            return;
        };
        self.first_call_ns.get_or_insert(event.at_ns);
        self.calling.add(event.at_ns, returned);
        if event.kind == Kind::Compile {
            self.compiling.add(event.at_ns, returned);
        } else if event.is_blocking || event.is_command && event.call_ns() >= Some(LONG_CALL_NS) {
            self.waiting.add(event.at_ns, returned);
        }
        if let Some((start, _)) = event.ran_ns.filter(|_| event.setting.is_compiled_for) {
            self.starting.add(event.unhindered_ns(), start);
        }
    }

    fn pending(&self) -> usize {
        [&self.calling, &self.kernels, &self.transfers].map(IntervalStream::len).iter().sum()
    }

    /// Accounts for the time before `time`. `scope` is the part of the report's time that this covers.
    fn account(&mut self, scope: &IntervalSet, time: WallNs) {
        let [compiling, calling, waiting, kernels, transfers, starting, outstanding] = [
            &mut self.compiling,
            &mut self.calling,
            &mut self.waiting,
            &mut self.kernels,
            &mut self.transfers,
            &mut self.starting,
            &mut self.outstanding,
        ]
        .map(|stream| stream.take_until(time));
        self.backlog = self.pending();

        let calling_ns = scope.total_shared(&calling);
        let before_first =
            IntervalSet::new(vec![(WallNs(0), self.first_call_ns.unwrap_or(WallNs::MAX))]);
        let (compiling, rest) = scope.split(&compiling);
        let waiting = rest.split(&waiting).0;
        self.waiting_ns += waiting.total();
        let (on_kernels, waiting) = waiting.split(&kernels);
        let (on_transfers, idle) = waiting.split(&transfers);
        let (unknown, idle) = idle.split(&outstanding);
        let deferred = idle.total_shared(&starting);

        let parts = &mut self.parts;
        let others = [&compiling, &on_kernels, &on_transfers, &unknown].map(IntervalSet::total);
        parts.host_ns += scope.total() - calling_ns;
        parts.before_first_call_ns += scope.total_shared(&before_first);
        parts.driver_ns += calling_ns - others.iter().sum::<u64>() - deferred;
        parts.compilation_ns += others[0] + deferred;
        parts.deferred_compilation_ns += deferred;
        parts.kernel_wait_ns += others[1];
        parts.transfer_wait_ns += others[2];
        parts.unknown_wait_ns += others[3];
    }
}

impl Pass for WallTimeSplit {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        without_overlays(events).for_each(|event| self.add(event));
    }

    fn advance(&mut self, watermark: WallNs) {
        if self.pending() <= 2 * self.backlog && watermark != WallNs::MAX {
            return;
        }
        while self.closed_ns < watermark {
            let step = SCOPE_STEP.max(self.pending());
            let scope = Vec::from_iter(self.scope.clip(self.closed_ns, watermark).take(step));
            self.closed_ns = scope.get(step - 1).map_or(watermark, |&(_, end)| end);
            self.account(&IntervalSet::new(scope), self.closed_ns);
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        let mut parts = self.parts;
        // Device times in an unknown unit cannot tell what a wait was for.
        if !draft.clocks_hold() {
            let deferred = std::mem::take(&mut parts.deferred_compilation_ns);
            let on_commands = parts.kernel_wait_ns + parts.transfer_wait_ns + parts.unknown_wait_ns;
            parts.driver_ns -= self.waiting_ns - on_commands - deferred;
            parts.compilation_ns -= deferred;
            (parts.kernel_wait_ns, parts.transfer_wait_ns) = (0, 0);
            parts.unknown_wait_ns = self.waiting_ns;
        }
        let has_all_calls = !self.lacks_calls && !draft.has_gaps && self.first_call_ns.is_some();
        draft.report.wall_time = draft.report.wall_ns.and(has_all_calls.then_some(parts));
        Ok(())
    }
}
