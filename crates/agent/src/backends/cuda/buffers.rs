//! Lends buffers to CUPTI, and reads their records, whether or not CUPTI has returned the buffers.
//!
//! CUPTI completes a buffer's records in order, up to the first command that has not finished. CUPTI keeps that buffer
//! and all later buffers, and a busy device always has an unfinished command. So after each flush the agent reads the
//! complete records in the buffers that CUPTI still holds.

use super::Cuda;
use super::activity::{self, Activity, Incomplete, Sizes};
use super::api::Cupti;
use super::buffer_alloc::{self, MAX_BYTES};
use super::tracker::{self, tracker};
use crate::recorder;
use crate::sys::guard::{contain, lock, quietly};
use kernelscope_record::clock::now_ns;
use kernelscope_record::{EventId, Loss};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// Room for about 30 launches.
const MIN_BYTES: usize = 8 << 10;
/// The size after a buffer that was padded, since the next is likely to be padded too.
const SMALL_BYTES: usize = 2 << 10;
/// The buffer size adapts so that filling a buffer takes between these two times.
const QUICK_NS: u64 = 20_000_000;
const SLOW_NS: u64 = 50_000_000;
/// Above this total the agent lends no more buffers. CUPTI then drops records, which are counted.
const MAX_LENT_BYTES: usize = 256 << 20;
/// If this many bytes are lent and no buffer has come back for this long, a kernel that does not end is blocking the
/// buffers.
const STUCK: (usize, u64) = (32 << 20, 1_000_000_000);
/// How many records are read each time the tracker's lock is taken. The program's launches need that lock too.
const BATCH: usize = 8;
/// This many zero bytes show that no record follows, even if other threads have reserved space and not yet written to
/// it.
const EMPTY_BYTES: usize = 4096;
/// No record is smaller.
pub(super) const MIN_RECORD_BYTES: usize = 16;

static NEXT_BYTES: AtomicUsize = AtomicUsize::new(MIN_BYTES);
static LAST_LENT_NS: AtomicU64 = AtomicU64::new(0);
static LAST_BACK_NS: AtomicU64 = AtomicU64::new(0);
static LENT_BYTES: AtomicUsize = AtomicUsize::new(0);
static NEWEST: AtomicU64 = AtomicU64::new(0);
static IS_NEXT_SMALL: AtomicBool = AtomicBool::new(false);

/// A buffer that CUPTI holds.
struct Loan {
    serial: u64,
    address: usize,
    bytes: usize,
    read_bytes: usize,
    /// Whether CUPTI has moved on to a later buffer, and all of this buffer's records have been read.
    is_fully_read: bool,
}

struct Reader {
    loans: VecDeque<Loan>,
    sizes: Sizes,
}

/// Kept apart from the reader's list, so that a launch which needs a buffer never waits for the reader.
static NEW_LOANS: Mutex<Vec<Loan>> = Mutex::new(Vec::new());
static READER: Mutex<Reader> = Mutex::new(Reader { loans: VecDeque::new(), sizes: Sizes::new() });

fn next_bytes(last_bytes: usize, since_ns: u64) -> usize {
    match since_ns {
        ..QUICK_NS => (2 * last_bytes).min(MAX_BYTES),
        QUICK_NS..SLOW_NS => last_bytes,
        _ => (last_bytes / (since_ns / SLOW_NS + 1) as usize).next_multiple_of(8).max(MIN_BYTES),
    }
}

/// The serial number of the buffer that was lent last.
#[inline]
pub(super) fn newest() -> u64 {
    NEWEST.load(Relaxed)
}

pub(super) fn make_next_small() {
    IS_NEXT_SMALL.store(true, Relaxed);
}

pub(super) fn are_all_back() -> bool {
    LENT_BYTES.load(Relaxed) == 0
}

pub(super) fn are_stuck() -> bool {
    LENT_BYTES.load(Relaxed) >= STUCK.0
        && now_ns().saturating_sub(LAST_BACK_NS.load(Relaxed)) >= STUCK.1
}

