//! The CPU backend: a queue is one thread or several, and a kernel is a closure.

use super::{
    Architecture, Bound, Command, Compiled, Device, DeviceInfo, Driver, Ended, Extent, Fence,
    HostBytes, Layout, Limits, Object, Parameter, Queue, Result, Signature, own, permanent,
};
use crate::engine::Notifier;
use crate::host::{Aligned, HostKernel, Slot};
use crate::numeric::Numeric;
use crate::{DriverError, ErrorClass, Order, Priority, Source, lock};
use kernelscope_trace::DeviceTimes;
use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{
    Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, mpsc,
};
use std::thread;
use std::time::Instant;

const MAX_THREADS: usize = 1024;

pub(super) struct Cpu;

impl Driver for Cpu {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn open(&self, notifier: &Arc<Notifier>) -> Result<Arc<dyn Device>> {
        let limits = Limits {
            max_buffer_bytes: isize::MAX as u64,
            max_texture_side: 1 << 16,
            max_arguments: 128,
            max_constant_bytes: 4096,
            max_threadgroup: [MAX_THREADS; 3],
            max_threadgroup_bytes: 32 << 10,
            offset_alignment: 16,
        };
        let info = DeviceInfo {
            name: "CPU".into(),
            backend: self.name(),
            vendor: None,
            driver: None,
            architecture: Architecture::Cpu,
            has_priority_hints: false,
            optimal_streams: Architecture::Cpu.optimal_streams(),
            limits,
            identity: None,
        };
        Ok(Arc::new(Processor { info, clock: Clock(Instant::now()), notifier: notifier.clone() }))
    }
}

#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    /// Never zero, which is how drivers say that they have no time.
    fn now(self) -> Option<u64> {
        Some(self.0.elapsed().as_nanos() as u64 + 1)
    }
}

/// The engine orders commands, so this lock is never contended.
#[derive(Clone)]
struct Memory(Arc<RwLock<Aligned>>);

impl Memory {
    fn of(object: &Object) -> Result<Self> {
        own(&**object).cloned()
    }

    fn read(&self) -> RwLockReadGuard<'_, Aligned> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Aligned> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Processor {
    info: DeviceInfo,
    clock: Clock,
    notifier: Arc<Notifier>,
}

impl Device for Processor {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn queue(&self, _: Priority, order: Order) -> Result<Box<dyn Queue>> {
        let cores = || thread::available_parallelism().map_or(2, |it| it.get().max(2));
        let (tasks, inbox) = mpsc::channel::<Task>();
        let inbox = Arc::new(Mutex::new(inbox));
        for _ in 0..if order == Order::Serial { 1 } else { cores() } {
            let (inbox, clock, notifier) = (inbox.clone(), self.clock, self.notifier.clone());
            let work = move || {
                // A task waits only for tasks that were dequeued before it, so there is no
                // deadlock.
                for task in std::iter::from_fn(|| lock(&inbox).recv().ok()) {
                    task.run(clock);
                    notifier.notify_progress();
                }
            };
            thread::Builder::new()
                .name("kernelscope-cpu".into())
                .spawn(work)
                .map_err(DriverError::no_thread)?;
        }
        Ok(Box::new(Threads { tasks, clock: self.clock }))
    }

    fn allocate(&self, layout: &Layout, contents: Option<&[u8]>) -> Result<Object> {
        let bytes = contents.map_or_else(|| Aligned::zeroed(layout.bytes), Aligned::copy_of)?;
        Ok(Arc::new(Memory(Arc::new(RwLock::new(bytes)))))
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn compile(&self, source: &Source) -> Result<Compiled> {
        if source.cpu.is_empty() {
            return Err(permanent(
                "compilation",
                "the source has no CPU kernel; add one with Source::cpu",
            ));
        }
        Ok(Compiled { library: Arc::new(source.cpu.clone()), source: None, options: None })
    }

    fn pipeline(&self, library: &Object, name: &str) -> Result<(Object, Signature)> {
        let kernel = own::<BTreeMap<String, HostKernel>>(&**library)?.get(name);
        let kernel = kernel
            .filter(|it| it.arguments <= self.info.limits.max_arguments)
            .ok_or_else(|| {
                permanent(
                    "pipeline creation",
                    format!("the source has no CPU kernel {name:?} of up to 128 arguments"),
                )
            })?;
        let parameters = vec![Parameter::Any; kernel.arguments];
        let signature = Signature {
            parameters,
            max_threads: MAX_THREADS,
            required_threadgroup: None,
            threadgroup_bytes: 0,
        };
        Ok((Arc::new(kernel.clone()), signature))
    }
}

type Data = Option<Arc<dyn HostBytes>>;
type Body = Box<dyn FnOnce() -> Result<Data> + Send>;

/// Where a task stores its result, which can be taken once.
#[derive(Clone, Default)]
struct Done(Arc<OnceLock<Mutex<Option<Result<Ended>>>>>);

impl Fence for Done {
    fn has_ended(&mut self) -> bool {
        self.0.get().is_some()
    }

