//! Records CUDA work through CUPTI. NVIDIA's driver loads the agent during `cuInit`.
//!
//! [`callbacks`] open a record when a call begins, on the program's thread. The device's times come later, in
//! the activity records of [`buffers`], and [`correlate`](crate::correlate) joins the two by their correlation id. The
//! [`flusher`] asks for those records regularly, and whenever the program has waited for the device.

mod activity;
mod allocations;
mod api;
mod arguments;
mod buffer_alloc;
mod buffers;
mod callbacks;
mod calls;
mod driver;
mod driver_calls;
mod errors;
mod find;
mod flusher;
mod generated;
mod graph_memory;
mod graph_stacks;
mod names;
mod other_clients;
mod padding;
mod streams;
mod sudden_exit;
mod sync;
mod tracker;
mod virtual_memory;

use crate::backend::{self, Backend};
use crate::correlate::Batched;
use crate::recorder;
use crate::sys::fork::ForkAware;
use crate::sys::guard::{contain, quietly};
use crate::sys::{objects, threads};
use api::{Cupti, Subscriber};
use calls::{CallTypes, Domain};
use driver::Driver;
use generated::*;
use kernelscope_record::UntimedCause;
use kernelscope_record::control::Field;
use kernelscope_record::stack::StackMode;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Once, OnceLock};

/// The libraries in use, and what the agent has set up in them.
struct Cuda {
    cupti: Cupti,
    driver: Driver,
    subscriber: Subscriber,
    driver_calls: CallTypes,
    runtime_calls: CallTypes,
    /// CUPTI's id for [`driver::IDLE_CALL`].
    idle_call: Option<u32>,
    /// Whether the device writes its timestamps to host memory, where they survive a fault.
    has_times_on_host: bool,
}

/// CUPTI keeps three timestamp buffers for each context, and more as needed. Each buffer holds the times of 30,000
/// commands. CUPTI's default of 3.2 MB would take 10 MiB more of the program's memory.
const TIMESTAMP_BUFFER_BYTES: usize = 1 << 20;

static CUDA: OnceLock<Cuda> = OnceLock::new();
/// The child of a fork can use neither CUDA nor its parent's CUPTI.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
/// CUPTI 12 does not say which nodes of a graph an update changes.
static REPORTS_UPDATED_NODES: AtomicBool = AtomicBool::new(false);
static MANAGED_MEMORY: Once = Once::new();

fn cuda() -> Option<&'static Cuda> {
    CUDA.get().filter(|_| !IS_FORKED.load(Relaxed))
}

/// `None` once the recording of CUDA work has begun to end.
#[inline]
fn recording() -> Option<&'static Cuda> {
    CUDA.get().filter(|_| IS_RECORDING.load(Acquire))
}

#[derive(Default)]
struct CudaBackend;

impl ForkAware for CudaBackend {
    /// The child records no CUDA work, so it uses none of the tables.
    fn leave_parent() {
        IS_RECORDING.store(false, Release);
        IS_FORKED.store(CUDA.get().is_some(), Relaxed);
        sudden_exit::disarm();
    }
}

impl Backend for CudaBackend {
    fn finish() -> bool {
        flusher::end(flusher::End::Exit)
    }
}

impl Batched for CudaBackend {
    const NO_RECORD: UntimedCause = UntimedCause::NoCuptiRecord;
    const TAKEN_EARLY: UntimedCause = UntimedCause::OutlastedCuptiBuffers;
}

/// The entry point that the driver calls in the library that `CUDA_INJECTION64_PATH` names.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn enter() -> c_int {
    static ENTERED: AtomicBool = AtomicBool::new(false);
    contain(|| {
        quietly(|| {
            // CUPTI starts a thread, which must not receive the program's signals.
            if !is_for_opencl()
                && !ENTERED.swap(true, Relaxed)
                && let Some(Err(why)) =
                    backend::attach::<CudaBackend>().then(|| threads::without_signals(start))
            {
                recorder::report(&format!("the program's CUDA work is missing, because {why}."));
            }
        });
    });
    1
}

/// NVIDIA's OpenCL driver calls the same entry point, though CUPTI sees no OpenCL work. The CUDA driver calls the entry
/// point again.
fn is_for_opencl() -> bool {
    let is_called_by = |name| objects::caller(|it| it.file_name().starts_with(name)).is_some();
    is_called_by(&b"libnvidia-opencl.so"[..]) && !is_called_by(b"libcuda.so")
}