pub(super) unsafe extern "C" fn lend(buffer: *mut *mut u8, size: *mut usize, most: *mut usize) {
    let now_ns = now_ns();
    let since_ns = now_ns.saturating_sub(LAST_LENT_NS.swap(now_ns, Relaxed));
    let bytes = match IS_NEXT_SMALL.swap(false, Relaxed) {
        true => SMALL_BYTES,
        false => next_bytes(NEXT_BYTES.load(Relaxed), since_ns),
    };
    NEXT_BYTES.store(bytes, Relaxed);
    let take = || {
        let memory = Some(buffer_alloc::take(bytes)).filter(|it| !it.is_null())?;
        LENT_BYTES.fetch_add(bytes, Relaxed);
        let mut loans = lock(&NEW_LOANS);
        let (serial, address) = (NEWEST.fetch_add(1, Relaxed) + 1, memory.expose_provenance());
        loans.push(Loan { serial, address, bytes, read_bytes: 0, is_fully_read: false });
        Some((memory, bytes))
    };
    let has_room = LENT_BYTES.load(Relaxed) < MAX_LENT_BYTES && super::cuda().is_some();
    let (memory, bytes) =
        has_room.then(|| quietly(take)).flatten().unwrap_or((std::ptr::null_mut(), 0));
    // SAFETY: CUPTI's pointers are valid for the writes.
    unsafe { (*buffer, *size, *most) = (memory, bytes, 0) };
}

pub(super) unsafe extern "C" fn take_back(
    _context: *mut c_void,
    _stream: u32,
    buffer: *mut u8,
    _: usize,
    used: usize,
) {
    let Some(Cuda { cupti, .. }) = super::cuda() else { return };
    contain(|| {
        quietly(|| {
            let Reader { loans, sizes } = &mut *lock(&READER);
            loans.extend(lock(&NEW_LOANS).drain(..));
            let mut loan =
                loans.remove(loans.iter().position(|it| it.address == buffer.addr())?)?;
            tracker::align(cupti);
            loan.read(cupti, sizes, Some(used));
            recorder::count_dropped(Loss::CuptiBuffers, cupti.take_dropped());
            // SAFETY: the buffer came from `lend`, with this size, and CUPTI is done with it.
            unsafe { buffer_alloc::give_back(buffer, loan.bytes, used) };
            LENT_BYTES.fetch_sub(loan.bytes, Relaxed);
            LAST_BACK_NS.store(now_ns(), Relaxed);
            Some(())
        })
    });
}

impl Loan {
    fn at(&self, offset: usize) -> *const u8 {
        std::ptr::with_exposed_provenance(self.address + offset)
    }

    /// The next complete record, with its size. No record extends past `end`.
    fn next(
        &self,
        cupti: &Cupti,
        sizes: &mut Sizes,
        end: usize,
    ) -> Option<(usize, Option<Activity<'static>>)> {
        let rest = (
            self.at(self.read_bytes),
            end.checked_sub(self.read_bytes).filter(|&it| it >= MIN_RECORD_BYTES)?,
        );
        // SAFETY: the rest begins with a record or with zeros. CUPTI writes a record's kind once the record is
        // complete, and changes it no more. A kernel's name lasts as long as CUPTI.
        unsafe {
            let record = cupti.next_record(rest, std::ptr::null())?;
            let kind = record.cast::<u32>().read_volatile();
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            let (bytes, skipped) = (sizes.of(cupti, kind)?, record.addr() - rest.0.addr());
            (skipped + bytes <= rest.1).then(|| {
                (skipped + bytes, activity::read(kind, std::slice::from_raw_parts(record, bytes)))
            })
        }
    }

