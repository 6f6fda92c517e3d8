//! The launcher's side of a recording: moves records from the regions into the trace.

mod arenas;
mod backup;
mod broker;
mod counts;
mod file;
mod folder;
mod observe;
mod output;
mod ring;
mod source;
mod user_pages;

pub use file::TraceFile;
pub(crate) use folder::Folder;
pub use observe::Observer;

use crate::catalog::{Catalog, Found};
use crate::format::chunk::{HEADER_BYTES, Header};
use crate::write::closing;
use crate::{Device, Ending, Process, Recording};
use broker::Broker;
use kernelscope_record::control::Field;
use kernelscope_record::region::Upto;
use kernelscope_record::spool::Spool;
use kernelscope_record::{Loss, ProcessId};
use output::Output;
use source::{Shared, Source};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The maximum disk space that regions take when the launcher lags. Past this cap, events are
/// dropped.
const SPOOL_CAP_BYTES: u64 = 1 << 30;
/// How many retired regions are read in one pass. With `RESIDENT_REGIONS`, this bounds the
/// launcher's memory.
const RETIRED_PER_PASS: usize = 16;
/// With more regions mapped than this, each is evicted after it is read.
const RESIDENT_REGIONS: usize = 64;
/// How often the collector polls for processes that have ended. Each running process lengthens the pause, so that
/// polling stays a small part of the collector's time.
const REAP_EVERY: Duration = Duration::from_millis(20);
const REAP_PAUSE_EACH: Duration = Duration::from_micros(200);
/// How often the space of freed regions is released to the disk. Until then, new regions reuse that
/// space more cheaply.
const TRIM_EVERY: Duration = Duration::from_secs(1);
/// More than the total size of a busy process's regions.
const AMPLE_BYTES: u64 = 8 << 20;

/// Writes the trace of a running program. After an error, any method may be called again.
#[derive(Debug)]
pub struct Collector {
    shared: Shared,
    sources: BTreeMap<ProcessId, Source>,
    /// The spool, by the path that programs are given.
    spool: Spool,
    folder: Arc<Folder>,
    /// Absent where sockets are forbidden.
    broker: Option<Broker>,
    reap_at: Instant,
    trim_at: Instant,
    /// The [`Field::Generation`] of the folder that has the trace's backup.
    backup_generation: u64,
    closed: bool,
    /// How the program's descendants ended, for the trace's last chunk.
    pub children: crate::Children,
}

impl Collector {
    /// Begins a trace in an empty `file`, with the regions in the empty folder of `spool`.
    ///
    /// The caller should hold the file's lock: readers take that as the sign of a live recording.
    pub fn begin(file: File, spool: Spool, recording: &Recording) -> io::Result<Self> {
        let (folder, control) = Folder::create(&spool, recording.id, SPOOL_CAP_BYTES)?;
        control.set(Field::OverheadPpm, recording.max_overhead_ppm.unwrap_or(0));
        control.set(Field::SyncEach, recording.syncs_each_launch.into());
        control.set(Field::Stacks, recording.stacks as u64);
        let folder = Arc::new(folder);
        let mut output = Output::new(file, folder.spool().clone(), recording);
        if let Some(limit_bytes) = recording.max_size_bytes.filter(|_| recording.keeps_last) {
            output.keep_last(limit_bytes)?;
        }
        output.flush()?;
        // Regions must leave the whole reserve free. The trace may use half of it, since storing
        // regions frees them.
        output.leave_free(control.get(Field::ReserveBytes) / 2);
        let mut catalog = Catalog::new(folder.spool().clone(), control);
        catalog.folder = Some(Arc::clone(&folder));
        let broker = Broker::bind(Arc::clone(&folder)).ok();
        let (scratch, observer, unseen) = Default::default();
        let shared = Shared { catalog, output, scratch, stores: true, observer, unseen };
        Ok(Self {
            shared,
            sources: BTreeMap::new(),
            spool: spool.with_broker(broker.as_ref().map(Broker::address)),
            folder,
            broker,
            reap_at: Instant::now(),
            trim_at: Instant::now() + TRIM_EVERY,
            backup_generation: 0,
            closed: false,
            children: Default::default(),
        })
    }

    /// As [`begin`](Self::begin), for a recording that only its [observer](Self::show_to) sees.
    pub fn without_trace(spool: Spool, recording: &Recording) -> io::Result<Self> {
        let mut this =
            Self::begin(File::options().write(true).open("/dev/null")?, spool, recording)?;
        this.shared.stores = false;
        this.shared.output.leave_free(0);
        Ok(this)
    }

    /// Shows `observer` every event from now on, whether or not the trace has room for it.
    pub fn show_to(&mut self, observer: impl Observer + 'static) {
        self.shared.observer = Some(Box::new(observer));
    }

    /// Shows the observer the ended records that come after a record which is still open.
    pub fn peek_ahead(&mut self) -> io::Result<()> {
        let evict = self.must_evict();
        self.sources.values_mut().try_for_each(|it| it.peek_ahead(evict, &mut self.shared))
    }

