//! Handles CUPTI's callbacks on the program's threads, and keeps each thread's state between callbacks.

use super::Cuda;
use super::arguments::Arguments;
use super::calls::{CallType, Domain};
use super::driver::{self, LEGACY_STREAM, PER_THREAD_STREAM};
use super::driver_calls::{self, Refusal};
use super::flusher::{self, End};
use super::generated::*;
use super::graph_stacks::{self, Instantiation};
use super::streams::{DefaultStream, StreamId};
use super::tracker::tracker;
use crate::recorder::{self, Recorder, now_ns};
use crate::stacks::name_with_stack;
use crate::sys::guard::{contain, keeping_errno, quietly};
use kernelscope_record::{DeviceId, Event, EventId, Flags, Kind, Record, State, Status};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Module callbacks are not enabled: they make CUPTI keep a copy of each module, 85 MiB for a PyTorch job.
pub(super) const RESOURCES: [CUpti_CallbackIdResource; 4] = [
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
    CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING,
];

/// The further callbacks by which a node's stack is followed to its replays.
pub(super) const NODES: [CUpti_CallbackIdResource; 2] =
    [CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING];

/// How many streams and contexts have been destroyed. The driver reuses their handles.
static DESTROYED: AtomicU64 = AtomicU64::new(0);

/// The runtime call that a thread is in.
#[derive(Clone, Copy)]
pub(super) struct RuntimeCall {
    pub(super) of: &'static CallType,
    /// The start of the part of the call that no record covers yet.
    pub(super) begin_ns: u64,
    /// Whether a driver call inside the runtime call has been recorded under the runtime call's name.
    pub(super) has_record: bool,
    pub(super) device: Option<DeviceId>,
}

/// The device and the stream that a call works on.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) device: Option<DeviceId>,
    pub(super) stream: Option<StreamId>,
}

