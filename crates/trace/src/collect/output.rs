//! The launcher's writer of the trace file. It writes only whole chunks, loses none to a full disk,
//! and stays within the size limit.

use super::counts::Counts;
use super::file::TraceFile;
use super::ring::Ring;
use crate::format::chunk::{self, Header};
use crate::stacks::StackResolver;
use crate::write::opening;
use crate::{Batch, Dictionary, Measurement, ProcessId, Recording, StackId};
use kernelscope_record::bulletin;
use kernelscope_record::region::RegionReader;
use kernelscope_record::spool::Spool;
use std::collections::VecDeque;
use std::fs::File;
use std::io;

/// The maximum space that a size-limited trace reserves for counts. It holds some 15,000 names.
const MAX_COUNTS_BYTES: u64 = 1 << 20;
/// Space reserved for the last chunk, and for the counts of calls, which always get their own
/// names.
const SLACK_BYTES: u64 = 4096;
/// Space reserved for the reasons why samples are missing.
const REASONS_BYTES: u64 = 1024;
/// The counts are saved after this many events for each count record, or after this many in all,
/// whichever is more.
const SAVE_EVERY: (u64, u64) = (8, 24_000);
/// Samples are dropped while this many chunks wait for room on the disk.
const MOST_UNWRITTEN: usize = 64;

#[derive(Debug)]
pub(super) struct Output {
    pub(super) file: TraceFile,
    written_bytes: u64,
    /// The free space that the trace leaves on its disk.
    reserve_bytes: u64,
    unwritten: VecDeque<Vec<u8>>,
    /// The events in the chunks that have been queued.
    events: u64,
    /// The space left for chunks of events.
    room_bytes: u64,
    counts_bytes: u64,
    /// What is left of [`REASONS_BYTES`].
    reasons_bytes: u64,
    /// How much more of the space stacks may take. Events are worth more than their stacks.
    stacks_bytes: u64,
    /// The same for host samples and their stacks.
    host_samples_bytes: u64,
    resolver: StackResolver,
    has_cut_samples: bool,
    /// The counts of the events since the limit was reached. They are kept in the spool until the end.
    counts: Option<Counts>,
    /// Places the chunks, if the oldest chunks are to be discarded.
    ring: Option<Ring>,
    spool: Spool,
    scratch: Batch,
}

impl Output {
    pub(super) fn new(file: File, spool: Spool, recording: &Recording) -> Self {
        let (opening, limit_bytes) =
            (opening(recording), recording.max_size_bytes.unwrap_or(u64::MAX));
        let counts_bytes = (limit_bytes / 4).min(MAX_COUNTS_BYTES);
        let room_bytes = limit_bytes
            .saturating_sub(counts_bytes + SLACK_BYTES + REASONS_BYTES + opening.len() as u64);
        Self {
            file: TraceFile::new(file, &spool),
            written_bytes: 0,
            reserve_bytes: 0,
            events: 0,
            room_bytes,
            unwritten: [opening].into(),
            counts_bytes,
            reasons_bytes: REASONS_BYTES,
            stacks_bytes: room_bytes / 2,
            host_samples_bytes: room_bytes / 8,
            resolver: StackResolver::new(recording.start_unix_ns),
            has_cut_samples: false,
            counts: None,
            ring: None,
            spool,
            scratch: Batch::default(),
        }
    }

    /// Discards the oldest chunks once the limit is reached. Nothing may have been queued or flushed yet.
    pub(super) fn keep_last(&mut self, limit_bytes: u64) -> io::Result<()> {
        let opening = self.unwritten.pop_front().ok_or(io::ErrorKind::InvalidInput)?;
        self.ring = Some(Ring::begin(&self.file, &opening, limit_bytes)?);
        [self.room_bytes, self.stacks_bytes, self.host_samples_bytes] = [u64::MAX; 3];
        Ok(())
    }

    pub(super) fn leave_free(&mut self, reserve_bytes: u64) {
        self.reserve_bytes = reserve_bytes;
    }

    pub(super) fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// The size at which a chunk of events should be finished.
    pub(super) fn chunk_bytes(&self) -> usize {
        self.ring.as_ref().map_or(usize::MAX, Ring::chunk_bytes)
    }

    /// Queues a chunk of events, or counts its events if the trace is full.
    pub(super) fn queue(&mut self, chunk: Vec<u8>) {
        match self.room_bytes.checked_sub(chunk.len() as u64).filter(|_| self.counts.is_none()) {
            Some(room_bytes) => {
                self.room_bytes = room_bytes;
                self.queue_regardless(chunk);
            }
            None => {
                let counts =
                    self.counts.get_or_insert_with(|| Counts::new(self.counts_bytes as usize));
                let added = counts.add(&chunk, &mut self.scratch);
                debug_assert!(added.is_some(), "the encoder's own chunk must decode");
            }
        }
    }

    /// A number that changes when a rotating trace drops stacks that a running process may use again.
    pub(super) fn stack_losses(&self) -> u64 {
        self.ring.as_ref().map_or(0, |ring| ring.stack_losses)
    }

