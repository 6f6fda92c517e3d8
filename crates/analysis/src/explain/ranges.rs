//! Adds up the time of the commands that were queued in each named range, and its time on the host.
//!
//! A command is in the ranges that are open on its thread. If there are none, it is in those of the
//! whole process, since a framework can launch from a thread of its own while the program's waits.
//! That thread's waits for the device are then the range's too.

use super::Fact;
use crate::report::Operation;
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

/// Past this many ranges at once, none is given a figure.
const MOST_OPEN: usize = 4096;
/// An enqueue blocks on a full queue, and a release on the commands that use the memory. Such a call
/// is taken to wait once it has lasted this long, which is a few times what a launch costs.
const WORKING_CALL_NS: u64 = 20_000;

struct Open {
    process: u32,
    thread: u32,
    row: Option<u32>,
    end_ns: u64,
    /// The last other thread to queue a command in it.
    helper: Option<u32>,
    /// The end of its waits so far, which two threads can overlap.
    waited_until_ns: u64,
}

#[derive(Default)]
pub(super) struct Ranges {
    open: Vec<Open>,
    is_overrun: bool,
    has_commands: bool,
    commands: u64,
    /// For each row that has commands, the time of those that were timed, and the number of the last.
    /// A name can nest in itself.
    totals: FxHashMap<u32, (Option<u64>, u64)>,
    /// For each row, its time on the host, less its waits.
    host_ns: FxHashMap<u32, u64>,
    /// The end of the report's time. Later waits are not seen.
    until_ns: u64,
}

impl Ranges {
    pub(super) fn until(until_ns: u64) -> Self {
        Self { until_ns, ..Self::default() }
    }

    pub(super) fn end_at(&mut self, ns: u64) {
        self.until_ns = self.until_ns.min(ns);
    }

    pub(super) fn open(&mut self, range: &Fact) {
        self.open.retain(|it| it.end_ns > range.at_ns);
        self.is_overrun |= self.open.len() >= MOST_OPEN;
        if let Some(end_ns) = range.returned_ns.filter(|_| !self.is_overrun) {
            let Fact { process, thread, row, at_ns, .. } = *range;
            self.open.push(Open { process, thread, row, end_ns, helper: None, waited_until_ns: 0 });
            if let Some(row) = row {
                let host_ns = self.host_ns.entry(row).or_default();
                *host_ns = host_ns.saturating_add(end_ns.min(self.until_ns).saturating_sub(at_ns));
            }
        }
    }

    #[inline]
    pub(super) fn add(&mut self, fact: &Fact) {
        self.has_commands |= fact.is_command;
        if !self.open.is_empty() {
            self.add_within(fact);
            self.subtract_wait(fact);
        }
    }

    fn subtract_wait(&mut self, fact: &Fact) {
        let (Some(returned_ns), Some(wait_from_ns)) = (fact.returned_ns, waits_from_ns(fact))
        else {
            return;
        };
        let has_own =
            self.open.iter().any(|it| (it.process, it.thread) == (fact.process, fact.thread));
        for range in self.open.iter_mut().filter(|it| it.process == fact.process) {
            if fact.is_command && !has_own {
                range.helper = Some(fact.thread);
            }
            let from_ns = wait_from_ns.max(range.waited_until_ns);
            let to_ns = returned_ns.min(range.end_ns).min(self.until_ns);
            if from_ns < to_ns
                && (range.thread == fact.thread || !has_own && range.helper == Some(fact.thread))
                && let Some(host_ns) = range.row.and_then(|row| self.host_ns.get_mut(&row))
            {
                *host_ns = host_ns.saturating_sub(to_ns - from_ns);
                range.waited_until_ns = to_ns;
            }
        }
    }

    fn add_within(&mut self, fact: &Fact) {
        self.open.retain(|it| it.end_ns > fact.at_ns);
        let ns = fact.duration_ns();
        // A command that the driver refused is neither timed nor outstanding.
        if !fact.is_device_work() || ns.or(fact.outstanding_until_ns).is_none() {
            return;
        }
        self.commands += 1;
        let around = || self.open.iter().filter(|it| it.process == fact.process);
        let has_own = around().any(|it| it.thread == fact.thread);
        for row in around().filter(|it| !has_own || it.thread == fact.thread).flat_map(|it| it.row)
        {
            let (total_ns, last) = self.totals.entry(row).or_default();
            if std::mem::replace(last, self.commands) != self.commands
                && let Some(ns) = ns
            {
                *total_ns = Some(total_ns.unwrap_or(0).saturating_add(ns));
            }
        }
    }

    /// `operations` are in the order of their rows.
    pub(super) fn describe_host_time(&self, operations: &mut [Operation]) {
        for (&row, &ns) in self.host_ns.iter().filter(|_| !self.is_overrun) {
            let operation = &mut operations[row as usize];
            operation.host_ns = operation.total_ns.and(Some(ns));
        }
    }

    /// `operations` are in the order of their rows. Unless the recording `is_complete`, a range with no
    /// command may have had some.
    pub(super) fn describe(&self, operations: &mut [Operation], is_complete: bool) {
        let is_known = self.has_commands && !self.is_overrun;
        for (row, operation) in (0..).zip(operations).filter(|it| it.1.kind == Kind::Range) {
            let total_ns = self.totals.get(&row).map_or(is_complete.then_some(0), |it| it.0);
            operation.device_ns = total_ns.filter(|_| is_known);
        }
    }
}

/// When a call begins to wait for the device, if it lasts that long. `None` for a call that cannot wait.
fn waits_from_ns(call: &Fact) -> Option<u64> {
    if call.is_blocking {
        return Some(call.at_ns);
    }
    (call.is_command || call.kind == Kind::Free).then(|| call.at_ns.saturating_add(WORKING_CALL_NS))
}
