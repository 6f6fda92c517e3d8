//! The allocations of operations that have settled, kept for the next ones.

use super::op::Slot;
use super::{Outcome, Shared};
use crate::work::Job;
use std::sync::Weak;

/// Allocating these would be a fifth of the cost of a dispatch.
const MOST: usize = 256;

#[derive(Default)]
pub(super) struct Spares {
    #[allow(clippy::vec_box, reason = "the boxes are what is kept")]
    jobs: Vec<Box<Job>>,
    outcomes: Vec<Outcome>,
}

impl Spares {
    /// Returns an outcome for a submission, and gives this thread a spare job for the next one.
    #[inline]
    pub(super) fn hand_out(&mut self, shared: &Weak<Shared>) -> Outcome {
        self.jobs.pop().into_iter().for_each(Job::recycle);
        self.outcomes.pop().unwrap_or_else(|| Slot::of(shared))
    }

    #[inline]
    pub(super) fn keep_job(&mut self, mut job: Box<Job>) {
        // A job with capacity for many steps would hold that memory forever.
        if self.jobs.len() < MOST && job.steps.capacity() == 1 {
            job.clear();
            self.jobs.push(job);
        }
    }

    /// The outcome must be unset, and have no other references.
    #[inline]
    pub(super) fn keep_outcome(&mut self, outcome: Outcome) {
        if self.outcomes.len() < MOST {
            self.outcomes.push(outcome);
        }
    }
}
