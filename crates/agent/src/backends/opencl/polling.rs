//! Polls an OpenCL command through an event that the agent holds a reference to.

use super::OpenCl;
use super::driver::{Driver, asking, invoke, query};
use super::exit::{self, Stage};
use super::hooks::extensions::replay_start;
use super::hooks::{self, events};
use super::queue::QueueState;
use crate::inflight::{Known, Polled, Progress, Shared, poll};
use kernelscope_record::{DeviceTimes, NameId, State};
use opencl_sys::*;

pub(super) type Poll = poll::Poll<OpenCl>;

/// The agent's reference to a driver's event.
#[derive(Clone, Copy)]
pub(crate) struct Reference {
    pub(super) event: cl_event,
    /// Whether the program has the event too.
    pub(super) shared: bool,
}

// SAFETY: OpenCL objects may be used from any thread.
unsafe impl Send for Reference {}

/// # Safety
/// The event must be live.
#[inline(always)]
unsafe fn status_of(event: cl_event) -> Option<cl_int> {
    // SAFETY: the caller guarantees this.
    unsafe {
        let driver = Driver::of(event);
        query(asking!(driver, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS)))
    }
}

impl Polled for OpenCl {
    type Handle = Reference;
    /// The event whose callback is running, and the status that the callback was called with.
    type Notice = (cl_event, cl_int);
    type QueueState = QueueState;

    #[inline(always)]
    fn shared() -> &'static Shared<Self> {
        static SHARED: Shared<OpenCl> = Shared::new();
        &SHARED
    }

    #[inline(always)]
    unsafe fn query(Reference { event, .. }: Reference, known: Known<Self::Notice>) -> Progress {
        // SAFETY: the event is live.
        let driver = unsafe { Driver::of(event) };
        // SAFETY: as above.
        let time = |which| unsafe { query(asking!(driver, clGetEventProfilingInfo(event, which))) };
        // Only a complete command has times, so querying the end time first saves the status query. Also, PoCL can run
        // a callback while it holds the lock of an earlier event, and a status query would take that lock.
        let end = (known.all_ended || known.in_callback).then(|| time(CL_PROFILING_COMMAND_END));
        // NVIDIA's driver gives zeros, and no error, for a command that waits for a user event.
        let end = end.flatten().filter(|&end: &u64| end != 0);
        let status = match known.notice {
            Some((reported, status)) if reported == event => status,
            _ if end.is_some() => CL_COMPLETE,
            _ if known.in_callback => return Progress::Pending(None),
            // SAFETY: as above.
            _ => match unsafe { status_of(event) } {
                Some(status) => status,
                None => return Progress::Done(DeviceTimes::default()),
            },
        };
        match status {
            CL_COMPLETE => {
                let times = DeviceTimes {
                    queued: time(CL_PROFILING_COMMAND_QUEUED),
                    submitted: time(CL_PROFILING_COMMAND_SUBMIT),
                    start: time(CL_PROFILING_COMMAND_START),
                    end: end.or_else(|| time(CL_PROFILING_COMMAND_END)),
                };
                Progress::Done(replay_start::correct(event, times))
            }
            ..0 => Progress::Failed(status),
            CL_RUNNING => Progress::Pending(Some(State::Running)),
            CL_SUBMITTED => Progress::Pending(Some(State::Submitted)),
            CL_QUEUED => Progress::Pending(Some(State::Queued)),
            _ => Progress::Pending(None),
        }
    }

    unsafe fn has_succeeded(reference: Reference) -> bool {
        // SAFETY: the event is live.
        unsafe { status_of(reference.event) == Some(CL_COMPLETE) }
    }

    #[inline]
    unsafe fn release(references: impl Iterator<Item = Reference>) {
        for Reference { event, shared } in references {
            replay_start::forget(event);
            if shared {
                events::note_released(event);
            }
            // SAFETY: this is the agent's own reference.
            unsafe { invoke!(Driver::of(event), clReleaseEvent(event)) };
        }
        exit::watch(Stage::Released);
    }

    fn is_barrier(call: Option<NameId>) -> bool {
        hooks::is_barrier(call)
    }
}
