//! Takes commands off the device, decides whether each operation's result is valid, and gives out results.

use super::op::{Moment, Op, Phase, duration_ns};
use super::poll::{PendingOps, count_ended};
use super::{Core, Deferred, Finished, Payload};
use crate::backend::Fence;
use crate::log::{ms, wants};
use crate::work::{Job, Step};
use crate::{DriverError, Error, ErrorClass, Order, Place, Result};
use quanta::Instant;
use slab::Slab;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// The data that is counted and logged for a settled operation.
pub(super) struct Tally<'a> {
    pub(super) id: u64,
    pub(super) job: &'a Job,
    /// Where the operation ran, or `None` if it failed.
    pub(super) place: Option<Place>,
    pub(super) stream_id: Option<u64>,
    pub(super) device_time: Option<Duration>,
    pub(super) host_time: Duration,
}

impl PendingOps for (&VecDeque<usize>, &mut Slab<Op>) {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn fences(&mut self, at: usize) -> &mut [Box<dyn Fence>] {
        &mut self.1[self.0[at]].fences
    }
}

impl Core {
    /// Moves the operations of `stream` that have ended to `ended`.
    pub(super) fn collect(&mut self, stream: usize, ended: &mut Vec<usize>) {
        self.flush(stream);
        let state = &mut self.streams.all[stream];
        match state.order {
            Order::Serial => {
                let count = count_ended(&mut (&state.running, &mut self.ops));
                ended.extend(state.running.drain(..count));
            }
            Order::Concurrent => state.running.retain(|&key| {
                let is_over = self.ops[key].fences.iter_mut().rev().all(|fence| fence.has_ended());
                ended.extend(is_over.then_some(key));
                !is_over
            }),
        }
    }

    /// Notes that an operation is off the device.
    #[inline]
    pub(super) fn leave_device(&mut self, key: usize, stream: usize) {
        let op = &mut self.ops[key];
        op.phase = Phase::Ended;
        op.uses.iter().for_each(|it| self.memories[it.memory].end(it.access));
        self.streams.running[self.streams.all[stream].priority as usize] -= 1;
        self.due.extend((op.blockers == 0).then_some(key));
    }