    fn ending(&mut self) -> Result<Ended> {
        let ending = self.0.get().and_then(|it| lock(it).take());
        ending.unwrap_or_else(|| Err(permanent("the command", "it has no ending")))
    }

    fn native(&self) -> &dyn Any {
        self
    }
}

struct Task {
    body: Body,
    after: Vec<Done>,
    queued: Option<u64>,
    done: Done,
}

impl Task {
    fn run(self, clock: Clock) {
        self.after.iter().for_each(|earlier| _ = earlier.0.wait());
        let (start, data, end) = (clock.now(), (self.body)(), clock.now());
        let times = DeviceTimes { queued: self.queued, submitted: None, start, end };
        _ = self.done.0.set(Mutex::new(Some(data.map(|data| Ended { times, data }))));
    }
}

enum Held {
    Input(Memory, usize),
    Output(Memory, usize),
    Constant(Vec<u8>, Option<Numeric>),
    Other,
}

fn hold(argument: &Bound<'_>) -> Result<Held> {
    Ok(match *argument {
        Bound::Memory { object, offset, is_written: true, .. } => {
            Held::Output(Memory::of(object)?, offset)
        }
        Bound::Memory { object, offset, .. } => Held::Input(Memory::of(object)?, offset),
        Bound::Constant(bytes, given) => Held::Constant(bytes.into(), given),
        Bound::Unset | Bound::Threadgroup(_) => Held::Other,
    })
}

fn dispatch(kernel: &HostKernel, arguments: &[Held], extent: Extent) -> Result<()> {
    let guards = arguments.iter().map(|argument| match argument {
        Held::Input(memory, _) => (Some(memory.read()), None),
        Held::Output(memory, _) => (None, Some(memory.write())),
        _ => (None, None),
    });
    let mut guards: Vec<_> = guards.collect();
    let slots = arguments.iter().zip(&mut guards).map(|pair| match pair {
        (Held::Input(_, offset), (Some(memory), _)) => Slot::Input(&memory.bytes()[*offset..]),
        (Held::Output(_, offset), (_, Some(memory))) => {
            Slot::Output(Cell::new(Some(&mut memory.bytes_mut()[*offset..])))
        }
        (Held::Constant(bytes, given), _) => Slot::Constant(bytes, *given),
        _ => Slot::Other,
    });
    kernel.run(slots.collect(), extent)
}

fn body(command: &Command<'_>) -> Result<Body> {
    fn plain(act: impl FnOnce() + Send + 'static) -> Body {
        Box::new(|| {
            act();
            Ok(None)
        })
    }
    Ok(match *command {
        Command::Dispatch { pipeline, arguments, extent } => {
            let kernel = own::<HostKernel>(&**pipeline)?.clone();
            let arguments = arguments.iter().map(hold).collect::<Result<Vec<_>>>()?;
            Box::new(move || dispatch(&kernel, &arguments, extent).map(|()| None))
        }
        Command::Upload { to, offset, data } => {
            let (to, data) = (Memory::of(to)?, data.clone());
            plain(move || to.write().write(offset, data.bytes()))
        }
        Command::Download { from, ref range } => {
            let (from, range) = (Memory::of(from)?, range.clone());
            Box::new(move || {
                Ok(Some(Arc::new(Aligned::copy_of(&from.read().bytes()[range])?) as _))
            })
        }
        Command::Copy { from, ref range, to, offset } => {
            let (from, range, to) = (Memory::of(from)?, range.clone(), Memory::of(to)?);
            plain(move || to.write().write(offset, &from.read().bytes()[range]))
        }
        Command::Fill { to, pattern } => {
            let (to, pattern) = (Memory::of(to)?, pattern.to_vec());
            plain(move || to.write().fill(&pattern))
        }
        Command::Zero { to, ref range } => {
            let (to, range) = (Memory::of(to)?, range.clone());
            plain(move || to.write().bytes_mut()[range].fill(0))
        }
        Command::Mark { .. } => plain(|| ()),
    })
}

/// The threads exit once this queue is dropped and they have run all its tasks.
struct Threads {
    tasks: mpsc::Sender<Task>,
    clock: Clock,
}

impl Queue for Threads {
    fn submit(&mut self, command: &Command<'_>, after: &[&dyn Fence]) -> Result<Box<dyn Fence>> {
        let after =
            after.iter().map(|fence| own(fence.native()).cloned()).collect::<Result<_>>()?;
        let done = Done::default();
        let task =
            Task { body: body(command)?, after, queued: self.clock.now(), done: done.clone() };
        let gone = |_| {
            DriverError::new(
                ErrorClass::DeviceLost,
                "submission",
                None,
                "the queue's threads have ended",
            )
        };
        self.tasks.send(task).map_err(gone)?;
        Ok(Box::new(done))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
