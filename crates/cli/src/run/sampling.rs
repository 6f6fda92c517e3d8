//! Tells the host sampler about the program's processes and threads, and passes its samples to the trace.

use super::descendants::Descendants;
use super::live::Totals;
use kernelscope_host_sampler::{HostSampler, Note};
use kernelscope_trace::{Collector, Recording};
use std::time::{Duration, Instant};

const TELL_EVERY: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Sampling {
    sampler: HostSampler,
    tell_at: Instant,
}

impl Sampling {
    /// Under a budget, idle time is not known, so nothing is sampled.
    pub(super) fn start(recording: &Recording) -> Option<Self> {
        let sampler =
            recording.max_overhead_ppm.is_none().then(|| HostSampler::start(recording))??;
        Some(Self { sampler, tell_at: Instant::now() })
    }

    pub(super) fn exchange(
        &mut self,
        descendants: &mut Descendants,
        totals: &Totals,
        collector: &mut Collector,
    ) {
        if Instant::now() >= self.tell_at {
            self.tell_at = Instant::now() + TELL_EVERY;
            let recording = descendants
                .take_newly_recording()
                .into_iter()
                .map(|(pid, id)| Note::Recording(pid, id));
            let feeders =
                totals.take_feeders().into_iter().map(|(id, thread)| Note::Feeder(id, thread));
            let notes = recording.chain([Note::Descendants(descendants.running())]).chain(feeders);
            notes.for_each(|note| self.sampler.tell(note));
        }
        self.sampler.chunks().for_each(|chunk| collector.add_host_samples(chunk));
    }

    pub(super) fn finish(self, collector: &mut Collector) {
        self.sampler.finish().for_each(|chunk| collector.add_host_samples(chunk));
    }
}
