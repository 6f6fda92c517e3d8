//! The fast path through the engine, for the usual case: plain work on serial streams that share no buffer.
//!
//! While there is no other operation, each queue's own order is all the ordering that is needed. So a
//! command goes straight to the device, and waits in its stream's [`FastQueue`]. Any other work, and any
//! failure, ends the fast path: its operations become ordinary, tracked operations.

use super::admit::Arrival;
use super::op::{Payload, duration_ns};
use super::poll::{PendingOps, Polled, poll};
use super::settle::Tally;
use super::streams::Streams;
use super::{Core, Finished, Outcome};
use crate::backend::{Ended, Fence};
use crate::work::{Job, Step};
use crate::{DriverError, Order, Place};
use quanta::Instant;
use smallvec::smallvec;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// One stream's operations on the fast path, oldest first.
pub(super) type FastQueue = VecDeque<(Arrival, Box<dyn Fence>)>;

#[derive(Default)]
pub(super) struct FastPath {
    /// The keys of the streams that have operations on the fast path.
    streams: Vec<usize>,
}

impl FastPath {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    /// The most operations that one stream has on the fast path.
    pub(super) fn longest_queue(&self, streams: &Streams) -> usize {
        self.streams.iter().map(|&it| streams.all[it].fast_queue.len()).max().unwrap_or(0)
    }
}

impl PendingOps for FastQueue {
    #[inline]
    fn len(&self) -> usize {
        VecDeque::len(self)
    }

    #[inline]
    fn fences(&mut self, at: usize) -> &mut [Box<dyn Fence>] {
        std::slice::from_mut(&mut self[at].1)
    }
}

/// Replaces the fence of a command whose failure has been read, so that the failure can be read
/// again. Until then, a command on another stream may have to wait for the command.
struct Failed(DriverError, Box<dyn Fence>);

impl Fence for Failed {
    fn has_ended(&mut self) -> bool {
        true
    }

    fn ending(&mut self) -> Result<Ended, DriverError> {
        Err(self.0.clone())
    }

    fn native(&self) -> &dyn Any {
        self.1.native()
    }
}

impl Streams {
    /// Whether `stream` has an operation on the fast path with this id or a lower one.
    #[inline]
    pub(super) fn has_fast_op_up_to(&self, stream: usize, id: u64) -> bool {
        self.all.get(stream).and_then(|it| it.fast_queue.front()).is_some_and(|it| it.0.id <= id)
    }
}

impl Core {
    /// Whether `job`, the latest to arrive, can take the fast path.
    #[inline]
    pub(super) fn fits_fast_path(&mut self, job: &Job, stream: usize) -> bool {
        let ([step], state) = (&job.steps[..], &self.streams.all[stream]) else { return false };
        let mut fits = self.ops.is_empty()
            && state.fast_queue.len() < self.options.queue_depth
            && self.breaker.is_closed()
            && self.loss.is_none()
            && state.order == Order::Serial
            && state.queue.is_some()
            && !state.is_broken
            && !state.tracked.is_hidden
            && !self.streams.has_more_urgent(state.priority)
            && !matches!(step, Step::Mark(_));
        if let Step::Dispatch(dispatch) = step {
            self.pipelines[dispatch.kernel.handle.key].tracked.last_used = self.now;
        }
        step.for_each_use(|memory, _| {
            let contents = &mut self.memories[memory.handle.key];
            contents.tracked.last_used = self.now;
            let (user, id) =
                std::mem::replace(&mut contents.last_fast_use, (stream, self.admitted));
            fits &= contents.device.is_some()
                && contents.lost.is_none()
                && (user == stream || !self.streams.has_fast_op_up_to(user, id));
        });
        fits
    }

    /// The arrival is made last, so that it is not copied around the driver's call.
    #[inline(always)]
    pub(super) fn send_on_fast_path(
        &mut self,
        job: Box<Job>,
        outcome: Outcome,
        submitted: Instant,
        stream: usize,
    ) {
        let state = &mut self.streams.all[stream];
        let objects = (&self.memories, &self.pipelines, &self.events);
        let fence = match super::send::send(&job.steps[0], state, objects, &[]) {
            Ok(fence) => fence,
            Err(refusal) => {
                return self.refuse(self.arrival(job, outcome, submitted), stream, refusal);
            }
        };
        let arrival = self.arrival(job, outcome, submitted);
        let state = &mut self.streams.all[stream];
        state.fast_queue.push_back((arrival, fence));
        if state.fast_queue.len() == 1 {
            self.fast_path.streams.push(stream);
            self.flush(stream);
        }
    }