fn start() -> Result<(), String> {
    let cupti = find::cupti()?;
    let driver =
        Driver::find().ok_or("the NVIDIA driver is older than CUDA 12. Update the driver")?;
    other_clients::check_for_earlier(&cupti)?;
    let subscriber = cupti.subscribe(callbacks::handle)?;
    // With per-thread buffers, an unfinished command holds back the times of all its thread's later commands. With
    // shared buffers, the command holds back only the rest of its own buffer.
    cupti.set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, false);
    cupti.set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, true);
    cupti.set_size(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, TIMESTAMP_BUFFER_BYTES);
    let cuda = Cuda {
        driver,
        subscriber,
        driver_calls: CallTypes::new(&cupti, Domain::Driver),
        runtime_calls: CallTypes::new(&cupti, Domain::Runtime),
        idle_call: calls::id_of(&cupti, driver::IDLE_CALL),
        has_times_on_host: cupti
            .set_flag(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, true),
        cupti,
    };
    let cuda = CUDA.get_or_init(|| cuda);
    if let Err(why) = cuda.collect().and_then(|()| flusher::start()) {
        cuda.stop_collecting();
        cuda.cupti.unsubscribe(subscriber);
        return Err(why);
    }
    IS_RECORDING.store(true, Release);
    other_clients::watch(&cuda.cupti);
    recorder::add(Field::DriversHooked, 1);
    Ok(())
}

/// Notes that the program has code which can launch work from the device. CUPTI has no record of such work.
fn note_device_launches() {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    if !IS_NOTED.swap(true, Relaxed) {
        recorder::add(Field::DeviceLaunches, 1);
    }
}

/// Adds time that one of the program's threads has spent on the agent's work to the overhead.
fn add_cost(ns: u64) {
    [Field::CostLowNs, Field::CostHighNs].into_iter().for_each(|field| recorder::add(field, ns));
}

impl Cuda {
    /// Turns on the callbacks and the records that the agent reads.
    fn collect(&self) -> Result<(), String> {
        let Self { cupti, subscriber, .. } = self;
        cupti.register(buffers::lend, buffers::take_back)?;
        activity::check_sizes(cupti)?;
        activity::kinds().try_for_each(|kind| cupti.enable(kind))?;
        padding::allow(self.idle_call.is_some_and(|id| cupti.switch_call_records(id, true)));
        for (domain, calls) in
            [(Domain::Driver, &self.driver_calls), (Domain::Runtime, &self.runtime_calls)]
        {
            // CUPTI can know calls that the driver is too old to have.
            let enabled =
                calls.ids().map(|id| cupti.enable_callback(*subscriber, domain as u32, id));
            enabled.reduce(Result::or).unwrap_or(Ok(()))?;
        }
        for id in callbacks::RESOURCES {
            cupti.enable_callback(*subscriber, CUPTI_CB_DOMAIN_RESOURCE, id)?;
        }
        if recorder::stack_mode() != StackMode::None {
            for id in callbacks::NODES {
                cupti.enable_callback(*subscriber, CUPTI_CB_DOMAIN_RESOURCE, id)?;
            }
            let updated = CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED;
            let is_enabled =
                cupti.enable_callback(*subscriber, CUPTI_CB_DOMAIN_RESOURCE, updated).is_ok();
            REPORTS_UPDATED_NODES.store(is_enabled, Relaxed);
        }
        // The first versions of CUPTI 12 do not report their own errors.
        drop(cupti.enable_callback(
            *subscriber,
            CUPTI_CB_DOMAIN_STATE,
            CUPTI_CBID_STATE_FATAL_ERROR,
        ));
        Ok(())
    }

    /// Turns on the records of migrations and page faults. Only programs that use managed memory pay for those.
    fn collect_managed_memory(&self) {
        MANAGED_MEMORY.call_once(|| {
            if let Err(code) = self.cupti.enable_managed_memory(self.driver.gpus().len() as u32) {
                recorder::report(&format!(
                    "the migrations and page faults of managed memory are missing, because CUPTI cannot \
                     record them on this system (error {code})."
                ));
            }
        });
    }

    /// Disables the records, and leaves CUPTI ready for another client's buffers.
    fn stop_collecting(&self) {
        let managed =
            MANAGED_MEMORY.is_completed().then_some(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
        activity::kinds().chain(managed).for_each(|kind| self.cupti.disable(kind));
        self.idle_call.map(|id| self.cupti.switch_call_records(id, false));
        self.cupti.set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, false);
    }
}
