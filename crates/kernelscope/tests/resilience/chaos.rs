//! A runtime with random settings and buffers, and the random faults that strike it.

use crate::kernels::{Journal, Kernels};
use crate::model::{LEN, values};
use crate::support::{Device, PATIENCE};
use fastrand::Rng;
use kernelscope::runtime::ErrorClass::{DeviceLost, OutOfMemory, Permanent, Transient};
use kernelscope::runtime::{
    Buffer, Call, Fault, Faults, ManualClock, Options, Order, Priority, Result, Runtime, Storage,
    Stream,
};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const COMMANDS: [Call; 7] =
    [Call::Dispatch, Call::Upload, Call::Download, Call::Copy, Call::Fill, Call::Event, Call::Zero];
const OTHER_CALLS: [Call; 5] =
    [Call::Open, Call::Queue, Call::Allocate, Call::Compile, Call::Pipeline];

pub(crate) struct World {
    pub(crate) runtime: Runtime,
    pub(crate) kernels: Kernels,
    pub(crate) has_cpu_forms: bool,
    pub(crate) journal: Journal,
    pub(crate) buffers: Vec<Buffer<u32>>,
    pub(crate) model: Vec<Vec<u32>>,
}

pub(crate) fn random_stream(rng: &mut Rng, runtime: &Runtime) -> Result<Stream> {
    let priority = rng.choice([Priority::Low, Priority::Normal, Priority::High]).unwrap();
    runtime.stream_with(priority, rng.choice([Order::Serial, Order::Concurrent]).unwrap())
}

pub(crate) fn random_buffer(rng: &mut Rng, runtime: &Runtime) -> Result<Buffer<u32>> {
    let storages = [Storage::Private, Storage::Shared, Storage::Mirrored, Storage::Mirrored];
    runtime.buffer_in(LEN, rng.choice(storages).unwrap())
}

impl World {
    /// It has room for one buffer more. Idle streams are reclaimed at once, so any number can be made.
    pub(crate) fn new(rng: &mut Rng, device: Device, faults: &Faults, buffers: usize) -> Self {
        let mut options = Options::default();
        options.clock = Some(Arc::new(ManualClock::skipping()));
        (options.drain_timeout, options.stream_timeout) = (PATIENCE, PATIENCE);
        options.queue_depth = rng.choice([1, 2, 7, 512, 512]).unwrap();
        options.max_streams = rng.choice([1, 2, 3, 32]).unwrap();
        options.stream_idle = Duration::ZERO;
        options.memory_limit_bytes = rng.bool().then_some(((buffers + 1) * LEN * 4) as u64);
        options.retries = rng.choice([0, 1, 3, 3]).unwrap();
        options.breaker_failures = rng.choice([1, 3, 1000]).unwrap();
        options.breaker_open = Duration::from_millis(rng.choice([0, 150, 30_000]).unwrap());
        let runtime = Runtime::open(device.backend().with_faults(faults), options).unwrap();
        let (has_cpu_forms, journal) = (device == Device::Cpu || rng.bool(), Journal::default());
        let kernels = Kernels::new(&runtime, has_cpu_forms, Some(&journal)).unwrap();
        let model: Vec<_> = (0..buffers).map(|_| values(rng.u32(..), LEN)).collect();
        let buffers: Vec<_> = model.iter().map(|_| random_buffer(rng, &runtime).unwrap()).collect();
        let stream = runtime.stream().unwrap();
        for (buffer, contents) in buffers.iter().zip(&model) {
            stream.submit(buffer.upload(contents)).unwrap();
        }
        stream.finish().unwrap();
        Self { runtime, kernels, has_cpu_forms, journal, buffers, model }
    }

    pub(crate) fn into_runtime(self) -> Runtime {
        self.runtime
    }
}

/// A fault, and the share of its calls that it strikes.
fn random_fault(rng: &mut Rng, device: Device) -> (Fault, f64) {
    let class = rng.choice([Transient, Transient, Transient, OutOfMemory, DeviceLost, Permanent]);
    let class = class.unwrap();
    let fault = match rng.u8(..10) {
        0..2 => Fault::refuse(class),
        2..4 => Fault::fail(class),
        4..6 => Fault::fail_after_running(class),
        6..8 => Fault::fail_queue(class),
        8 => Fault::delay(Duration::from_micros(rng.u64(..500))),
        _ => Fault::hang(),
    };
    let (calls, rates) = match rng.u8(..4) {
        0 => (&OTHER_CALLS[..], [0.1, 0.2, 0.3, 0.5]),
        1 => (&COMMANDS[rng.usize(..COMMANDS.len())..][..1], [0.1, 0.2, 0.5, 1.0]),
        _ => (&COMMANDS[..], [0.01, 0.03, 0.1, 0.2]),
    };
    // Each reopening of an OpenCL device compiles again.
    let most = if class == DeviceLost && device == Device::OpenCl { 0.02 } else { 1.0 };
    (fault.on(calls), f64::min(rng.choice(rates).unwrap(), most))
}

/// Runs `work` under random faults. They are renewed again and again, which lets what has hung end.
pub(crate) fn under_faults<T>(
    mut rng: Rng,
    device: Device,
    faults: &Faults,
    work: impl FnOnce() -> T,
) -> T {
    let mut plan: Vec<_> = (0..rng.usize(1..6)).map(|_| random_fault(&mut rng, device)).collect();
    // On a slow device, more is on its way by the time that a failure is seen.
    plan.extend(rng.bool().then(|| (Fault::delay(Duration::from_micros(300)), 0.1)));
    let mut inject = move || {
        plan.iter().for_each(|(it, rate)| faults.inject(it.clone().rate(*rate, rng.u64(..))))
    };
    inject();
    thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
                faults.clear();
                inject();
            }
            faults.clear();
        });
        work()
    })
}
