//! Reads a trace, with whatever regions remain beside it, one batch at a time.

mod chunk_reader;
mod file;
mod gzip;
mod index;
mod leftovers;
mod progress;
mod ring;
mod samples;

pub use chunk_reader::ChunkReader;
pub use samples::{HostSampleReader, SampleReader};

use crate::format::chunk::{self, HEADER_BYTES, Header};
use crate::format::{Decoder, check_file_header, decode_missing, decode_samples, take_progress};
use crate::{Batch, Ending, Error, Problem, Recording, Stacks};
use file::TraceFile;
use gzip::Decompressed;
use index::{SharedSource, Source};
use kernelscope_record::ProcessId;
use kernelscope_record::spool::Spool;
use leftovers::Leftovers;
use rustc_hash::FxHashSet;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// How much of a recording a trace holds. Damage within a chunk shows once the chunk is read.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Condition {
    /// A launcher is still writing the trace.
    pub live: bool,
    /// The recording stops before the program's end, and no launcher is writing it.
    pub cut_short: bool,
    /// The trace was read together with regions that lay beside it.
    pub merged_regions: bool,
    /// Bytes of the file that could not be understood.
    pub damaged_bytes: u64,
    /// Regions that could not be read to their end.
    pub damaged_regions: u64,
    /// Events known to be lost to damage. There may be more.
    pub lost_events: u64,
    /// Events of a kind that a later release added.
    pub unknown_events: u64,
}

impl Condition {
    /// Whether something that was recorded cannot be read.
    pub fn is_damaged(&self) -> bool {
        self.damaged_bytes != 0 || self.damaged_regions != 0 || self.lost_events != 0
    }
}

/// What a batch covers, as its header says.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Extent {
    /// The process.
    pub process: Option<ProcessId>,
    /// An upper bound on the number of events.
    pub events: u32,
    /// The first host time.
    pub first_ns: u64,
    /// The last host time.
    pub last_ns: u64,
}

impl Extent {
    fn of(&Header { process, events, first_ns, last_ns, .. }: &Header) -> Self {
        Self { process, events, first_ns, last_ns }
    }
}

#[derive(Clone)]
enum Body {
    InFile(u64),
    /// A whole chunk, of which the trace already holds this many records.
    Copied(Vec<u8>, u64),
}

