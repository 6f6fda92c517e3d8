//! Reads a command's result, and keeps the command's host memory alive until it has ended.

use super::objects::{Handle, failed};
use super::staging::Pinned;
use crate::backend::{Ended, Fence, HostBytes, Result};
use crate::host::Aligned;
use cl3::error_codes::{CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE};
use cl3::event::*;
use kernelscope_trace::DeviceTimes;
use std::any::Any;
use std::ptr;
use std::sync::Arc;

/// The host memory that must outlive a command.
pub(super) enum Kept {
    Nothing,
    Source(#[allow(dead_code, reason = "it is only held")] Arc<dyn HostBytes>),
    Heap(Aligned),
    Pinned(Pinned),
}

pub(super) struct Enqueued {
    event: Handle,
    kept: Option<Box<Kept>>,
    /// The command's status, once it is final.
    status: Option<i32>,
    /// The command's end time, if that was queried instead of its status.
    end_ns: Option<u64>,
    faults_end_context: bool,
}

// These queries call the loader directly, because `cl3`'s generic queries cost several times as
// much.
impl Enqueued {
    #[inline]
    pub(super) fn new(event: Handle, kept: Option<Box<Kept>>, faults_end_context: bool) -> Self {
        Self { event, kept, status: None, end_ns: None, faults_end_context }
    }

    /// The status, or the code of the query's own failure.
    #[inline]
    fn ask_status(&self) -> std::result::Result<i32, i32> {
        let (mut status, what) = (CL_QUEUED, CL_EVENT_COMMAND_EXECUTION_STATUS);
        let loader = cl3::load_library().as_ref().ok();
        let code = loader.and_then(|it| {
            it.clGetEventInfo(
                self.event.raw(),
                what,
                size_of::<i32>(),
                (&raw mut status).cast(),
                ptr::null_mut(),
            )
        });
        if code == Some(CL_SUCCESS) {
            Ok(status)
        } else {
            Err(code.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE))
        }
    }

    /// A driver may report success and write nothing, which reads as zero.
    #[inline]
    fn ask_time(&self, what: u32) -> Option<u64> {
        let (mut ns, loader) = (0_u64, cl3::load_library().as_ref().ok()?);
        let code = loader.clGetEventProfilingInfo(
            self.event.raw(),
            what,
            size_of::<u64>(),
            (&raw mut ns).cast(),
            ptr::null_mut(),
        );
        (code? == CL_SUCCESS).then_some(ns)
    }
}

impl Fence for Enqueued {
    #[inline]
    fn has_ended(&mut self) -> bool {
        if self.status.is_none() {
            self.status =
                Some(self.ask_status().unwrap_or_else(|code| code)).filter(|&it| it <= CL_COMPLETE);
        }
        self.status.is_some()
    }

    fn has_succeeded(&self) -> bool {
        self.status == Some(CL_COMPLETE)
    }

    /// Only a completed command has an end time, so querying that saves the status query. The end
    /// time is trusted only after a later command succeeded, because NVIDIA's driver also answers
    /// for commands that have not completed.
    fn has_ended_before_success(&mut self) -> bool {
        if self.status.is_none() {
            self.end_ns = self.ask_time(CL_PROFILING_COMMAND_END).filter(|&ns| ns != 0);
            self.status = self.end_ns.map(|_| CL_COMPLETE);
        }
        self.has_ended()
    }

    fn ending(&mut self) -> Result<Ended> {
        if self.status != Some(CL_COMPLETE) {
            return Err(failed(self.status.unwrap_or(-1), self.faults_end_context));
        }
        // Each query costs about 180 ns on NVIDIA's driver, so the submitted time has its own method.
        let times = DeviceTimes {
            queued: self.ask_time(CL_PROFILING_COMMAND_QUEUED),
            submitted: None,
            start: self.ask_time(CL_PROFILING_COMMAND_START),
            end: self.end_ns.or_else(|| self.ask_time(CL_PROFILING_COMMAND_END)),
        };
        let data = self.kept.take().and_then(|kept| match *kept {
            Kept::Heap(bytes) => Some(Arc::new(bytes) as _),
            Kept::Pinned(bytes) => Some(Arc::new(bytes) as _),
            _ => None,
        });
        Ok(Ended { times, data })
    }

    fn submitted_ns(&self) -> Option<u64> {
        self.ask_time(CL_PROFILING_COMMAND_SUBMIT)
    }

    fn native(&self) -> &dyn Any {
        &self.event
    }
}

impl Drop for Enqueued {
    fn drop(&mut self) {
        // Unless the driver says that the command is over, the device may yet touch this memory.
        if self.kept.is_some() && !self.ask_status().is_ok_and(|status| status <= CL_COMPLETE) {
            std::mem::forget(self.kept.take());
        }
    }
}
