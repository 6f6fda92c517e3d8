//! Writes a process's records to the launcher's spool. Nothing here is particular to one API.

mod ancestors;
mod announce;
mod clock;
mod definitions;
mod descriptors;
mod kernel_names;
mod meter;
mod nvtx;
mod pool;
pub(crate) mod ranges;
mod sampler;
pub(crate) mod stacks;
pub(crate) mod sync;
mod tallies;
mod thread;

pub(crate) use clock::SKEW_NS;
pub(crate) use kernel_names::intern_kernel;
pub(crate) use meter::Timing;
pub(crate) use nvtx::collectives;
pub(crate) use sampler::{Choice, Variant, counts_without_stacks};
pub(crate) use thread::{Open, Recorder};

use crate::sys::fork::{self, ForkAware, Held};
use crate::sys::guard::{keeping_errno, lock, quietly};
use definitions::Definitions;
use kernelscope_record::attributes::{key, put};
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region::{self, Definition, RegionWriter, Role, SpareMappings};
use kernelscope_record::spool::Spool;
use kernelscope_record::stack::StackMode;
use kernelscope_record::{
    DeviceId, Event, Flags, Kind, Loss, NameId, ProcessId, Record, State, Status,
};
use pool::Pool;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Mutex, OnceLock};

/// Name ids below this are fixed by the code that hooks an API.
pub(crate) const FIRST_INTERNED_NAME: u32 = 256;

struct Launcher {
    spool: Spool,
    control: Control,
}

impl Launcher {
    fn add_region(
        &self,
        process: ProcessId,
        role: Role,
        bytes: usize,
        spare_mappings: &mut SpareMappings,
    ) -> Result<RegionWriter, Loss> {
        let mut create = || {
            RegionWriter::create(&self.spool, &self.control, process, role, bytes, spare_mappings)
        };
        match create() {
            Err(Loss::Descriptors) => {
                descriptors::with_own_table(create).ok_or(Loss::Descriptors)?
            }
            created => created,
        }
    }

    /// The process may be in another time namespace than the launcher, or than the parent that forked it.
    fn align_clock(&self) {
        kernelscope_record::clock::follow_launcher(self.control.get(Field::ClockOffsetNs) as i64);
    }
}

/// What the threads of a process share. It is locked when a region fills or a name is new.
struct Shared {
    /// Assigned at the first record, so that a process which records nothing costs nothing.
    process: Option<ProcessId>,
    pool: Pool,
    definitions: Definitions,
}

static LAUNCHER: OnceLock<Option<Launcher>> = OnceLock::new();
static FAILED: AtomicBool = AtomicBool::new(false);
static SYNCS_EACH_LAUNCH: AtomicBool = AtomicBool::new(false);
static STACK_MODE: AtomicU8 = AtomicU8::new(StackMode::None as u8);
static SHARED: Mutex<Shared> =
    Mutex::new(Shared { process: None, pool: Pool::new(), definitions: Definitions::new() });

/// Connects to the launcher, and returns whether there is one. A daemon can outlive the launcher.
pub(crate) fn attach() -> bool {
    let connect = |spool: Option<Spool>| {
        let spool = spool?;
        let control = Control::join(&spool)?;
        announce::attached(&control);
        crate::sys::guard::silence_panics(fail);
        fork::watch::<Recorder>();
        clock::inspect_counter();
        sampler::set_budget(control.get(Field::OverheadPpm) as u32);
        SYNCS_EACH_LAUNCH.store(control.get(Field::SyncEach) == 1, Ordering::Relaxed);
        STACK_MODE.store(control.get(Field::Stacks) as u8, Ordering::Relaxed);
        Some(Launcher { spool, control }).inspect(Launcher::align_clock)
    };
    let inherited = || connect(Spool::from_environment());
    LAUNCHER.get_or_init(|| inherited().or_else(|| connect(ancestors::spool()))).is_some()
}

fn launcher() -> Option<&'static Launcher> {
    LAUNCHER.get()?.as_ref()
}

/// Whether `run --sync` asks for a wait after each launch.
#[inline]
pub(crate) fn syncs_each_launch() -> bool {
    SYNCS_EACH_LAUNCH.load(Ordering::Relaxed)
}

/// Which frames `run --stacks` asks for.
#[inline(always)]
pub(crate) fn stack_mode() -> StackMode {
    StackMode::from_code(STACK_MODE.load(Ordering::Relaxed).into())
}

