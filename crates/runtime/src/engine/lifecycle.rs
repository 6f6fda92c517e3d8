//! Opens, pauses and closes a runtime.

use super::breaker::Breaker;
use super::events::Events;
use super::loss::{DeviceState, discard};
use super::recorder::Recorder;
use super::{Core, Notifier, Shared};
use crate::log::Log;
use crate::{Backend, DriverError, Error, ErrorClass, Options, Resource, Result, Statistics};
use kernelscope_profiler::{MetricsRegistry, Telemetry};
use quanta::Instant;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use tracing::subscriber::NoSubscriber;

impl Shared {
    /// Also returns the supervisor's thread.
    pub(crate) fn open(
        Backend(driver): Backend,
        options: Options,
        telemetry: Option<&Telemetry>,
    ) -> Result<(Arc<Self>, JoinHandle<()>)> {
        static RUNTIMES: AtomicU64 = AtomicU64::new(1);
        let (notifier, metrics) = (Arc::<Notifier>::default(), Arc::<MetricsRegistry>::default());
        let (device, log) = (driver.open(&notifier)?, Log { backend: driver.name() });
        let info = device.info().clone();
        let events = Events::new(&*device, options.event_pool_min)?;
        let recorder = Recorder::new(&options, &info, metrics.clone(), telemetry)?;
        // If there is no subscriber now, store none, so that a global subscriber installed later
        // still gets the events.
        let subscriber =
            tracing::dispatcher::get_default(|it| (!it.is::<NoSubscriber>()).then(|| it.clone()));
        let shared = Arc::new_cyclic(|shared| {
            let core = Core {
                shared: shared.clone(),
                options: options.clone(),
                log,
                notifier: notifier.clone(),
                counter: quanta::Clock::new(),
                opened: Instant::now(),
                now: options.clock.as_ref().map(|it| it.now()).unwrap_or_default(),
                is_paused: false,
                is_closed: false,
                device: DeviceState::Ready(device),
                generation: 0,
                loss: None,
                breaker: Breaker::NEW,
                fast_path: Default::default(),
                spares: Default::default(),
                ops: Default::default(),
                admitted: 0,
                issued: 0,
                due: Vec::new(),
                watched: 0,
                fallbacks_running: 0,
                streams: Default::default(),
                memories: Default::default(),
                gaps: Default::default(),
                pool: Default::default(),
                libraries: Default::default(),
                pipelines: Default::default(),
                events,
                recorder,
                totals: Default::default(),
                supervisor: Default::default(),
                deferred: Vec::new(),
            };
            let (id, ids) = (RUNTIMES.fetch_add(1, Ordering::Relaxed), AtomicU64::new(1));
            Self {
                id,
                info,
                options,
                log,
                metrics,
                probe_failed: false.into(),
                last_figures: Arc::default(),
                counter: quanta::Clock::new(),
                driver,
                notifier,
                ids,
                activity: AtomicU64::new(0),
                subscriber,
                released: Mutex::default(),
                core: Mutex::new(core),
            }
        });
        let supervisor = shared.spawn("kernelscope", |shared| shared.supervise())?;
        telemetry.inspect(|telemetry| shared.publish_state(telemetry));

        let (info, options) = (&shared.info, &shared.options);
        let (architecture, pool) = (info.architecture.name(), options.event_pool_min);
        log.command_stream_initialized(
            architecture,
            &info.name,
            info.optimal_streams,
            options.max_streams,
        );
        log.event_pool_initialized(pool, pool);
        log.event_manager_initialized(options.max_events, pool, pool);
        log.error_handler_initialized(architecture);
        log.execution_context_initialized(architecture, &info.name);
        Ok((shared, supervisor))
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.lock().is_paused
    }

    pub(crate) fn set_paused(&self, is_paused: bool) {
        match (std::mem::replace(&mut self.lock().is_paused, is_paused), is_paused) {
            (false, true) => self.log.execution_paused(),
            (true, false) => self.log.execution_resumed(),
            _ => {}
        }
    }

    /// Gives the leaks, the names of the operations that were abandoned, and the final statistics.
    pub(crate) fn close(
        &self,
        supervisor: JoinHandle<()>,
    ) -> (Vec<Resource>, Vec<String>, Statistics) {
        self.lock().is_closed = true;
        // Work that outlasts this wait is abandoned below.
        _ = self.drain();
        let mut core = self.lock();
        core.leave_fast_path();
        let abandoned = core.active().iter().map(|op| op.job.label().into()).collect();
        let closed =
            DriverError::new(ErrorClass::DeviceLost, "the runtime", None, "it has been closed");
        let (abandoned_objects, was_busy) = core.abandon_device(DeviceState::Offline(closed));
        let mut left: Vec<_> = core.ops.iter().map(|(key, op)| (op.id, key)).collect();
        left.sort_unstable();
        let now = core.tick();
        left.into_iter().for_each(|(_, key)| core.settle(key, Err(Error::Closed), now));
        core.due.clear();
        core.loss = None;
        core.step(self);
        let (leaks, it) = (core.resources(), core.statistics());
        core.recorder.stop_publishing();
        self.publish_end(&it);
        self.log.command_stream_disposed(core.streams.created, core.streams.commands);
        self.log.event_manager_disposed(core.events.given_out);
        self.log.event_pool_disposed(it.events_created, it.events_reused, it.event_reuse_ratio);
        self.log.execution_context_disposed(it.operations, it.resources, it.uptime_s);
        drop(core);

        if was_busy {
            discard(abandoned_objects)
        } else {
            drop(abandoned_objects)
        }
        self.notifier.wake_supervisor();
        // A closure that owned the runtime can be dropped on the supervisor's own thread.
        if supervisor.thread().id() != thread::current().id() {
            _ = supervisor.join();
        }
        (leaks, abandoned, it)
    }
}
