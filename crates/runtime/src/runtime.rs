//! The context, which owns a device and all that runs on it.

use crate::backend::Shape;
use crate::engine::{EventKind, Shared};
use crate::error::require_name;
use crate::health::Probe;
use crate::{
    Backend, Buffer, DeviceInfo, Encoder, Error, Event, Library, Options, Order, Pod, Priority,
    Resource, Result, Source, Statistics, Storage, Stream, StreamGroup, Texel, Texture, TimingPair,
    lock,
};
use kernelscope_profiler::{MetricsRegistry, Profile, Session, Telemetry};
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

/// A device, with its streams, resources and recovery. Any number of threads can share it.
///
/// Dropping the runtime [closes](Self::close) it. Its streams, buffers and other objects then give
/// [`Error::Closed`].
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    pub(crate) probe: Mutex<Option<Probe>>,
    groups: Mutex<FxHashMap<String, Weak<[Stream]>>>,
    /// `None` once the runtime is closed.
    supervisor: Option<JoinHandle<()>>,
    /// Kept here and not in the threads' shared state, because dropping the last `Telemetry` waits
    /// for those threads.
    _telemetry: Option<Telemetry>,
}

/// What was left when a runtime closed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Closing {
    /// The resources and events that the caller still held.
    pub leaks: Vec<Resource>,
    /// The names of the operations that did not end in time. They failed with [`Error::Closed`].
    pub abandoned: Vec<String>,
    /// The final statistics.
    pub statistics: Statistics,
    /// All that ran since the last [`Runtime::take_profile`].
    pub profile: Profile,
}

impl Runtime {
    /// Opens the [default backend](Backend::default) with the default options.
    ///
    /// # Errors
    /// [`Error::Driver`], which says what to install if there is no device.
    pub fn new() -> Result<Self> {
        Self::open(Backend::default(), Options::default())
    }

    /// Opens a backend's device.
    ///
    /// # Errors
    /// As [`new`](Self::new), or an option is out of range.
    pub fn open(backend: Backend, mut options: Options) -> Result<Self> {
        options.check()?;
        let telemetry = options.telemetry.take();
        let (shared, supervisor) = Shared::open(backend, options, telemetry.as_ref())?;
        Ok(Self {
            shared,
            probe: Mutex::default(),
            groups: Mutex::default(),
            supervisor: Some(supervisor),
            _telemetry: telemetry,
        })
    }

    /// The device, with its limits.
    pub fn device(&self) -> &DeviceInfo {
        &self.shared.info
    }

    /// Compiles kernels.
    ///
    /// # Safety
    /// The runtime cannot see what device code does. In every dispatch of this source, each kernel
    /// must stay within its arguments, write no argument that is bound as an input, and get
    /// constants of the types that it declares. On a CPU device, anything else can corrupt this
    /// process.
    ///
    /// # Errors
    /// A permanent [`Error::Driver`] with the compiler's messages, or if there is no source in this
    /// backend's language. Any other driver error once recovery has failed.
    #[allow(unsafe_code, reason = "this is where a caller vouches for device code")]
    pub unsafe fn compile(&self, source: Source) -> Result<Library> {
        Ok(Library(Arc::new(self.shared.compile(source)?)))
    }

