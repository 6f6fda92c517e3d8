//! A copy of what a spool holds, taken before the trace is scanned.
//!
//! This order misses nothing: a record that left its region before the copy is in the trace by the
//! time of the scan. The scan then shows which of the copied records are duplicates.

use crate::catalog::{Catalog, Found};
use crate::format::chunk::{self, HEADER_BYTES, Header};
use crate::format::{Encoder, MAX_BODY_BYTES, Progress};
use crate::{Batch, Dictionary, Ending, ProcessId};
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region::{Arena, Cursor, RegionReader, Upto};
use kernelscope_record::spool::{Access, Spool};
use kernelscope_record::{annex, bulletin};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

#[derive(Debug)]
pub(super) struct Leftovers {
    pub(super) recording: u64,
    pub(super) ending: Ending,
    /// Whole chunks, each with the place in its region where it begins. Encoded, a full spool
    /// takes a tenth of the memory.
    pub(super) chunks: Vec<(Progress, Vec<u8>)>,
    /// How far each region had been stored in chunks that were since discarded.
    pub(super) discarded: Vec<Progress>,
    /// The chunk of counts, if the trace has reached its size limit.
    pub(super) counts: Option<Vec<u8>>,
    pub(super) damaged_regions: u64,
    /// The definitions, which have the stacks whose symbols the launcher has not looked up.
    pub(super) dictionaries: Vec<(ProcessId, Dictionary)>,
}

impl Leftovers {
    /// Copies a spool, if there is one.
    pub(super) fn copy(spool: Spool) -> Option<Self> {
        let control = Control::open(&spool, Access::Read).ok()?;
        let (expected, annexed) = (control.get(Field::AnnexArenas), annex::files(&control));
        // The annex stays on its machine when a trace is copied.
        let mut damaged_regions = u64::from((annexed.len() as u64) < expected);
        let mut arenas = Vec::new();
        for path in spool.arenas() {
            damaged_regions +=
                is_damage(Arena::open(&path, Access::Read).map(|it| arenas.push(it)));
        }
        for entry in annexed {
            match Arena::open(&entry.path(), Access::Read) {
                // The arena has no table yet, and so no region.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                opened => damaged_regions += is_damage(opened.map(|it| arenas.push(it))),
            }
        }
        let reports = control.with_reports_of(arenas.iter().filter_map(Arena::user_page));
        let mut leftovers = Self {
            recording: control.get(Field::Recording),
            ending: Ending::from_control(reports.as_ref().unwrap_or(&control)),
            chunks: Vec::new(),
            discarded: Vec::new(),
            counts: None,
            damaged_regions,
            dictionaries: Vec::new(),
        };
        let mut catalog = Catalog::new(spool, control);
        arenas.into_iter().for_each(|arena| catalog.add_arena(Arc::new(arena)));
        leftovers.damaged_regions += is_damage(catalog.discover());
        let mut batch = Batch::default();
        // Only the regions found so far: a live program can make regions faster than they are
        // copied.
        let found = std::mem::take(&mut catalog.found);
        let regions = Vec::from_iter(found.into_iter().map(|Found { reader, .. }| reader));
        for region in regions.iter().filter(|region| region.exists()) {
            let copied = leftovers.copy_region(&mut catalog, region, &mut batch);
            leftovers.damaged_regions += is_damage(copied);
        }
        leftovers.damaged_regions += catalog.unreadable;
        leftovers.add_counts(&catalog, regions);
        leftovers.dictionaries = catalog.into_dictionaries();
        Some(leftovers)
    }

    /// The counts are read after the regions, as the trace is. The counts drop a region's entry
    /// once the region is stored and freed, so the copy of that region must be dropped too. The
    /// counts are read again until no region was freed in between.
    fn add_counts(&mut self, catalog: &Catalog, mut regions: Vec<RegionReader>) {
        loop {
            let (copied, before) = (self.copy_counts(catalog), self.chunks.len());
            regions.retain(|region| {
                let exists = region.exists();
                evict(region);
                exists
            });
            let numbers = FxHashSet::from_iter(regions.iter().map(RegionReader::number));
            self.chunks.retain(|(start, _)| numbers.contains(&start.region));
            if self.chunks.len() == before {
                return self.damaged_regions += is_damage(copied);
            }
        }
    }

