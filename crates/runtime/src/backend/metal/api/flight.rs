//! A submitted command buffer: its completion handler, and the fence that the engine polls.

use super::Context;
use super::objects::complaint;
use super::staging::Staged;
use super::timeline::Point;
use crate::backend::metal::rules::endings;
use crate::backend::{Ended, Fence, Result, permanent};
use crate::lock;
use block2::RcBlock;
use kernelscope_driver::metal::error_name;
use kernelscope_trace::DeviceTimes;
use objc2::rc::autoreleasepool;
use objc2::runtime::ProtocolObject;
use objc2_metal::{MTLCommandBuffer, MTLCommandBufferStatus};
use smallvec::SmallVec;
use std::any::Any;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, OnceLock};

type CommandBuffer = ProtocolObject<dyn MTLCommandBuffer>;

/// The state that the completion handler shares with the fence. Metal owns the command buffer
/// itself.
pub(super) struct Flight {
    /// The command's point on its queue's timeline.
    pub(super) point: Point,
    /// The points that the command waits for on the device.
    pub(super) waits: SmallVec<[Point; 4]>,
    /// The command's point on the timeline of the event that it records.
    recording: Option<Point>,
    /// Metal keeps the staging buffer alive. This reference keeps it from being reused.
    staged: Mutex<Option<Arc<Staged>>>,
    ending: OnceLock<Result<DeviceTimes>>,
}

impl Flight {
    pub(super) fn new(
        point: Point,
        waits: SmallVec<[Point; 4]>,
        recording: Option<Point>,
        staged: Option<Arc<Staged>>,
    ) -> Arc<Self> {
        let (staged, ending) = (Mutex::new(staged), OnceLock::new());
        Arc::new(Self { point, waits, recording, staged, ending })
    }

    /// A command whose wait timed out fails before its dependencies have ended. It counts as ended
    /// only once they have, since later commands take its end to imply theirs.
    fn is_over(&self) -> bool {
        self.ending.get().is_some_and(|it| it.is_ok() || self.waits.iter().all(Point::has_passed))
    }

    /// What a later command must wait for, unless this one has ended.
    pub(super) fn awaited(&self) -> Option<&Point> {
        (!self.is_over()).then(|| self.recording.as_ref().unwrap_or(&self.point))
    }

    pub(super) fn add_handler(self: &Arc<Self>, buffer: &CommandBuffer, context: &Context) {
        let (flight, outbox, notifier) =
            (self.clone(), context.outbox.clone(), context.notifier.clone());
        let handler = RcBlock::new(move |buffer: NonNull<CommandBuffer>| {
            autoreleasepool(|_| {
                // SAFETY: Metal passes the command buffer, which lives through the call.
                flight.land(unsafe { buffer.as_ref() });
                outbox.send_due();
            });
            notifier.notify_progress();
        });
        // SAFETY: Metal copies the block, and all that it holds may be used on any thread.
        unsafe { buffer.addCompletedHandler(RcBlock::as_ptr(&handler)) };
    }

    fn land(&self, buffer: &CommandBuffer) {
        let ending = match buffer.status() {
            MTLCommandBufferStatus::Completed => {
                Ok(endings::times(buffer.GPUStartTime(), buffer.GPUEndTime()))
            }
            _ => {
                let was_waiting = !self.waits.iter().all(Point::is_signalled);
                Err(endings::failed(
                    buffer.error().as_deref().map(complaint),
                    was_waiting,
                    error_name,
                ))
            }
        };
        self.point.pass();
        self.recording.iter().for_each(Point::pass);
        drop(lock(&self.staged).take());
        _ = self.ending.set(ending);
    }
}

pub(super) struct Committed {
    pub(super) flight: Arc<Flight>,
    pub(super) download: Option<Arc<Staged>>,
}

impl Fence for Committed {
    fn has_ended(&mut self) -> bool {
        self.flight.is_over()
    }

    fn ending(&mut self) -> Result<Ended> {
        let ending = self.flight.ending.get().cloned();
        let times = ending.ok_or_else(|| permanent("the command buffer", "it has not ended"))??;
        Ok(Ended { times, data: self.download.take().map(|it| it as _) })
    }

    fn native(&self) -> &dyn Any {
        &*self.flight
    }
}
