//! Which trace and process a timeline's entry came from.

use crate::report;
use crate::summary::stream::span_ns;
use crate::timeline::Entry;
use kernelscope_trace::{Batch, Error, Trace};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A recorded process.
#[derive(Clone, Debug)]
pub struct Process {
    /// As the report names it.
    pub identity: report::Process,
    /// The time of its first event.
    first_ns: i64,
    /// The time of its last.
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

#[derive(Debug)]
struct Recorded {
    host: Option<String>,
    end_ns: i64,
    origin: Origin,
    /// An `exec` gives a pid several processes. They are in order of time.
    by_pid: FxHashMap<u32, Vec<usize>>,
}

#[derive(Debug, Default)]
pub(super) struct Processes {
    pub(super) list: Vec<Process>,
    /// By the start and the rank, which with the host and the end tell an entry's source from others.
    traces: FxHashMap<(i64, Option<u64>), Vec<Recorded>>,
}

impl Processes {
    pub(super) fn find(traces: &mut [Trace]) -> Result<Self, Error> {
        let earliest = traces.iter().filter_map(|it| Some(it.recording()?.start_unix_ns)).min();
        let (mut found, mut batch) = (Self::default(), Batch::default());
        for (recording, trace) in traces.iter_mut().enumerate() {
            let (about, (start, end)) = (trace.recording().cloned(), span_ns(trace));
            let late_ns = about.as_ref().zip(earliest).map_or(0, |it| it.0.start_unix_ns - it.1);
            let origin = Origin { shift: late_ns.wrapping_sub(start), process: None };
            let mut spans = BTreeMap::new();
            for (index, it) in trace.extents().enumerate() {
                let span = spans.entry(it.process).or_insert((it.first_ns, it.last_ns, index));
                *span = (span.0.min(it.first_ns), span.1.max(it.last_ns), span.2);
            }
            let mut spans: Vec<_> = spans.into_values().collect();
            spans.sort_unstable();
            let mut by_pid = FxHashMap::<u32, Vec<usize>>::default();
            for (first, last, index) in spans {
                trace.peek(index, &mut batch)?;
                let Some(it) = batch.dictionary.process() else { continue };
                by_pid.entry(it.pid).or_default().push(found.list.len());
                found.list.push(Process {
                    identity: report::Process { pid: it.pid, name: it.name, recording },
                    first_ns: origin.place(first),
                    last_ns: origin.place(last),
                });
            }
            let key = (origin.place(start), about.as_ref().and_then(|it| it.rank));
            let (host, end_ns) = (about.map(|it| it.host), origin.place(end));
            found.traces.entry(key).or_default().push(Recorded { host, end_ns, origin, by_pid });
        }
        Ok(found)
    }

    /// When the last recording ended.
    pub(super) fn end_ns(&self) -> i64 {
        self.traces.values().flatten().map(|it| it.end_ns).fold(0, i64::max)
    }

    pub(super) fn origin_of(&self, entry: &Entry<'_>) -> Origin {
        let source = entry.source;
        let mut alike = self.traces.get(&(source.start_ns, source.rank)).into_iter().flatten();
        let Some(trace) = alike.find(|it| it.host == source.host && it.end_ns == source.end_ns)
        else {
            return Origin::default();
        };
        let begin_ns = trace.origin.place(entry.event.host_begin_ns());
        let process = entry.pid.and_then(|pid| {
            let all = trace.by_pid.get(&pid)?;
            let begun = all.partition_point(|&at| self.list[at].first_ns <= begin_ns);
            all.get(begun.saturating_sub(1)).copied()
        });
        Origin { process, ..trace.origin }
    }
}
