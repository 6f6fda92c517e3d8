//! Tracks a spool's contents: which regions there are, and each process's definitions.

use crate::Dictionary;
use kernelscope_record::ProcessId;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region::{Arena, Cursor, Definition, RegionReader, Role, Upto};
use kernelscope_record::spool::Spool;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::sync::Arc;

/// A region of events that has been found.
#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the collector reads it all"))]
pub(crate) struct Found {
    pub(crate) process: ProcessId,
    pub(crate) retired: bool,
    /// The reader's mapping is not kept resident, because there can be thousands of regions.
    pub(crate) reader: RegionReader,
}

#[derive(Debug, Default)]
struct Definitions {
    regions: Vec<(RegionReader, Cursor)>,
    dictionary: Dictionary,
}

/// An arena, and the offsets in it whose regions are known.
#[derive(Debug)]
struct Listing {
    arena: Arc<Arena>,
    known: FxHashSet<u64>,
    /// The arena's count of freed regions, as of when `known` was last correct.
    frees: u64,
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) spool: Spool,
    pub(crate) control: Control,
    /// Regions of events that have not been taken from the catalog yet, oldest first.
    pub(crate) found: Vec<Found>,
    /// Regions that were there at the last listing, but could not be understood.
    pub(crate) unreadable: u64,
    /// The launcher's spool folder, which gains arenas if the job deletes it.
    #[cfg(target_os = "linux")]
    pub(crate) folder: Option<Arc<crate::collect::Folder>>,
    listings: Vec<Listing>,
    ready_when_listed: Option<u64>,
    definitions_when_listed: Option<u64>,
    /// The numbers of the known regions.
    known: FxHashSet<u64>,
    definitions: FxHashMap<ProcessId, Definitions>,
}

impl Catalog {
    /// A catalog with no arenas yet.
    pub(crate) fn new(spool: Spool, control: Control) -> Self {
        Self {
            spool,
            control,
            found: Vec::new(),
            unreadable: 0,
            #[cfg(target_os = "linux")]
            folder: None,
            listings: Vec::new(),
            ready_when_listed: None,
            definitions_when_listed: None,
            known: FxHashSet::default(),
            definitions: FxHashMap::default(),
        }
    }

    pub(crate) fn add_arena(&mut self, arena: Arc<Arena>) {
        self.listings.push(Listing { arena, known: FxHashSet::default(), frees: 0 });
    }

    /// False for a spool of release 0.1.
    pub(crate) fn has_arenas(&self) -> bool {
        !self.listings.is_empty()
    }

    /// [`discover`](Self::discover), if there are new regions of definitions.
    pub(crate) fn discover_definitions(&mut self) -> io::Result<()> {
        let ready = Some(self.control.get(Field::DefinitionsReady));
        if self.definitions_when_listed == ready { Ok(()) } else { self.list() }
    }

    /// Looks for new regions. This costs one atomic load when there are none.
    pub(crate) fn discover(&mut self) -> io::Result<()> {
        let ready = Some(self.control.get(Field::RegionsReady));
        if self.ready_when_listed == ready { Ok(()) } else { self.list() }
    }

    fn list(&mut self) -> io::Result<()> {
        let definitions_ready = Some(self.control.get(Field::DefinitionsReady));
        let ready = Some(self.control.get(Field::RegionsReady));
        #[cfg(target_os = "linux")]
        if let Some(folder) = &self.folder {
            folder.arenas_after(self.listings.len())?.into_iter().for_each(|it| self.add_arena(it));
        }
        self.unreadable = 0;
        let mut regions = Vec::new();
        let mapped = self.map_new(&mut regions);
        regions.sort_unstable_by_key(RegionReader::number);
        regions.into_iter().for_each(|region| self.add(region));
        mapped?;
        (self.ready_when_listed, self.definitions_when_listed) = (ready, definitions_ready);
        Ok(())
    }

