//! The writing side of a region, in the recorded program.

use super::mappings::{self, SpareMappings};
use super::*;
use crate::broker::Grant;
use crate::control::{Control, Field};
use crate::mapping::Mapping;
use crate::spool::Spool;
use crate::{DeviceTimes, Loss, ProcessId, Record, State, Status, word};
use std::sync::atomic::{AtomicU64, Ordering, fence};

/// How many words ahead of the next record to prefetch.
const PREFETCH_WORDS: usize = 4 * word::COUNT;

/// The right to append to a region. Dropping the writer keeps the mapping, since slots point into the mapping.
#[derive(Debug)]
pub struct RegionWriter {
    mapping: &'static Mapping,
    words: &'static [AtomicU64],
    next: usize,
    last: usize,
    /// No record before this word is open.
    settled: usize,
    generation: u64,
}

impl RegionWriter {
    /// Adds a region of about `bytes` to the spool.
    pub fn create(
        spool: &Spool,
        control: &Control,
        process: ProcessId,
        role: Role,
        bytes: usize,
        spare_mappings: &mut SpareMappings,
    ) -> Result<Self, Loss> {
        let spec = RegionSpec::new(process, role, bytes);
        let generation = control.get(Field::Generation);
        // Reserve the addresses first, so that a process that is out of address space creates no
        // region.
        let mapping = spare_mappings.take(spec.bytes)?;
        let Grant { file, offset } =
            obtain::obtain(spool, control, spec).inspect_err(|_| spare_mappings.put(mapping))?;
        // After an error the region stays empty, and is freed when the process ends.
        mappings::attach(mapping, &file, offset).inspect_err(|_| spare_mappings.put(mapping))?;
        let is_locked = role == Role::Definitions
            && control.get(Field::MappingsHoldLocks) == 1
            && crate::lock::take(&file, offset);
        mapping.store(LOCKED, is_locked.into());
        let (words, first) = (mapping.words(), FIRST_RECORD);
        Ok(Self { mapping, words, next: first, last: first, settled: first, generation })
    }

    /// The size of the region.
    pub fn bytes(&self) -> usize {
        8 * self.words.len()
    }

    /// The size of a region that has room for records of so many words.
    pub fn bytes_for(words: usize) -> usize {
        (8 * (FIRST_RECORD + words)).next_power_of_two()
    }

    /// Whether the folder has had a substitute made since the region was made.
    pub fn is_outdated(&self, control: &Control) -> bool {
        self.generation != control.get(Field::Generation)
    }

    /// Brings the whole region into memory, for a thread that is likely to fill it.
    pub fn populate(&self) {
        self.mapping.populate();
    }

    /// The words that a record takes.
    #[inline(always)]
    pub fn words_for(record: &Record<'_>) -> usize {
        word::COUNT + record.waits.len() + record.attributes.len().div_ceil(8)
    }

    /// Whether a record of so many words fits.
    #[inline(always)]
    pub fn has_room(&self, words: usize) -> bool {
        self.next + words <= self.words.len()
    }

    /// Appends a record, or gives `None` if it does not fit.
    #[inline(always)]
    pub fn append(&mut self, record: Record<'_>) -> Option<Slot> {
        let Record { event, waits, attributes } = record;
        let end = self.next + Self::words_for(&record);
        prefetch(self.words.get(end + PREFETCH_WORDS..).unwrap_or_default());
        let (fixed, tail) = self.words.get(self.next..end)?.split_first_chunk()?;
        let event = event.with_tail(waits.len(), attributes.len());
        let slot = Slot(fixed);
        // The later words are filled in as the event advances, and the status says which are valid.
        // Unrolled, because a loop would make the compiler build the event in memory first.
        let store = |at: usize| slot.0[at].store(event.0[at], Ordering::Relaxed);
        _ = (store(0), store(1), store(2), store(3), store(4), store(5));
        _ = (store(6), store(7), store(8), store(9), store(10), store(11));
        if !tail.is_empty() {
            write_tail(tail, waits, attributes);
        }
        (self.last, self.next) = (self.next, end);
        self.words[COMMITTED].store(end as u64, Ordering::Release);
        Some(slot)
    }

