//! Adds up the time of the commands that were queued in each named range.
//!
//! A command is in the ranges that are open on its thread. If there are none, it is in those of the
//! whole process, since a framework can launch from a thread of its own while the program's waits.

use super::Fact;
use crate::report::Operation;
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

/// Past this many ranges at once, none is given a figure.
const MOST_OPEN: usize = 4096;

struct Open {
    process: u32,
    thread: u32,
    row: Option<u32>,
    end_ns: u64,
}

#[derive(Default)]
pub(super) struct Ranges {
    open: Vec<Open>,
    is_overrun: bool,
    has_commands: bool,
    commands: u64,
    /// For each row, its time, and the number of the last command in it. A name can nest in itself.
    totals: FxHashMap<u32, (u64, u64)>,
}

impl Ranges {
    pub(super) fn open(&mut self, range: &Fact) {
        self.open.retain(|it| it.end_ns > range.at_ns);
        self.is_overrun |= self.open.len() >= MOST_OPEN;
        if let Some(end_ns) = range.returned_ns.filter(|_| !self.is_overrun) {
            let Fact { process, thread, row, .. } = *range;
            self.open.push(Open { process, thread, row, end_ns });
        }
    }

    #[inline]
    pub(super) fn add(&mut self, fact: &Fact) {
        self.has_commands |= fact.is_command;
        if !self.open.is_empty() {
            self.add_within(fact);
        }
    }

    fn add_within(&mut self, fact: &Fact) {
        self.open.retain(|it| it.end_ns > fact.at_ns);
        let Some(ns) = fact.duration_ns().filter(|_| fact.is_device_work()) else { return };
        self.commands += 1;
        let around = || self.open.iter().filter(|it| it.process == fact.process);
        let has_own = around().any(|it| it.thread == fact.thread);
        for row in around().filter(|it| !has_own || it.thread == fact.thread).flat_map(|it| it.row)
        {
            let (total_ns, last) = self.totals.entry(row).or_default();
            if std::mem::replace(last, self.commands) != self.commands {
                *total_ns = total_ns.saturating_add(ns);
            }
        }
    }

    /// `operations` are in the order of their rows. Unless the recording `is_complete`, a range with no
    /// command may have had some.
    pub(super) fn describe(&self, operations: &mut [Operation], is_complete: bool) {
        let is_known = self.has_commands && !self.is_overrun;
        for (row, operation) in (0..).zip(operations).filter(|it| it.1.kind == Kind::Range) {
            let total_ns = self.totals.get(&row).map(|it| it.0).or(is_complete.then_some(0));
            operation.device_ns = total_ns.filter(|_| is_known);
        }
    }
}
