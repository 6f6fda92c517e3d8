//! The launcher's side of a recording: moves records from the regions into the trace.

mod counts;
mod file;
mod observe;
mod output;
mod ring;
mod source;

pub use file::TraceFile;
pub use observe::Observer;

use crate::catalog::Catalog;
use crate::format::chunk::{HEADER_BYTES, Header};
use crate::write::{closing, opening};
use crate::{Device, Ending, Process, Recording};
use kernelscope_record::ProcessId;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region::{self, RegionReader, Upto};
use kernelscope_record::spool::{Access, Spool};
use output::Output;
use source::{Shared, Source};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;

/// The most disk that regions take when the launcher lags. Past it, events are dropped.
const SPOOL_CAP_BYTES: usize = 1 << 30;
/// Retired regions mapped in one pass. With the next limit, this bounds the launcher's memory.
const RETIRED_PER_PASS: usize = 16;
/// With more regions mapped than this, each is evicted after it is read.
const RESIDENT_REGIONS: usize = 64;

/// Writes the trace of a running program. After an error, any method may be called again.
#[derive(Debug)]
pub struct Collector {
    shared: Shared,
    sources: BTreeMap<ProcessId, Source>,
    closed: bool,
    /// How the program's descendants ended, for the trace's last chunk.
    pub children: crate::Children,
}

impl Collector {
    /// Begins a trace in an empty `file`, with the regions in the empty folder of `spool`.
    ///
    /// The caller should hold the file's lock: readers take that as the sign of a live recording.
    pub fn begin(file: File, spool: Spool, recording: &Recording) -> io::Result<Self> {
        let control =
            Control::create(&spool, recording.id, (SPOOL_CAP_BYTES / region::BYTES) as u64)?;
        control.set(Field::OverheadPpm, recording.max_overhead_ppm.unwrap_or(0));
        control.set(Field::SyncEach, recording.syncs_each_launch.into());
        let mut output =
            Output::new(file, spool.clone(), opening(recording), recording.max_size_bytes);
        if let Some(limit_bytes) = recording.max_size_bytes.filter(|_| recording.keeps_last) {
            output.keep_last(limit_bytes)?;
        }
        output.flush()?;
        let catalog = Catalog::new(spool, control);
        let (scratch, observer, news) = Default::default();
        let shared = Shared { catalog, output, scratch, stores: true, observer, news };
        Ok(Self { shared, sources: BTreeMap::new(), closed: false, children: Default::default() })
    }

    /// As [`begin`](Self::begin), for a recording that only its [observer](Self::show_to) sees.
    pub fn without_trace(spool: Spool, recording: &Recording) -> io::Result<Self> {
        let mut this =
            Self::begin(File::options().write(true).open("/dev/null")?, spool, recording)?;
        this.shared.stores = false;
        Ok(this)
    }

    /// Has `observer` see every event from now on, whether or not the trace has room for it.
    pub fn show_to(&mut self, observer: impl Observer + 'static) {
        self.shared.observer = Some(Box::new(observer));
    }

    /// Shows the observer all that has ended behind records which are still open.
    pub fn look_ahead(&mut self) -> io::Result<()> {
        let evict = self.must_evict();
        self.sources.values_mut().try_for_each(|it| it.look_ahead(evict, &mut self.shared))
    }

    fn must_evict(&self) -> bool {
        self.sources.values().map(Source::mapped).sum::<usize>() > RESIDENT_REGIONS
    }

    /// The trace's file.
    pub fn file(&self) -> &TraceFile {
        &self.shared.output.file
    }

    /// The spool.
    pub fn spool(&self) -> &Spool {
        &self.shared.catalog.spool
    }

    /// Takes in the records that have ended, and gives their number. One call does bounded work.
    pub fn collect(&mut self) -> io::Result<u64> {
        self.shared.output.flush_if_due()?;
        self.map_found(None)?;
        let evict = self.must_evict();
        let mut sources = self.sources.values_mut();
        sources.try_fold(0, |sum, it| Ok(sum + it.read(Upto::FirstOpen, evict, &mut self.shared)?))
    }

