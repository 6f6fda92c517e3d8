//! Follows what a spool holds: which regions there are, and each process's definitions.

use crate::Dictionary;
use kernelscope_record::ProcessId;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region::{Cursor, Definition, RegionReader, Role, Upto};
use kernelscope_record::spool::{Access, Spool};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

/// Numbers that failed to become regions are tried again each time. Past this many, listing the folder is quicker.
const MOST_UNSEEN: usize = 256;
/// More new numbers than this cannot all be regions.
const MOST_NEW_NUMBERS: u64 = 1 << 16;

/// A region of events that has been found.
#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the collector reads it all"))]
pub(crate) struct Found {
    pub(crate) number: u64,
    pub(crate) process: ProcessId,
    pub(crate) retired: bool,
    /// The mapping keeps the records if the file is deleted. It is not resident, as there can be thousands.
    pub(crate) reader: RegionReader,
}

#[derive(Debug, Default)]
struct Definitions {
    regions: Vec<(u64, RegionReader, Cursor)>,
    dictionary: Dictionary,
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) spool: Spool,
    pub(crate) control: Control,
    /// Regions of events that nobody has taken from here yet, oldest first.
    pub(crate) found: Vec<Found>,
    /// Regions that were there at the last listing, but could not be understood.
    pub(crate) unreadable: u64,
    /// How many regions have been found in all.
    pub(crate) found_ever: u64,
    /// Files that were opened or handed over before any process made them regions.
    pub(crate) spares: BTreeMap<u64, File>,
    #[cfg(target_os = "linux")]
    pub(crate) inbox: Option<std::sync::Arc<crate::collect::Inbox>>,
    access: Access,
    /// The numbers up to `latest_number` that are not regions yet. Without them, the folder is listed.
    unseen: Option<BTreeSet<u64>>,
    latest_number: u64,
    ready_when_listed: Option<u64>,
    definitions_when_listed: Option<u64>,
    known: FxHashSet<u64>,
    definitions: FxHashMap<ProcessId, Definitions>,
}

impl Catalog {
    pub(crate) fn new(spool: Spool, control: Control, access: Access) -> Self {
        Self {
            spool,
            control,
            found: Vec::new(),
            unreadable: 0,
            found_ever: 0,
            spares: BTreeMap::new(),
            #[cfg(target_os = "linux")]
            inbox: None,
            access,
            // A reader comes late, when most numbers have come and gone.
            unseen: (access == Access::Write).then(BTreeSet::new),
            latest_number: 0,
            ready_when_listed: None,
            definitions_when_listed: None,
            known: FxHashSet::default(),
            definitions: FxHashMap::default(),
        }
    }

    /// [`discover`](Self::discover), if there are new regions of definitions.
    pub(crate) fn discover_definitions(&mut self) -> io::Result<()> {
        let ready = Some(self.control.get(Field::DefinitionsReady));
        if self.definitions_when_listed == ready { Ok(()) } else { self.list() }
    }

    /// Looks for new regions. This is one load when there are none.
    pub(crate) fn discover(&mut self) -> io::Result<()> {
        let ready = Some(self.control.get(Field::RegionsReady));
        if self.ready_when_listed == ready { Ok(()) } else { self.list() }
    }

    /// The numbers that may be new regions, in order.
    fn candidates(&mut self) -> io::Result<Vec<u64>> {
        let latest = self.control.get(Field::RegionNumbers).max(self.latest_number);
        let earlier = std::mem::replace(&mut self.latest_number, latest);
        self.unseen.take_if(|_| latest - earlier > MOST_NEW_NUMBERS);
        if let Some(unseen) = &mut self.unseen {
            unseen.extend((earlier..latest).map(|before| before + 1));
            return Ok(unseen.iter().copied().collect());
        }
        let mut numbers = match self.spool.regions() {
            // What is mapped or open already can still be read.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        numbers.retain(|number| !self.known.contains(number));
        numbers.extend(self.spares.keys());
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// A process hands a file over before it makes the region ready.
    fn take_handed_over(&mut self) {
        #[cfg(target_os = "linux")]
        for (number, file) in self.inbox.iter().flat_map(|inbox| inbox.take()) {
            if !self.known.contains(&number) {
                self.spares.insert(number, file);
            }
        }
    }

    fn list(&mut self) -> io::Result<()> {
        let definitions_ready = Some(self.control.get(Field::DefinitionsReady));
        let ready = Some(self.control.get(Field::RegionsReady));
        self.unreadable = 0;
        self.take_handed_over();
        for number in self.candidates()? {
            let spare =
                self.spares.get(&number).and_then(|it| RegionReader::map(it, self.access).ok());
            let region = match spare
                .map_or_else(|| RegionReader::open(&self.spool, number, self.access), Ok)
            {
                Ok(region) => region,
                Err(error) => {
                    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
                    match error.kind() {
                        // Its writer is still making it, or the launcher has just stored it.
                        UnexpectedEof | NotFound => {}
                        InvalidData => self.unreadable += 1,
                        _ => return Err(error),
                    }
                    continue;
                }
            };
            self.known.insert(number);
            self.spares.remove(&number);
            self.unseen.iter_mut().for_each(|unseen| _ = unseen.remove(&number));
            self.found_ever += 1;
            let process = region.process();
            match region.role() {
                Role::Events => {
                    let retired = region.is_retired();
                    #[cfg(target_os = "linux")]
                    region.evict();
                    self.found.push(Found { number, process, retired, reader: region });
                }
                Role::Definitions => {
                    let regions = &mut self.definitions.entry(process).or_default().regions;
                    regions.push((number, region, Cursor::default()));
                }
            }
        }
        // Again, or a region that was just found by path would be found a second time after its deletion.
        self.take_handed_over();
        self.unseen.take_if(|unseen| unseen.len() > MOST_UNSEEN);
        (self.ready_when_listed, self.definitions_when_listed) = (ready, definitions_ready);
        Ok(())
    }

    /// A process's definitions so far. A process defines an id before it uses it, so after
    /// [`discover_definitions`](Self::discover_definitions) these cover every event that was read before.
    pub(crate) fn dictionary(&mut self, process: ProcessId) -> &Dictionary {
        let Definitions { regions, dictionary } = self.definitions.entry(process).or_default();
        for (_, region, cursor) in regions {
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

    /// Whether a process has ended or called `exec`, if the locks on its regions tell.
    pub(crate) fn has_ended(&self, process: ProcessId) -> Option<bool> {
        let regions =
            self.definitions.get(&process).into_iter().flat_map(|it| it.regions.iter().rev());
        let mut answers =
            regions.filter_map(|(number, region, _)| region.writer_has_ended(&self.spool, *number));
        answers.next()
    }

    /// Deletes a region whose records are all in the trace.
    pub(crate) fn delete(&mut self, number: u64, region: &RegionReader) {
        let removed = std::fs::remove_file(self.spool.region(number));
        if removed.err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) {
            self.known.remove(&number);
            self.control
                .add(Field::RegionBytes, -kernelscope_record::region::charge(region.bytes()));
        }
    }

    /// Deletes the definitions of a process whose events are all in the trace.
    pub(crate) fn delete_definitions(&mut self, process: ProcessId) {
        for (number, region, _) in self.definitions.remove(&process).unwrap_or_default().regions {
            self.delete(number, &region);
        }
    }
}
