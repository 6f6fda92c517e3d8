//! Turns stored records into [`ResolvedEvent`]s, for the report, the exports and the live figures.

pub(crate) mod access;
mod batches;
mod calibrate;
mod devices;
mod event;
mod held_memory;
mod history;
pub(crate) mod latency;
pub(crate) mod recording;
mod resolver;

pub(crate) use batches::{BLOCK_EVENTS, BatchReader, for_each_block};
pub(crate) use calibrate::calibrate;
pub(crate) use devices::Devices;
pub(crate) use event::{Novelty, Provenance, ResolvedEvent, Subject};
pub(crate) use held_memory::{Effect, HeldMemory, MemoryChange};
pub(crate) use history::History;
pub(crate) use resolver::{RecordedProcess, Resolver, Source};

use crate::rules::LOST_NAME;
use kernelscope_trace::{Batch, Name, NameId};

/// The name that an id stands for.
pub(crate) fn name_of(batch: &Batch, id: Option<NameId>) -> Name {
    let lost = || Name { text: LOST_NAME.into(), ..Name::default() };
    id.and_then(|id| batch.dictionary.name(id)).unwrap_or_else(lost)
}