    /// [`append`](Self::append), for a record that has its device times already.
    pub fn append_with_times(&mut self, record: Record<'_>) -> Option<Slot> {
        let times = self.words.get(self.next + word::DEVICE_TIMES..self.next + word::COUNT)?;
        for (place, &time) in times.iter().zip(&record.event.0[word::DEVICE_TIMES..]) {
            place.store(time, Ordering::Relaxed);
        }
        self.append(record)
    }

    /// Promises that nothing more is appended until [`reuse`](Self::reuse) succeeds.
    pub fn seal(&mut self) {
        self.mapping.store(SEALED, self.mapping.load(LEASE));
    }

    /// Whether the last record can still change. Once the last record has closed, few earlier records are open.
    pub fn ends_open(&self) -> bool {
        let state = Status(self.mapping.load(self.last + word::STATUS)).state();
        self.next > FIRST_RECORD && state.is_some_and(State::is_open)
    }

    /// Whether any record can still change. Each call resumes at the open record that the previous
    /// call found.
    pub fn has_open(&mut self) -> bool {
        let written = &self.words[..self.next];
        while let Some(fixed) = written.get(self.settled..).and_then(<[_]>::first_chunk) {
            let event = Slot(fixed).event();
            if event.status().state().is_some_and(State::is_open) {
                return true;
            }
            self.settled += word::COUNT + event.wait_count() + event.attribute_bytes().div_ceil(8);
        }
        false
    }

    /// Whether all of a sealed region is in the trace.
    fn is_released(&self) -> bool {
        self.mapping.load(RELEASED) == self.mapping.load(LEASE)
    }

    /// Empties the region for a new lease, if all of it is in the trace.
    pub fn reuse(&mut self) -> bool {
        if !self.is_released() {
            return false;
        }
        (self.next, self.settled) = (FIRST_RECORD, FIRST_RECORD);
        self.mapping.store(COMMITTED, FIRST_RECORD as u64);
        self.mapping.store(LEASE, self.mapping.load(LEASE) + 1);
        // A reader that sees any record of the new lease must also see that the lease changed.
        fence(Ordering::Release);
        true
    }

    /// Gives up a region that has no [open](Self::has_open) record. The launcher stores it, and then frees it.
    pub fn retire(mut self, spare_mappings: &mut SpareMappings) {
        self.seal();
        // This must be the last access, since another process can own the range afterwards.
        self.mapping.store(RETIRED, 1);
        self.vacate(spare_mappings);
    }

    /// Takes the region out of this process's resident memory.
    pub fn evict(&self) {
        self.mapping.evict();
    }

    /// Unmaps the region. What is written to a slot of the region afterwards is not recorded.
    pub fn vacate(self, spare_mappings: &mut SpareMappings) {
        spare_mappings.put(self.mapping);
    }
}

fn write_tail(tail: &[AtomicU64], waits: &[u64], attributes: &[u8]) {
    let values = waits.iter().copied().chain(attributes.chunks(8).map(super::pack));
    tail.iter().zip(values).for_each(|(to, from)| to.store(from, Ordering::Relaxed));
}

/// Prefetches a record's cache lines for writing. The launcher's core read them last, and a store
/// that must first regain ownership of them delays the next lock that the driver takes.
#[inline(always)]
fn prefetch(words: &[AtomicU64]) {
    if let Some(record) = words.first_chunk::<{ word::COUNT }>() {
        crate::prefetch_for_writing(record);
    }
}

