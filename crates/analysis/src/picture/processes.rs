//! Which trace and process a timeline's entry came from.

use crate::report;
use crate::summary::stream::span_ns;
use crate::timeline::Entry;
use kernelscope_trace::{Batch, Error, ProcessId, Trace};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A recorded process.
#[derive(Clone, Debug)]
pub struct Process {
    /// As the report names it.
    pub identity: report::Process,
    /// The time of its last event.
    pub(super) last_ns: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Origin {
    shift: u64,
    /// A position in [`Processes::list`].
    pub(super) process: Option<usize>,
}

impl Origin {
    /// One of the process's host times, on the timeline's clock.
    #[inline]
    pub(super) fn place(self, host_ns: u64) -> i64 {
        host_ns.wrapping_add(self.shift) as i64
    }
}

#[derive(Debug, Default)]
pub(super) struct Processes {
    pub(super) list: Vec<Process>,
    /// When the last recording ended.
    pub(super) end_ns: i64,
    /// For each trace, what to add to its host times.
    shifts: Vec<u64>,
    /// Positions in the list, by the key of an entry's origin.
    positions: FxHashMap<(usize, Option<ProcessId>), usize>,
}

impl Processes {
    pub(super) fn find(traces: &mut [Trace]) -> Result<Self, Error> {
        let earliest = traces.iter().filter_map(|it| Some(it.recording()?.start_unix_ns)).min();
        let (mut found, mut batch) = (Self::default(), Batch::default());
        for (recording, trace) in traces.iter_mut().enumerate() {
            let (start, end) = span_ns(trace);
            let late_ns = trace.recording().zip(earliest).map_or(0, |it| it.0.start_unix_ns - it.1);
            let origin = Origin { shift: late_ns.wrapping_sub(start), process: None };
            let mut spans = BTreeMap::new();
            for (index, it) in trace.extents().enumerate() {
                let span = spans.entry(it.process).or_insert((it.first_ns, it.last_ns, index));
                *span = (span.0.min(it.first_ns), span.1.max(it.last_ns), span.2);
            }
            let mut spans: Vec<_> = spans.into_values().collect();
            spans.sort_unstable();
            for (_, last, index) in spans {
                trace.peek(index, &mut batch)?;
                let Some(it) = batch.dictionary.process() else { continue };
                found.positions.insert((recording, batch.process), found.list.len());
                found.list.push(Process {
                    identity: report::Process { pid: it.pid, name: it.name, recording },
                    last_ns: origin.place(last),
                });
            }
            found.shifts.push(origin.shift);
            found.end_ns = found.end_ns.max(origin.place(end));
        }
        Ok(found)
    }

    pub(super) fn origin_of(&self, entry: &Entry<'_>) -> Origin {
        let key = entry.origin().key;
        Origin { shift: self.shifts[key.0], process: self.positions.get(&key).copied() }
    }
}
