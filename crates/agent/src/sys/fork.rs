//! Keeps the agent's state consistent across `fork`.
//!
//! The child keeps the tables of handles, since it may go on using the handles. The child drops the parent's regions
//! and pending commands, so that nothing is recorded twice.

use crate::sys::guard::{contain, is_quiet, lock, quietly};
use std::any::TypeId;
use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock, TryLockError, TryLockResult};
use std::time::Duration;

/// The locks held across a fork, so that the child finds no table half changed. No other code holds two of these locks
/// at once, or holds any of them while calling a driver, so every locking order is free of deadlock.
pub(crate) struct Held(Vec<AnyGuard>);

/// Any lock's guard. A signal handler can fork in the middle of `malloc`, so the guard cannot be boxed.
struct AnyGuard {
    words: MaybeUninit<[usize; 2]>,
    release: unsafe fn(*mut [usize; 2]),
}

impl AnyGuard {
    fn new<Guard: 'static>(guard: Guard) -> Self {
        const { assert!(size_of::<Guard>() <= 16 && align_of::<Guard>() <= align_of::<usize>()) };
        let mut words = MaybeUninit::<[usize; 2]>::uninit();
        // SAFETY: the guard fits, and `release` gets only these words, once.
        unsafe {
            words.as_mut_ptr().cast::<Guard>().write(guard);
            Self { words, release: |words| words.cast::<Guard>().drop_in_place() }
        }
    }
}

// SAFETY: the thread that takes a guard releases it before that thread unlocks the guard's list.
unsafe impl Send for AnyGuard {}

impl Drop for AnyGuard {
    fn drop(&mut self) {
        // SAFETY: the words hold the guard that the function was made for.
        unsafe { (self.release)(self.words.as_mut_ptr()) };
    }
}

/// A watched part, and its list of locks. The list is empty between forks, and has room for all the part's locks.
/// Threads that fork at once take turns at each list. One list for all parts could deadlock with the fork handler of
/// a library that was loaded between two parts.
struct Watched {
    part: OnceLock<TypeId>,
    held: Mutex<Held>,
}

const MOST_PARTS: usize = 8;
const MOST_LOCKS: usize = 512;
static WATCHED: [Watched; MOST_PARTS] =
    [const { Watched { part: OnceLock::new(), held: Mutex::new(Held(Vec::new())) } }; MOST_PARTS];

fn position_of<Part: ForkAware>() -> Option<usize> {
    WATCHED.iter().position(|it| it.part.get() == Some(&TypeId::of::<Part>()))
}

/// A fork waits for a lock this many pauses, which outlasts a thread's wait for the launcher.
const MOST_PAUSES: u32 = 4_000;
/// The same, for a signal handler that has interrupted the agent's slow work. That work is likely to hold the lock.
const MOST_PAUSES_IN_AGENT: u32 = 10;
const PAUSE: Duration = Duration::from_millis(1);

impl Held {
    pub(crate) fn lock<T>(&mut self, mutex: &'static Mutex<T>) {
        self.take(|| mutex.try_lock());
    }

    /// A signal handler can fork while its own thread holds the lock, so the wait has an end. Blocking signals under
    /// the locks would instead hang programs whose garbage collector stops threads with a signal.
    fn take<Guard: 'static>(&mut self, try_lock: impl Fn() -> TryLockResult<Guard>) {
        if lacks_lock() {
            return;
        }
        for _ in 0..if is_quiet() { MOST_PAUSES_IN_AGENT } else { MOST_PAUSES } {
            match try_lock() {
                Ok(guard) => return self.0.push(AnyGuard::new(guard)),
                Err(TryLockError::Poisoned(it)) => {
                    return self.0.push(AnyGuard::new(it.into_inner()));
                }
                Err(TryLockError::WouldBlock) => quietly(|| std::thread::sleep(PAUSE)),
            }
        }
        LACKS_LOCK.set(true);
    }
}

/// Whether this process's fork went ahead without one of the locks, so that the child must not use the tables.
pub(crate) fn lacks_lock() -> bool {
    LACKS_LOCK.get()
}

thread_local! {
    // Has no destructor, so the variable stays usable while the thread exits.
    static TURNS: ManuallyDrop<[Cell<Option<MutexGuard<'static, Held>>>; MOST_PARTS]> =
        const { ManuallyDrop::new([const { Cell::new(None) }; MOST_PARTS]) };
    static LACKS_LOCK: Cell<bool> = const { Cell::new(false) };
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
    lock(&free.held).0.reserve_exact(MOST_LOCKS);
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
    LACKS_LOCK.set(false);
}

fn unlock() {
    contain(|| {
        TURNS.with(|turns| turns.iter().filter_map(Cell::take).for_each(|mut held| held.0.clear()))
    });
}

extern "C" fn start_child<Part: ForkAware>() {
    unlock();
    // SAFETY: the child of a fork has one thread.
    contain(|| unsafe { Part::start_child() });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fork_waits_for_another_threads_lock_and_gives_up_on_its_own() {
        static TABLE: Mutex<()> = Mutex::new(());
        let (mut held, (locked, is_locked)) = (Held(Vec::new()), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let _guard = lock(&TABLE);
            locked.send(()).unwrap();
            std::thread::sleep(20 * PAUSE);
        });
        is_locked.recv().unwrap();
        held.lock(&TABLE);
        assert_eq!((held.0.len(), lacks_lock()), (1, false));
        quietly(|| held.lock(&TABLE));
        assert_eq!((held.0.len(), lacks_lock()), (1, true));
    }
}
