//! Decides when a held operation goes to the device, and sends it.

use super::Core;
use super::op::{Op, Phase};
use super::send::send;
use crate::backend::{Device, Fence};
use crate::{DriverError, ErrorClass, Order};
use smallvec::SmallVec;
use std::sync::Arc;

/// How many of a concurrent stream's held operations the engine checks for readiness.
const LOOK_AHEAD: usize = 256;
/// The maximum operations that a stream has on the device while a higher-priority stream exists.
/// Work that is already on the device cannot be overtaken.
const YIELDING_DEPTH: usize = 32;

impl Core {
    /// Issues a stream's held operations that are ready.
    #[inline]
    pub(super) fn serve(&mut self, stream: usize) {
        let reach = if self.streams.all[stream].order == Order::Serial { 1 } else { LOOK_AHEAD };
        let mut at = 0;
        while let Some(&key) = self.streams.all[stream].held.get(at).filter(|_| at < reach) {
            self.consider(key, stream);
            at += usize::from(self.streams.all[stream].held.get(at) == Some(&key));
        }
    }

    /// Whether an operation can go to the device before its predecessors have settled.
    #[inline]
    fn can_run_ahead(&self, op: &Op) -> bool {
        let is_on_its_way = |it: &Op| {
            matches!(it.phase, Phase::Running | Phase::Ended)
                && it.fault.is_none()
                && it.setback.is_none()
        };
        op.setback.is_none()
            && op.before.iter().rev().all(|it| it.get(&self.ops).is_none_or(is_on_its_way))
            && op.uses.iter().all(|it| {
                let contents = &self.memories[it.memory];
                contents.setbacks == 0
                    && contents.device.is_some()
                    && (contents.lost.is_none() || it.access.replaces)
            })
    }

    /// Whether a stream has room on the device, and `op` need not yield to higher-priority work.
    #[inline]
    fn has_room(&self, op: &Op, stream: usize, has_priority_hints: bool) -> bool {
        let (streams, state) = (&self.streams, &self.streams.all[stream]);
        if state.is_broken || state.running.len() >= self.options.queue_depth {
            return false;
        }
        has_priority_hints
            || !streams.has_more_urgent(state.priority)
            || state.running.len() < YIELDING_DEPTH
                && (streams.running[state.priority as usize + 1..].iter().all(|&it| it == 0)
                    || self.now.saturating_sub(op.born) >= self.options.priority_patience)
    }

    /// Drops settled predecessors, so that checking an operation repeatedly does not rescan
    /// everything that it ever waited for.
    #[cold]
    fn forget_settled(&mut self, key: usize) {
        let mut before = std::mem::take(&mut self.ops[key].before);
        before.retain(|it| it.get(&self.ops).is_some());
        self.ops[key].before = before;
    }

    #[inline]
    fn consider(&mut self, key: usize, stream: usize) {
        let mut op = &self.ops[key];
        if op.before.len() > 2 * op.blockers + 16 {
            self.forget_settled(key);
            op = &self.ops[key];
        }
        if op.phase != Phase::Held
            || self.loss.is_some()
            || op.blockers != 0 && !self.can_run_ahead(op)
        {
            return;
        }
        let is_usual =
            op.setback.is_none() && self.breaker.is_closed() && self.device.ready().is_some();
        if op.blockers != 0 && !is_usual {
            return;
        }
        if op.blockers == 0 {
            let is_missing = |it: &super::op::Use| {
                let contents = &self.memories[it.memory];
                contents.lost.is_some() || contents.device.is_none()
            };
            if (!is_usual || op.uses.iter().any(is_missing)) && !self.is_cleared_for_device(key) {
                return;
            }
        }
        let Some(has_hints) = self.device.ready().map(|it| it.info().has_priority_hints) else {
            return;
        };
        if self.has_room(&self.ops[key], stream, has_hints) && self.regain_slot(stream) {
            self.issue(key, stream);
        }
    }

