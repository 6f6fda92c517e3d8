//! Splits the wall time, so that each moment is in exactly one part.
//!
//! A moment goes to the first of these that holds for any thread: compiling; waiting while a kernel
//! runs; waiting while a transfer does; waiting for a command that has no times; in the driver. What
//! is left is the host's own work.

use super::Fact;
use super::spans::{Spans, Stream};
use crate::report::WallTime;
use crate::window::Intervals;
use kernelscope_trace::Kind;

/// A call that takes this long counts as a wait, whatever it says: a full queue makes any enqueue one.
const LONG_CALL_NS: u64 = 100_000;
/// How many of the scope's intervals are accounted for together, unless more calls are pending.
const SCOPE_STEP: usize = 4096;

#[derive(Default)]
pub(super) struct Wall {
    /// Whether some command has no call, as in a library session. CUDA's driver has a few of its own,
    /// which are on no thread.
    lacks_calls: bool,
    first_call_ns: Option<u64>,
    scope: Intervals,
    /// The time before this is accounted for.
    closed_ns: u64,
    compiling: Stream,
    calling: Stream,
    waiting: Stream,
    kernels: Stream,
    transfers: Stream,
    /// While a first launch was compiled for.
    starting: Stream,
    /// While a command that has no times may have run.
    outstanding: Stream,
    /// The intervals that were left when the last period was closed.
    left: usize,
    parts: WallTime,
    /// All the waiting, whatever for.
    waiting_ns: u64,
}

impl Wall {
    pub(super) fn new(scope: Intervals) -> Self {
        Self { scope, ..Self::default() }
    }

    #[inline]
    pub(super) fn add(&mut self, fact: &Fact) {
        match (fact.ran_ns.filter(|_| fact.is_device_work()), fact.kind) {
            (Some((start, end)), Kind::Kernel) => self.kernels.add(start, end),
            (None, _) => {}
            (Some((start, end)), _) => self.transfers.add(start, end),
        }
        if let Some(until) = fact.outstanding_until_ns {
            self.outstanding.add(fact.at_ns, until);
        }
        let Some(returned) = fact.returned_ns else {
            self.lacks_calls |= fact.is_command && fact.thread != 0;
            return;
        };
        self.first_call_ns.get_or_insert(fact.at_ns);
        self.calling.add(fact.at_ns, returned);
        if fact.kind == Kind::Compile {
            self.compiling.add(fact.at_ns, returned);
        } else if fact.is_blocking || fact.is_command && fact.call_ns() >= Some(LONG_CALL_NS) {
            self.waiting.add(fact.at_ns, returned);
        }
        if let Some((start, _)) = fact.ran_ns.filter(|_| fact.setting.is_compiled_for) {
            self.starting.add(fact.unhindered_ns(), start);
        }
    }

    fn pending(&self) -> usize {
        [&self.calling, &self.kernels, &self.transfers].map(Stream::len).iter().sum()
    }

    /// Accounts for the time before `time`, unless too little has come since it last did.
    pub(super) fn close(&mut self, time: u64) {
        if self.pending() <= 2 * self.left && time != u64::MAX {
            return;
        }
        while self.closed_ns < time {
            let step = SCOPE_STEP.max(self.pending());
            let scope = Vec::from_iter(self.scope.clip(self.closed_ns, time).take(step));
            self.closed_ns = scope.get(step - 1).map_or(time, |last| last.1);
            self.account(&Spans::new(scope), self.closed_ns);
        }
    }

    /// `scope` is what was left of the scope before `time`.
    fn account(&mut self, scope: &Spans, time: u64) {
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
        self.left = self.pending();

        let (calling, host) = scope.split(&calling);
        let before_first = Spans::new(vec![(0, self.first_call_ns.unwrap_or(u64::MAX))]);
        let (compiling, rest) = scope.split(&compiling);
        let waiting = rest.split(&waiting).0;
        self.waiting_ns += waiting.total();
        let (on_kernels, waiting) = waiting.split(&kernels);
        let (on_transfers, idle) = waiting.split(&transfers);
        let (unknown, idle) = idle.split(&outstanding);
        let deferred = idle.split(&starting).0.total();

        let parts = &mut self.parts;
        let others = [&compiling, &on_kernels, &on_transfers, &unknown].map(Spans::total);
        parts.host_ns += host.total();
        parts.before_first_call_ns += scope.split(&before_first).0.total();
        parts.driver_ns += calling.total() - others.iter().sum::<u64>() - deferred;
        parts.compilation_ns += others[0] + deferred;
        parts.deferred_compilation_ns += deferred;
        parts.kernel_wait_ns += others[1];
        parts.transfer_wait_ns += others[2];
        parts.unknown_wait_ns += others[3];
    }

    /// The parts. Where the devices' times are in no known unit, they cannot tell what a wait was for.
    pub(super) fn finish(self, clocks_hold: bool) -> Option<WallTime> {
        let mut parts = self.parts;
        if !clocks_hold {
            let deferred = std::mem::take(&mut parts.deferred_compilation_ns);
            let on_commands = parts.kernel_wait_ns + parts.transfer_wait_ns + parts.unknown_wait_ns;
            parts.driver_ns -= self.waiting_ns - on_commands - deferred;
            parts.compilation_ns -= deferred;
            (parts.kernel_wait_ns, parts.transfer_wait_ns) = (0, 0);
            parts.unknown_wait_ns = self.waiting_ns;
        }
        (!self.lacks_calls && self.first_call_ns.is_some()).then_some(parts)
    }
}