    /// Maps the regions that may not be known yet.
    fn map_new(&mut self, regions: &mut Vec<RegionReader>) -> io::Result<()> {
        let mut take = |mapped: io::Result<RegionReader>| {
            match mapped.as_ref().map_err(io::Error::kind) {
                // The launcher has just freed the region, or the writer is still creating the
                // region's file.
                Err(io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => return Ok(false),
                Err(io::ErrorKind::InvalidData) => {
                    self.unreadable += 1;
                    return Ok(false);
                }
                _ => {}
            }
            // There can be thousands of regions, so none is kept resident.
            #[cfg(target_os = "linux")]
            mapped.iter().for_each(RegionReader::evict);
            regions.push(mapped?);
            io::Result::Ok(true)
        };
        if self.listings.is_empty() {
            for number in
                self.spool.region_files()?.into_iter().filter(|it| !self.known.contains(it))
            {
                take(RegionReader::in_file(&self.spool, number))?;
            }
        }
        for Listing { arena, known, frees } in &mut self.listings {
            let latest = arena.frees();
            if std::mem::replace(frees, latest) != latest {
                known.clear();
            }
            for offset in arena.offsets()? {
                if !known.contains(&offset) && take(RegionReader::in_arena(arena, offset))? {
                    known.insert(offset);
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, reader: RegionReader) {
        if !self.known.insert(reader.number()) {
            return;
        }
        let process = reader.process();
        match reader.role() {
            Role::Events => {
                let retired = reader.is_retired();
                #[cfg(target_os = "linux")]
                reader.evict();
                self.found.push(Found { process, retired, reader });
            }
            Role::Definitions => {
                self.definitions
                    .entry(process)
                    .or_default()
                    .regions
                    .push((reader, Cursor::default()));
            }
        }
    }

    /// Each process's definitions, as far as they have been read.
    pub(crate) fn into_dictionaries(self) -> Vec<(ProcessId, Dictionary)> {
        self.definitions.into_iter().map(|(process, it)| (process, it.dictionary)).collect()
    }

    /// A process's definitions so far. A process defines an id before it uses it, so after
    /// [`discover_definitions`](Self::discover_definitions) these cover every event that was read before.
    pub(crate) fn dictionary(&mut self, process: ProcessId) -> &Dictionary {
        let Definitions { regions, dictionary } = self.definitions.entry(process).or_default();
        for (region, cursor) in regions {
            region.read(cursor, Upto::End, |record| {
                if let Some(what) = Definition::carried_by(record.event) {
                    dictionary.define(what, record.attributes);
                }
            });
        }
        dictionary
    }
}

#[cfg(target_os = "linux")]
impl Catalog {
    /// The processes that have regions.
    pub(crate) fn processes(&self) -> Vec<ProcessId> {
        self.definitions.keys().copied().collect()
    }

    /// Whether a process has ended or called `exec`, if the locks on its regions show that.
    pub(crate) fn has_ended(&self, process: ProcessId) -> Option<bool> {
        let regions =
            self.definitions.get(&process).into_iter().flat_map(|it| it.regions.iter().rev());
        regions.filter_map(|(region, _)| region.writer_has_ended()).next()
    }

    /// Frees a region whose records are all in the trace.
    pub(crate) fn free(&mut self, region: &RegionReader) {
        region.free();
        self.known.remove(&region.number());
        for Listing { arena, known, frees } in &mut self.listings {
            if let Some(offset) = region.offset_in(arena) {
                known.remove(&offset);
                *frees += 1;
            }
        }
        self.control.add(Field::RegionBytes, -kernelscope_record::region::charge(region.bytes()));
    }

    /// Frees the definitions of a process whose events are all in the trace.
    pub(crate) fn free_definitions(&mut self, process: ProcessId) {
        for (region, _) in self.definitions.remove(&process).unwrap_or_default().regions {
            self.free(&region);
        }
    }
}