    /// Converts an arrival that has been sent once into an ordinary operation, and returns its key.
    fn admit_sent(&mut self, arrival: Arrival, stream: usize) -> usize {
        let key = self.admit(arrival, Some(stream), &[]).key;
        self.place(key, stream);
        self.ops[key].attempts = 1;
        key
    }

    #[cold]
    fn refuse(&mut self, arrival: Arrival, stream: usize, refusal: DriverError) {
        let key = self.admit_sent(arrival, stream);
        self.recorder.refusal(&refusal);
        self.set_back(key, refusal, false);
    }

    /// Turns every operation on the fast path into an ordinary operation.
    pub(super) fn leave_fast_path(&mut self) {
        let mut operations = Vec::new();
        for stream in self.fast_path.streams.drain(..) {
            operations.extend(self.streams.all[stream].fast_queue.drain(..).map(|it| (it, stream)));
        }
        operations.sort_by_key(|((arrival, _), _)| arrival.id);
        for ((arrival, fence), stream) in operations {
            let key = self.admit_sent(arrival, stream);
            self.set_running(key, stream, smallvec![fence], None);
        }
    }

    /// Settles the fast path's operations that have ended.
    pub(super) fn advance_fast_path(&mut self) {
        let mut at = 0;
        while let Some(&stream) = self.fast_path.streams.get(at) {
            if !self.advance_fast_queue(stream) {
                return self.leave_fast_path();
            }
            match self.streams.all[stream].fast_queue.is_empty() {
                true => _ = self.fast_path.streams.remove(at),
                false => at += 1,
            }
        }
    }

    /// Settles one stream's operations up to the first that failed. Returns whether none failed.
    fn advance_fast_queue(&mut self, stream: usize) -> bool {
        self.flush(stream);
        let Polled { ended, newest_has_succeeded } = poll(&mut self.streams.all[stream].fast_queue);
        if ended == 0 {
            return true;
        }
        let now = self.tick();
        self.recorder.note_poll_time();
        self.supervisor.has_progress = true;
        let state = &mut self.streams.all[stream];
        state.tracked.last_used = self.now;
        let (stream_id, mut fast_queue) =
            (state.tracked.resource.id, std::mem::take(&mut state.fast_queue));
        let mut has_no_failure = true;
        // One pass asks the driver all about each command, while the driver's data for it is cached.
        for at in 0..if newest_has_succeeded { fast_queue.len() } else { ended } {
            if at >= ended && !fast_queue[0].1.has_ended_before_success() {
                break;
            }
            let Some((arrival, mut fence)) = fast_queue.pop_front() else { break };
            match self.recorder.read_ending(&mut *fence) {
                Ok(ended) => {
                    if let Some(queue) = &mut self.streams.all[stream].queue {
                        queue.recycle(fence);
                    }
                    self.settle_fast_op(now - arrival.submitted, arrival, ended, stream_id);
                }
                Err(failure) => {
                    fast_queue.push_front((arrival, Box::new(Failed(failure, fence))));
                    has_no_failure = false;
                    break;
                }
            }
        }
        self.streams.all[stream].fast_queue = fast_queue;
        has_no_failure
    }

    #[inline]
    fn settle_fast_op(
        &mut self,
        host_time: Duration,
        arrival: Arrival,
        ended: Ended,
        stream_id: u64,
    ) {
        let Arrival { id, job, outcome, thread, .. } = arrival;
        let step = &job.steps[0];
        self.recorder.command(step, (stream_id, thread), Ok(&ended.times));
        let stream_id = Some(stream_id);
        step.for_each_use(|memory, access| {
            if access.writes {
                self.memories[memory.handle.key].follow(Some(step));
            }
        });
        let device_time = duration_ns(&ended.times, host_time).map(Duration::from_nanos);
        let device_time = device_time.filter(|_| !self.recorder.is_clock_stopped);
        self.breaker.succeed(id, &job, self.log);
        if !job.is_zeroing() {
            let place = Some(Place::Device);
            self.account(&Tally { id, job: &job, place, stream_id, device_time, host_time });
        }

        if Arc::strong_count(&outcome) > 1 {
            let payload = ended.data.map_or(Payload::None, Payload::whole);
            outcome.set(Finished {
                outcome: Ok(Place::Device),
                device_time,
                host_time,
                attempts: 1,
                stream_id,
                payload,
            });
        } else {
            self.spares.keep_outcome(outcome);
        }
        self.spares.keep_job(job);
    }
}