    fn must_evict(&self) -> bool {
        self.sources.values().map(Source::mapped).sum::<usize>() > RESIDENT_REGIONS
    }

    /// The trace's file.
    pub fn file(&self) -> &TraceFile {
        &self.shared.output.file
    }

    /// The spool, by the path and the address that programs are given.
    pub fn spool(&self) -> &Spool {
        &self.spool
    }

    /// The spool at its current location, by a path that works only in this process.
    pub fn held_spool(&self) -> &Spool {
        self.folder.spool()
    }

    /// Ends the collector's thread, so that the process can fork. The next [`collect`](Self::collect) starts it.
    pub fn prepare_fork(&mut self) {
        self.broker.iter_mut().for_each(Broker::stop);
    }

    /// Reads the records that have ended, and returns their number. One call does bounded work.
    pub fn collect(&mut self) -> io::Result<u64> {
        self.broker.iter_mut().for_each(|broker| drop(broker.start()));
        let collected = self.read_regions();
        let is_trim_due = collected.is_err() || Instant::now() >= self.trim_at;
        self.keep_backup(is_trim_due);
        if is_trim_due {
            self.folder.trim();
            self.trim_at = Instant::now() + TRIM_EVERY;
        }
        let control = &self.shared.catalog.control;
        control.set(Field::CapCause, self.cap_cause(collected.as_ref().err()) as u64);
        control.set(Field::AnnexFullBelow, 0);
        control.add(Field::Passes, 1);
        self.folder.update_pages();
        collected
    }

    /// Keeps a backup that has a name, so that a job which deletes the trace has not deleted the
    /// only copy that outlasts the launcher.
    fn keep_backup(&mut self, is_update_due: bool) {
        let Shared { catalog, output, .. } = &self.shared;
        if catalog.control.get(Field::EndedNs) == 0 {
            if !self.folder.spool().backup().exists() {
                drop(self.folder.restore());
            }
            let generation = catalog.control.get(Field::Generation);
            if std::mem::replace(&mut self.backup_generation, generation) != generation {
                output.file.back_up_in(self.folder.spool());
            }
        }
        output.file.update_backup(is_update_due);
    }

    fn read_regions(&mut self) -> io::Result<u64> {
        self.shared.catalog.discover()?;
        let control = &self.shared.catalog.control;
        // When space is low, the program cannot add regions while it waits for a full chunk or a
        // checkpoint, so flush early.
        let is_low_on_space = control.get(Field::Dropped) != 0
            || (1..AMPLE_BYTES).contains(&control.get(Field::ReserveBytes));
        self.shared.output.flush_if_due()?;
        if Instant::now() >= self.reap_at {
            self.reap()?;
        }
        self.take_found(None);
        let evict = self.must_evict();
        let mut records = 0;
        for source in self.sources.values_mut() {
            records += source.read(Upto::FirstOpen, evict, &mut self.shared)?;
            if is_low_on_space && source.holds_awaited() {
                source.flush(&mut self.shared)?;
            }
        }
        Ok(records)
    }

    /// The cause to report if the regions reach their cap before the next pass.
    fn cap_cause(&self, error: Option<&io::Error>) -> Loss {
        let Shared { catalog, output, .. } = &self.shared;
        let are_most = |only_held| {
            self.sources.values().map(|it| it.charge(only_held)).sum::<u64>() > SPOOL_CAP_BYTES / 2
        };
        match error.filter(|_| output.has_unwritten()).map(io::Error::kind) {
            Some(io::ErrorKind::StorageFull) => Loss::DiskFull,
            Some(io::ErrorKind::QuotaExceeded) => Loss::Quota,
            Some(_) => Loss::TraceUnwritable,
            None if catalog.control.get(Field::RegionBytes) < SPOOL_CAP_BYTES / 2 => {
                Loss::LauncherBehind
            }
            None if are_most(true) => Loss::OpenRecords,
            None if are_most(false) => Loss::LiveThreads,
            None => Loss::LauncherBehind,
        }
    }

    /// Retires the processes that no longer hold their locks.
    fn reap(&mut self) -> io::Result<()> {
        let mut ended = self.shared.catalog.processes();
        let known = ended.len();
        ended.retain(|&process| self.shared.catalog.has_ended(process) == Some(true));
        self.reap_at = Instant::now() + REAP_EVERY + REAP_PAUSE_EACH * (known - ended.len()) as u32;
        self.retire_all(ended)
    }

    /// Takes the whole [chunks](crate::Measurement::chunk) from the start of `bytes`, and leaves the rest.
    pub fn add_measurements(&mut self, bytes: &mut Vec<u8>) {
        let length = |header: Header| HEADER_BYTES + header.body_bytes as usize;
        while let Some(length) = Header::parse(bytes).map(length).filter(|&it| it <= bytes.len()) {
            self.shared.output.queue_measurement(bytes.drain(..length).collect());
        }
    }

    /// Takes a chunk of [host samples](crate::HostSamples::chunk), or of their stacks.
    pub fn add_host_samples(&mut self, chunk: Vec<u8>) {
        self.shared.output.queue_host_samples(chunk);
    }

