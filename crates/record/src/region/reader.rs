//! The side of a region that the launcher and the readers of a trace see.

use super::*;
use crate::mapping::{Access, Mapping};
use crate::spool::Spool;
use crate::{Event, ProcessId, Record, State, Status, word};
use std::fs::File;
use std::io;
use std::sync::atomic::{Ordering, fence};

/// How much of a region has been read.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Cursor {
    /// The lease that was being read.
    pub lease: u64,
    /// Records read of that lease.
    pub records: u64,
    /// Words read of that lease.
    words: usize,
}

/// Where reading stops.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Upto {
    /// Before the first record that can still change.
    FirstOpen,
    /// At the end, taking open records as they stand.
    End,
}

/// A mapping of a region. Nothing in the file is trusted.
#[derive(Debug)]
pub struct RegionReader {
    mapping: Mapping,
    process: ProcessId,
    role: Role,
}

impl RegionReader {
    /// Maps a region. One that its writer has not finished making gives `UnexpectedEof`.
    pub fn open(spool: &Spool, number: u64, access: Access) -> io::Result<Self> {
        Self::map(&access.open(&spool.region(number))?, access)
    }

    /// The same, for a region's file that is open.
    pub fn map(file: &File, access: Access) -> io::Result<Self> {
        let mapping = Mapping::of(file, access, FIRST_RECORD)?;
        // The file may have been growing as it was mapped.
        if mapping.load(0) == 0 || file.metadata()?.len() / 8 != mapping.words().len() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let ready = mapping.load(0) == MAGIC;
        let process = mapping.load(PROCESS).try_into().ok().and_then(ProcessId::new);
        let mut roles = [Role::Events, Role::Definitions].into_iter();
        match (process, roles.find(|&role| role as u64 == mapping.load(ROLE))) {
            (Some(process), Some(role)) if ready => Ok(Self { mapping, process, role }),
            _ => Err(io::ErrorKind::InvalidData.into()),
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

    /// The size of the region's file.
    pub fn bytes(&self) -> usize {
        8 * self.mapping.words().len()
    }

    /// Whether the writing process has ended or called `exec`, if the lock on this region's file tells.
    /// Unlike a process id, a lock means the same in every PID namespace.
    pub fn writer_has_ended(&self, spool: &Spool, number: u64) -> Option<bool> {
        if self.mapping.load(LOCKED) != 1 {
            return None;
        }
        Some(Access::Write.open(&spool.region(number)).ok()?.try_lock().is_ok())
    }

    /// Gives `visit` the records after `cursor`, and moves the cursor past them.
    ///
    /// Gives false if the region was reused meanwhile, or is damaged; what `visit` saw last may then
    /// be wrong. Reuse cannot happen under the launcher, since it is the one that allows it.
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

    /// The lease that the region is on.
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

    /// Whether the writer has sealed the region for good.
    pub fn is_retired(&self) -> bool {
        self.mapping.load(RETIRED) == 1
    }

    /// Gives the region back to its writer, if it is sealed and `stored` is at its end. Tells whether the
    /// writer has it back.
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

    /// Notes that the first `records` of `lease` have been stored, as the chunk that says so goes.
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
