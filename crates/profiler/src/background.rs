//! Runs blocking work on a separate thread, so that any executor can await it.

use crate::{Error, Result};
use futures_channel::oneshot;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::thread::{self, Thread};

/// A cancellation flag that is never set.
pub(crate) static NEVER: AtomicBool = AtomicBool::new(false);

/// Starts a thread that logs to the caller's subscriber.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let run = move || tracing::dispatcher::with_default(&subscriber, work);
    let started = thread::Builder::new().name(name.into()).spawn(run);
    Ok(started.map_err(Error::Thread)?.thread().clone())
}

/// The future of work on a separate thread. Dropping the future sets the work's cancellation flag.
#[derive(Debug)]
pub(crate) struct Task<T> {
    result: oneshot::Receiver<thread::Result<T>>,
    cancel: Arc<AtomicBool>,
}

impl<T: Send + 'static> Task<T> {
    pub(crate) fn start(work: impl FnOnce(&AtomicBool) -> T + Send + 'static) -> Result<Self> {
        let ((give, result), cancel) = (oneshot::channel(), Arc::<AtomicBool>::default());
        let flag = cancel.clone();
        // A caller's writer can panic. The panic then continues in the task that awaits the work.
        let run = move || drop(give.send(catch_unwind(AssertUnwindSafe(|| work(&flag)))));
        spawn("kernelscope-task", run).map(|_| Self { result, cancel })
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let sent = ready!(Pin::new(&mut self.result).poll(context));
        let result = sent.unwrap_or_else(|lost| Err(Box::new(lost)));
        Poll::Ready(result.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.cancel.store(true, Ordering::Relaxed);
    }
}