    /// Allocates `len` elements of [private](Storage::Private) memory.
    ///
    /// While the device is failing, the memory is allocated at first use instead.
    ///
    /// # Errors
    /// The size is zero or beyond the device's limit; [`Error::Driver`] once recovery has failed.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.buffer_in(len, Storage::Private)
    }

    /// As [`buffer`](Self::buffer), in this `storage`.
    ///
    /// # Errors
    /// As [`buffer`](Self::buffer).
    pub fn buffer_in<T: Pod>(&self, len: usize, storage: Storage) -> Result<Buffer<T>> {
        Buffer::new(&self.shared, len, Shape::Buffer, storage)
    }

    /// Allocates a [private](Storage::Private) texture.
    ///
    /// # Errors
    /// As [`buffer`](Self::buffer).
    pub fn texture<T: Texel>(&self, width: usize, height: usize) -> Result<Texture<T>> {
        self.texture_in(width, height, Storage::Private)
    }

    /// As [`texture`](Self::texture), in this `storage`.
    ///
    /// # Errors
    /// As [`texture`](Self::texture).
    pub fn texture_in<T: Texel>(
        &self,
        width: usize,
        height: usize,
        storage: Storage,
    ) -> Result<Texture<T>> {
        Texture::new(&self.shared, [width, height], storage)
    }

    /// Begins encoding dispatches.
    #[inline]
    pub fn encoder(&self) -> Encoder<'_> {
        Encoder::new(&self.shared)
    }

    /// A serial stream of normal priority. If all streams are in use, this waits for one.
    ///
    /// # Errors
    /// [`Error::TooManyStreams`]; [`Error::Driver`] once recovery has failed.
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with(Priority::Normal, Order::Serial)
    }

    /// As [`stream`](Self::stream), with this priority and order.
    ///
    /// # Errors
    /// As [`stream`](Self::stream).
    pub fn stream_with(&self, priority: Priority, order: Order) -> Result<Stream> {
        Ok(Stream(Arc::new(self.shared.stream(priority, order)?)))
    }

    /// The group called `name`. If no such group is alive, one is created with the device's optimal
    /// number of new streams.
    ///
    /// # Errors
    /// As [`stream`](Self::stream), or the name is blank.
    pub fn group(&self, name: &str) -> Result<StreamGroup> {
        require_name(name)?;
        let mut groups = lock(&self.groups);
        if let Some(streams) = groups.get(name).and_then(Weak::upgrade) {
            return Ok(StreamGroup { streams });
        }
        let options = &self.shared.options;
        let size =
            options.group_size.unwrap_or(self.device().optimal_streams.min(options.max_streams));
        let streams = (0..size).map(|_| self.stream()).collect::<Result<Arc<[_]>>>()?;
        groups.retain(|_, group| group.strong_count() != 0);
        groups.insert(name.into(), Arc::downgrade(&streams));
        self.shared.log.stream_group_created(name, size);
        Ok(StreamGroup { streams })
    }

    /// An event that has a device time once it is recorded.
    ///
    /// # Errors
    /// [`Error::TooManyEvents`]; [`Error::Driver`] once recovery has failed.
    pub fn timing_event(&self) -> Result<Event> {
        Event::new(&self.shared, EventKind::Timing)
    }

    /// An event that is only for waiting.
    ///
    /// # Errors
    /// As [`timing_event`](Self::timing_event).
    pub fn sync_event(&self) -> Result<Event> {
        Event::new(&self.shared, EventKind::Sync)
    }

    /// Two timing events.
    ///
    /// # Errors
    /// As [`timing_event`](Self::timing_event).
    pub fn timing_pair(&self) -> Result<TimingPair> {
        let (start, end) = (self.timing_event()?, self.timing_event()?);
        self.shared.log.timing_pair_created(start.id(), end.id());
        Ok(TimingPair { start, end })
    }

    /// Refuses new work until [`resume`](Self::resume), and waits for what has been submitted.
    ///
    /// # Errors
    /// [`Error::TimedOut`] after [`Options::drain_timeout`]. The runtime is still paused.
    pub fn pause(&self) -> Result<()> {
        self.shared.set_paused(true);
        self.shared.drain()
    }

    /// Accepts new work again.
    pub fn resume(&self) {
        self.shared.set_paused(false);
    }

    /// Whether the runtime is paused.
    pub fn is_paused(&self) -> bool {
        self.shared.is_paused()
    }

    /// Reclaims idle streams' queues, trims the event pools, and logs the runtime's figures. This
    /// happens by itself too, every [`Options::maintenance_interval`].
    pub fn maintain(&self) {
        self.shared.maintain();
    }

    /// The runtime's statistics so far.
    pub fn statistics(&self) -> Statistics {
        let it = self.shared.statistics();
        self.shared.log.execution_context_stats(
            it.operations,
            it.resources,
            it.active_operations,
            it.success_percent,
        );
        it
    }

    /// The resources and events that are alive, oldest first.
    pub fn resources(&self) -> Vec<Resource> {
        self.shared.resources()
    }

    /// For each operation's name: its successes, and its times from submission to result.
    pub fn metrics(&self) -> &MetricsRegistry {
        &self.shared.metrics
    }

    /// The current session, to which the caller can add events. End it with
    /// [`take_profile`](Self::take_profile), which adds the runtime's remaining events.
    pub fn session(&self) -> Session {
        self.shared.session()
    }

    /// Ends the session, and begins another. Commands that are still running go in the new one.
    ///
    #[doc = setting!()]
    /// stream.submit(x.fill(1.0))?.wait()?;
    /// let profile = runtime.take_profile()?;
    /// assert_eq!(profile.statistics().kind(kernelscope::Kind::Fill).unwrap().timed, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Profiler`], which is not expected to happen.
    pub fn take_profile(&self) -> Result<Profile> {
        self.shared.next_session()?.end().map_err(Error::profiler)
    }

    fn shut_down(&mut self) -> Option<(Vec<Resource>, Vec<String>, Statistics)> {
        let supervisor = self.supervisor.take()?;
        lock(&self.probe).take();
        Some(self.shared.close(supervisor))
    }

    /// Waits up to [`Options::drain_timeout`] for pending work, releases the device, and reports
    /// what was left.
    ///
    /// # Errors
    /// As [`take_profile`](Self::take_profile).
    pub fn close(mut self) -> Result<Closing> {
        let (leaks, abandoned, statistics) = self.shut_down().ok_or(Error::Closed)?;
        Ok(Closing { leaks, abandoned, statistics, profile: self.take_profile()? })
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.shut_down();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("device", &self.device().name).finish_non_exhaustive()
    }
}