#[derive(Clone, Copy)]
pub(super) struct DestroyedContext {
    pub(super) handle: usize,
    /// The context's id in activity records.
    pub(super) id: u32,
    pub(super) device: Option<DeviceId>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
struct Handles {
    context: CUcontext,
    stream: Option<CUstream>,
    destroyed: u64,
}

pub(super) struct Thread {
    pub(super) runtime_call: Cell<Option<RuntimeCall>>,
    /// When the driver call in progress began.
    pub(super) begin_ns: Cell<u64>,
    /// Whether the call has added a node to a graph.
    pub(super) has_captured: Cell<bool>,
    /// Present while the call instantiates a graph.
    pub(super) instantiation: ManuallyDrop<RefCell<Option<Instantiation>>>,
    /// The context that the call has destroyed.
    pub(super) destroyed_context: Cell<Option<DestroyedContext>>,
    /// Some of the commands that the call waits for, as of the call's start.
    pub(super) awaited: Cell<[Option<EventId>; 4]>,
    /// Whether the call holds the lock of `--sync`.
    pub(super) holds_sync_lock: Cell<bool>,
    /// Whether the thread is in a runtime call that is recorded as if it were the driver's.
    is_in_runtime_wait: Cell<bool>,
    latest_place: Cell<Option<(Handles, Place)>>,
}

thread_local! {
    // Has no destructor, so the variable stays usable in the program's thread-exit and process-exit code.
    static THREAD: Thread = const {
        Thread {
            runtime_call: Cell::new(None),
            begin_ns: Cell::new(0),
            has_captured: Cell::new(false),
            instantiation: ManuallyDrop::new(RefCell::new(None)),
            destroyed_context: Cell::new(None),
            awaited: Cell::new([None; 4]),
            holds_sync_lock: Cell::new(false),
            is_in_runtime_wait: Cell::new(false),
            latest_place: Cell::new(None),
        }
    };
}

impl Thread {
    /// # Safety
    /// The handles must be those of the callback in progress.
    #[inline(always)]
    pub(super) unsafe fn place(
        &self,
        cuda: &Cuda,
        context: CUcontext,
        stream: Option<CUstream>,
    ) -> Place {
        let handles = Handles { context, stream, destroyed: DESTROYED.load(Relaxed) };
        match self.latest_place.get() {
            Some((known, place)) if known == handles => place,
            _ if context.is_null() => Place::default(),
            _ => {
                // SAFETY: the caller guarantees this.
                let place = quietly(|| unsafe { look_up(cuda, context, stream) });
                self.latest_place.set(Some((handles, place)).filter(|_| place.device.is_some()));
                place
            }
        }
    }
}

/// # Safety
/// As for [`Thread::place`].
#[inline(never)]
unsafe fn look_up(cuda: &Cuda, context: CUcontext, stream: Option<CUstream>) -> Place {
    cuda.driver.gpus();
    let identify = |context: CUcontext, stream| {
        let defaults =
            [(LEGACY_STREAM, DefaultStream::Legacy), (PER_THREAD_STREAM, DefaultStream::PerThread)];
        Some(StreamId {
            // SAFETY: the caller guarantees this.
            id: unsafe { cuda.cupti.stream_id(context, stream) }?,
            context: context.expose_provenance(),
            default: defaults.into_iter().find(|it| it.0 == stream).map(|it| it.1),
        })
    };
    // A program can wait for, or copy on, a stream of a device that is not its current one.
    // SAFETY: the caller guarantees this.
    let elsewhere = |stream| identify(unsafe { cuda.driver.context_of(stream) }?, stream);
    let stream = stream.and_then(|it| identify(context, it).or_else(|| elsewhere(it)));
    let context = stream.map_or(context, |it| std::ptr::with_exposed_provenance_mut(it.context));
    // SAFETY: the caller guarantees this.
    let ordinal = unsafe { cuda.cupti.device_of(context) };
    Place { stream, device: ordinal.and_then(|it| tracker().names.device(it)) }
}

pub(super) unsafe extern "C" fn handle(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the domain says what `data` points to, until this returns.
    contain(|| unsafe {
        let Some(cuda) = super::recording() else { return finalize_if_due(domain, data) };
        THREAD.with(|thread| match domain {
            _ if driver::is_own_call() => None,
            CUPTI_CB_DOMAIN_RUNTIME_API => on_runtime_call(
                cuda,
                thread,
                Arguments::new(cuda.runtime_calls.get(id)?, &*data.cast()),
            ),
            CUPTI_CB_DOMAIN_DRIVER_API if !thread.is_in_runtime_wait.get() => on_driver_call(
                cuda,
                thread,
                Arguments::new(cuda.driver_calls.get(id)?, &*data.cast()),
            ),
            CUPTI_CB_DOMAIN_RESOURCE => quietly(|| {
                on_resource(cuda, thread, id, data.cast::<CUpti_ResourceData>().as_ref()?)
            }),
            CUPTI_CB_DOMAIN_STATE => {
                quietly(|| on_fatal_error(data.cast::<CUpti_StateData>().as_ref()?))
            }
            _ => None,
        })
    });
}

/// # Safety
/// The arguments must be those of the callback in progress.
#[cold]
unsafe fn finalize_if_due(domain: u32, data: *const c_void) -> Option<()> {
    let cuda = super::cuda().filter(|_| domain == CUPTI_CB_DOMAIN_DRIVER_API)?;
    // SAFETY: the caller guarantees this, and the site is checked.
    unsafe {
        let is_exit = (*data.cast::<CUpti_CallbackData>()).callbackSite == CUPTI_API_EXIT;
        (is_exit && flusher::take_finalization()).then(|| cuda.cupti.finalize())
    }
}

/// Most calls are launches, and the program's own work between two launches evicts the agent's code from the
/// processor's caches. So the usual launch has a short copy of the code. Its rare steps that make system calls
/// run [`quietly`] by themselves.
#[inline(always)]
fn on_driver_call(cuda: &Cuda, thread: &Thread, call: Arguments<'_>) -> Option<()> {
    match (call.as_launch().filter(|_| !recorder::syncs_each_launch()), call.data.callbackSite) {
        (Some(launch), CUPTI_API_ENTER) => keeping_errno(
            #[inline(always)]
            || driver_calls::enter(cuda, thread, launch),
        ),
        (Some(launch), _) if launch.code() == 0 => {
            keeping_errno(
                #[inline(always)]
                || driver_calls::exit(cuda, thread, launch),
            );
        }
        _ => on_any_call(cuda, thread, call),
    }
    None
}

#[inline(never)]
fn on_any_call(cuda: &Cuda, thread: &Thread, call: Arguments<'_>) {
    quietly(|| match call.data.callbackSite {
        CUPTI_API_ENTER => driver_calls::enter(cuda, thread, call),
        _ => driver_calls::exit(cuda, thread, call),
    });
}

#[inline]
fn on_runtime_call(cuda: &Cuda, thread: &Thread, call: Arguments<'_>) -> Option<()> {
    let is_entry = call.data.callbackSite == CUPTI_API_ENTER;
    // If there is no context yet, the call is about to create one, and the creation gets its own row.
    let begins_wait = is_entry && call.role.is_wait() && !call.data.context.is_null();
    let was_in_wait = thread.is_in_runtime_wait.replace(begins_wait);
    if begins_wait || was_in_wait && !is_entry {
        on_any_call(cuda, thread, call);
        return None;
    }
    if is_entry {
        thread.runtime_call.set(Some(RuntimeCall {
            of: call.of,
            begin_ns: now_ns(),
            has_record: false,
            device: None,
        }));
        return None;
    }
    let ended = thread.runtime_call.take()?;
    (call.code() != 0 || !ended.has_record).then(|| record_runtime_call(cuda, thread, call, ended))
}

/// Records a runtime call that has failed, or that has made no recorded driver call.
#[inline(never)]
fn record_runtime_call(cuda: &Cuda, thread: &Thread, call: Arguments<'_>, ended: RuntimeCall) {
    let RuntimeCall { of, begin_ns, device, .. } = ended;
    match call.code() {
        0 => quietly(|| {
            let event =
                Event::new(Kind::Other, Flags::NONE, name_with_stack(of.name_id()), begin_ns)
                    .with_host_end(now_ns());
            Recorder::with(|it| {
                it.write(Record::plain(&event.with_status(Status::new(State::Done))))
            });
        }),
        code => quietly(|| {
            // SAFETY: the context is this callback's.
            let device =
                device.or_else(|| unsafe { thread.place(cuda, call.data.context, None) }.device);
            let span = [begin_ns, now_ns()];
            driver_calls::refuse(
                cuda,
                Refusal {
                    name: name_with_stack(of.name_id()),
                    domain: Domain::Runtime,
                    code,
                    span,
                    device,
                },
            );
        }),
    }
}

/// # Safety
/// `resource` must be what CUPTI has passed with `id`.
#[inline(never)]
unsafe fn on_resource(
    cuda: &Cuda,
    thread: &Thread,
    id: u32,
    resource: &CUpti_ResourceData,
) -> Option<()> {
    // SAFETY: the caller guarantees this. The id says which fields are valid.
    unsafe {
        match id {
            CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED
            | CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED
            | CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING
            | CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED => {
                thread
                    .has_captured
                    .update(|has| has || id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
                let graph = resource.resourceDescriptor.cast::<CUpti_GraphData>().as_ref()?;
                graph_stacks::on_node(cuda, thread, id, graph);
            }
            CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING => {
                let graph = resource.resourceDescriptor.cast::<CUpti_GraphData>().as_ref()?;
                let tracker = &mut *tracker();
                tracker.graph_memory.remove(&graph.graphExec.addr());
                tracker.graph_stacks.retire(graph.graphExec.addr());
            }
            CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                let device = thread.place(cuda, resource.context, None).device;
                DESTROYED.fetch_add(1, Relaxed);
                let (handle, id) =
                    (resource.context.addr(), cuda.cupti.context_id(resource.context)?);
                thread.destroyed_context.set(Some(DestroyedContext { handle, id, device }));
            }
            CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING => {
                let stream = thread
                    .place(cuda, resource.context, Some(resource.resourceHandle.stream))
                    .stream;
                DESTROYED.fetch_add(1, Relaxed);
                let tracker = &mut *tracker();
                tracker.streams.forget_stream(stream?, &|id| tracker.in_flight.is_pending(id));
            }
            _ => {}
        }
    }
    None
}

/// # Safety
/// `state` must be what CUPTI has passed.
#[cold]
unsafe fn on_fatal_error(state: &CUpti_StateData) -> Option<()> {
    // SAFETY: the caller guarantees this.
    let (code, message) = unsafe {
        let notification = state.__bindgen_anon_1.notification;
        (
            notification.result,
            (!notification.message.is_null()).then(|| CStr::from_ptr(notification.message)),
        )
    };
    let message =
        message.map(|it| format!(": {}", it.to_string_lossy().trim_end_matches(['.', '\n'])));
    flusher::request_end(End::Stopped).then(|| {
        recorder::report(&format!(
            "CUPTI stopped by itself (error {code}{}). The CUDA work from then on is missing.",
            message.unwrap_or_default()
        ));
    })
}