    fn copy_counts(&mut self, catalog: &Catalog) -> io::Result<()> {
        let (path, most_bytes) = (catalog.spool.counts(), (HEADER_BYTES + MAX_BODY_BYTES) as u64);
        let mut bytes = Vec::new();
        if catalog.has_arenas() {
            bytes = bulletin::read(&path, most_bytes)?;
        } else {
            File::open(path)?.take(most_bytes).read_to_end(&mut bytes)?;
        }
        let is_sound = |it: Header| {
            it.is_within_limits() && chunk::checksum(&bytes[HEADER_BYTES..]) == it.body_crc
        };
        Header::parse(&bytes)
            .is_some_and(is_sound)
            .then_some(())
            .ok_or(io::ErrorKind::InvalidData)?;
        self.counts = Some(bytes);
        Ok(())
    }

    fn copy_region(
        &mut self,
        catalog: &mut Catalog,
        region: &RegionReader,
        batch: &mut Batch,
    ) -> io::Result<()> {
        let number = region.number();
        let mut cursor = Cursor::default();
        batch.clear_records();
        let sound = region.read(&mut cursor, Upto::End, |record| batch.push(record));
        let (lease, records) = region.discarded();
        let is_stored = region.lease() != cursor.lease || !region.exists();
        evict(region);
        if is_stored {
            return Ok(());
        }
        self.damaged_regions += u64::from(!sound);
        catalog.discover_definitions()?;
        let dictionary = catalog.dictionary(region.process());
        let mut encoder = Encoder::new(Some(region.process()));
        let mut start = Progress { region: number, lease: cursor.lease, records: 0 };
        for (read, record) in (1..).zip(batch.records()) {
            encoder.push(record, dictionary);
            if encoder.is_full() || read == cursor.records {
                self.chunks.push((start, encoder.finish(&[], dictionary)));
                start.records = read;
            }
        }
        self.discarded.push(Progress { region: number, lease, records });
        Ok(())
    }
}

/// Keeps a reader's resident memory flat, however many regions there are.
fn evict(_region: &RegionReader) {
    #[cfg(target_os = "linux")]
    _region.evict();
}

/// Returns 1 for an error. A missing file is not damage, because its records are in the trace.
fn is_damage(result: io::Result<()>) -> u64 {
    result.is_err_and(|error| error.kind() != io::ErrorKind::NotFound).into()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use kernelscope_record::region::{RegionWriter, Role, SpareMappings};

    #[test]
    fn the_copy_of_a_region_that_was_stored_and_freed_meanwhile_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::at(folder.path());
        let control = Control::create(&spool, 1, u64::MAX).unwrap();
        let arena = Arc::new(Arena::create(&spool.arenas()[0]).unwrap());
        control.set(Field::ArenaInode, arena.inode().unwrap());
        let process = ProcessId::new(1).unwrap();
        let add = || {
            RegionWriter::create(
                &spool,
                &control,
                process,
                Role::Events,
                1,
                &mut SpareMappings::new(),
            )
            .unwrap()
        };
        (0..3).for_each(|_| _ = add());
        let map = |offset| RegionReader::in_arena(&arena, offset).unwrap();
        let regions = Vec::from_iter(arena.offsets().unwrap().into_iter().map(map));
        regions[0].free();
        regions[2].free();
        // This takes the first region's range.
        add();
        let copy = |region| (Progress { region, lease: 1, records: 0 }, Vec::new());
        let mut leftovers = Leftovers {
            recording: 1,
            ending: Ending::default(),
            chunks: [1, 2, 3].map(copy).into(),
            discarded: Vec::new(),
            counts: None,
            damaged_regions: 0,
            dictionaries: Vec::new(),
        };
        leftovers.add_counts(&Catalog::new(spool, control), regions);
        assert_eq!((leftovers.chunks, leftovers.damaged_regions), (vec![copy(2)], 0));
    }
}