    /// The devices that the processes which are not yet retired have used.
    pub fn devices(&mut self) -> Vec<Device> {
        let catalog = &mut self.shared.catalog;
        drop(catalog.discover());
        catalog.processes().into_iter().flat_map(|id| catalog.dictionary(id).devices()).collect()
    }

    /// Starts reading new regions, of one process or of all. Returns true if some regions were left for a later pass.
    fn take_found(&mut self, only: Option<ProcessId>) -> bool {
        let catalog = &mut self.shared.catalog;
        let mut retired = 0;
        let taken = catalog.found.extract_if(.., |found| {
            let wanted = only.is_none_or(|process| process == found.process);
            retired += usize::from(wanted && found.retired);
            wanted && (!found.retired || retired <= RETIRED_PER_PASS)
        });
        for Found { process, reader, .. } in taken {
            self.shared.output.follow(&reader);
            self.sources.entry(process).or_insert_with(|| Source::new(process)).add(reader);
        }
        retired > RETIRED_PER_PASS
    }

    /// Writes the records that were read, and retires the processes that `has_ended` picks.
    ///
    /// A process whose lock is still held is not retired, because a child that was forked without
    /// the `fork` handlers may be writing its regions.
    pub fn checkpoint(&mut self, has_ended: impl Fn(&Process) -> bool) -> io::Result<()> {
        self.checkpoint_retiring(|catalog, process| {
            catalog.dictionary(process).process().is_some_and(|it| has_ended(&it))
                && catalog.has_ended(process) != Some(false)
        })
    }

    /// [`checkpoint`](Self::checkpoint), once no process is recording.
    pub fn last_checkpoint(&mut self) -> io::Result<()> {
        self.checkpoint_retiring(|catalog, process| catalog.dictionary(process).process().is_some())
    }

    fn checkpoint_retiring(
        &mut self,
        has_ended: impl Fn(&mut Catalog, ProcessId) -> bool,
    ) -> io::Result<()> {
        drop(self.folder.restore());
        self.folder.update_pages();
        self.shared.catalog.discover()?;
        self.reap()?;
        let catalog = &mut self.shared.catalog;
        let mut ended = catalog.processes();
        ended.retain(|&process| has_ended(catalog, process));
        self.retire_all(ended)?;
        self.sources.values_mut().try_for_each(|source| source.flush(&mut self.shared))
    }

    /// Stores every record of these ended processes, open records included.
    fn retire_all(&mut self, mut processes: Vec<ProcessId>) -> io::Result<()> {
        self.shared.catalog.discover()?;
        processes.sort_unstable();
        processes.dedup();
        processes.into_iter().try_for_each(|process| self.retire(process))
    }

    fn retire_everything(&mut self) -> io::Result<()> {
        self.shared.catalog.discover()?;
        let mut processes = self.shared.catalog.processes();
        processes.extend(self.shared.catalog.found.iter().map(|found| found.process));
        processes.extend(self.sources.keys());
        self.retire_all(processes)
    }

    fn retire(&mut self, process: ProcessId) -> io::Result<()> {
        loop {
            let more = self.take_found(Some(process));
            if let Some(source) = self.sources.get_mut(&process) {
                source.read(Upto::End, true, &mut self.shared)?;
                source.flush(&mut self.shared)?;
            }
            if !more {
                break;
            }
        }
        if let Some(source) = self.sources.remove(&process) {
            source.free(&mut self.shared);
        }
        self.shared.observer.iter_mut().for_each(|observer| observer.retire(process));
        self.shared.catalog.free_definitions(process);
        Ok(())
    }

    /// Records the program's end in the control page, where readers find it, even if the trace is
    /// never finished.
    pub fn program_ended(&self, wait_status: i32, end_ns: u64) {
        // Processes that the program has left running still need a folder.
        drop(self.folder.restore());
        self.shared.catalog.control.set(Field::WaitStatus, u64::from(wait_status as u32));
        self.shared.catalog.control.set(Field::EndedNs, end_ns);
        self.folder.update_pages();
    }

    /// The processes that have recorded events, and are not yet retired.
    pub fn processes(&mut self) -> Vec<Process> {
        let catalog = &mut self.shared.catalog;
        drop(catalog.discover());
        catalog.processes().into_iter().filter_map(|id| catalog.dictionary(id).process()).collect()
    }

    /// Stores everything, ends the trace and removes the spool. No process may be recording.
    pub fn finish(&mut self) -> io::Result<()> {
        if !self.closed {
            self.broker = None;
            // The data left to store is smaller than the regions that it frees.
            self.shared.output.leave_free(0);
            while let Err(error) = self.retire_everything() {
                self.folder.trim().then_some(()).ok_or(error)?;
            }
            self.folder.update_pages();
            self.folder.report_lost_arenas();
            let ending = Ending::from_control(&self.shared.catalog.control);
            let ending = Ending { children: self.children.clone(), ..ending };
            self.shared.output.close(|events| closing(&ending, events));
            self.closed = true;
        }
        self.shared.output.flush().or_else(|_| {
            self.folder.trim();
            self.shared.output.flush()
        })?;
        match self.folder.remove() {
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