/// A record that is still open. Whoever holds the slot updates the record. Once the record is
/// closed, the region may be reused, which is why closing consumes the slot.
#[derive(Debug)]
pub struct Slot(&'static [AtomicU64; word::COUNT]);

impl Slot {
    /// The event, as far as it was known when it was appended.
    pub fn event(&self) -> Event {
        let load = |at: usize| {
            if at < word::DEVICE_TIMES { self.0[at].load(Ordering::Relaxed) } else { 0 }
        };
        Event(std::array::from_fn(load))
    }

    /// Updates the number of commands that a count-only record stands for.
    #[inline]
    pub fn set_count(&self, count: u64) {
        self.0[word::ID].store(count, Ordering::Relaxed);
    }

    /// Updates the total bytes of a count-only record.
    #[inline]
    pub fn set_bytes(&self, bytes: u64) {
        self.0[word::DETAIL].store(bytes, Ordering::Relaxed);
    }

    /// Notes when the call began.
    #[inline]
    pub fn set_host_begin(&self, host_begin_ns: u64) {
        self.0[word::HOST_BEGIN].store(host_begin_ns, Ordering::Relaxed);
    }

    /// Notes when the call returned. The next change of status publishes it.
    #[inline]
    pub fn set_host_end(&self, host_end_ns: u64) {
        self.0[word::HOST_END].store(host_end_ns, Ordering::Relaxed);
    }

    /// Stores the device's times. [`close`](Self::close) publishes them.
    #[inline]
    pub fn set_times(&self, times: &DeviceTimes) {
        for (to, from) in self.0[word::DEVICE_TIMES..].iter().zip(times.words()) {
            to.store(from, Ordering::Relaxed);
        }
    }

    /// Notes a host time by which the work had ended. [`close`](Self::close) publishes it.
    #[inline]
    pub fn set_seen(&self, seen_ns: u64) {
        self.0[word::SEEN].store(seen_ns, Ordering::Relaxed);
    }

    /// Moves to another open state.
    #[inline]
    pub fn advance(&self, state: State, weight: u32) {
        debug_assert!(state.is_open());
        self.0[word::STATUS].store(Status::new(state).with_weight(weight).0, Ordering::Release);
    }

    /// Notes that the driver has accepted a command.
    #[inline]
    pub fn note_queued(&self, weight: u32) {
        let status = Status::new(State::Queued).with_weight(weight).with_unflushed(true);
        self.0[word::STATUS].store(status.0, Ordering::Release);
    }

    /// Notes that the command's queue is flushed.
    #[inline]
    pub fn note_flushed(&self) {
        self.change(|status| status.with_unflushed(false));
    }

    /// Notes the open state that the driver gave for the command at `now_ns`.
    pub fn note_checked(&self, state: State, now_ns: u64) {
        let after_ns = now_ns.saturating_sub(self.0[word::HOST_BEGIN].load(Ordering::Relaxed));
        self.change(|status| status.with_check(state, after_ns));
    }

    #[inline]
    fn change(&self, change: impl FnOnce(Status) -> Status) {
        let status = &self.0[word::STATUS];
        status.store(change(Status(status.load(Ordering::Relaxed))).0, Ordering::Release);
    }

    /// Replaces the record's event with `event`, keeping the wait list and attributes. Returns the
    /// slot if the event is open.
    #[inline]
    pub fn replace(self, event: &Event) -> Option<Self> {
        let opened = self.event();
        let event = event.with_tail(opened.wait_count(), opened.attribute_bytes());
        for (at, (place, &value)) in self.0.iter().zip(&event.0).enumerate() {
            if at != word::STATUS {
                place.store(value, Ordering::Relaxed);
            }
        }
        self.0[word::STATUS].store(event.status().0, Ordering::Release);
        event.status().state().is_some_and(State::is_open).then_some(self)
    }

    /// Gives the record its final status.
    #[inline]
    pub fn close(self, status: Status) {
        self.0[word::STATUS].store(status.0, Ordering::Release);
    }
}
