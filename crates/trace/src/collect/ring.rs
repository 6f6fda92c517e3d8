//! Writes a `--keep last` trace as a ring buffer: new chunks reuse the space of the oldest.
//!
//! A stretch is a contiguous run of chunks. A stretch is removed from the stored [`Layout`] before
//! any of its bytes is overwritten, and a chunk is added to the layout only once it is completely
//! written. So the file is a valid trace at every moment.
//!
//! The stretch whose work ended first is discarded first. That need not be the stretch written first:
//! a launcher that is catching up stores a program's latest records before its backlog.

use super::file::TraceFile;
use super::output::check_room;
use crate::format::chunk::{self, HEADER_BYTES, Header};
use crate::format::ring::{Layout, MAX_STRETCHES, PLACES, Stretch};
use crate::format::{Decoder, FILE_HEADER_BYTES, Progress, take_progress};
use crate::{Batch, Discarded, Measurement, ProcessId};
use kernelscope_record::clock::now_ns;
use kernelscope_record::region::RegionReader;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;

/// The file's space is divided into about this many stretches, which are discarded one at a time.
const PARTS: u64 = 32;
/// Every chunk repeats its names, so smaller chunks would hold little else.
const LEAST_CHUNK_BYTES: u64 = 1500;
/// Space reserved after the start chunk for the reasons why samples are missing.
const REASONS_BYTES: u64 = 1024;
/// On a full disk, a trace with this many stretches reuses its space instead of growing.
const FEWEST_TO_ROTATE: usize = 4;

/// What is lost when some chunks are discarded.
#[derive(Debug, Default)]
struct Contents {
    events: u64,
    /// A host time by which all of their work had ended.
    over_ns: u64,
    /// The least `over_ns` of the events that were stored after the chunks. It is the age of chunks that have no work.
    next_over_ns: Option<u64>,
    host_sample_bytes: u64,
    /// The chunks of stacks, which later events can refer to.
    stacks: Vec<Vec<u8>>,
    /// The processes that have events among the chunks.
    processes: FxHashSet<Option<ProcessId>>,
    /// How far each region had been stored, for the regions that still exist.
    progress: FxHashMap<u64, Progress>,
}

#[derive(Debug)]
pub(super) struct Ring {
    /// The start of the recording and the reasons, which are never discarded.
    opening: Stretch,
    /// The other stretches. The last is being filled.
    stretches: Vec<(Stretch, Contents)>,
    /// The part of the file that those stretches may use.
    floor: u64,
    limit_bytes: u64,
    file_bytes: u64,
    discarded: Option<Discarded>,
    last_serial: u64,
    /// The next layout's number.
    sequence: u64,
    is_saved: bool,
    has_cut_samples: bool,
    /// Chunks of stacks that were in a discarded stretch, and must be stored again.
    displaced_stacks: Vec<Vec<u8>>,
    /// How many chunks of stacks that were still needed found no room.
    pub(super) stack_losses: u64,
    /// The regions that exist, by number.
    regions: FxHashMap<u64, RegionReader>,
    decoder: Decoder,
    scratch: Batch,
}

impl Ring {
    /// Begins the trace in an empty file. `opening` is what any other trace would begin with.
    pub(super) fn begin(file: &TraceFile, opening: &[u8], limit_bytes: u64) -> io::Result<Self> {
        let (file_header, start) = opening.split_at(FILE_HEADER_BYTES);
        let opening = Stretch { serial: 1, offset: PLACES.end, bytes: start.len() as u64 };
        let floor = opening.range().end + REASONS_BYTES;
        let mut ring = Self {
            opening,
            stretches: Vec::new(),
            floor,
            limit_bytes,
            file_bytes: floor,
            discarded: None,
            last_serial: opening.serial,
            sequence: 0,
            is_saved: true,
            has_cut_samples: false,
            displaced_stacks: Vec::new(),
            stack_losses: 0,
            regions: FxHashMap::default(),
            decoder: Decoder::default(),
            scratch: Batch::default(),
        };
        let mut bytes = file_header.to_vec();
        for _ in 0..2 {
            bytes.extend(ring.layout().encode().0);
            ring.sequence += 1;
        }
        bytes.extend(start);
        bytes.resize(floor as usize, 0);
        file.write_all_at(&bytes, 0)?;
        Ok(ring)
    }

    fn room_bytes(&self) -> u64 {
        self.limit_bytes.saturating_sub(self.floor)
    }

    /// The size at which a chunk of events should be finished. Gaps below that size stay unused.
    pub(super) fn chunk_bytes(&self) -> usize {
        (self.room_bytes() / (4 * PARTS)).max(LEAST_CHUNK_BYTES).try_into().unwrap_or(usize::MAX)
    }