/// Turns recording off in this process, with a message for the user.
fn fail(message: &str) {
    FAILED.store(true, Ordering::Relaxed);
    report(message);
}

/// Tells the user that something cannot be recorded. The rest is still recorded.
pub(crate) fn report(message: &str) {
    if let Some(launcher) = launcher() {
        launcher.control.report_failure(message);
    }
}

/// Adds to a count that the launcher reports.
pub(crate) fn add(field: Field, amount: u64) {
    if let Some(launcher) = launcher() {
        launcher.control.add(field, amount as i64);
    }
}

/// Counts events that were dropped.
pub(crate) fn count_dropped(cause: Loss, events: u64) {
    if let Some(launcher) = launcher() {
        launcher.control.count_dropped(cause, events);
    }
}

/// Subtracts from a count that the launcher reports.
pub(crate) fn subtract(field: Field, amount: u64) {
    add(field, amount.wrapping_neg());
}

/// Marks the process's end in its records, so that memory which it still holds is counted up to
/// now.
pub(crate) fn note_exit() {
    if SHARED.try_lock().is_ok_and(|shared| shared.process.is_some()) {
        let event = Event::new(Kind::Other, Flags::NONE, None, now_ns())
            .with_status(Status::new(State::Withdrawn));
        Recorder::with(|recorder| recorder.write(Record::plain(&event)));
    }
}

/// The host time.
#[inline]
pub(crate) fn now_ns() -> u64 {
    Recorder::with(Recorder::now_ns)
}

fn define<T>(add: impl FnOnce(&mut Definitions) -> T) -> T {
    let shared = &mut *lock(&SHARED);
    let id = add(&mut shared.definitions);
    if let (Some(launcher), Some(process)) = (launcher(), shared.process) {
        // A definition that finds no room now is written with the next definition or region.
        _ = shared.definitions.write(launcher, process);
    }
    id
}

/// The attributes of a name that has no others.
pub(crate) fn named(name: &str) -> Vec<u8> {
    let mut attributes = Vec::new();
    put(&mut attributes, key::NAME, name);
    attributes
}

/// Defines a name whose id is below [`FIRST_INTERNED_NAME`].
pub(crate) fn define_fixed_name(id: NameId, attributes: Vec<u8>) {
    define(|definitions| definitions.intern(attributes, |_| Some(Definition::Name(id))));
}

/// The id of the name with these attributes.
pub(crate) fn intern_name(attributes: Vec<u8>) -> Option<NameId> {
    intern_name_among(u32::MAX - FIRST_INTERNED_NAME, attributes)
}

/// [`intern_name`], which defines no new name once the process has `most` definitions besides its kernels and
/// stacks.
fn intern_name_among(most: u32, attributes: Vec<u8>) -> Option<NameId> {
    let intern = |definitions: &mut Definitions| {
        let most = most.saturating_add(definitions.kernels.count + definitions.stacks.count);
        definitions.intern(attributes, |count| {
            (count < most).then(|| NameId::new(FIRST_INTERNED_NAME + count))?.map(Definition::Name)
        })
    };
    match define(intern)? {
        Definition::Name(id) => Some(id),
        _ => None,
    }
}

/// The id of the device with these attributes.
pub(crate) fn intern_device(attributes: Vec<u8>) -> Option<DeviceId> {
    define(|definitions| definitions.intern_device(attributes))
}

impl ForkAware for Recorder {
    fn lock_for_fork(held: &mut Held) {
        held.lock(&SHARED);
        sampler::lock_for_fork(held);
        nvtx::lock_for_fork(held);
    }

    fn is_in_use() -> bool {
        Recorder::with(Recorder::is_interrupted) || ranges::is_in_use()
    }

    fn leave_parent() {
        keeping_errno(region::detach_all);
    }

    /// Makes the child of a fork a process of its own, with no region yet.
    unsafe fn start_child() {
        quietly(|| {
            let mut shared = lock(&SHARED);
            shared.process = None;
            // Freeing would not be safe in a signal handler.
            std::mem::forget(std::mem::replace(&mut shared.pool, Pool::new()));
            shared.definitions.start_child();
            launcher().into_iter().for_each(Launcher::align_clock);
        });
        Recorder::with(Recorder::forget_parent);
        ranges::start_child();
        nvtx::started::start_child();
        region::allow_attaching();
    }
}
