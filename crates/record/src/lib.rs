//! The fixed records of kernelscope, and the shared regions that a program writes them to.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.

pub mod annex;
pub mod announcement;
pub mod attributes;
#[cfg(target_os = "linux")]
pub mod broker;
pub mod bulletin;
#[cfg(target_os = "linux")]
pub mod clock;
mod collective;
pub mod control;
pub mod cpython;
pub mod cupti;
mod detail;
#[cfg(target_os = "linux")]
pub mod disk;
mod event;
mod ids;
mod kind;
#[cfg(target_os = "linux")]
mod lock;
mod loss;
mod mapping;
#[cfg(unix)]
pub mod maps;
mod meaning;
mod prefetch;
#[cfg(target_os = "linux")]
pub mod process_stat;
pub mod range_name;
#[cfg(target_os = "linux")]
pub mod rank;
pub mod region;
#[cfg(target_os = "linux")]
mod sender;
pub mod spool;
pub mod stack;
mod status;
pub mod unwind;
pub mod varint;

pub use collective::{Collective, CollectiveKind};
pub use detail::{Detail, Place, Segment, WorkSize};
pub use event::{Event, Flags, Record, word};
pub use ids::{BufferId, CodeId, DeviceId, EventId, NameId, ProcessId, QueueId, StackId};
pub use kind::Kind;
pub use loss::{Loss, UntimedCause};
pub use meaning::{Abilities, CallRole, TimeBase};
pub use prefetch::prefetch_for_writing;
pub use status::{DeviceTimes, State, Status};