    /// Writes a chunk, which readers see after [`save`](Self::save). After an error it is not stored.
    pub(super) fn store(
        &mut self,
        file: &TraceFile,
        chunk: &[u8],
        reserve_bytes: u64,
    ) -> io::Result<()> {
        let header = Header::parse(chunk).ok_or(io::ErrorKind::InvalidData)?;
        let fits = chunk.len() as u64 <= self.room_bytes() / 2;
        match header.kind {
            chunk::MISSING => return self.store_reason(file, chunk),
            chunk::COUNTERS | chunk::READINGS if !fits => return self.cut_samples(file),
            chunk::HOST_SAMPLES if chunk.len() as u64 > self.room_bytes() / 4 => return Ok(()),
            chunk::STACKS if !self.has_room_for_stacks(chunk, self.room_bytes() / 2) => {
                self.stack_losses += 1;
                return Ok(());
            }
            _ if !fits => {
                let mut contents = Contents::default();
                contents.add(&header, chunk, self.over_ns(&header, chunk));
                self.discard(contents);
                return Ok(());
            }
            _ => {}
        }
        let offset = self.find_room(self.limit_bytes, chunk.len() as u64);
        let grows = offset.is_some_and(|offset| offset + chunk.len() as u64 > self.file_bytes);
        let room = if grows { check_room(file, chunk, reserve_bytes) } else { Ok(()) };
        let offset = match room.and_then(|()| self.write_below(self.limit_bytes, file, chunk)) {
            Err(_) if self.can_do_without_growing(chunk) => {
                self.write_below(self.file_bytes, file, chunk)
            }
            written => written,
        }?;
        if self.filling_at() != Some(offset) {
            self.last_serial += 1;
            let stretch = Stretch { serial: self.last_serial, offset, bytes: 0 };
            self.stretches.push((stretch, Contents::default()));
        }
        let over_ns = self.over_ns(&header, chunk);
        if header.kind == chunk::EVENTS {
            for (_, Contents { next_over_ns, .. }) in &mut self.stretches {
                *next_over_ns = Some(next_over_ns.map_or(over_ns, |ns| ns.min(over_ns)));
            }
        }
        if let Some((stretch, contents)) = self.stretches.last_mut() {
            stretch.bytes += chunk.len() as u64;
            contents.add(&header, chunk, over_ns);
        }
        self.is_saved = false;
        Ok(())
    }

    /// Whether the stored stacks and `chunk` fit in `bytes`.
    fn has_room_for_stacks(&self, chunk: &[u8], bytes: u64) -> bool {
        let stored = self.stretches.iter().flat_map(|(_, contents)| &contents.stacks);
        (chunk.len() + stored.map(Vec::len).sum::<usize>()) as u64 <= bytes
    }

    /// The discarded stacks of the processes that are running, or that still have events in the trace.
    pub(super) fn take_displaced_stacks(&mut self) -> Vec<Vec<u8>> {
        let mut chunks = std::mem::take(&mut self.displaced_stacks);
        chunks.retain(|chunk| {
            let process = Header::parse(chunk).and_then(|header| header.process);
            let is_needed = self.regions.values().any(|region| Some(region.process()) == process)
                || self.stretches.iter().any(|(_, contents)| contents.processes.contains(&process));
            // Old stacks get less room than new ones, and so make way for them. On a full disk, the file stays
            // smaller than its limit.
            let has_room = self.has_room_for_stacks(chunk, self.file_bytes / 4);
            self.stack_losses += u64::from(is_needed && !has_room);
            is_needed && has_room
        });
        chunks
    }

    fn can_do_without_growing(&self, chunk: &[u8]) -> bool {
        self.stretches.len() >= FEWEST_TO_ROTATE
            && 2 * chunk.len() as u64 <= self.file_bytes - self.floor
    }

    /// A host time by which a chunk's work had ended. CUDA commands can end after their chunk's
    /// last host time, and their times are already on the host's clock.
    fn over_ns(&mut self, header: &Header, chunk: &[u8]) -> u64 {
        self.scratch.clear();
        if header.kind == chunk::EVENTS {
            self.decoder.decode(header, &chunk[HEADER_BYTES..], &mut self.scratch);
        }
        let aligned = self.scratch.events().iter().filter(|event| event.seen_ns().is_none());
        let end_ns = aligned.filter_map(|event| event.times().end).max();
        end_ns.map_or(0, |ns| ns.min(now_ns())).max(header.last_ns)
    }

    fn store_reason(&mut self, file: &TraceFile, chunk: &[u8]) -> io::Result<()> {
        let offset = self.opening.range().end;
        if offset + chunk.len() as u64 <= self.floor {
            file.write_all_at(chunk, offset)?;
            self.opening.bytes += chunk.len() as u64;
            self.is_saved = false;
        }
        Ok(())
    }

    fn cut_samples(&mut self, file: &TraceFile) -> io::Result<()> {
        if !self.has_cut_samples {
            let why = "Some hardware counters or sensors were too large for the trace; raise \
                       --max-size, or use a longer --counter-interval.";
            self.store_reason(file, &Measurement::Missing(why.into()).chunk())?;
            self.has_cut_samples = true;
        }
        Ok(())
    }