    /// Creates the queue and the allocations that an operation needs on the device.
    #[cold]
    fn prepare(
        &mut self,
        key: usize,
        stream: usize,
        device: &Arc<dyn Device>,
    ) -> Result<(), DriverError> {
        self.open_queue(stream, &**device)?;
        self.ops[key]
            .uses
            .clone()
            .iter()
            .try_for_each(|it| self.make_resident(it.memory, key, &**device))
    }

    #[inline]
    fn issue(&mut self, key: usize, stream: usize) {
        self.ops[key].attempts += 1;
        let is_ready = self.streams.all[stream].queue.is_some()
            && self.ops[key].uses.iter().all(|it| self.memories[it.memory].device.is_some());
        if !is_ready
            && let Some(device) = self.device.ready().cloned()
            && let Err(refusal) = self.prepare(key, stream, &device)
        {
            return self.set_back(key, refusal, false);
        }

        let mut fences = SmallVec::new();
        let refusal = self.submit_steps(key, stream, &mut fences).err();
        if let Some(refusal) = &refusal {
            self.recorder.refusal(refusal);
            if fences.is_empty() {
                return self.set_back(key, refusal.clone(), false);
            }
        }
        self.set_running(key, stream, fences, refusal);
        if self.streams.all[stream].running.len() == 1 {
            self.flush(stream);
        }
    }

    /// Records that a held operation's steps are on the device. After a `refusal`, the refused step
    /// and later steps are not.
    #[inline]
    pub(super) fn set_running(
        &mut self,
        key: usize,
        stream: usize,
        fences: SmallVec<[Box<dyn Fence>; 1]>,
        refusal: Option<DriverError>,
    ) {
        self.unhold(key, stream);
        self.issued += 1;
        let (op, state) = (&mut self.ops[key], &mut self.streams.all[stream]);
        op.uses.iter().for_each(|it| self.memories[it.memory].begin(op.id, it.access));
        // If an operation was only partly submitted, later operations must wait for its recovery.
        state.is_broken = refusal.is_some();
        (op.phase, op.issued, op.fences, op.fault) = (Phase::Running, self.issued, fences, refusal);
        state.running.push_back(key);
        self.streams.running[state.priority as usize] += 1;
    }

    pub(super) fn flush(&mut self, stream: usize) {
        let state = &mut self.streams.all[stream];
        let Some(queue) = state.queue.as_mut().filter(|_| state.needs_flush) else { return };
        match queue.flush() {
            Ok(()) => state.needs_flush = false,
            // Any other failure is tried again at the next step.
            Err(error) if error.class() == ErrorClass::DeviceLost => {
                self.note_loss("flush", &error)
            }
            Err(_) => {}
        }
    }

    #[inline]
    fn submit_steps(
        &mut self,
        key: usize,
        stream: usize,
        fences: &mut SmallVec<[Box<dyn Fence>; 1]>,
    ) -> Result<(), DriverError> {
        let is_serial = self.streams.all[stream].order == Order::Serial;
        let is_waited_for =
            |it: &&Op| it.phase == Phase::Running && !(is_serial && it.stream == Some(stream));
        if self.ops[key].blockers != 0 && self.streams.busy.len() > 1 {
            // Waiting for a command whose own queue has not been flushed could last forever.
            let others = self.ops[key]
                .before
                .iter()
                .filter_map(|it| it.get(&self.ops))
                .filter(is_waited_for);
            let others: SmallVec<[usize; 4]> =
                others.filter_map(|it| it.stream).filter(|&it| it != stream).collect();
            others.into_iter().for_each(|other| self.flush(other));
        }

        let (op, ops) = (&self.ops[key], &self.ops);
        for step in &op.job.steps {
            let mut after = SmallVec::<[&dyn Fence; 4]>::new();
            match fences.last() {
                Some(previous) => after.extend((!is_serial).then_some(&**previous)),
                None => {
                    for earlier in
                        op.before.iter().filter_map(|it| it.get(ops)).filter(is_waited_for)
                    {
                        after.extend(earlier.fences.last().map(|it| &**it));
                    }
                }
            }
            let objects = (&self.memories, &self.pipelines, &self.events);
            let fence = send(step, &mut self.streams.all[stream], objects, &after)?;
            drop(after);
            fences.push(fence);
        }
        Ok(())
    }
}
