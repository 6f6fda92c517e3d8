//! Each stream's pending operations, and the limited number of device queues that the streams
//! share.

use super::fast_path::FastQueue;
use super::handle::Tracked;
use super::hazard::Hazard;
use super::op::Phase;
use super::{Core, Handle, Shared};
use crate::backend::{Device, Queue};
use crate::{DriverError, Error, Order, Priority, ResourceKind, Result};
use slab::Slab;
use std::collections::VecDeque;
use std::sync::Arc;

pub(super) struct StreamState {
    pub(super) tracked: Tracked,
    pub(super) priority: Priority,
    pub(super) order: Order,
    pub(super) queue: Option<Box<dyn Queue>>,
    /// Whether the stream counts towards the queue limit. A stream keeps its slot while its queue
    /// is being replaced.
    has_slot: bool,
    pub(super) needs_flush: bool,
    /// Whether a command has failed on the stream's queue. The queue is replaced once its other
    /// commands have ended.
    pub(super) is_broken: bool,
    /// The latest attempt number at the time when one of this stream's operations last entered
    /// recovery.
    pub(super) set_back_at: u64,
    /// The keys of the operations that wait on the host, in id order.
    pub(super) held: VecDeque<usize>,
    /// The keys of the operations on the device, in issue order.
    pub(super) running: VecDeque<usize>,
    /// The number of unsettled operations, in any phase.
    pub(super) unsettled: usize,
    pub(super) fast_queue: FastQueue,
    pub(super) hazard: Hazard,
    /// The stream's first failure since the last call of `finish`.
    pub(super) failure: Option<Error>,
    pub(super) is_dropped: bool,
}

#[derive(Default)]
pub(super) struct Streams {
    pub(super) all: Slab<StreamState>,
    /// The keys of the streams with unsettled operations, most urgent first.
    pub(super) busy: Vec<usize>,
    pub(super) slots: usize,
    /// For each priority, the number of streams, and the number of their operations on the device.
    pub(super) of_priority: [usize; 3],
    pub(super) running: [usize; 3],
    pub(super) created: u64,
    pub(super) commands: u64,
}

impl Streams {
    #[inline]
    pub(super) fn has_more_urgent(&self, priority: Priority) -> bool {
        self.of_priority[priority as usize + 1..].iter().any(|&it| it != 0)
    }

    fn give_up_slot(&mut self, key: usize) {
        let stream = &mut self.all[key];
        stream.queue = None;
        self.slots -= usize::from(std::mem::take(&mut stream.has_slot));
    }
}

impl Core {
    /// Gives an operation to a stream.
    #[inline]
    pub(super) fn place(&mut self, key: usize, stream: usize) {
        let streams = &mut self.streams;
        let state = &mut streams.all[stream];
        state.unsettled += 1;
        if let (1, priority) = (state.unsettled, state.priority)
            && !streams.busy.contains(&stream)
        {
            let at = streams.busy.partition_point(|&other| streams.all[other].priority >= priority);
            streams.busy.insert(at, stream);
        }
        self.ops[key].stream = Some(stream);
        self.hold(key, stream);
    }

    /// Puts an operation in its stream's held queue.
    #[inline]
    pub(super) fn hold(&mut self, key: usize, stream: usize) {
        self.ops[key].phase = Phase::Held;
        let (id, held) = (self.ops[key].id, &mut self.streams.all[stream].held);
        match held.back() {
            Some(&last) if self.ops[last].id > id => {
                held.insert(held.partition_point(|&it| self.ops[it].id < id), key)
            }
            _ => held.push_back(key),
        }
    }

    #[inline]
    pub(super) fn unhold(&mut self, key: usize, stream: usize) {
        let held = &mut self.streams.all[stream].held;
        match held.iter().position(|&it| it == key) {
            Some(0) => drop(held.pop_front()),
            at => drop(at.map(|at| held.remove(at))),
        }
    }

    /// Removes idle streams from the busy list, and frees those that were dropped.
    pub(super) fn retire_idle_streams(&mut self) {
        let mut busy = std::mem::take(&mut self.streams.busy);
        busy.retain(|&key| {
            let stream = &self.streams.all[key];
            let is_busy = stream.unsettled != 0;
            if !is_busy && stream.is_dropped {
                self.remove_stream(key);
            }
            is_busy
        });
        self.streams.busy = busy;
    }

    fn remove_stream(&mut self, key: usize) {
        self.streams.give_up_slot(key);
        self.streams.of_priority[self.streams.all.remove(key).priority as usize] -= 1;
        self.notifier.notify_progress();
    }