    /// Makes room for a chunk before the offset `ceiling`, writes it there, and returns the offset.
    fn write_below(&mut self, ceiling: u64, file: &TraceFile, chunk: &[u8]) -> io::Result<u64> {
        let bytes = chunk.len() as u64;
        let offset = loop {
            if let Some(offset) = self.find_room(ceiling, bytes) {
                break offset;
            }
            let (_, mut contents) = self.stretches.remove(self.next_to_discard());
            // Stacks that were stored again could otherwise displace each other forever.
            if contents.next_over_ns.is_none() {
                self.stack_losses += std::mem::take(&mut contents.stacks).len() as u64;
            }
            self.discard(contents);
        };
        self.save(file)?;
        if let Err(error) = file.write_all_at(chunk, offset) {
            drop(file.set_len(self.file_bytes));
            return Err(error);
        }
        self.file_bytes = self.file_bytes.max(offset + bytes);
        Ok(offset)
    }

    /// The position of the stretch that is worth least.
    fn next_to_discard(&self) -> usize {
        let sample_bytes: u64 = self.stretches.iter().map(|(_, it)| it.host_sample_bytes).sum();
        let has_many_samples = sample_bytes > self.file_bytes / 4;
        let age = |it: &Contents| match it.over_ns {
            0 if has_many_samples && it.host_sample_bytes != 0 => 0,
            0 => it.next_over_ns.unwrap_or(u64::MAX),
            over_ns => over_ns,
        };
        // The stretch being filled is discarded last. It may hold calls that have been hung for a long time.
        let earlier = 0..self.stretches.len().saturating_sub(1);
        earlier.min_by_key(|&at| age(&self.stretches[at].1)).unwrap_or(0)
    }

    /// The end of the last stretch, unless that stretch is full.
    fn filling_at(&self) -> Option<u64> {
        let (last, _) = self.stretches.last()?;
        (last.bytes < self.room_bytes() / PARTS).then_some(last.range().end)
    }

    /// A free place: after the last stretch, or else the first in the file.
    fn find_room(&self, ceiling: u64, bytes: u64) -> Option<u64> {
        let taken = || self.stretches.iter().map(|(stretch, _)| stretch.range());
        let is_free = |&from: &u64| {
            from + bytes <= ceiling && taken().all(|it| it.end <= from || from + bytes <= it.start)
        };
        // The opening is a stretch too.
        if self.stretches.len() + 1 == MAX_STRETCHES {
            return self.filling_at().filter(is_free);
        }
        let ends = || taken().map(|it| it.end);
        let first = || ends().chain([self.floor]).filter(is_free).min();
        ends().next_back().filter(is_free).or_else(first)
    }

    fn discard(&mut self, contents: Contents) {
        self.displaced_stacks.extend(contents.stacks);
        let discarded = self.discarded.get_or_insert_default();
        discarded.events += contents.events;
        discarded.whole_from_ns = discarded.whole_from_ns.max(contents.over_ns.saturating_add(1));
        self.is_saved = false;
        // An idle thread's records stay in its region, where a reader would otherwise mistake them
        // for new records.
        for Progress { region, lease, records } in contents.progress.into_values() {
            if let Some(region) = self.regions.get(&region) {
                region.note_discarded(lease, records);
            }
        }
    }

    fn layout(&self) -> Layout {
        let stretches = self.stretches.iter().map(|(stretch, _)| *stretch);
        Layout {
            sequence: self.sequence,
            limit_bytes: self.limit_bytes,
            discarded: self.discarded,
            stretches: [self.opening].into_iter().chain(stretches).collect(),
        }
    }

    /// Writes the layout, which tells readers what the file now holds.
    pub(super) fn save(&mut self, file: &TraceFile) -> io::Result<()> {
        if !self.is_saved {
            let (chunk, offset) = self.layout().encode();
            file.write_all_at(&chunk, offset)?;
            (self.sequence, self.is_saved) = (self.sequence + 1, true);
        }
        Ok(())
    }

    pub(super) fn follow(&mut self, region: &RegionReader) {
        self.regions.insert(region.number(), region.clone());
    }

    /// Forgets how far a region was read, once the region has been freed.
    pub(super) fn forget(&mut self, region: u64) {
        self.regions.remove(&region);
        self.stretches.iter_mut().for_each(|(_, it)| _ = it.progress.remove(&region));
    }
}

impl Contents {
    fn add(&mut self, header: &Header, chunk: &[u8], over_ns: u64) {
        self.events += u64::from(header.events);
        // Samples are written late, and losing some loses no event.
        match header.kind {
            chunk::HOST_SAMPLES => self.host_sample_bytes += chunk.len() as u64,
            _ => self.over_ns = self.over_ns.max(over_ns),
        }
        if header.kind == chunk::STACKS {
            self.stacks.push(chunk.into());
        }
        if header.kind == chunk::EVENTS {
            self.processes.insert(header.process);
            take_progress(&mut &chunk[HEADER_BYTES..], |it| {
                _ = self.progress.insert(it.region, it)
            });
        }
    }
}

#[cfg(test)]
mod tests;
