//! Keeps the agent's state consistent across `fork`.
//!
//! The child keeps the tables of handles, since it may go on using the handles. The child drops the parent's regions
//! and pending commands, so that nothing is recorded twice.

mod held;

pub(crate) use held::{Held, lacks_lock};

use crate::sys::guard::{contain, lock};
use std::any::TypeId;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock};

/// A watched part, and its list of locks. The list is empty between forks, and has room for all the part's locks.
/// Threads that fork at once take turns at each list. One list for all parts could deadlock with the fork handler of
/// a library that was loaded between two parts.
struct Watched {
    part: OnceLock<TypeId>,
    held: Mutex<Held>,
}

const MOST_PARTS: usize = 8;
static WATCHED: [Watched; MOST_PARTS] =
    [const { Watched { part: OnceLock::new(), held: Mutex::new(Held::new()) } }; MOST_PARTS];

fn position_of<Part: ForkAware>() -> Option<usize> {
    WATCHED.iter().position(|it| it.part.get() == Some(&TypeId::of::<Part>()))
}

thread_local! {
    // Has no destructor, so the variable stays usable while the thread exits.
    static TURNS: ManuallyDrop<[Cell<Option<MutexGuard<'static, Held>>>; MOST_PARTS]> =
        const { ManuallyDrop::new([const { Cell::new(None) }; MOST_PARTS]) };
}

/// A part of the agent that has state to carry through a fork.
pub(crate) trait ForkAware: 'static {
    /// Takes the locks of the tables that the child goes on using.
    fn lock_for_fork(held: &mut Held);

    /// Makes the child drop the state that belongs to its parent.
    ///
    /// # Safety
    /// The process must have one thread.
    unsafe fn start_child();
}

static FORKS: RwLock<()> = RwLock::new(());

/// Runs `work` while no thread forks. The work must take no lock that is [`Held`], but the caller may hold one.
#[inline]
pub(crate) fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let _forks = FORKS.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

struct Postponed;

impl ForkAware for Postponed {
    fn lock_for_fork(held: &mut Held) {
        held.take(|| FORKS.try_write());
    }

    unsafe fn start_child() {}
}

/// In the child, parts start in the order in which they were first watched.
pub(crate) fn watch<Part: ForkAware>() {
    // The part that is registered first is locked last.
    register::<Postponed>();
    register::<Part>();
}

fn register<Part: ForkAware>() {
    static REGISTERING: Mutex<()> = Mutex::new(());
    let _registering = lock(&REGISTERING);
    if position_of::<Part>().is_some() {
        return;
    }
    let free = WATCHED.iter().find(|it| it.part.get().is_none()).expect("there are few parts");
    lock(&free.held).reserve();
    free.part.get_or_init(TypeId::of::<Part>);
    // SAFETY: the handlers stay valid, since the agent is never unloaded.
    unsafe {
        libc::pthread_atfork(Some(prepare::<Part>), Some(resume_parent), Some(start_child::<Part>))
    };
}

extern "C" fn prepare<Part: ForkAware>() {
    contain(|| {
        let position = position_of::<Part>()?;
        let mut held = lock(&WATCHED[position].held);
        Part::lock_for_fork(&mut held);
        TURNS.with(|turns| turns[position].replace(Some(held)))
    });
}

extern "C" fn resume_parent() {
    unlock();
    held::forget_lack();
}

fn unlock() {
    contain(|| {
        TURNS.with(|turns| turns.iter().filter_map(Cell::take).for_each(|mut held| held.release()))
    });
}

extern "C" fn start_child<Part: ForkAware>() {
    unlock();
    // SAFETY: the child of a fork has one thread.
    contain(|| unsafe { Part::start_child() });
}
