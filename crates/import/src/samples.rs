//! Chooses when and on which threads the spans are read as host samples, which give idle time its causes and lines.
//!
//! The profiler has timed every span, so a sample says what was open at its moment. No span says whether its thread was on a
//! processor, so most samples have no state.

use crate::profile::Thread;
use kernelscope_trace::{Denial, HostSample, HostSamples, ThreadSamples};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const LEAST_INTERVAL_NS: u64 = 100_000;
/// A longer profile has a longer interval.
const MOST_ROUNDS: u64 = 400_000;
const CHUNK_ROUNDS: usize = 4096;
const MOST_THREADS: usize = 5;

pub(crate) struct Sampler {
    /// The time of the next round.
    pub(crate) next_ns: u64,
    interval_ns: u64,
    pub(crate) threads: Vec<ThreadSamples>,
}

impl Sampler {
    /// Samples the main thread and the threads with the most calls.
    pub(crate) fn new(
        threads: &BTreeMap<u32, Thread>,
        pid: Option<u32>,
        (start_ns, end_ns): (u64, u64),
    ) -> Self {
        let mut chosen =
            Vec::from_iter(threads.iter().filter(|(id, it)| it.calls != 0 || Some(**id) == pid));
        chosen.sort_by_key(|(id, it)| Reverse((Some(**id) == pid, it.calls)));
        let samples = |(&thread, _)| ThreadSamples {
            thread,
            is_main: Some(thread) == pid,
            samples: Vec::new(),
        };
        let threads = chosen.into_iter().take(MOST_THREADS).map(samples).collect();
        Self {
            next_ns: start_ns,
            interval_ns: LEAST_INTERVAL_NS.max((end_ns - start_ns) / MOST_ROUNDS),
            threads,
        }
    }

    pub(crate) fn add(&mut self, position: usize, sample: HostSample) {
        self.threads[position].samples.push(sample);
    }

    /// Ends a round, and gives the samples if they fill a chunk.
    pub(crate) fn end_round(&mut self) -> Option<HostSamples> {
        self.next_ns += self.interval_ns;
        self.threads.first().filter(|it| it.samples.len() >= CHUNK_ROUNDS)?;
        self.take()
    }

    pub(crate) fn take(&mut self) -> Option<HostSamples> {
        self.threads.first().filter(|it| !it.samples.is_empty())?;
        let take = |it: &mut ThreadSamples| ThreadSamples {
            samples: std::mem::take(&mut it.samples),
            ..*it
        };
        Some(HostSamples {
            denial: Some(Denial::States),
            threads: self.threads.iter_mut().map(take).collect(),
        })
    }
}
