//! One thread's recorder. The usual append takes no lock, allocates nothing and makes no system call.

use super::clock::Clock;
use super::meter::{Meter, Timing};
use super::sampler::{self, Choice, Sampler};
use super::tallies::Tallies;
use super::{FAILED, SHARED, launcher};
use crate::sys::fork;
use crate::sys::guard::{contain, lock, quietly};
use crate::sys::threads::AtThreadExit;
use kernelscope_record::region::{MIN_BYTES, RegionWriter, Slot};
use kernelscope_record::{Event, EventId, Loss, NameId, Record, Status, UntimedCause};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

/// How many ids a thread reserves at a time.
const ID_BLOCK: u64 = 1 << 12;
/// How long a thread drops events before it looks for room again.
const RETRY_NS: u64 = 2_000_000;
/// How often a recording thread reports its costs.
const ACCOUNT_EVERY_NS: u64 = 1_000_000;

static ID_BLOCKS: AtomicU64 = AtomicU64::new(1);

pub(crate) struct Recorder {
    region: RefCell<Option<RegionWriter>>,
    /// The size of the last region that the thread filled, or zero.
    filled_bytes: Cell<usize>,
    /// Why the thread last found no room.
    loss: Cell<Loss>,
    thread: Cell<u32>,
    next_id: Cell<u64>,
    retry_at_ns: Cell<u64>,
    account_at_ns: Cell<u64>,
    changed_region: Cell<bool>,
    clock: Clock,
    meter: Meter,
    sampler: Sampler,
    tallies: Tallies,
}

thread_local! {
    // The variable has no destructor, so it works in the program's own thread-exit and process-exit
    // code.
    static RECORDER: Recorder = const {
        Recorder {
            region: RefCell::new(None),
            filled_bytes: Cell::new(0),
            loss: Cell::new(Loss::Unreachable),
            thread: Cell::new(0),
            next_id: Cell::new(0),
            retry_at_ns: Cell::new(0),
            account_at_ns: Cell::new(0),
            changed_region: Cell::new(false),
            clock: Clock::new(),
            meter: Meter::new(),
            sampler: Sampler::new(),
            tallies: Tallies::new(),
        }
    };
}

