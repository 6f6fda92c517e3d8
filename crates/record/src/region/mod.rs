//! A region: a preallocated part of an [`Arena`] that one thread at a time appends records to.
//!
//! ```text
//! word  0   magic and version
//!       1   process
//!       2   role
//!       3   lease: how often the region has been taken up
//!       4   the word after the last whole record
//!       5   the last lease that the writer has sealed
//!       6   one if the writer will never touch the region again
//!       7   one if the writer's mapping keeps the region's first byte locked, until the process ends or calls `exec`
//!       8   the last lease that is wholly in the trace; the launcher writes this one
//!       9   how far records have been stored and then discarded, under `--keep last`; likewise
//!      10   number, which no other region of the recording has
//!      11   size in bytes
//!      16.. records: an event, its wait list, and its attributes padded to a word
//! ```
//!
//! A record is appended when its call begins and is updated in place as the call advances, so
//! finishing a record never needs more space. A *lease* is one cycle of filling the region: the
//! lease number rises each time that the writer reuses the region. A record's sequence number is
//! its region, lease and position.

mod arena;
#[cfg(target_os = "linux")]
mod mappings;
#[cfg(target_os = "linux")]
mod obtain;
mod reader;
#[cfg(target_os = "linux")]
mod writer;

pub use arena::Arena;
#[cfg(target_os = "linux")]
pub use arena::{RegionSpec, charge};
#[cfg(target_os = "linux")]
pub use mappings::{SpareMappings, allow_attaching, detach_all};
#[cfg(target_os = "linux")]
pub use obtain::new_process;
pub use reader::{Cursor, RegionReader, Upto};
#[cfg(target_os = "linux")]
pub use writer::{RegionWriter, Slot};

use crate::{Event, word};

/// The size of the smallest region.
pub const MIN_BYTES: usize = 4 << 10;
/// The size of the largest region.
pub const MAX_BYTES: usize = 256 << 10;

const MAGIC: u64 = u64::from_le_bytes(*b"KSREGN\0\x01");
const PROCESS: usize = 1;
const ROLE: usize = 2;
const LEASE: usize = 3;
const COMMITTED: usize = 4;
const SEALED: usize = 5;
const RETIRED: usize = 6;
#[cfg(target_os = "linux")]
const LOCKED: usize = 7;
const RELEASED: usize = 8;
/// This word holds a lease in its upper bits, and a number of records in the low [`RECORD_BITS`].
const DISCARDED: usize = 9;
const RECORD_BITS: u32 = 16;
const NUMBER: usize = 10;
const BYTES: usize = 11;
const FIRST_RECORD: usize = 16;

/// What a region holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// Events. The region is reused once its events are in the trace.
    Events = 1,
    /// A process's [`Definition`]s. The region stays as long as the process.
    Definitions = 2,
}

impl Role {
    fn from_code(code: u64) -> Option<Self> {
        [Self::Events, Self::Definitions].into_iter().find(|&role| role as u64 == code)
    }
}

/// The words before the records, in a new region.
#[cfg(target_os = "linux")]
fn header(spec: RegionSpec, number: u64) -> [u64; FIRST_RECORD] {
    let mut words = [0; FIRST_RECORD];
    words[0] = MAGIC;
    words[PROCESS] = spec.process.get().into();
    words[ROLE] = spec.role as u64;
    words[LEASE] = 1;
    words[COMMITTED] = FIRST_RECORD as u64;
    words[NUMBER] = number;
    words[BYTES] = spec.bytes as u64;
    words
}

/// What an id stands for. A record in a region of definitions describes it by attributes.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Definition {
    /// The process itself.
    Process,
    /// A name.
    Name(crate::NameId),
    /// A device.
    Device(crate::DeviceId),
    /// A call stack without its symbols. Only regions have these.
    Stack(crate::StackId),
    /// What frames of such a stack are in.
    Code(crate::CodeId),
}

impl Definition {
    /// The number under which this is stored.
    pub fn stored(self) -> u64 {
        match self {
            Self::Process => 0,
            Self::Name(id) => u64::from(id.get()) << 4 | 1,
            Self::Device(id) => u64::from(id.get()) << 4 | 2,
            Self::Stack(id) => u64::from(id.get()) << 4 | 3,
            Self::Code(id) => u64::from(id.get()) << 4 | 4,
        }
    }

    /// Undoes [`stored`](Self::stored), unless a later release added the type of definition.
    pub fn load(stored: u64) -> Option<Self> {
        match stored & 15 {
            0 => Some(Self::Process),
            1 => crate::NameId::new((stored >> 4).try_into().ok()?).map(Self::Name),
            2 => crate::DeviceId::new((stored >> 4).try_into().ok()?).map(Self::Device),
            3 => crate::StackId::new((stored >> 4).try_into().ok()?).map(Self::Stack),
            4 => crate::CodeId::new((stored >> 4).try_into().ok()?).map(Self::Code),
            _ => None,
        }
    }

    /// The event that carries this definition in a region.
    pub fn carrier(self) -> Event {
        let mut event = Event::default().with_status(crate::Status::new(crate::State::Done));
        event.0[word::ID] = self.stored();
        event
    }

    /// Undoes [`carrier`](Self::carrier).
    pub fn carried_by(event: &Event) -> Option<Self> {
        Self::load(event.0[word::ID])
    }
}

/// Up to eight bytes as a word.
pub(crate) fn pack(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
