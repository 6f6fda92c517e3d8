//! The state machine behind a runtime: one lock around all its operations and resources.
//!
//! An operation is *admitted* (`admit`), which links it to the earlier operations that it conflicts with.
//! It is *issued* (`issue`) as soon as those are on the device, without waiting for their ends. So it
//! may read the output of an operation that fails, and it is *settled* (`settle`) only after them, when
//! that can be checked. If an operation failed, or read data from one that failed, it is *set back*
//! (`recovery`): the runtime retries it, runs it on the CPU (`fallback`), or returns an error.
//! An operation waits only for earlier operations, so there is no deadlock.
//! Plain work on streams that share no buffer skips all this tracking (`fast_path`).
//!
//! Nothing under the lock waits for the device or runs a caller's kernel. A thread that waits polls the
//! device and advances the state machine. A supervisor thread does so when no thread waits (`progress`).

mod admit;
mod breaker;
mod calls;
mod contents;
mod events;
mod exporter;
mod fallback;
mod fast_path;
mod handle;
mod hazard;
mod issue;
mod launches;
mod lifecycle;
mod loss;
mod memory;
mod notifier;
mod op;
mod poll;
mod programs;
mod progress;
mod recorder;
mod recovery;
mod send;
mod settle;
mod spares;
mod streams;
mod totals;
mod zeroing;

pub(crate) use events::EventKind;
pub(crate) use handle::Handle;
pub(crate) use notifier::Notifier;
pub(crate) use op::{Finished, Outcome, Payload, Receipt};
pub(crate) use totals::Survey;

use crate::backend::{DeviceInfo, Driver};
use crate::error::require;
use crate::log::Log;
use crate::{Options, ResourceKind, Result, lock};
use kernelscope_profiler::MetricsRegistry;
use kernelscope_profiler::feed::RuntimeFigures;
use quanta::Instant;
use slab::Slab;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

/// What every handle of one runtime shares.
pub(crate) struct Shared {
    /// The runtime's unique id.
    pub(crate) id: u64,
    pub(crate) info: DeviceInfo,
    pub(crate) options: Options,
    pub(crate) log: Log,
    pub(crate) metrics: Arc<MetricsRegistry>,
    /// Whether the last health check's probe failed.
    pub(crate) probe_failed: AtomicBool,
    /// What the live metrics show once the runtime has closed.
    last_figures: Arc<OnceLock<RuntimeFigures>>,
    /// The clock behind `Instant::now`, stored to avoid looking it up at each call.
    pub(crate) counter: quanta::Clock,
    driver: Arc<dyn Driver>,
    notifier: Arc<Notifier>,
    ids: AtomicU64,
    /// A counter that grows while callers are advancing the engine.
    activity: AtomicU64,
    /// The `tracing` subscriber of the thread that opened the runtime, for the runtime's own
    /// threads.
    subscriber: Option<tracing::Dispatch>,
    /// Resources to release. A handle can be dropped while the core is locked, so it only adds an
    /// entry here.
    released: Mutex<Vec<(ResourceKind, usize)>>,
    core: Mutex<Core>,
}

/// All the mutable state.
struct Core {
    shared: Weak<Shared>,
    options: Options,
    log: Log,
    notifier: Arc<Notifier>,
    counter: quanta::Clock,
    opened: Instant,
    /// The caller's clock or the system's, when it was last read.
    now: Duration,
    is_paused: bool,
    is_closed: bool,

    device: loss::DeviceState,
    /// How many times the device has been lost. Objects of an earlier generation are invalid.
    generation: u64,
    /// The name of the operation that found the device lost, and its error, until the loss is
    /// handled.
    loss: Option<(String, crate::DriverError)>,
    breaker: breaker::Breaker,

    fast_path: fast_path::FastPath,
    spares: spares::Spares,
    ops: Slab<op::Op>,
    /// Numbers the operations in the order of their admission.
    admitted: u64,
    /// Numbers the attempts, on the device or the host, in the order of their issue.
    issued: u64,
    /// Operations whose outcome can now be decided.
    due: Vec<usize>,
    /// How many operations have no stream, or are awaited by a future.
    watched: usize,
    fallbacks_running: usize,

    streams: streams::Streams,
    memories: Slab<contents::Contents>,
    gaps: zeroing::Gaps,
    pool: memory::Pool,
    libraries: Slab<programs::LibraryEntry>,
    pipelines: Slab<programs::PipelineEntry>,
    events: events::Events,

    recorder: recorder::Recorder,
    totals: totals::Totals,
    supervisor: progress::Supervisor,
    deferred: Vec<Deferred>,
}

/// An action that runs a caller's code, and so must wait until the lock is released.
enum Deferred {
    Wake(Waker),
    Drop(Box<dyn Send>),
}

impl Core {
    /// Reads the clocks, and gives the real time. The real time comes from the CPU's cycle counter
    /// where that is stable, since reading it takes a third as long as reading the system's clock.
    #[inline]
    fn tick(&mut self) -> Instant {
        let now = self.counter.now();
        self.now = self.options.clock.as_ref().map_or_else(|| now - self.opened, |it| it.now());
        now
    }

    fn require_open(&self) -> Result<()> {
        if self.is_closed { Err(crate::Error::Closed) } else { Ok(()) }
    }
}

struct Locked<'a>(Option<MutexGuard<'a, Core>>);

impl Deref for Locked<'_> {
    type Target = Core;

    #[inline]
    fn deref(&self) -> &Core {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Core {
        self.0.as_mut().expect("it is taken only when dropped")
    }
}

impl Locked<'_> {
    #[cold]
    fn unlock_and_run_deferred(&mut self) {
        let deferred = std::mem::take(&mut self.deferred);
        self.0 = None;
        for chore in deferred {
            match chore {
                Deferred::Wake(waker) => waker.wake(),
                Deferred::Drop(litter) => drop(litter),
            }
        }
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.deferred.is_empty() {
            self.unlock_and_run_deferred();
        }
    }
}

impl Shared {
    #[inline]
    fn lock(&self) -> Locked<'_> {
        Locked(Some(lock(&self.core)))
    }

    /// An id for a resource or an encoder.
    #[inline]
    pub(crate) fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn require_own(&self, runtime: u64) -> Result<()> {
        require!(runtime == self.id, "this belongs to another runtime; make it with this one");
        Ok(())
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> Result<std::thread::JoinHandle<()>, crate::DriverError> {
        let shared = self.clone();
        let run = move || {
            let _logging = shared.subscriber.as_ref().map(tracing::dispatcher::set_default);
            work(&shared);
        };
        std::thread::Builder::new()
            .name(name.into())
            .spawn(run)
            .map_err(crate::DriverError::no_thread)
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("device", &self.info.name).finish_non_exhaustive()
    }
}