    /// Reads and records how the commands of an operation ended, as observed at the time `seen`.
    #[inline]
    pub(super) fn read_ending(&mut self, key: usize, seen: Instant) {
        let op = &mut self.ops[key];
        let Some(stream) = op.stream else { return };
        let state = &mut self.streams.all[stream];
        let (span, mut total_ns) = (seen - op.submitted, Some(0));
        let mut failure: Option<DriverError> = None;
        for (step, mut fence) in op.job.steps.iter().zip(op.fences.drain(..)) {
            let ending = self.recorder.read_ending(&mut *fence);
            self.recorder.command(
                step,
                (state.tracked.resource.id, op.thread),
                ending.as_ref().map(|it| &it.times),
            );
            let ended = match ending {
                Ok(ended) => ended,
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            let (ns, end) = (duration_ns(&ended.times, span), ended.times.end);
            let ns = ns.filter(|_| !self.recorder.is_clock_stopped);
            total_ns = total_ns.zip(ns).map(|(total, ns)| total + ns);
            match (step, ended.data, end) {
                (Step::Download { .. }, Some(data), _) => op.payload = Payload::whole(data),
                (Step::Mark(_), _, Some(device_ns)) if ns.is_some() => {
                    let (generation, between) = (self.generation, (op.submitted, seen));
                    op.payload =
                        Payload::Moment(Box::new(Moment { device_ns, generation, between }));
                }
                _ => {}
            }
        }
        op.device_time = total_ns.map(Duration::from_nanos);
        if let Some(failure) = failure {
            // Once a command has failed, later errors on its queue may only repeat that failure.
            let is_echo = state.is_broken && op.fault.is_none() && failure.is_worth_a_retry();
            op.is_bystander = is_echo || self.loss.is_some();
            state.is_broken = true;
            if failure.class() == ErrorClass::DeviceLost {
                self.loss.get_or_insert_with(|| (op.job.label().into(), failure.clone()));
            }
            op.fault = Some(failure);
        } else if let Some(refusal) = &op.fault
            && refusal.class() == ErrorClass::DeviceLost
        {
            // The steps before the one that was refused had already succeeded.
            self.loss.get_or_insert_with(|| (op.job.label().into(), refusal.clone()));
        }
        self.leave_device(key, stream);
    }

    /// Decides every operation that is due, including those that become due as a result.
    #[inline]
    pub(super) fn decide_due(&mut self, now: Instant) {
        let mut next = 0;
        while let Some(&key) = self.due.get(next) {
            next += 1;
            match self.ops[key].phase {
                Phase::Unplaced => self.decide_unplaced(key, now),
                _ => self.decide_ended(key, now),
            }
        }
        self.due.clear();
    }

    #[inline]
    fn decide_ended(&mut self, key: usize, now: Instant) {
        let op = &self.ops[key];
        if op.is_mark() {
            // The operation that the marker should have followed will run again later, so this time
            // would mislead.
            if op.stream.is_some_and(|it| self.streams.all[it].set_back_at >= op.issued) {
                self.ops[key].payload = Payload::None;
            }
            return self.settle(key, Ok(Place::Device), now);
        }
        let is_disturbed = self.is_disturbed(op);
        match op.fault.clone() {
            None if !is_disturbed => {
                self.breaker.succeed(op.id, &op.job, self.log);
                self.settle(key, Ok(Place::Device), now);
            }
            Some(fault) if !is_disturbed && !op.is_bystander => self.set_back(key, fault, true),
            _ => self.disrupt(key, is_disturbed),
        }
    }

    fn decide_unplaced(&mut self, key: usize, now: Instant) {
        let Some(node) = &self.ops[key].node else {
            if let Payload::Graph(run) = &self.ops[key].payload {
                self.log.execution_graph_completed(run.outcomes.len(), run.plan.levels);
            }
            return self.settle(key, Ok(Place::Device), now);
        };
        let (run, streams) = (&node.run, &self.streams.all);
        let has_failed =
            |&&it: &&usize| run.outcomes[it].get().is_none_or(|it| it.outcome.is_err());
        if let Some(&failed) = run.plan.after[node.index].iter().find(has_failed) {
            return self.settle(
                key,
                Err(Error::Cancelled(run.plan.names[failed].to_string())),
                now,
            );
        }
        let keys = node.streams.iter().map(|it| it.0.key);
        if let Some(stream) =
            keys.min_by_key(|&it| (streams[it].unsettled, streams[it].tracked.last_used))
        {
            self.watched -= 1;
            self.place(key, stream);
        }
    }

    /// Gives an operation its final result. The operation must not be on the device.
    #[inline]
    pub(super) fn settle(&mut self, key: usize, outcome: Result<Place>, now: Instant) {
        let mut op = self.ops.remove(key);
        match &outcome {
            // The CPU fallback has already stored its results.
            Ok(Place::Fallback) => op.device_time = None,
            other => self.commit(&op, other.as_ref().err()),
        }
        if op.setback.is_some() {
            op.uses.iter().for_each(|it| self.memories[it.memory].setbacks -= 1);
        }
        self.breaker.forget(op.id);
        for &later in &op.after {
            let Some(later_op) = self.ops.get_mut(later) else { continue };
            later_op.blockers -= 1;
            let is_due =
                later_op.blockers == 0 && matches!(later_op.phase, Phase::Ended | Phase::Unplaced);
            self.due.extend(is_due.then_some(later));
        }
        let (mut stream_id, mut is_counted) = (None, op.is_work());
        match op.stream {
            Some(stream) => {
                if matches!(op.phase, Phase::Held | Phase::OnHost) {
                    self.unhold(key, stream);
                }
                let state = &mut self.streams.all[stream];
                (state.unsettled, state.tracked.last_used) = (state.unsettled - 1, self.now);
                if let (Err(error), None, None) = (&outcome, &state.failure, &op.node)
                    && !op.job.is_zeroing()
                {
                    state.failure = Some(error.clone());
                }
                (stream_id, is_counted) =
                    (Some(state.tracked.resource.id), is_counted && !state.tracked.is_hidden);
            }
            None => self.watched -= 1,
        }
        let host_time = now.saturating_duration_since(op.submitted);
        if is_counted {
            let (place, device_time) = (outcome.as_ref().ok().copied(), op.device_time);
            self.account(&Tally {
                id: op.id,
                job: &op.job,
                place,
                stream_id,
                device_time,
                host_time,
            });
        }
        if let Some(waker) = op.waker.take() {
            self.watched -= 1;
            self.deferred.push(Deferred::Wake(waker));
        }
        self.supervisor.has_progress = true;
        if Arc::strong_count(&op.outcome) > 1 {
            let (device_time, attempts) = (op.device_time.filter(|_| outcome.is_ok()), op.attempts);
            op.outcome.set(Finished {
                outcome,
                device_time,
                host_time,
                attempts,
                stream_id,
                payload: op.payload,
            });
        } else {
            self.spares.keep_outcome(op.outcome);
        }
        self.spares.keep_job(op.job);
    }

    #[inline]
    pub(super) fn account(&mut self, tally: &Tally<'_>) {
        let &Tally { id, job, place, stream_id, device_time, host_time } = tally;
        self.totals.add(place.is_some(), host_time);
        self.recorder.operation(job, host_time, place.is_some());
        if place.is_none() {
            return self.log.execution_operation_failed(id, ms(host_time));
        }
        let on_device = stream_id.filter(|_| place == Some(Place::Device));
        self.streams.commands += u64::from(on_device.is_some());
        if wants(tracing::Level::DEBUG) {
            on_device
                .inspect(|&it| self.log.command_executed(job.label(), it, device_time.map(ms)));
            self.log.operation_completed(job.label(), ms(host_time));
            self.log.execution_operation_completed(id, ms(host_time));
        }
    }
}
