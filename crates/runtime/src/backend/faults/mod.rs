//! Fault injection: a backend that fails on purpose, in the ways that a caller asks for.

mod wrapper;

pub(super) use wrapper::Faulty;

use crate::{Clock, ErrorClass, lock};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A type of call to a backend.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Call {
    /// Opening the device, initially or after it was lost.
    Open,
    /// Making a queue.
    Queue,
    /// Allocating a buffer or a texture.
    Allocate,
    /// Compiling a library.
    Compile,
    /// Making a pipeline.
    Pipeline,
    /// A kernel's dispatch.
    Dispatch,
    /// An upload.
    Upload,
    /// A download.
    Download,
    /// A copy.
    Copy,
    /// A fill.
    Fill,
    /// The recording of an event, or a wait for one.
    Event,
    /// The runtime's own zeroing of memory that was never written. A fault affects this call only
    /// if [`Fault::on`] lists it.
    Zero,
}

impl Call {
    const COUNT: usize = Self::Zero as usize + 1;
    const WORK: &[Self] = &[Self::Dispatch, Self::Upload, Self::Download, Self::Copy, Self::Fill];
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Refuse(ErrorClass),
    Fail { class: ErrorClass, runs: bool, takes_queue: bool },
    Delay(Duration),
    Hang,
}

/// One injected fault. By default it affects every dispatch and transfer.
///
/// A call that is not a command, such as an allocation, completes synchronously. For such a call,
/// any failure is a refusal, and a delay or a hang blocks the call. After a [lost
/// device](ErrorClass::DeviceLost), everything on that device fails until the device is reopened.
#[derive(Clone, Debug)]
#[must_use = "give it to Faults::inject"]
pub struct Fault {
    effect: Effect,
    calls: Vec<Call>,
    /// The half-open range of call numbers that the fault may affect.
    span: (u64, u64),
    rate: Option<(f64, fastrand::Rng)>,
    seen: u64,
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self { effect, calls: Call::WORK.into(), span: (1, u64::MAX), rate: None, seen: 0 }
    }

    /// The driver refuses the call, so nothing runs.
    pub fn refuse(class: ErrorClass) -> Self {
        Self::new(Effect::Refuse(class))
    }

    /// The driver accepts the command, which fails without having run.
    pub fn fail(class: ErrorClass) -> Self {
        Self::new(Effect::Fail { class, runs: false, takes_queue: false })
    }

    /// The command runs, and then fails.
    pub fn fail_after_running(class: ErrorClass) -> Self {
        Self::new(Effect::Fail { class, runs: true, takes_queue: false })
    }

    /// As [`fail`](Self::fail), and every later command of that queue fails too, as on PoCL.
    pub fn fail_queue(class: ErrorClass) -> Self {
        Self::new(Effect::Fail { class, runs: false, takes_queue: true })
    }

    /// The command is not seen to end until `delay` after its submission.
    pub fn delay(delay: Duration) -> Self {
        Self::new(Effect::Delay(delay))
    }

    /// The command is not seen to end until the faults are [cleared](Faults::clear).
    pub fn hang() -> Self {
        Self::new(Effect::Hang)
    }

    /// Applies the fault to these calls.
    pub fn on(self, calls: &[Call]) -> Self {
        Self { calls: calls.into(), ..self }
    }

    /// Limits the fault to the `n`th matching call. The first call after the fault is injected is
    /// number 1.
    pub fn nth(self, n: u64) -> Self {
        self.run(n, 1)
    }

    /// Limits the fault to `count` matching calls, starting at number `first`.
    pub fn run(self, first: u64, count: u64) -> Self {
        Self { span: (first, first.saturating_add(count)), ..self }
    }

    /// Applies the fault to each call with a `probability` from 0 to 1. The same `seed` gives the
    /// same sequence.
    pub fn rate(self, probability: f64, seed: u64) -> Self {
        Self { rate: Some((probability, fastrand::Rng::with_seed(seed))), ..self }
    }

    fn strikes(&mut self, call: Call) -> bool {
        if !self.calls.contains(&call) {
            return false;
        }
        self.seen += 1;
        (self.span.0..self.span.1).contains(&self.seen)
            && self.rate.as_mut().is_none_or(|(probability, draws)| draws.f64() < *probability)
    }
}

#[derive(Debug, Default)]
struct Script {
    faults: Vec<Fault>,
    calls: [u64; Call::COUNT],
    struck: u64,
    /// How many times the faults have been cleared.
    era: u64,
}

/// The set of faults for a [faulty backend](crate::Backend::with_faults). The set can change while
/// the backend runs. Clones share one set.
///
/// ```
/// use kernelscope::runtime::*;
/// use std::sync::Arc;
///
/// let (faults, mut options) = (Faults::new(), Options::default());
/// options.clock = Some(Arc::new(ManualClock::skipping()));
/// let runtime = Runtime::open(Backend::cpu().with_faults(&faults), options)?;
///
/// faults.inject(Fault::refuse(ErrorClass::Transient).on(&[Call::Fill]).run(1, 2));
/// let fill = runtime.stream()?.submit(runtime.buffer(16)?.fill(0_u8))?.wait()?;
/// assert_eq!((fill.attempts, faults.struck()), (3, 2));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Faults {
    script: Arc<Mutex<Script>>,
    clock: Option<Arc<dyn Clock>>,
    began: Instant,
}

impl Faults {
    /// An empty set of faults.
    pub fn new() -> Self {
        Self { script: Arc::default(), clock: None, began: Instant::now() }
    }

    /// An empty set of faults, whose delays are measured by `clock`.
    pub fn with_clock(clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..Self::new() }
    }

    /// Adds a fault. If several faults match one call, the earliest added takes effect.
    pub fn inject(&self, fault: Fault) {
        lock(&self.script).faults.push(fault);
    }

    /// Removes every fault, and lets hung or delayed calls and commands end.
    pub fn clear(&self) {
        let mut script = lock(&self.script);
        script.faults.clear();
        script.era += 1;
    }

    /// How many calls of this type the backend has received, with or without a fault.
    pub fn calls(&self, call: Call) -> u64 {
        lock(&self.script).calls[call as usize]
    }

    /// How many calls a fault has affected.
    pub fn struck(&self) -> u64 {
        lock(&self.script).struck
    }

    fn now(&self) -> Duration {
        self.clock.as_ref().map_or_else(|| self.began.elapsed(), |clock| clock.now())
    }

    fn era(&self) -> u64 {
        lock(&self.script).era
    }

    /// Counts a call. Returns the fault's effect on the call, if any, and the current era.
    fn draw(&self, call: Call) -> Option<(Effect, u64)> {
        let mut script = lock(&self.script);
        script.calls[call as usize] += 1;
        let mut effect = None;
        for fault in &mut script.faults {
            effect = effect.or(fault.strikes(call).then_some(fault.effect));
        }
        script.struck += u64::from(effect.is_some());
        Some((effect?, script.era))
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}
