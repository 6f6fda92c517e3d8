//! The timed encoders of one command buffer, from their descriptors to their times.

use super::sampler::Sampler;
use super::timing::clock::{Fit, Reading};
use super::timing::pool::Slot;
use super::timing::samples::{Fault, judge};
use crate::session::Completion;
use kernelscope_trace::DeviceTimes;
use objc2_metal::MTLComputePassDescriptor;

/// The caller must provide the autorelease pool.
#[derive(Debug, Default)]
pub(super) struct Passes {
    slots: Vec<Result<Slot, Fault>>,
    before: Option<Reading>,
}

impl Passes {
    pub(super) fn add(&mut self, sampler: &Sampler, pass: &MTLComputePassDescriptor) {
        let slot = sampler.attach(pass);
        if slot.is_ok() {
            self.before.get_or_insert_with(|| sampler.reading_before());
        }
        self.slots.push(slot);
    }

    /// Reads the samples of a command buffer that has ended with the times `buffer`.
    pub(super) fn resolve(self, sampler: &Sampler, buffer: &DeviceTimes) -> Completion {
        let ends = self.before.zip(buffer.end);
        let fit = ends.and_then(|(before, end)| Fit::new(before, sampler.reading_after(end)));
        judge(self.slots.into_iter().map(|slot| sampler.resolve(slot?)), fit, buffer)
    }

    /// Gives up on a command buffer that may still run.
    pub(super) fn abandon(self, sampler: &Sampler) {
        self.slots.into_iter().flatten().for_each(|slot| sampler.abandon(slot));
    }
}
