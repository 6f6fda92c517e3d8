//! Forwards calls to another backend, and applies the injected faults.

use super::{Call, Effect, Faults};
use crate::backend::{
    Command, Compiled, Device, DeviceInfo, Driver, Ended, Fence, HostBytes, Layout, Object, Queue,
    Result, Signature,
};
use crate::engine::Notifier;
use crate::{DriverError, ErrorClass, Order, Priority, Source};
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

fn injected(class: ErrorClass) -> DriverError {
    let text = match class {
        ErrorClass::Transient => "an injected transient error",
        ErrorClass::OutOfMemory => "an injected lack of memory",
        ErrorClass::DeviceLost => "an injected loss of the device",
        ErrorClass::Permanent => "an injected permanent error",
    };
    DriverError::new(class, "the faulty backend", None, text)
}

/// Keeps a call or a command from ending until a deadline, or until the faults are cleared.
struct Stall {
    until: Duration,
    era: u64,
}

/// The faults, and whether they have made this open device lost.
#[derive(Clone)]
struct FaultState {
    faults: Faults,
    is_lost: Arc<AtomicBool>,
}

impl FaultState {
    fn error(&self, class: ErrorClass) -> DriverError {
        self.is_lost.fetch_or(class == ErrorClass::DeviceLost, Ordering::Relaxed);
        injected(class)
    }

    fn draw(&self, call: Call) -> Result<(Option<Effect>, Option<Stall>)> {
        if self.is_lost.load(Ordering::Relaxed) {
            return Err(injected(ErrorClass::DeviceLost));
        }
        Ok(match self.faults.draw(call) {
            Some((Effect::Refuse(class), _)) => return Err(self.error(class)),
            Some((Effect::Delay(delay), era)) => {
                (None, Some(Stall { until: self.faults.now().saturating_add(delay), era }))
            }
            Some((Effect::Hang, era)) => (None, Some(Stall { until: Duration::MAX, era })),
            other => (other.map(|(effect, _)| effect), None),
        })
    }

    fn is_stalled(&self, stall: &Option<Stall>) -> bool {
        stall.as_ref().is_some_and(|it| self.faults.now() < it.until && self.faults.era() == it.era)
    }

    /// Applies the faults to a call that is not a command.
    fn pass(&self, call: Call) -> Result<()> {
        let (effect, stall) = self.draw(call)?;
        while self.is_stalled(&stall) {
            std::thread::sleep(Duration::from_micros(200));
        }
        match effect {
            Some(Effect::Fail { class, .. }) => Err(self.error(class)),
            _ => Ok(()),
        }
    }
}

pub(in crate::backend) struct Faulty {
    inner: Arc<dyn Driver>,
    faults: Faults,
}

impl Faulty {
    pub(in crate::backend) fn new(inner: Arc<dyn Driver>, faults: Faults) -> Self {
        Self { inner, faults }
    }
}

impl Driver for Faulty {
    fn name(&self) -> &'static str {
        self.inner.name()
    }

    fn open(&self, notifier: &Arc<Notifier>) -> Result<Arc<dyn Device>> {
        let fault_state = FaultState { faults: self.faults.clone(), is_lost: Arc::default() };
        fault_state.pass(Call::Open)?;
        Ok(Arc::new(FaultyDevice { inner: self.inner.open(notifier)?, fault_state }))
    }
}

struct FaultyDevice {
    inner: Arc<dyn Device>,
    fault_state: FaultState,
}

impl Device for FaultyDevice {
    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn queue(&self, priority: Priority, order: Order) -> Result<Box<dyn Queue>> {
        self.fault_state.pass(Call::Queue)?;
        Ok(Box::new(FaultyQueue {
            inner: self.inner.queue(priority, order)?,
            fault_state: self.fault_state.clone(),
            is_taken: false,
        }))
    }

    fn allocate(&self, layout: &Layout, contents: Option<&[u8]>) -> Result<Object> {
        self.fault_state.pass(Call::Allocate)?;
        self.inner.allocate(layout, contents)
    }

    fn compile(&self, source: &Source) -> Result<Compiled> {
        self.fault_state.pass(Call::Compile)?;
        self.inner.compile(source)
    }

    fn pipeline(&self, library: &Object, name: &str) -> Result<(Object, Signature)> {
        self.fault_state.pass(Call::Pipeline)?;
        self.inner.pipeline(library, name)
    }

    fn allocates_zeros(&self) -> bool {
        self.inner.allocates_zeros()
    }

    fn stage(&self, bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        self.inner.stage(bytes)
    }

    fn event(&self) -> Result<Option<Object>> {
        self.inner.event()
    }

    fn trim(&self) {
        self.inner.trim();
    }
}

struct FaultyQueue {
    inner: Box<dyn Queue>,
    fault_state: FaultState,
    is_taken: bool,
}

impl Queue for FaultyQueue {
    fn submit(&mut self, command: &Command<'_>, after: &[&dyn Fence]) -> Result<Box<dyn Fence>> {
        let (effect, stall) = self.fault_state.draw(match command {
            Command::Dispatch { .. } => Call::Dispatch,
            Command::Upload { .. } => Call::Upload,
            Command::Download { .. } => Call::Download,
            Command::Copy { .. } => Call::Copy,
            Command::Fill { .. } => Call::Fill,
            Command::Zero { .. } => Call::Zero,
            Command::Mark { .. } => Call::Event,
        })?;
        let (failure, runs) = match effect {
            _ if self.is_taken => (Some(ErrorClass::Transient), false),
            Some(Effect::Fail { class, runs, takes_queue }) => {
                self.is_taken = takes_queue;
                (Some(class), runs)
            }
            _ => (None, true),
        };
        // A marker replaces a command that does not run, so that the failure comes in queue order.
        let inner = self
            .inner
            .submit(if runs { command } else { &Command::Mark { event: None } }, after)?;
        Ok(Box::new(FaultyFence { inner, fault_state: self.fault_state.clone(), failure, stall }))
    }

    fn flush(&mut self) -> Result<()> {
        self.inner.flush()
    }
}

struct FaultyFence {
    inner: Box<dyn Fence>,
    fault_state: FaultState,
    failure: Option<ErrorClass>,
    stall: Option<Stall>,
}

impl Fence for FaultyFence {
    fn has_ended(&mut self) -> bool {
        !self.fault_state.is_stalled(&self.stall) && self.inner.has_ended()
    }

    fn ending(&mut self) -> Result<Ended> {
        if self.fault_state.is_lost.load(Ordering::Relaxed) {
            return Err(injected(ErrorClass::DeviceLost));
        }
        let ending = self.inner.ending();
        self.failure.map_or(ending, |class| Err(self.fault_state.error(class)))
    }

    fn submitted_ns(&self) -> Option<u64> {
        self.inner.submitted_ns()
    }

    fn native(&self) -> &dyn Any {
        self.inner.native()
    }
}
