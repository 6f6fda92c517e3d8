//! Puts the traces of several hosts on one clock, by the ends of their collectives.

use crate::report::Report;
use rustc_hash::FxHashMap;

/// How the clocks of a job's ranks stand to each other on the timeline.
#[derive(Clone, Copy, Debug, Eq, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RankClocks {
    /// No trace had to be shifted.
    Same,
    /// Some traces were shifted.
    Aligned,
    /// No collective shows the offset of some rank's clock.
    MayDiffer,
}

/// What is added to the times of each trace.
pub(super) struct Shifts {
    by_trace: Vec<Option<i64>>,
    /// A device whose name is shared by hosts with different clocks is not shifted.
    by_device: FxHashMap<String, i64>,
}

pub(super) fn shifted((from_ns, to_ns): (i64, i64), by_ns: i64) -> (i64, i64) {
    (from_ns.saturating_add(by_ns), to_ns.saturating_add(by_ns))
}

impl Shifts {
    pub(super) fn new(report: &Report) -> Self {
        let traces = || {
            report.recordings.iter().enumerate().map(|(trace, it)| {
                let host = it.host.as_deref().filter(|it| !it.is_empty());
                (host, report.clock_offsets_ns.get(trace).copied().flatten())
            })
        };
        // A host has one clock, though its ranks' kernels end a little apart. The deciding host's least offset is 0.
        let mut by_host = FxHashMap::<&str, i64>::default();
        for (host, ns) in traces().filter_map(|(host, ns)| host.zip(ns)) {
            let least = by_host.entry(host).or_insert(ns);
            *least = std::cmp::min_by_key(*least, ns, |it| it.unsigned_abs());
        }
        let by_trace = traces().map(|(host, ns)| host.map_or(ns, |it| by_host.get(it).copied()));
        Self { by_trace: by_trace.collect(), by_device: FxHashMap::default() }
    }

    #[inline]
    pub(super) fn of_trace(&self, trace: usize) -> i64 {
        self.by_trace.get(trace).copied().flatten().unwrap_or(0)
    }

    /// The furthest that any trace moves back, which is 0 or less.
    pub(super) fn earliest_ns(&self) -> i64 {
        self.by_trace.iter().flatten().copied().fold(0, i64::min)
    }

    pub(super) fn add_device(&mut self, name: &str, ns: i64) {
        let known = self.by_device.entry(name.into()).or_insert(ns);
        *known = if *known == ns { ns } else { 0 };
    }

    pub(super) fn of_device(&self, name: &str) -> i64 {
        self.by_device.get(name).copied().unwrap_or(0)
    }

    pub(super) fn of_ranks(&self, report: &Report) -> RankClocks {
        let traces = report.ranks.iter().filter_map(|it| Some(it.process.as_ref()?.recording));
        match Option::<Vec<_>>::from_iter(traces.map(|it| *self.by_trace.get(it)?)) {
            None => RankClocks::MayDiffer,
            Some(all) if all.iter().all(|&ns| ns == 0) => RankClocks::Same,
            Some(_) => RankClocks::Aligned,
        }
    }
}