    /// Takes the whole [chunks](crate::Measurement::chunk) from the start of `bytes`, and leaves the rest.
    pub fn add_measurements(&mut self, bytes: &mut Vec<u8>) {
        let length = |header: Header| HEADER_BYTES + header.body_bytes as usize;
        while let Some(length) = Header::parse(bytes).map(length).filter(|&it| it <= bytes.len()) {
            self.shared.output.queue_measurement(bytes.drain(..length).collect());
        }
    }

    /// The devices that the processes which are not yet retired have used.
    pub fn devices(&mut self) -> Vec<Device> {
        let catalog = &mut self.shared.catalog;
        drop(catalog.discover());
        catalog.processes().into_iter().flat_map(|id| catalog.dictionary(id).devices()).collect()
    }

    /// Maps new regions, of one process or of all, and tells whether it left any for later.
    fn map_found(&mut self, only: Option<ProcessId>) -> io::Result<bool> {
        let catalog = &mut self.shared.catalog;
        catalog.discover()?;
        let (mut retired, mut index) = (0, 0);
        while let Some(&found) = catalog.found.get(index) {
            let wanted = only.is_none_or(|process| process == found.process);
            retired += usize::from(wanted && found.retired);
            if !wanted || (found.retired && retired > RETIRED_PER_PASS) {
                index += 1;
                continue;
            }
            match RegionReader::open(&catalog.spool, found.number, Access::Write) {
                Ok(reader) => {
                    let source = self.sources.entry(found.process);
                    source.or_insert_with(|| Source::new(found.process)).add(found.number, reader);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    catalog.control.report_failure("a region was deleted during the run");
                }
                Err(error) => return Err(error),
            }
            catalog.found.remove(index);
        }
        Ok(retired > RETIRED_PER_PASS)
    }

    /// Writes what has been taken in, and retires the processes that `has_ended` picks.
    pub fn checkpoint(&mut self, has_ended: impl Fn(&Process) -> bool) -> io::Result<()> {
        for process in self.shared.catalog.processes() {
            if self.shared.catalog.dictionary(process).process().is_some_and(|it| has_ended(&it)) {
                self.retire(process)?;
            }
        }
        self.sources.values_mut().try_for_each(|source| source.flush(&mut self.shared))
    }

    /// Stores all of a process that can write no more, open records included.
    fn retire(&mut self, process: ProcessId) -> io::Result<()> {
        loop {
            let more = self.map_found(Some(process))?;
            if let Some(source) = self.sources.get_mut(&process) {
                source.read(Upto::End, true, &mut self.shared)?;
                source.flush(&mut self.shared)?;
            }
            if !more {
                break;
            }
        }
        if let Some(source) = self.sources.remove(&process) {
            source.delete(&mut self.shared);
        }
        self.shared.observer.iter_mut().for_each(|observer| observer.retire(process));
        self.shared.catalog.delete_definitions(process);
        Ok(())
    }

    /// Notes the program's end where readers find it, even if the trace is never finished.
    pub fn program_ended(&self, wait_status: i32, end_ns: u64) {
        self.shared.catalog.control.set(Field::WaitStatus, u64::from(wait_status as u32));
        self.shared.catalog.control.set(Field::EndedNs, end_ns);
    }

    /// The processes that have recorded, and are not yet retired.
    pub fn processes(&mut self) -> Vec<Process> {
        let catalog = &mut self.shared.catalog;
        drop(catalog.discover());
        catalog.processes().into_iter().filter_map(|id| catalog.dictionary(id).process()).collect()
    }

    /// Stores everything, ends the trace and removes the spool. No process may be recording.
    pub fn finish(&mut self) -> io::Result<()> {
        if !self.closed {
            if !self.spool().control().exists() {
                self.shared
                    .catalog
                    .control
                    .report_failure("the .regions folder was moved or deleted during the run");
            }
            self.shared.catalog.discover()?;
            let mut processes = self.shared.catalog.processes();
            processes.extend(self.shared.catalog.found.iter().map(|found| found.process));
            processes.extend(self.sources.keys());
            processes.sort_unstable();
            processes.dedup();
            processes.into_iter().try_for_each(|process| self.retire(process))?;
            let ending = Ending::from_control(&self.shared.catalog.control);
            let ending = Ending { children: self.children.clone(), ..ending };
            self.shared.output.close(|events| closing(&ending, events));
            self.closed = true;
        }
        self.shared.output.flush()?;
        match self.shared.catalog.spool.remove() {
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::NotFound
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}
