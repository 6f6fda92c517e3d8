//! kernelscope's event model, and the writer and streaming reader of its trace format.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
#![forbid(unsafe_code)]

pub mod api;
mod batch;
mod builder;
mod catalog;
mod children;
#[cfg(target_os = "linux")]
mod collect;
mod definitions;
mod error;
mod format;
mod host_samples;
mod import;
mod intern;
mod locate;
mod read;
mod recording;
mod samples;
mod stacks;
pub mod successor;
mod write;

pub use api::{Api, Framework};
pub use batch::Batch;
pub use builder::{Builder, ProcessHandle};
pub use children::{Children, KilledChild};
#[cfg(target_os = "linux")]
pub use collect::{Collector, Observer, TraceFile};
pub use definitions::{Device, Dictionary, Name, Process};
pub use error::{Error, Problem};
pub use format::{VERSION, is_trace};
pub use host_samples::{Denial, HostSample, HostSamples, ThreadSamples, ThreadState};
pub use import::Import;
pub use intern::Interner;
pub use kernelscope_record::StackId;
pub use kernelscope_record::region::Definition;
pub use kernelscope_record::stack::{Cut, StackMode};
pub use kernelscope_record::{Abilities, CallRole, Collective, CollectiveKind, TimeBase};
pub use kernelscope_record::{
    BufferId, Detail, DeviceId, DeviceTimes, Event, EventId, Flags, Kind, Loss, NameId, Place,
    ProcessId, QueueId, Record, Segment, State, Status, UntimedCause, WorkSize, attributes,
    prefetch_for_writing, range_name, word,
};
pub use kernelscope_symbols::{Activity, Frame, Language, Owner, Unresolved, source_hash};
pub use locate::{source_of, spool_of};
pub use read::{ChunkReader, Condition, Extent, HostSampleReader, SampleReader, Trace};
pub use recording::{Cost, Discarded, Ending, Exit, Recording};
pub use samples::{Counter, Measurement, Reading, Sample, Samples, THROTTLE_REASONS};
pub use stacks::{CallStacks, FrameIndex, Stack, StackChunks, StackIndex, StackLabels, Stacks};
pub use write::Writer;
