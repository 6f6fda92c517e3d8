//! Gets the device's times from an API that must be polled for each command, such as OpenCL.
//!
//! A backend adds each accepted command to its [`Queue`]'s backlog, and calls [`poll`] before the program can learn
//! that a command has ended. The [`watcher`] and the [`reaper`] poll when none of the program's threads does.

pub(crate) mod background;
pub(crate) mod backlog;
pub(crate) mod overtaken;
pub(crate) mod poll;
pub(crate) mod queue;
pub(crate) mod reaper;
pub(crate) mod thread;
pub(crate) mod watcher;

use crate::backend::Backend;
use kernelscope_record::{DeviceTimes, NameId, State};
use queue::QueueList;
use std::sync::atomic::AtomicI64;

/// A backend whose commands are polled.
pub(crate) trait Polled: Backend + Copy + Default {
    /// The agent's reference to the API object that is polled, such as an event.
    type Handle: Copy + Send;
    /// What the driver has told one of the program's callbacks about a command.
    type Notice: Copy;
    /// What only the backend knows about a queue.
    type QueueState: Default + Sync;

    /// The backend's one instance of [`Shared`].
    fn shared() -> &'static Shared<Self>;

    /// Queries a command's status, without waiting for the device.
    ///
    /// # Safety
    /// The handle must not have been released.
    unsafe fn query(handle: Self::Handle, known: Known<Self::Notice>) -> Progress;

    /// Whether a command has succeeded. Does not query the command's times.
    ///
    /// # Safety
    /// As for [`query`](Self::query).
    unsafe fn has_succeeded(handle: Self::Handle) -> bool;

    /// # Safety
    /// The handles must not be used again.
    unsafe fn release(handles: impl Iterator<Item = Self::Handle>);

    /// Whether later commands of an out-of-order queue wait for this call's command without naming it.
    fn is_barrier(call: Option<NameId>) -> bool;
}

/// What is already known when a command is queried.
#[derive(Clone, Copy)]
pub(crate) struct Known<Notice> {
    /// Whether the driver has said that all the queue's commands have ended.
    pub(crate) all_ended: bool,
    /// Whether the thread is in one of the program's callbacks, where the driver may hold locks.
    pub(crate) in_callback: bool,
    pub(crate) notice: Option<Notice>,
}

/// A command's status.
pub(crate) enum Progress {
    /// The command has not ended. The driver may have reported its state.
    Pending(Option<State>),
    Done(DeviceTimes),
    /// The command failed with this driver error code.
    Failed(i32),
}

/// What the threads of a process share about one backend's commands.
pub(crate) struct Shared<B: Polled> {
    pub(crate) queues: QueueList<B>,
    /// The budget that polls have accumulated for visiting every queue.
    visit_credit: AtomicI64,
    watcher: watcher::State,
    reaper: reaper::State,
}

impl<B: Polled> Shared<B> {
    pub(crate) const fn new() -> Self {
        Self {
            queues: QueueList::new(),
            visit_credit: AtomicI64::new(0),
            watcher: watcher::State::new(),
            reaper: reaper::State::new(),
        }
    }
}

/// Makes the child of a fork forget its parent's pending commands and threads.
///
/// # Safety
/// The process must have one thread, which is not using a backlog.
pub(crate) unsafe fn start_child<B: Polled>() {
    reaper::start_child::<B>();
    watcher::start_child::<B>();
    for queue in queue::all::<B>() {
        // SAFETY: the caller guarantees this.
        unsafe { queue.backlog.abandon() };
    }
}
