//! The reading side of a region, for the launcher and for readers of a trace.

use super::*;
use crate::mapping::{Access, Mapping};
use crate::spool::Spool;
use crate::{Event, ProcessId, Record, State, Status, word};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

/// How much of a region has been read.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Cursor {
    /// The lease that was being read.
    pub lease: u64,
    /// How many records of that lease have been read.
    pub records: u64,
    /// How many words of that lease have been read.
    words: usize,
}

/// Where reading stops.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Upto {
    /// Before the first record that can still change.
    FirstOpen,
    /// At the end, taking open records in their current state.
    End,
}

/// A mapping of a region. Nothing in the file is trusted.
#[derive(Clone, Debug)]
pub struct RegionReader {
    mapping: Arc<Mapping>,
    place: Place,
    number: u64,
    process: ProcessId,
    role: Role,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the launcher frees regions"))]
enum Place {
    Arena { arena: Arc<Arena>, offset: u64 },
    File(PathBuf),
}

impl RegionReader {
    /// Maps the region at one of an arena's [offsets](Arena::offsets). A region that has been freed
    /// gives `NotFound`.
    pub fn in_arena(arena: &Arc<Arena>, offset: u64) -> io::Result<Self> {
        loop {
            let frees = arena.frees();
            if !arena.has_region_at(offset) {
                return Err(io::ErrorKind::NotFound.into());
            }
            let region = Self::map(arena, offset);
            // Otherwise the header may have been partly that of a later region.
            if arena.frees() == frees {
                return region;
            }
        }
    }

    fn map(arena: &Arc<Arena>, offset: u64) -> io::Result<Self> {
        let map = |bytes| {
            let mapped = Mapping::part_of(&arena.file, arena.access, offset, bytes);
            mapped.map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => io::ErrorKind::InvalidData.into(),
                _ => error,
            })
        };
        let start = map(MIN_BYTES)?;
        let mapping = match start.load(BYTES) as usize {
            MIN_BYTES => start,
            bytes @ MIN_BYTES..=MAX_BYTES if offset.is_multiple_of(bytes as u64) => map(bytes)?,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        let number = mapping.load(NUMBER);
        Self::checked(mapping, Place::Arena { arena: Arc::clone(arena), offset }, number)
    }

    /// Maps a [region's own file](Spool::region_file). A file that its writer has not finished
    /// creating gives `UnexpectedEof`.
    pub fn in_file(spool: &Spool, number: u64) -> io::Result<Self> {
        let path = spool.region_file(number);
        let mapping = Mapping::open(&path, Access::Read, FIRST_RECORD)?;
        if mapping.load(0) == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Self::checked(mapping, Place::File(path), number)
    }