    /// Reads the new records. `used_bytes` is known once CUPTI has returned the buffer.
    fn read(&mut self, cupti: &Cupti, sizes: &mut Sizes, used_bytes: Option<usize>) {
        let (end, mut has_more) = (used_bytes.unwrap_or(self.bytes), true);
        while has_more {
            let batch: [_; BATCH] = std::array::from_fn(|_| {
                let next = has_more.then(|| self.next(cupti, sizes, end)).flatten();
                // A forced flush on another thread may be completing records. Only that flush knows why they have no
                // times.
                let lacks_times =
                    |it: &(_, _)| matches!(it.1, Some(Activity::Command(it)) if it.span[1] == 0);
                let next = next.filter(|it| used_bytes.is_some() || !lacks_times(it));
                has_more = next.is_some();
                self.read_bytes += next.as_ref()?.0;
                next?.1
            });
            if batch.iter().any(Option::is_some) {
                let (now_ns, mut tracker) = (recorder::now_ns(), tracker());
                batch.into_iter().flatten().for_each(|activity| tracker.add(activity, now_ns));
            }
        }
    }

    /// A copy of the bytes after the complete records. `None` if nothing follows those records.
    fn unread<'a>(&self, copy: &'a mut [u8; EMPTY_BYTES]) -> Option<Incomplete<'a>> {
        let copy = &mut copy[..(self.bytes - self.read_bytes).min(EMPTY_BYTES)];
        // SAFETY: this much of the buffer is left. What CUPTI writes meanwhile is of calls that have not returned.
        unsafe { self.at(self.read_bytes).copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len()) };
        (copy[..] != [0; EMPTY_BYTES][..copy.len()]).then_some(Incomplete(copy))
    }
}

/// The result of reading the lent buffers.
#[derive(Default)]
pub(super) struct Reading {
    /// The serial numbers of the buffers that have unread records, in order.
    pub(super) held_back: Vec<u64>,
    /// The newest buffer's serial number and the unfinished command that holds that buffer back, if any.
    pub(super) blocker: Option<(u64, EventId)>,
    /// Whether the unread records can include records of finished commands.
    pub(super) may_hide_finished: bool,
}

/// Reads the lent buffers, after a flush that began at `began_ns`. Unless that flush `has_checked` the device,
/// an incomplete record does not show that its command is unfinished.
pub(super) fn read_lent(cupti: &Cupti, began_ns: u64, has_checked: bool) -> Reading {
    let Reader { loans, sizes } = &mut *lock(&READER);
    loans.extend(lock(&NEW_LOANS).drain(..));
    let (mut reading, mut previous) = (Reading::default(), None);
    let Some(newest) = loans.back().map(|it| it.serial) else { return reading };
    tracker::align(cupti);
    let mut copy = [0; EMPTY_BYTES];
    for loan in loans.iter_mut().filter(|it| !it.is_fully_read) {
        loan.read(cupti, sizes, None);
        let Some(record) = loan.unread(&mut copy) else {
            // A thread can still be writing the last record of the buffer before the newest.
            loan.is_fully_read = loan.serial + 1 < newest;
            continue;
        };
        reading.held_back.push(loan.serial);
        previous =
            has_checked.then(|| tracker().note_unfinished(record, previous, began_ns)).flatten();
        reading.blocker = previous.filter(|_| loan.serial == newest).map(|id| (newest, id));
    }
    reading
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_to_fill_within_100_ms_at_any_pace() {
        const LAUNCH_BYTES: u64 = 256;
        for start in [MIN_BYTES, MAX_BYTES] {
            for launch_ns in [2_000, 10_000, 100_000, 1_000_000, 3_000_000] {
                let fill_ns = |bytes| bytes as u64 / LAUNCH_BYTES * launch_ns;
                let bytes = (0..6).fold(start, |bytes, _| next_bytes(bytes, fill_ns(bytes)));
                assert!(fill_ns(bytes) <= 100_000_000, "{bytes} at {launch_ns}");
                assert!(fill_ns(bytes) >= QUICK_NS || bytes == MAX_BYTES);
            }
        }
    }
}
