//! The allocations of operations that have settled, kept for the next ones.

use super::Outcome;
use crate::work::Job;

/// Allocating these would be a fifth of the cost of a dispatch.
const MOST: usize = 256;

#[derive(Default)]
pub(super) struct Spares {
    #[allow(clippy::vec_box, reason = "the boxes are what is kept")]
    jobs: Vec<Box<Job>>,
    outcomes: Vec<Outcome>,
}

impl Spares {
    /// Gives an outcome for a submission, and leaves its thread a job for the next.
    #[inline]
    pub(super) fn hand_out(&mut self) -> Outcome {
        self.jobs.pop().into_iter().for_each(Job::recycle);
        self.outcomes.pop().unwrap_or_default()
    }

    #[inline]
    pub(super) fn keep_job(&mut self, mut job: Box<Job>) {
        // The room for many steps would be held for ever.
        if self.jobs.len() < MOST && job.steps.capacity() == 1 {
            job.clear();
            self.jobs.push(job);
        }
    }

    /// It must be unset, and have no other holder.
    #[inline]
    pub(super) fn keep_outcome(&mut self, outcome: Outcome) {
        if self.outcomes.len() < MOST {
            self.outcomes.push(outcome);
        }
    }
}