/// An open trace. A clone shares the file, and has its own read position.
#[derive(Clone)]
pub struct Trace {
    path: PathBuf,
    backup: Option<PathBuf>,
    source: SharedSource,
    recording: Option<Recording>,
    ending: Ending,
    condition: Condition,
    /// The chunks of events, in the order of their first host time.
    chunks: Vec<(Header, Body)>,
    /// The intact chunks of samples, in the same order, with the offsets of their bodies.
    samples: Vec<(Header, u64)>,
    missing: Vec<String>,
    stacks: Arc<Stacks>,
    next: usize,
    /// The chunks whose losses `condition` includes.
    chunks_with_losses: FxHashSet<usize>,
    /// For a live trace, the time at which its regions had been copied.
    copied_at: Option<SystemTime>,
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trace").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Trace {
    /// Opens a trace, which may be live, cut short, damaged or gzipped.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            let source = crate::source_of(path);
            // Checked first, since opening a pipe would block.
            if !source.metadata()?.is_file() {
                return Err(Problem::NotAFile);
            }
            let (file, real) = (crate::successor::open_latest(&source)?, source.canonicalize()?);
            let (header, is_gzipped) = gzip::file_header(&file)?;
            check_file_header(&header)?;
            if is_gzipped {
                // gzip renames a trace, and leaves its regions where they were.
                let is_renamed = real.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz"));
                let original = if is_renamed { real.with_extension("") } else { real };
                let leftovers = Leftovers::copy(Spool::beside(&original));
                return Self::load(path, Box::new(Decompressed::new(&file)?), leftovers, false);
            }
            let live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            drop(file.unlock());
            let leftovers = Leftovers::copy(crate::spool_of(&file, &real));
            let trace = Self::load(path, Box::new(TraceFile::new(file, real)?), leftovers, live)?;
            Ok(Self { backup: Some(source).filter(|source| source != path), ..trace })
        };
        open().map_err(|problem| Error { path: path.into(), problem })
    }

    /// The trace with only one process's events and samples, as that process would have recorded it as this rank.
    pub fn of_process(&self, process: Option<ProcessId>, rank: u64) -> Self {
        let mut part = Self { next: 0, chunks_with_losses: FxHashSet::default(), ..self.clone() };
        part.recording.iter_mut().for_each(|it| it.rank = Some(rank));
        part.chunks.retain(|(header, _)| header.process == process);
        part.samples
            .retain(|(header, _)| header.kind == chunk::HOST_SAMPLES && header.process == process);
        part
    }

    /// Whether the file at `path` begins as a trace does, gzipped or not.
    pub fn is_at(path: &Path) -> io::Result<bool> {
        Ok(crate::is_trace(&gzip::file_header(&File::open(path)?)?.0))
    }

    /// Opens a trace that was converted from the file at `path`. Its bytes are kept in a temporary file.
    pub fn from_stream(path: &Path, stream: impl io::Read) -> Result<Self, Error> {
        let open = || {
            let mut source = Decompressed::from_stream(stream, "convert")?;
            index::check_header(&mut source)?;
            Self::load(path, Box::new(source), None, false)
        };
        open().map_err(|problem| Error { path: path.into(), problem })
    }

    /// Opens a trace that is in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Problem> {
        let mut source = io::Cursor::new(bytes);
        index::check_header(&mut source)?;
        Self::load(Path::new(""), Box::new(source), None, false)
    }

    fn load(
        path: &Path,
        source: Box<dyn Source>,
        leftovers: Option<Leftovers>,
        live: bool,
    ) -> Result<Self, Problem> {
        let copied_at = live.then(SystemTime::now);
        let (mut source, layout) = ring::hold(source, live)?;
        let index = index::scan(source.as_mut(), layout.as_ref())?;
        let discarded = layout.and_then(|it| it.discarded);
        let mut trace = Self {
            path: path.into(),
            backup: None,
            source: SharedSource::new(source),
            recording: None,
            ending: Ending::default(),
            condition: Condition { damaged_bytes: index.skipped_bytes, ..Condition::default() },
            chunks: Vec::new(),
            samples: Vec::new(),
            missing: Vec::new(),
            stacks: Arc::default(),
            next: 0,
            chunks_with_losses: FxHashSet::default(),
            copied_at,
        };
        let (mut end, mut stacks) = (None, Stacks::default());
        let (mut seen, mut starts) = (FxHashSet::default(), 0);
        for (header, offset) in index.chunks {
            starts += u32::from(header.kind == chunk::START);
            match header.kind {
                // Two devices can lack their samples for the same reason, and a rotating trace can repeat stacks.
                chunk::MISSING | chunk::STACKS if starts <= 1 && seen.contains(&header) => {}
                // A file holds one recording, and each chunk only once.
                _ if starts > 1 || !seen.insert(header) => {
                    trace.condition.damaged_bytes +=
                        HEADER_BYTES as u64 + u64::from(header.body_bytes);
                }
                // Without a valid layout, current chunks cannot be told from those left by earlier
                // passes of the ring.
                chunk::LAYOUT => trace.condition.damaged_bytes += u64::from(header.body_bytes),
                chunk::EVENTS | chunk::COUNTS => trace.chunks.push((header, Body::InFile(offset))),
                chunk::START => {
                    trace.recording = trace.read_small(&header, offset, Recording::decode)?
                }
                chunk::END => end = trace.read_small(&header, offset, Ending::decode)?,
                chunk::COUNTERS | chunk::READINGS => {
                    let sound = trace.read_small(&header, offset, decode_samples)?;
                    trace.samples.extend(sound.map(|_| (header, offset)));
                }
                chunk::HOST_SAMPLES => {
                    let sound = trace.read_small(&header, offset, |_| Some(()))?;
                    trace.samples.extend(sound.map(|()| (header, offset)));
                }
                chunk::MISSING => {
                    let why = trace.read_small(&header, offset, decode_missing)?;
                    trace.missing.extend(why);
                }
                chunk::STACKS => {
                    trace.read_small(&header, offset, |body| {
                        stacks.add_chunk(header.process, body)
                    })?;
                }
                _ => {}
            }
        }
        trace.stacks = Arc::new(stacks);
        trace.samples.sort_by_key(|(header, _)| header.first_ns);
        let ours =
            |it: &Leftovers| trace.recording.as_ref().is_none_or(|own| own.id == it.recording);
        match (end, leftovers.filter(ours)) {
            (Some((ending, events)), _) => {
                let events = events.saturating_sub(discarded.map_or(0, |it| it.events));
                trace.condition.lost_events = events.saturating_sub(trace.events());
                trace.condition.damaged_bytes += index.torn_bytes;
                trace.ending = ending;
            }
            // A torn last chunk is no loss here: its records are still in their regions.
            (None, Some(leftovers)) => {
                trace.condition.live = live;
                trace.condition.cut_short = !live && leftovers.ending.end_ns.is_none();
                trace.merge(leftovers)?;
            }
            (None, None) => {
                (trace.condition.live, trace.condition.cut_short) = (live, !live);
                trace.condition.damaged_bytes += if live { 0 } else { index.torn_bytes };
            }
        }
        trace.ending.discarded = discarded.or(trace.ending.discarded);
        trace.chunks.sort_by_key(|(header, _)| header.first_ns);
        Ok(trace)
    }

    /// A chunk's body, if its checksum matches.
    fn read_body(&self, header: &Header, offset: u64) -> io::Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        self.source.read_range(offset, header.body_bytes as usize, &mut body)?;
        Ok(Some(body).filter(|body| chunk::checksum(body) == header.body_crc))
    }

    fn read_small<T>(
        &mut self,
        header: &Header,
        offset: u64,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let value = self.read_body(header, offset)?.and_then(|body| decode(&body));
        if value.is_none() {
            self.condition.damaged_bytes += HEADER_BYTES as u64 + u64::from(header.body_bytes);
        }
        Ok(value)
    }

    /// Adds the copied records that the file does not hold.
    fn merge(&mut self, leftovers: Leftovers) -> io::Result<()> {
        let in_file = self.chunks.iter().filter_map(|(header, body)| match *body {
            Body::InFile(offset) => Some((*header, offset)),
            Body::Copied(..) => None,
        });
        let mut stored = progress::stored(&self.source, in_file, &leftovers.chunks)?;
        for it in leftovers.discarded {
            stored.entry(it.region).and_modify(|stored| *stored = it.max(*stored)).or_insert(it);
        }
        // If the file has no end chunk, its counts duplicate the spool's.
        self.chunks.retain(|(header, _)| header.kind != chunk::COUNTS);
        if let Some((header, bytes)) =
            leftovers.counts.and_then(|it| Some((Header::parse(&it)?, it)))
        {
            take_progress(&mut &bytes[HEADER_BYTES..], |it| _ = stored.insert(it.region, it));
            self.chunks.push((header, Body::Copied(bytes, 0)));
        }
        for (start, bytes) in leftovers.chunks {
            let doubles = match stored.get(&start.region) {
                Some(it) if it.lease > start.lease => u64::MAX,
                Some(it) if it.lease == start.lease => it.records.saturating_sub(start.records),
                _ => 0,
            };
            if let Some(header) = Header::parse(&bytes).filter(|it| u64::from(it.events) > doubles)
            {
                self.chunks.push((header, Body::Copied(bytes, doubles)));
            }
        }
        let start_unix_ns = self.recording.as_ref().map_or(0, |it| it.start_unix_ns);
        Arc::make_mut(&mut self.stacks).add_missing(&leftovers.dictionaries, start_unix_ns);
        self.ending = leftovers.ending;
        self.condition.damaged_regions = leftovers.damaged_regions;
        self.condition.merged_regions = true;
        Ok(())
    }

    /// The path that the trace was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The backup that is read, because the file at the [path](Self::path) was deleted or overwritten.
    pub fn backup(&self) -> Option<&Path> {
        self.backup.as_deref()
    }

    /// How the recording began, unless that part is damaged.
    pub fn recording(&self) -> Option<&Recording> {
        self.recording.as_ref()
    }

    /// What is known of the recording's end.
    pub fn ending(&self) -> &Ending {
        &self.ending
    }

    /// How much of the recording the trace holds.
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    /// The call stacks that [calls refer to](crate::Dictionary::stacks_of).
    pub fn stacks(&self) -> &Arc<Stacks> {
        &self.stacks
    }

    /// The tables of [`Counter`](crate::Counter)s.
    pub fn counters(&self) -> SampleReader {
        self.samples(chunk::COUNTERS)
    }

    /// The tables of [`Reading`](crate::Reading)s.
    pub fn readings(&self) -> SampleReader {
        self.samples(chunk::READINGS)
    }

    /// The samples of the threads that feed the devices.
    pub fn host_samples(&self) -> HostSampleReader {
        HostSampleReader(self.samples(chunk::HOST_SAMPLES))
    }

    fn samples(&self, kind: u16) -> SampleReader {
        let chunks = self.samples.iter().copied().filter(|(header, _)| header.kind == kind);
        let (path, source) = (self.path.clone(), self.source.clone());
        SampleReader { path, source, chunks: chunks.collect(), next: 0 }
    }

    /// Why counters or readings that were asked for are [missing](crate::Measurement::Missing).
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// The host time at which a live trace was opened, derived from the wall clock.
    pub fn opened_ns(&self) -> Option<u64> {
        let (recording, at) = (self.recording.as_ref()?, self.copied_at);
        let at = at.filter(|_| self.condition.live)?;
        let unix_ns = at.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos() as u64;
        recording.start_ns.checked_add(unix_ns.checked_sub(recording.start_unix_ns)?)
    }

    /// The processes that have records in regions. The launcher stores all records of a process
    /// that has ended.
    pub fn processes_in_regions(&self) -> impl Iterator<Item = Option<ProcessId>> {
        let copied = self.chunks.iter().filter(|(_, body)| matches!(body, Body::Copied(..)));
        copied.map(|(header, _)| header.process)
    }

    /// About how many events there are, by the chunks' headers.
    pub fn events(&self) -> u64 {
        self.chunks.iter().map(|(header, _)| u64::from(header.events)).sum()
    }

    /// What each batch covers, in the order in which they are read.
    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.chunks.iter().map(|(header, _)| Extent::of(header))
    }

    /// Replaces `batch` with the batch at `index` of [`extents`](Self::extents), without moving the
    /// read position.
    pub fn peek(&mut self, index: usize, batch: &mut Batch) -> Result<(), Error> {
        self.open_chunk(index, batch)?.read(usize::MAX, batch);
        Ok(())
    }

    /// A host time before which no unread event begins, or `None` when all have been read.
    pub fn unread_from_ns(&self) -> Option<u64> {
        self.chunks.get(self.next).map(|(header, _)| header.first_ns)
    }

    /// Replaces `batch` with the next batch, or returns false at the end. A damaged batch is
    /// returned empty.
    pub fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        let mut chunk = self.open_chunk(self.next, batch)?;
        chunk.read(usize::MAX, batch);
        self.note_losses(&chunk);
        let has_read = self.next < self.chunks.len();
        self.next += usize::from(has_read);
        Ok(has_read)
    }

    /// Opens the chunk at `index` of [`extents`](Self::extents), and replaces `batch` with the chunk's
    /// process and definitions. A damaged chunk has no events, and leaves the batch empty.
    pub fn open_chunk(&self, index: usize, batch: &mut Batch) -> Result<ChunkReader, Error> {
        batch.clear();
        let mut open = |header, body: &[u8]| Decoder::default().open(header, body, batch);
        let (packed, duplicates) = match self.chunks.get(index) {
            Some((header, Body::Copied(bytes, duplicates))) => {
                (open(header, &bytes[HEADER_BYTES..]), Some(*duplicates))
            }
            Some((header, Body::InFile(offset))) => match self.read_body(header, *offset) {
                Ok(body) => (body.and_then(|body| open(header, &body)), None),
                Err(error) => return Err(Error { path: self.path.clone(), problem: error.into() }),
            },
            None => (None, None),
        };
        if packed.is_none() {
            batch.clear();
        }
        Ok(ChunkReader { index, packed, duplicates, unknown_events: 0 })
    }

    /// Adds what a finished chunk has lost to the trace's [`condition`](Self::condition). A chunk that
    /// is read twice counts once.
    pub fn note_losses(&mut self, chunk: &ChunkReader) {
        let Some((header, _)) = self.chunks.get(chunk.index) else { return };
        let is_damaged = chunk.packed.is_none();
        if (is_damaged || chunk.unknown_events != 0) && self.chunks_with_losses.insert(chunk.index)
        {
            self.condition.unknown_events += chunk.unknown_events;
            if is_damaged {
                self.condition.damaged_bytes += HEADER_BYTES as u64 + u64::from(header.body_bytes);
                self.condition.lost_events += u64::from(header.events);
            }
        }
    }
}