    /// Looks up the symbols of stacks, and queues the stacks, before the first chunk of events that refers to them.
    pub(super) fn queue_stacks(
        &mut self,
        process: ProcessId,
        dictionary: &Dictionary,
        stacks: Vec<StackId>,
    ) {
        if self.counts.is_some() {
            return;
        }
        for chunk in self.resolver.chunks(process, dictionary, stacks) {
            let bytes = chunk.len() as u64;
            if bytes <= self.stacks_bytes.min(self.room_bytes) {
                (self.stacks_bytes, self.room_bytes) =
                    (self.stacks_bytes - bytes, self.room_bytes - bytes);
                self.queue_regardless(chunk);
            }
        }
    }

    /// Queues a measurement's chunk. While the disk is full, samples are dropped.
    pub(super) fn queue_measurement(&mut self, chunk: Vec<u8>) {
        let is_reason = Header::parse(&chunk).is_some_and(|it| it.kind == chunk::MISSING);
        // Events arrive later than their samples, so samples leave the last of the space for
        // events.
        let room_bytes = self.room_bytes.checked_sub(chunk.len() as u64).filter(|&left| {
            left >= self.counts_bytes && self.counts.is_none() && !self.has_cut_samples
        });
        match room_bytes {
            Some(_) if !is_reason && self.unwritten.len() >= MOST_UNWRITTEN => {}
            Some(room_bytes) => {
                self.room_bytes = room_bytes;
                self.queue_regardless(chunk);
            }
            None if is_reason => self.queue_reason(chunk),
            None if self.has_cut_samples => {}
            None => {
                self.has_cut_samples = true;
                let why = "Hardware counters and sensors end where the trace neared its limit; \
                           raise --max-size, or use a longer --counter-interval.";
                self.queue_reason(Measurement::Missing(why.into()).chunk());
            }
        }
    }

    /// Queues a chunk of host samples or of their stacks, if there is room.
    pub(super) fn queue_host_samples(&mut self, chunk: Vec<u8>) {
        let bytes = chunk.len() as u64;
        let has_room =
            bytes <= self.host_samples_bytes.min(self.room_bytes) && self.counts.is_none();
        if has_room && self.unwritten.len() < MOST_UNWRITTEN {
            self.host_samples_bytes -= bytes;
            self.room_bytes -= bytes;
            self.queue_regardless(chunk);
        }
    }

    fn queue_reason(&mut self, chunk: Vec<u8>) {
        if let Some(left) = self.reasons_bytes.checked_sub(chunk.len() as u64) {
            self.reasons_bytes = left;
            self.queue_regardless(chunk);
        }
    }

    fn queue_regardless(&mut self, chunk: Vec<u8>) {
        self.events += Header::parse(&chunk).map_or(0, |header| u64::from(header.events));
        self.unwritten.push_back(chunk);
    }

    /// Queues the counts, and then the last chunk, which `closing` makes from the number of events.
    pub(super) fn close(&mut self, closing: impl FnOnce(u64) -> Vec<u8>) {
        if let Some(counts) = self.counts.take() {
            self.queue_regardless(counts.chunk(true));
        }
        self.unwritten.push_back(closing(self.events));
    }

    /// Registers a region. Call this before any chunk contains the region's records.
    pub(super) fn follow(&mut self, region: &RegionReader) {
        self.ring.iter_mut().for_each(|ring| ring.follow(region));
    }

    pub(super) fn forget(&mut self, region: u64) {
        self.counts.iter_mut().for_each(|counts| counts.forget(region));
        self.ring.iter_mut().for_each(|ring| ring.forget(region));
    }

    /// Stores all that is queued. After an error the rest stays queued for another try.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if let Some(ring) = &mut self.ring {
            while let Some(chunk) = self.unwritten.front() {
                ring.store(&self.file, chunk, self.reserve_bytes)?;
                self.unwritten.pop_front();
                ring.take_displaced_stacks()
                    .into_iter()
                    .for_each(|it| self.unwritten.push_front(it));
            }
            return ring.save(&self.file);
        }
        while let Some(chunk) = self.unwritten.front() {
            check_room(&self.file, chunk, self.reserve_bytes)?;
            if let Err(error) = self.file.write_all_at(chunk, self.written_bytes) {
                // If this fails too, readers skip the torn chunk.
                drop(self.file.set_len(self.written_bytes));
                return Err(error);
            }
            self.written_bytes += chunk.len() as u64;
            self.unwritten.pop_front();
        }
        if let Some(counts) = self.counts.as_mut().filter(|counts| counts.unsaved.is_some()) {
            match bulletin::post(&self.spool.counts(), &counts.chunk(false)) {
                // A trace can still be finished if its spool has been deleted.
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            counts.unsaved = None;
        }
        Ok(())
    }

    /// [`flush`](Self::flush), unless that would rewrite the counts for a few events. Returns true if it flushed.
    pub(super) fn flush_if_due(&mut self) -> io::Result<bool> {
        let is_early = |it: &Counts| {
            it.unsaved
                .is_some_and(|unsaved| unsaved < (SAVE_EVERY.0 * it.len() as u64).max(SAVE_EVERY.1))
        };
        if self.unwritten.is_empty() && self.counts.as_ref().is_some_and(is_early) {
            return Ok(false);
        }
        self.flush().map(|()| true)
    }
}

/// Gives `StorageFull` if `file` cannot grow by `chunk` and leave the reserve.
pub(super) fn check_room(file: &TraceFile, chunk: &[u8], reserve_bytes: u64) -> io::Result<()> {
    file.free_space().map_or(Ok(()), |free| free.check_bytes(chunk.len() as u64, reserve_bytes))
}