    pub(super) fn release_stream(&mut self, key: usize) {
        self.leave_fast_path();
        self.streams.all[key].is_dropped = true;
        if !self.streams.busy.contains(&key) {
            self.remove_stream(key);
        }
    }

    /// Gives a reclaimed stream a queue slot again. If necessary, takes the slot from a stream that
    /// has nothing on the device.
    pub(super) fn regain_slot(&mut self, key: usize) -> bool {
        let streams = &mut self.streams;
        if streams.all[key].has_slot || streams.all[key].tracked.is_hidden {
            return true;
        }
        if streams.slots >= self.options.max_streams {
            let spare = streams.all.iter().filter(|(_, it)| it.has_slot && it.running.is_empty());
            let Some((other, _)) = spare.min_by_key(|(_, it)| it.tracked.last_used) else {
                return false;
            };
            streams.give_up_slot(other);
        }
        (streams.all[key].has_slot, streams.slots) = (true, streams.slots + 1);
        true
    }

    pub(super) fn open_queue(
        &mut self,
        key: usize,
        device: &dyn Device,
    ) -> Result<(), DriverError> {
        let stream = &mut self.streams.all[key];
        if stream.queue.is_none() {
            stream.queue = Some(device.queue(stream.priority, stream.order)?);
        }
        Ok(())
    }

    /// Creates queues on a new device for the streams that had one. If creation fails, it is
    /// retried at the stream's next use.
    pub(super) fn reopen_queues(&mut self, device: &dyn Device) {
        let keys: Vec<_> =
            self.streams.all.iter().filter(|(_, it)| it.has_slot).map(|(key, _)| key).collect();
        keys.into_iter().for_each(|key| drop(self.open_queue(key, device)));
    }

    pub(super) fn reclaim_idle_streams(&mut self) {
        self.leave_fast_path();
        let is_idle = |it: &StreamState| {
            it.has_slot
                && it.unsettled == 0
                && self.now.saturating_sub(it.tracked.last_used) >= self.options.stream_idle
        };
        let idle: Vec<_> =
            self.streams.all.iter().filter(|(_, it)| is_idle(it)).map(|(key, _)| key).collect();
        idle.iter().for_each(|&key| self.streams.give_up_slot(key));
        if !idle.is_empty() {
            self.log.idle_streams_cleaned_up(idle.len());
        }
    }
}

impl Shared {
    fn add_stream(
        self: &Arc<Self>,
        core: &mut Core,
        priority: Priority,
        order: Order,
        has_slot: bool,
    ) -> Handle {
        self.track(core, (ResourceKind::Queue, None, None), |core, tracked| {
            core.streams.slots += usize::from(has_slot);
            core.streams.of_priority[priority as usize] += 1;
            core.streams.all.insert(StreamState {
                tracked: Tracked { is_hidden: !has_slot, ..tracked },
                priority,
                order,
                queue: None,
                has_slot,
                needs_flush: false,
                is_broken: false,
                set_back_at: 0,
                held: VecDeque::new(),
                running: VecDeque::new(),
                unsettled: 0,
                fast_queue: FastQueue::new(),
                hazard: Hazard::default(),
                failure: None,
                is_dropped: false,
            })
        })
    }

    /// A stream for health probes. It is exempt from the stream limit, and its operations are not
    /// counted and do not fall back.
    pub(crate) fn probe_stream(self: &Arc<Self>) -> Handle {
        self.add_stream(&mut self.lock(), Priority::Normal, Order::Serial, false)
    }

    pub(crate) fn stream(self: &Arc<Self>, priority: Priority, order: Order) -> Result<Handle> {
        let most = self.options.max_streams;
        let slot = self.wait_until(self.options.stream_timeout, |core| {
            if let Err(closed) = core.require_open() {
                return Some(Err(closed));
            }
            if core.streams.slots >= most {
                core.reclaim_idle_streams();
            }
            (core.streams.slots < most).then(|| Ok(self.add_stream(core, priority, order, true)))
        });
        let handle = slot.map_err(|_| Error::TooManyStreams(most))??;
        self.now_or_at_first_use("create stream", |opening| {
            let queue = opening.device.queue(priority, order)?;
            let mut core = self.lock_for(opening)?;
            let state = &mut core.streams.all[handle.key];
            // A stream with work to do may have taken its slot meanwhile.
            if state.has_slot {
                state.queue.get_or_insert(queue);
            }
            Ok(())
        })?;
        self.lock().streams.created += 1;
        self.log.stream_created(handle.id, priority.name(), order.name());
        Ok(handle)
    }
}
