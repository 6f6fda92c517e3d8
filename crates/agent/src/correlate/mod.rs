//! Gets the device's times from an API that delivers records in batches, such as CUPTI.
//!
//! A backend opens a record in [`Calls`] when a call begins. The API's record of the work comes later with the call's
//! correlation id, and completes the open record in place.

mod by_id;
mod calls;

pub(crate) use calls::{Calls, Moment, Outcome, write};

use crate::backend::Backend;
use kernelscope_record::UntimedCause;

/// A backend whose records come in batches.
pub(crate) trait Batched: Backend + Default {
    /// Why a command has no times if the API gave no record of it.
    const NO_RECORD: UntimedCause;
    /// Why a command has no times if a forced flush took its record before the command had finished.
    const TAKEN_EARLY: UntimedCause;
}

/// The records that the API delivers for a call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Expected {
    /// Exactly one kernel.
    Kernel,
    /// Any number of commands of any kind.
    Graph,
    /// Copies or fills.
    Transfers,
    /// Allocations or releases, which take the place of the call's own record.
    Allocations,
    /// Records that repeat what the backend has recorded from the call's arguments.
    Repeats,
    /// No records, though the call blocks its queue.
    Gate,
    Nothing,
}

impl Expected {
    /// Whether the call queues work that the API times.
    pub(crate) fn is_command(self) -> bool {
        matches!(self, Self::Kernel | Self::Graph | Self::Transfers)
    }
}

/// An in-order queue, by the API's ids.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct QueueKey {
    pub(crate) id: u32,
    pub(crate) context: usize,
}