    fn checked(mapping: Mapping, place: Place, number: u64) -> io::Result<Self> {
        let process = mapping.load(PROCESS).try_into().ok().and_then(ProcessId::new);
        match (mapping.load(0), process, Role::from_code(mapping.load(ROLE))) {
            (MAGIC, Some(process), Some(role)) => {
                Ok(Self { mapping: Arc::new(mapping), place, number, process, role })
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// The number by which chunks say how far they have stored the region.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the region still exists, meaning that the launcher has not freed it. If the region
    /// was freed, the records that were just read may be another region's.
    pub fn exists(&self) -> bool {
        match &self.place {
            // The table is checked first, since reading a hole takes memory on tmpfs.
            Place::Arena { arena, offset } => {
                arena.has_region_at(*offset) && self.mapping.load(NUMBER) == self.number
            }
            Place::File(path) => path.exists(),
        }
    }

    /// The region's offset, if it is in this arena.
    pub fn offset_in(&self, other: &Arc<Arena>) -> Option<u64> {
        match &self.place {
            Place::Arena { arena, offset } if Arc::ptr_eq(arena, other) => Some(*offset),
            _ => None,
        }
    }

    /// Frees the region's range for another region. The writer must have
    /// [retired](Self::is_retired) the region, or ended.
    #[cfg(target_os = "linux")]
    pub fn free(&self) {
        if let Place::Arena { arena, offset } = &self.place {
            arena.free(*offset, self.bytes(), || self.mapping.store(NUMBER, 0));
        }
    }

    /// The process that writes the region.
    pub fn process(&self) -> ProcessId {
        self.process
    }

    /// What the region holds.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The size of the region.
    pub fn bytes(&self) -> usize {
        8 * self.mapping.words().len()
    }

    /// Whether the writing process has ended or called `exec`, if its lock on this region shows
    /// that.
    #[cfg(target_os = "linux")]
    pub fn writer_has_ended(&self) -> Option<bool> {
        match &self.place {
            Place::Arena { arena, offset } if self.mapping.load(LOCKED) == 1 => {
                crate::lock::is_held(&arena.file, *offset).map(|is_held| !is_held)
            }
            _ => None,
        }
    }

    /// Gives `visit` the records after `cursor`, and moves the cursor past them.
    ///
    /// Returns false if the region was reused meanwhile, or is damaged; what `visit` saw last may
    /// then be wrong. Reuse cannot happen while the launcher reads, since only the launcher allows
    /// reuse.
    #[inline]
    pub fn read(&self, cursor: &mut Cursor, upto: Upto, mut visit: impl FnMut(Record<'_>)) -> bool {
        let lease = self.mapping.load(LEASE);
        if cursor.lease != lease {
            *cursor = Cursor { lease, ..Cursor::default() };
        }
        let committed = usize::try_from(self.mapping.load(COMMITTED)).unwrap_or(usize::MAX);
        let words = self.mapping.words();
        let mut rest =
            words.get(FIRST_RECORD + cursor.words..committed.min(words.len())).unwrap_or_default();
        let (mut waits, mut attributes) = (Vec::new(), Vec::new());
        while let Some((fixed, after)) = rest.split_first_chunk::<{ word::COUNT }>() {
            let status = Status(fixed[word::STATUS].load(Ordering::Relaxed));
            if upto == Upto::FirstOpen && status.state().is_some_and(State::is_open) {
                return true;
            }
            fence(Ordering::Acquire);
            let event = Event(std::array::from_fn(|at| fixed[at].load(Ordering::Relaxed)));
            let event = event.with_status(status);
            let tail_words = event.wait_count() + event.attribute_bytes().div_ceil(8);
            let Some((tail, after)) = after.split_at_checked(tail_words) else { return false };
            if tail.is_empty() {
                visit(Record::plain(&event));
            } else {
                let mut values = tail.iter().map(|word| word.load(Ordering::Relaxed));
                waits.clear();
                waits.extend(values.by_ref().take(event.wait_count()));
                attributes.clear();
                attributes.extend(values.flat_map(u64::to_le_bytes));
                attributes.truncate(event.attribute_bytes());
                visit(Record { event: &event, waits: &waits, attributes: &attributes });
            }
            cursor.records += 1;
            cursor.words += word::COUNT + tail_words;
            rest = after;
        }
        fence(Ordering::Acquire);
        rest.is_empty() && committed <= words.len() && self.mapping.load(LEASE) == lease
    }

    /// The region's current lease.
    pub fn lease(&self) -> u64 {
        self.mapping.load(LEASE)
    }

    /// Whether there is a record after `cursor`.
    pub fn has_unread(&self, cursor: &Cursor) -> bool {
        let read = if cursor.lease == self.lease() { cursor.words } else { 0 };
        self.mapping.load(COMMITTED) > (FIRST_RECORD + read) as u64
    }

    /// Whether the writer is waiting to get the region back.
    pub fn is_awaited(&self) -> bool {
        let sealed = self.mapping.load(SEALED);
        sealed == self.lease() && sealed != self.mapping.load(RELEASED) && !self.is_retired()
    }

    /// Whether the writer has given up the region permanently.
    pub fn is_retired(&self) -> bool {
        self.mapping.load(RETIRED) == 1
    }

    /// Gives the region back to its writer, if it is sealed and `stored` is at its end. Returns
    /// whether the region has been released.
    pub fn release(&self, stored: &Cursor) -> bool {
        let sealed = self.mapping.load(SEALED);
        if sealed != self.lease() {
            return false;
        }
        if sealed == self.mapping.load(RELEASED) {
            return true;
        }
        let spent = !self.has_unread(stored);
        if spent {
            self.mapping.store(RELEASED, sealed);
        }
        spent
    }

    /// Notes that the first `records` of `lease` have been stored, when the chunk that recorded
    /// this is discarded.
    pub fn note_discarded(&self, lease: u64, records: u64) {
        let word = lease << RECORD_BITS | records;
        self.mapping.store(DISCARDED, word.max(self.mapping.load(DISCARDED)));
    }

    /// The furthest lease and records that [`note_discarded`](Self::note_discarded) was given.
    pub fn discarded(&self) -> (u64, u64) {
        let word = self.mapping.load(DISCARDED);
        (word >> RECORD_BITS, word % (1 << RECORD_BITS))
    }

    /// Takes the region out of this process's resident memory.
    #[cfg(target_os = "linux")]
    pub fn evict(&self) {
        self.mapping.evict();
    }
}
