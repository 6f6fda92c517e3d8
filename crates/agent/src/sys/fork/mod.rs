//! Keeps the agent's state consistent across `fork`.
//!
//! The child keeps the tables of handles, since it may go on using the handles. The child drops the parent's regions
//! and pending commands, so that nothing is recorded twice.
//!
//! A signal handler can fork at any instruction, also of `malloc` or of the agent. So no fork handler allocates, and
//! a child whose thread is inside the agent is *paused*: its state is reset only when that thread leaves the agent.

mod held;

pub(crate) use held::Held;

use crate::sys::guard::{contain, is_quiet, lock};
use crate::sys::threads;
use held::Patience;
use std::any::TypeId;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock};

/// A part of the agent that has state to carry through a fork.
pub(crate) trait ForkAware: 'static {
    /// Takes the locks of the tables that the child goes on using.
    fn lock_for_fork(_held: &mut Held) {}

    /// Whether this thread may be using the state that [`start_child`](Self::start_child) resets.
    fn is_in_use() -> bool {
        false
    }

    /// Stops the child from touching what its parent owns. This can interrupt any of the part's code.
    fn leave_parent() {}

    /// Resets the child's state.
    ///
    /// # Safety
    /// The process must have one thread, and the state must not be [in use](Self::is_in_use).
    unsafe fn start_child() {}
}

/// The functions of a [`ForkAware`].
struct Part {
    id: TypeId,
    lock_for_fork: fn(&mut Held),
    is_in_use: fn() -> bool,
    leave_parent: fn(),
    start_child: unsafe fn(),
}

/// A watched part, and its list of locks. The list is empty between forks, and has room for all the part's locks.
/// Threads that fork at once take turns at each list. One list for all parts could deadlock with the fork handler of
/// a library that was loaded between two parts.
struct Watched {
    part: OnceLock<Part>,
    held: Mutex<Held>,
}

const MOST_PARTS: usize = 8;
static WATCHED: [Watched; MOST_PARTS] =
    [const { Watched { part: OnceLock::new(), held: Mutex::new(Held::new()) } }; MOST_PARTS];
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

fn parts() -> impl Iterator<Item = &'static Part> {
    WATCHED.iter().map_while(|it| it.part.get())
}

fn position_of<P: ForkAware>() -> Option<usize> {
    parts().position(|it| it.id == TypeId::of::<P>())
}

/// A thread's turn at one part's list.
struct Turn {
    /// How many forks the thread is in. A signal handler can fork during a fork, and then takes no turn.
    forks: Cell<u32>,
    held: Cell<Option<MutexGuard<'static, Held>>>,
}

thread_local! {
    // Has no destructor, so the variable stays usable while the thread exits.
    static TURNS: ManuallyDrop<[Turn; MOST_PARTS]> = const {
        ManuallyDrop::new([const { Turn { forks: Cell::new(0), held: Cell::new(None) } }; MOST_PARTS])
    };
}

static FORKS: RwLock<()> = RwLock::new(());

/// Runs `work` while no thread forks, since a child would find the dynamic linker's lock held for ever. The work must
/// take no lock that is [`Held`], but the caller may hold one.
///
/// This thread's own signal handlers wait too. Garbage collectors stop a program's other threads with certain signals,
/// and a stopped thread may hold the lock that `work` waits for, so those signals stay open.
pub(crate) fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let _forks = FORKS.read().unwrap_or_else(PoisonError::into_inner);
    let of_collectors = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGPWR, libc::SIGXCPU];
    let of_collectors = of_collectors.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    threads::with_only_signals(
        (!threads::is_alone()).then_some(of_collectors).into_iter().flatten(),
        work,
    )
}

struct Postponed;

impl ForkAware for Postponed {
    fn lock_for_fork(held: &mut Held) {
        held.take(|| FORKS.try_write());
    }
}

/// In the child, parts start in the order in which they were first watched.
pub(crate) fn watch<P: ForkAware>() {
    // The part that is registered first is locked last, and its handler is the first to run in the child.
    register::<Postponed>(enter_child);
    register::<P>(end_fork::<P>);
}