impl Recorder {
    #[inline(always)]
    pub(crate) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: the variable has no destructor, so it lasts as long as the thread. Leaving `with`
        // first lets the compiler inline the work.
        work(unsafe { &*RECORDER.with(std::ptr::from_ref) })
    }

    #[inline(always)]
    pub(crate) fn now_ns(&self) -> u64 {
        self.clock.now_ns()
    }

    #[inline]
    pub(crate) fn new_id(&self) -> Option<EventId> {
        let mut id = self.next_id.get();
        if id.is_multiple_of(ID_BLOCK) {
            id = ID_BLOCK * ID_BLOCKS.fetch_add(1, Ordering::Relaxed);
        }
        self.next_id.set(id + 1);
        EventId::new(id)
    }

    /// Records an event of this thread. The slot is for a record that is still open.
    pub(crate) fn write(&self, record: Record<'_>) -> Option<Slot> {
        self.append(record)
    }

    /// Records an event with the thread and the device times that the record already has.
    pub(crate) fn write_for_another(&self, record: Record<'_>) -> Option<Slot> {
        self.append_by(record, |region| region.append_with_times(record))
    }

    /// The operating system's id of this thread.
    #[inline]
    pub(crate) fn thread_id(&self) -> u32 {
        Some(self.thread.get()).filter(|&it| it != 0).unwrap_or_else(system_id)
    }

    /// Records a call that is about to begin. The clock is read last, so that finding room for the
    /// record is not counted as part of the call.
    #[inline(always)]
    pub(crate) fn open(&self, record: Record<'_>) -> Option<Open> {
        let (slot, begin_ns) = (self.append(record)?, self.now_ns());
        slot.set_host_begin(begin_ns);
        Some(Open { slot: Some(slot), begin_ns })
    }

    /// [`open`](Self::open), for a record that will be withdrawn, so that a lack of room does not
    /// count as a dropped event.
    pub(crate) fn open_if_room(&self, event: &Event) -> Option<Open> {
        let record = Record::plain(event);
        self.has_room(&record).then(|| self.open(record)).flatten()
    }

    /// [`write`](Self::write), for a record that will be written again if there is no room for it now.
    #[inline]
    pub(crate) fn write_if_room(&self, record: Record<'_>) -> Option<Slot> {
        self.has_room(&record).then(|| self.append(record)).flatten()
    }

    #[inline]
    fn has_room(&self, record: &Record<'_>) -> bool {
        let words = RegionWriter::words_for(record);
        !FAILED.load(Ordering::Relaxed)
            && !fork::is_paused()
            && self.region.try_borrow_mut().is_ok_and(|mut region| {
                region.as_ref().is_some_and(|region| region.has_room(words))
                    || self.find_room(&mut region, words)
            })
    }

    /// Whether the thread has filled a region since the last call.
    #[inline]
    pub(crate) fn take_changed_region(&self) -> bool {
        self.changed_region.get() && self.changed_region.take()
    }

    #[inline(always)]
    fn append(&self, record: Record<'_>) -> Option<Slot> {
        self.append_by(
            record,
            #[inline(always)]
            |region| {
                // An open record's time is a placeholder until the call begins, a moment later.
                let begin_ns = record.event.host_begin_ns();
                let begin_ns = if begin_ns == 0 { self.clock.last_ns() } else { begin_ns };
                let event: &Event =
                    &record.event.with_thread(self.thread.get()).with_host_begin(begin_ns);
                region.append(Record { event, ..record })
            },
        )
    }

    #[inline(always)]
    fn append_by(
        &self,
        record: Record<'_>,
        write: impl FnOnce(&mut RegionWriter) -> Option<Slot>,
    ) -> Option<Slot> {
        if FAILED.load(Ordering::Relaxed) {
            return None;
        }
        // The region is already borrowed only if a signal handler has interrupted an append.
        if !fork::is_paused()
            && let Ok(mut region) = self.region.try_borrow_mut()
        {
            let words = RegionWriter::words_for(&record);
            if region.as_ref().is_some_and(|region| region.has_room(words))
                || self.find_room(&mut region, words)
            {
                return write(region.as_mut()?);
            }
        }
        self.count_dropped();
        None
    }

    /// Whether a signal handler has interrupted this thread while it was writing a record.
    pub(super) fn is_interrupted(&self) -> bool {
        self.region.try_borrow_mut().is_err()
    }

    #[cold]
    fn count_dropped(&self) {
        let is_in_handler = self.is_interrupted() || fork::is_paused();
        super::count_dropped(if is_in_handler { Loss::SignalHandler } else { self.loss.get() }, 1);
    }

    #[cold]
    fn find_room(&self, region: &mut Option<RegionWriter>, words: usize) -> bool {
        let began_ns = self.now_ns();
        if began_ns < self.retry_at_ns.get() || fork::is_paused() {
            return false;
        }
        if self.thread.get() == 0 {
            self.thread.set(system_id());
            quietly(|| self.sampler.seed(self.thread.get()));
            return_region_at_exit();
        }
        self.changed_region.set(true);
        self.tallies.close(began_ns);
        let replaced = quietly(|| self.replace_region(region, words));
        let found = replaced.map_err(|loss| self.loss.set(loss)).is_ok();
        self.retry_at_ns.set(if found { 0 } else { began_ns + RETRY_NS });
        self.meter.add_bookkeeping(self.now_ns() - began_ns, 0);
        found
    }

    /// A region in a folder that the job has deleted would be lost with the launcher.
    fn leave_deleted_region(&self) {
        if let (Some(launcher), Ok(mut region)) = (launcher(), self.region.try_borrow_mut())
            && region.as_ref().is_some_and(|it| it.is_outdated(&launcher.control))
        {
            self.find_room(&mut region, 0);
        }
    }

    /// The callers keep records far smaller than the largest region, so an empty region ends the
    /// loop.
    fn replace_region(&self, region: &mut Option<RegionWriter>, words: usize) -> Result<(), Loss> {
        let (launcher, shared) = (launcher().ok_or(Loss::Unreachable)?, &mut *lock(&SHARED));
        let process = shared.process.map_or_else(|| super::announce::recording(launcher), Ok)?;
        shared.process = Some(process);
        loop {
            if let Some(full) = region.take() {
                self.filled_bytes.set(full.bytes());
                shared.pool.put_full(full);
            }
            // On a disk that is nearly full, names come first: events say little without them.
            let defined = shared.definitions.write(launcher, process);
            if !shared.definitions.has_begun() {
                defined?;
            }
            let bytes = shared.pool.next_bytes(self.filled_bytes.get());
            let least_bytes = RegionWriter::bytes_for(words).max(MIN_BYTES);
            let taken = match shared.pool.take(launcher, process, bytes.max(least_bytes)) {
                Err(Loss::FileSizeLimit) if bytes > least_bytes => {
                    shared.pool.shrink_below(bytes);
                    continue;
                }
                taken => taken?,
            };
            if region.insert(taken).has_room(words) {
                // Asking for the region may have made the launcher create a substitute folder,
                // which needs the names too.
                _ = defined.and_then(|()| shared.definitions.write(launcher, process));
                return Ok(());
            }
        }
    }

    /// Whether to time a command that the agent would have to add an event to.
    #[inline(always)]
    pub(crate) fn choose(&self, name: Option<NameId>, size: u64) -> Choice {
        match sampler::is_on() {
            true => self.sampler.choose(name.map_or(0, NameId::get), size),
            false => Choice::always(Timing::Required),
        }
    }

    /// Counts a skipped command. If the clock was read for the command, the last two times in
    /// `probe` are its call's begin and end.
    #[inline(always)]
    pub(crate) fn tally(&self, event: &Event, probe: Option<[u64; 3]>) {
        if !self.tallies.count(event) {
            self.begin_tally(*event);
        }
        self.meter.count(Timing::Tallied, None);
        if let Some([entered_ns, begin_ns, end_ns]) = probe {
            let now_ns = self.now_ns();
            self.meter.probed_tally(begin_ns - entered_ns + now_ns - end_ns, end_ns - begin_ns);
            self.account_if_due(now_ns);
        }
    }

    #[inline(never)]
    fn begin_tally(&self, event: Event) {
        let now_ns = self.now_ns();
        if let Some(slot) =
            self.append(Record::plain(&Tallies::first_record(&event).with_host_begin(now_ns)))
        {
            self.tallies.keep(&event, slot, now_ns);
        }
    }

    /// Closes the counts of skipped commands, so that no count spans this moment. Returns the
    /// current time.
    pub(super) fn close_counts(&self) -> u64 {
        let now_ns = self.now_ns();
        self.tallies.close(now_ns);
        now_ns
    }

    #[inline(always)]
    pub(crate) fn account_if_due(&self, now_ns: u64) {
        if now_ns >= self.account_at_ns.get() {
            self.account(now_ns);
        }
    }

    /// The time, if the agent is to measure its own work around the next command.
    #[inline(always)]
    pub(crate) fn start_probe(&self) -> Option<u64> {
        self.meter.is_probe_due().then(|| self.now_ns())
    }

    /// Counts the cost of a command whose call ran from `begin_ns` to `end_ns`.
    #[inline(always)]
    pub(crate) fn count_cost(
        &self,
        timing: Timing,
        (begin_ns, end_ns): (u64, u64),
        blocked: bool,
        probe: Option<u64>,
    ) {
        self.meter.count(timing, (!blocked).then(|| end_ns - begin_ns));
        if let Some(entered_ns) = probe {
            self.meter.probed(begin_ns - entered_ns + self.now_ns() - end_ns);
        }
        self.account_if_due(end_ns);
    }

    /// Counts work of the agent's that belongs to no command.
    pub(crate) fn count_own_work(&self, ns: u64) {
        self.meter.add_bookkeeping(ns, 0);
    }

    /// Counts the cost of reading the times of commands that have ended.
    pub(crate) fn count_bookkeeping(&self, (begin_ns, end_ns): (u64, u64), commands: u64) {
        self.meter.add_bookkeeping(end_ns - begin_ns, commands);
        if end_ns >= self.account_at_ns.get() || (commands > 16 && !sampler::is_on()) {
            self.account(end_ns);
        }
    }

    #[cold]
    fn account(&self, now_ns: u64) {
        self.account_at_ns.set(now_ns + ACCOUNT_EVERY_NS);
        self.tallies.close(now_ns);
        self.leave_deleted_region();
        let account = self.meter.account();
        if sampler::is_on() {
            self.sampler.adapt(now_ns, account);
        }
    }

    pub(super) fn forget_parent(&self) {
        self.region.take();
        self.filled_bytes.set(0);
        self.retry_at_ns.set(0);
        self.thread.set(0);
        self.meter.forget_costs();
        self.tallies.forget();
    }
}

