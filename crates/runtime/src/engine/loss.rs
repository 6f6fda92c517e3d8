//! Abandons a lost device, and opens it again.

use super::op::Phase;
use super::{Core, Shared};
use crate::backend::Device;
use crate::{DriverError, ErrorClass};
use std::sync::Arc;

pub(super) enum DeviceState {
    Ready(Arc<dyn Device>),
    Reopening,
    /// Why the device could not be reopened. Each later operation that the breaker allows tries
    /// again.
    Offline(DriverError),
}

impl DeviceState {
    #[inline]
    pub(super) fn ready(&self) -> Option<&Arc<dyn Device>> {
        match self {
            Self::Ready(device) => Some(device),
            _ => None,
        }
    }
}

/// The driver objects of an abandoned device, waiting to be dropped.
pub(super) type AbandonedObjects = Vec<Box<dyn Send>>;

/// Drops the objects on a separate thread, since releasing them may never return on a hung device.
pub(super) fn discard(abandoned_objects: AbandonedObjects) {
    drop(
        std::thread::Builder::new()
            .name("kernelscope-release".into())
            .spawn(move || drop(abandoned_objects)),
    );
}

impl Core {
    /// The device, if work may go to it.
    pub(super) fn usable_device(&self) -> Option<Arc<dyn Device>> {
        self.device.ready().filter(|_| self.breaker.is_closed() && self.loss.is_none()).cloned()
    }

    pub(super) fn note_loss(&mut self, name: &str, error: &DriverError) {
        if self.device.ready().is_some() {
            self.loss.get_or_insert_with(|| (name.into(), error.clone()));
        }
    }

    /// Takes every operation and resource off the device, which is left as `state`. Also says whether
    /// any command was still running.
    pub(super) fn abandon_device(&mut self, state: DeviceState) -> (AbandonedObjects, bool) {
        self.leave_fast_path();
        let (mut abandoned_objects, mut was_busy) = (AbandonedObjects::new(), false);
        self.recorder.note_poll_time();
        for stream in self.streams.busy.clone() {
            for key in std::mem::take(&mut self.streams.all[stream].running) {
                let (op, id) = (&mut self.ops[key], self.streams.all[stream].tracked.resource.id);
                op.job.steps[..op.fences.len()]
                    .iter()
                    .for_each(|step| self.recorder.unfinished(step, (id, op.thread)));
                abandoned_objects.push(Box::new(std::mem::take(&mut op.fences)));
                self.leave_device(key, stream);
                was_busy = true;
            }
        }
        for (_, stream) in &mut self.streams.all {
            abandoned_objects.push(Box::new(stream.queue.take()));
            stream.is_broken = false;
        }
        self.abandon_memory(&mut abandoned_objects);
        abandoned_objects
            .extend(self.pipelines.iter_mut().map(|(_, it)| Box::new(it.object.take()) as _));
        abandoned_objects
            .extend(self.libraries.iter_mut().map(|(_, it)| Box::new(it.object.take()) as _));
        abandoned_objects.extend(self.events.slots().map(|it| Box::new(it.object.take()) as _));
        abandoned_objects
            .push(Box::new(std::mem::replace(&mut self.device, state).ready().cloned()));
        self.generation += 1;
        (abandoned_objects, was_busy)
    }

    #[cold]
    pub(super) fn handle_loss(&mut self) {
        let Some((name, error)) = self.loss.take() else { return };
        let (mut abandoned_objects, was_busy) = self.abandon_device(DeviceState::Reopening);
        // What an operation wrote is gone with the device, even if the operation succeeded.
        for (_, op) in
            self.ops.iter_mut().filter(|(_, op)| op.phase == Phase::Ended && op.fault.is_none())
        {
            (op.fault, op.is_bystander) = (Some(error.clone()), true);
        }
        for (_, contents) in
            self.memories.iter_mut().filter(|(_, it)| it.host.is_none() && !it.is_blank)
        {
            contents.lost.get_or_insert_with(|| Box::new(error.clone().into()));
        }
        // Where it is safe, the old device's memory is freed before the new device allocates.
        if was_busy {
            discard(std::mem::take(&mut abandoned_objects));
        }
        self.reopen(&name, abandoned_objects);
    }

    pub(super) fn begin_reopening(&mut self, name: &str) {
        self.reopen(name, AbandonedObjects::new());
    }

    fn reopen(&mut self, name: &str, abandoned_objects: AbandonedObjects) {
        self.log.device_error_recovery(name);
        let Some(shared) = self.shared.upgrade() else { return };
        let started = shared.spawn("kernelscope-reopen", move |shared| {
            drop(abandoned_objects);
            let failure = shared.open_again().err();
            let mut core = shared.lock();
            if let Some(it) = failure.filter(|_| matches!(core.device, DeviceState::Reopening)) {
                // Whatever class the driver's error has, treat the device as lost.
                core.device = DeviceState::Offline(it.as_class(ErrorClass::DeviceLost));
            }
            shared.notifier.wake_supervisor();
        });
        self.device = started.map_or_else(DeviceState::Offline, |_| DeviceState::Reopening);
    }
}

impl Shared {
    fn open_again(&self) -> Result<(), DriverError> {
        let device = self.driver.open(&self.notifier)?;
        let rebuilt = self.rebuild_programs(&*device)?;
        let mut core = self.lock();
        // Otherwise the runtime has been closed meanwhile.
        if matches!(core.device, DeviceState::Reopening) {
            core.events.slots().try_for_each(|slot| device.event().map(|it| slot.object = it))?;
            core.install_programs(rebuilt);
            core.reopen_queues(&*device);
            core.device = DeviceState::Ready(device);
            core.totals.device_recoveries += 1;
        }
        Ok(())
    }
}
