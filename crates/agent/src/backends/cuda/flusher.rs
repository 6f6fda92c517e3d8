//! Flushes CUPTI's records: after each of the program's waits, at least every 20 ms on an agent thread, and at the end.
//!
//! The agent's thread does the last flush too, so that the program never waits long for a flush that hangs.

use super::buffers::{self, Reading};
use super::calls::Domain;
use super::driver_calls::{self, Refusal};
use super::errors::Fault;
use super::sudden_exit::{self, Ending};
use super::tracker::{MissingTimes, tracker};
use super::{Cuda, CudaBackend, IS_RECORDING, MANAGED_MEMORY, padding};
use crate::backend;
use crate::correlate::Moment;
use crate::recorder::{self, Recorder, now_ns};
use crate::sys::guard::{contain, lock, quietly};
use crate::sys::threads;
use crate::sys::timed_lock::TimedLock;
use kernelscope_record::control::Field;
use kernelscope_record::{DeviceId, Loss, Record};
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(20);
/// The period while the launch rate is high. A shorter period leaves less work for the flush at the program's next
/// wait.
const BUSY_PERIOD: Duration = Duration::from_millis(4);
/// The launch rate is high if a period has this many calls.
const BUSY_CALLS: u64 = 32;
/// How long running commands may take to finish before CUPTI is handed to another client.
const GRACE: Duration = Duration::from_secs(2);
/// How long the program waits for the last flush.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a host function or a launch waits for the agent's thread.
const SHORT_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum End {
    Exit,
    /// The program is about to use the same CUPTI.
    Yield,
    /// The program is about to use another copy of CUPTI, and the driver serves only one copy.
    Detach,
    /// CUPTI has shut itself down, and any call would start it again.
    Stopped,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Phase {
    Running,
    Ending(End),
    Ended,
}

struct Requests {
    phase: Phase,
    /// How many flushes other threads have requested, and how many of those requests are done.
    asked: u64,
    served: u64,
    /// The serial number of a buffer that a launching thread wants ended.
    buffer_to_end: Option<u64>,
}

static REQUESTS: Mutex<Requests> =
    Mutex::new(Requests { phase: Phase::Running, asked: 0, served: 0, buffer_to_end: None });
static CHANGED: Condvar = Condvar::new();
/// One flush at a time.
static LOCK: TimedLock = TimedLock::new(2_000_000_000);
static MUST_FINALIZE: AtomicBool = AtomicBool::new(false);

pub(super) fn start() -> Result<(), String> {
    // The new thread makes the first flush and then unlocks. So if CUPTI's flushes hang, no thread of the program
    // enters a flush.
    LOCK.lock();
    if !threads::spawn(|| _ = contain(run)) {
        return Err("kernelscope could not start a thread to collect the records. Raise the limit on processes (`ulimit -u`)".into());
    }
    // CUPTI is loaded by now, so its own exit handlers run later.
    backend::finish_at_exit::<CudaBackend>();
    Ok(())
}

/// Reads the records of all finished commands, and with `force` the records of unfinished commands too. The caller
/// holds the lock.
fn flush(cuda: &Cuda, force: Option<MissingTimes>) -> Reading {
    let began_ns = now_ns();
    force.inspect(|&meaning| tracker().missing_times = meaning);
    let result = cuda.cupti.flush(force.is_some());
    if let Err(code) = result {
        recorder::report(&format!(
            "CUPTI stopped delivering the times of CUDA work (cuptiActivityFlushAll gave error {code})."
        ));
    }
    let mut reading = buffers::read_lent(&cuda.cupti, began_ns, result.is_ok());
    let mut tracker = tracker();
    tracker.missing_times = MissingTimes::Invalid;
    if tracker.in_flight.sweep(began_ns, &reading.held_back) != 0 && super::recording().is_some() {
        recorder::report(
            "CUPTI gave no record of some kernels, which are counted without times. CUPTI has stopped, \
             has run out of buffers, or is in use by another profiler.",
        );
    }
    recorder::add(Field::CostHighNs, std::mem::take(&mut tracker.cost_ns));
    reading.may_hide_finished = tracker.switches.are_in(&reading.held_back);
    drop(tracker);
    if !reading.may_hide_finished {
        sudden_exit::disarm();
    }
    reading
}

fn with_lock<T>(work: impl FnOnce(&Cuda) -> T) -> Option<T> {
    // The agent's thread holds the lock while it ends the recording.
    super::recording()?;
    let result = LOCK.lock().then(|| contain(|| super::recording().map(work)))?;
    LOCK.unlock();
    result.flatten()
}

/// Stores the times of the commands that the program has just waited for, before the program can continue and exit.
pub(super) fn flush_after_wait() {
    let began_ns = now_ns();
    with_lock(|cuda| flush(cuda, None)).inspect(protect_held_back);
    super::add_cost(now_ns() - began_ns);
}

/// Makes sure that awaited commands whose records CUPTI still holds keep their times if the process ends.
fn protect_held_back(reading: &Reading) {
    if reading.may_hide_finished {
        let prepared = sudden_exit::prepare();
        with_lock(|_| prepared.arm());
    }
}

fn flush_for_sudden_exit(ending: Ending) {
    with_lock(|cuda| match ending {
        Ending::Certain => flush(cuda, Some(unfinished(cuda, None))),
        Ending::Likely => flush(cuda, Some(MissingTimes::Untimed)),
    });
}

/// Flushes from a host function that runs just before the program's own host function. A host function must not call
/// CUDA, so the agent's thread does the flush.
pub(super) extern "C" fn flush_before_host_function(_: *mut c_void) {
    contain(|| {
        quietly(|| {
            let mut requests = lock(&REQUESTS);
            requests.asked += 1;
            let ticket = requests.asked;
            CHANGED.notify_all();
            let is_waiting = |it: &mut Requests| it.phase == Phase::Running && it.served < ticket;
            drop(CHANGED.wait_timeout_while(requests, SHORT_TIMEOUT, is_waiting));
        });
    });
}

/// Makes the agent's thread end the newest buffer. CUPTI does not record an idle call made inside a runtime call, so a
/// launching thread cannot pad the buffer itself.
pub(super) fn end_newest_buffer() {
    let (mut requests, serial) = (lock(&REQUESTS), buffers::newest());
    requests.buffer_to_end = Some(serial);
    CHANGED.notify_all();
    let is_waiting =
        |it: &mut Requests| it.phase == Phase::Running && it.buffer_to_end == Some(serial);
    drop(CHANGED.wait_timeout_while(requests, SHORT_TIMEOUT, is_waiting));
}

fn unfinished(cuda: &Cuda, only_on: Option<DeviceId>) -> MissingTimes {
    MissingTimes::Unfinished { only_on, checked_ns: cuda.has_times_on_host.then(now_ns) }
}

/// Forces out all records, since a device finishes no more commands after a fault.
pub(super) fn flush_after_fault(device: Option<DeviceId>) {
    with_lock(|cuda| flush(cuda, Some(unfinished(cuda, device))));
}

/// Has the agent's thread end the recording of CUDA work, and returns whether the recording was still going on.
pub(super) fn request_end(why: End) -> bool {
    let mut requests = lock(&REQUESTS);
    let was_running = requests.phase == Phase::Running;
    if was_running {
        IS_RECORDING.store(false, Release);
        requests.phase = Phase::Ending(why);
        CHANGED.notify_all();
    }
    was_running
}

/// Calls [`request_end`], and waits until the recording has ended.
pub(super) fn end(why: End) -> bool {
    super::cuda().is_some()
        && quietly(|| {
            let was_running = request_end(why);
            let waited =
                CHANGED.wait_timeout_while(lock(&REQUESTS), TIMEOUT, |it| it.phase != Phase::Ended);
            if let Ok((mut requests, _)) = waited {
                requests.phase = Phase::Ended;
            }
            was_running
        })
}

/// Whether the current callback, at the exit of one of the agent's calls, must finalize CUPTI.
pub(super) fn take_finalization() -> bool {
    MUST_FINALIZE.load(Relaxed)
        && super::driver::is_own_call()
        && MUST_FINALIZE.swap(false, Relaxed)
}

fn run() {
    let Some(cuda) = super::cuda() else { return };
    // `cuInit` is still running.
    std::thread::sleep(PERIOD / 2);
    flush(cuda, None);
    LOCK.unlock();
    let (mut blocked, mut period, mut calls) = (None, PERIOD, 0);
    loop {
        let is_idle = |it: &mut Requests| {
            it.phase == Phase::Running && it.served == it.asked && it.buffer_to_end.is_none()
        };
        let Ok((requests, _)) = CHANGED.wait_timeout_while(lock(&REQUESTS), period, is_idle) else {
            return;
        };
        let Requests { phase, asked, served, buffer_to_end } = *requests;
        drop(requests);
        match phase {
            Phase::Running => {}
            Phase::Ending(why) => return finish(cuda, why),
            Phase::Ended => return,
        }
        if let Some(serial) = buffer_to_end {
            padding::end_buffer(cuda, serial);
            lock(&REQUESTS).buffer_to_end.take_if(|it| *it == serial);
            CHANGED.notify_all();
        }
        // Records with no call, such as a pool's and managed memory's, show only in the buffers.
        let has_work = tracker().in_flight.awaits_records()
            || !buffers::are_all_back()
            || MANAGED_MEMORY.is_completed();
        let force = buffers::are_stuck().then_some(MissingTimes::Untimed);
        let reading =
            has_work.then(|| with_lock(|cuda| flush(cuda, force))).flatten().unwrap_or_default();
        let earlier_calls = std::mem::replace(&mut calls, tracker().in_flight.call_count());
        period = if calls - earlier_calls >= BUSY_CALLS { BUSY_PERIOD } else { PERIOD };
        if sudden_exit::is_due_after_load() || served != asked {
            protect_held_back(&reading);
        }
        sudden_exit::serve(flush_for_sudden_exit);
        lock(&REQUESTS).served = asked;
        CHANGED.notify_all();
        blocked = padding::behind_long_command(cuda, reading.blocker, blocked);
    }
}

/// A program can exit after a fault that no recorded call has returned.
fn record_unreported_faults(cuda: &Cuda) {
    let contexts = tracker().in_flight.busy_contexts();
    for (context, command) in contexts {
        // SAFETY: a context that has been destroyed has no unfinished commands.
        let code = unsafe { cuda.driver.error_of(std::ptr::with_exposed_provenance_mut(context)) };
        if Fault::of(code).is_some() && !tracker().faulted.contains(&command.device()) {
            let (name, span) =
                (tracker().names.fixed("kernelscope's check at exit"), [now_ns(); 2]);
            let refusal =
                Refusal { name, domain: Domain::Driver, code, span, device: command.device() };
            driver_calls::refuse(cuda, refusal);
        }
    }
}

fn finish(cuda: &Cuda, why: End) {
    // If another thread's flush hangs, this flush will hang too. The program's wait for this flush has a timeout.
    LOCK.lock();
    match why {
        End::Stopped => {}
        End::Exit => {
            flush(cuda, None);
            record_unreported_faults(cuda);
            flush(cuda, Some(unfinished(cuda, None)));
        }
        End::Yield | End::Detach => {
            cuda.stop_collecting();
            let began = Instant::now();
            while !buffers::are_all_back() && began.elapsed() < GRACE {
                flush(cuda, None);
                std::thread::sleep(Duration::from_millis(1));
            }
            flush(cuda, Some(MissingTimes::Untimed));
        }
    }
    LOCK.unlock();
    sudden_exit::disarm();
    close_records(why);
    if why != End::Stopped {
        recorder::count_dropped(Loss::CuptiBuffers, cuda.cupti.take_dropped());
    }
    match why {
        End::Yield => cuda.cupti.unsubscribe(cuda.subscriber),
        End::Detach => finalize(cuda),
        End::Exit | End::Stopped => {}
    }
    lock(&REQUESTS).phase = Phase::Ended;
    CHANGED.notify_all();
}

fn close_records(why: End) {
    let mut tracker = tracker();
    tracker.is_closed = true;
    tracker.in_flight.abandon(Moment { ns: now_ns(), buffer: buffers::newest() }, why == End::Exit);
    if tracker.has_managed_variable && !MANAGED_MEMORY.is_completed() {
        recorder::report("the migrations and page faults of `__managed__` variables are missing.");
    }
    if let Some((event, attributes)) = &tracker.probe {
        Recorder::with(|recorder| {
            recorder.write_for_another(Record { event, waits: &[], attributes })
        });
    }
}

/// CUPTI's header allows `cuptiFinalize` in the callback at a call's exit, whatever other threads are doing.
fn finalize(cuda: &Cuda) {
    let enable =
        |id| cuda.cupti.enable_callback(cuda.subscriber, Domain::Driver as u32, id).is_ok();
    if cuda.idle_call.is_some_and(enable) {
        MUST_FINALIZE.store(true, Relaxed);
        cuda.driver.make_idle_call();
    }
}