fn register<P: ForkAware>(in_child: extern "C" fn()) {
    static REGISTERING: Mutex<()> = Mutex::new(());
    let _registering = lock(&REGISTERING);
    if position_of::<P>().is_some() {
        return;
    }
    let free = &WATCHED[parts().count()];
    lock(&free.held).reserve();
    free.part.get_or_init(|| Part {
        id: TypeId::of::<P>(),
        lock_for_fork: P::lock_for_fork,
        is_in_use: P::is_in_use,
        leave_parent: P::leave_parent,
        start_child: P::start_child,
    });
    // SAFETY: the handlers stay valid, since the agent is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare::<P>), Some(end_fork::<P>), Some(in_child)) };
}

fn is_in_agent() -> bool {
    is_quiet() || parts().any(|part| (part.is_in_use)())
}

extern "C" fn prepare<P: ForkAware>() {
    contain(|| {
        let position = position_of::<P>()?;
        TURNS.with(|turns| {
            let turn = &turns[position];
            if turn.forks.replace(turn.forks.get() + 1) == 0 {
                let mut held = lock(&WATCHED[position].held);
                let patience = if is_in_agent() { Patience::Short } else { Patience::Long };
                held.lock_all(P::lock_for_fork, patience);
                turn.held.set(Some(held));
            }
        });
        Some(())
    });
}

/// The first call releases the locks of all parts, since the program's own fork handlers can make GPU calls.
extern "C" fn end_fork<P: ForkAware>() {
    contain(|| {
        let position = position_of::<P>()?;
        TURNS.with(|turns| {
            if turns[position].forks.get() == 1 {
                let outermost = turns.iter().filter(|turn| turn.forks.get() == 1);
                outermost.filter_map(|turn| turn.held.take()).for_each(|mut held| held.release());
            }
            turns[position].forks.update(|forks| forks.saturating_sub(1));
        });
        Some(())
    });
}

extern "C" fn enter_child() {
    IS_PAUSED.store(true, Relaxed);
    contain(|| parts().for_each(|part| (part.leave_parent)()));
    let is_nested = most_forks() > 1;
    end_fork::<Postponed>();
    if !is_nested {
        // SAFETY: the child of a fork has one thread.
        unsafe { start_if_free() };
    }
}

fn most_forks() -> u32 {
    TURNS.with(|turns| turns.iter().map(|turn| turn.forks.get()).max().unwrap_or(0))
}

/// Whether this process is the child of a fork, and still has its parent's state.
#[inline(always)]
pub(crate) fn is_paused() -> bool {
    IS_PAUSED.load(Relaxed)
}

/// Starts a paused child. A thread calls this outside the agent's own work, as at the end of a recorded call.
#[inline(always)]
pub(crate) fn resume_child() {
    #[cold]
    fn resume() {
        if most_forks() == 0 && contain(threads::is_alone) == Some(true) {
            // SAFETY: checked above.
            unsafe { start_if_free() };
        }
    }
    if is_paused() {
        resume();
    }
}

/// A lock that is still held belongs to this thread's interrupted work, or to a thread that the child does not have.
///
/// # Safety
/// The process must have one thread.
unsafe fn start_if_free() {
    let is_free = |(part, watched): (&Part, &Watched)| {
        watched.held.try_lock().is_ok_and(|mut held| {
            let has_all = held.lock_all(part.lock_for_fork, Patience::None);
            held.release();
            has_all
        })
    };
    let start = || {
        if !is_in_agent() && parts().zip(&WATCHED).all(is_free) {
            IS_PAUSED.store(false, Relaxed);
            // SAFETY: the caller guarantees the one thread, and no part is in use.
            parts().for_each(|part| unsafe { (part.start_child)() });
        }
    };
    // A signal handler that forked here would wait for the locks that this thread holds.
    contain(|| threads::without_signals(start));
}