/// The operating system's id of this thread.
pub(super) fn system_id() -> u32 {
    // SAFETY: this system call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

fn return_region_at_exit() {
    extern "C" fn thread_ends(_: *mut c_void) {
        super::ranges::thread_ends();
        contain(|| {
            Recorder::with(|recorder| {
                recorder.thread.set(0);
                recorder.account(recorder.now_ns());
                if let Some(region) = recorder.region.take() {
                    quietly(|| lock(&SHARED).pool.put_idle(region));
                }
            });
        });
    }
    static AT_EXIT: AtThreadExit = AtThreadExit::new(thread_ends);
    AT_EXIT.register();
}

/// The record of a call in progress. If the thread is cancelled in the call, the record is closed
/// as untimed.
pub(crate) struct Open {
    slot: Option<Slot>,
    pub(crate) begin_ns: u64,
}

impl Open {
    /// Notes that the call has returned, and gives the record for its next state.
    #[inline]
    pub(crate) fn returned(mut self, host_end_ns: u64) -> Option<Slot> {
        self.slot.take().inspect(|slot| slot.set_host_end(host_end_ns))
    }
}

impl Drop for Open {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            slot.set_host_end(super::now_ns());
            slot.close(Status::untimed(Some(UntimedCause::Cancelled)));
        }
    }
}
