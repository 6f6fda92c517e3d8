//! Feeds the profiler: each command to the session, and each operation to its metrics.

use super::Shared;
use super::exporter::Exporter;
use super::launches::Launches;
use crate::backend::{Ended, Fence, Layout, Shape};
use crate::work::{Dispatch, Job, MemoryRef, Step};
use crate::{DeviceInfo, DriverError, Error, Options, Result, Storage};
use kernelscope_analysis::timeline::Access;
use kernelscope_profiler::{MetricsRegistry, OperationMetrics, Session, Telemetry, feed};
use kernelscope_trace::{
    BufferId, Detail, Device, DeviceTimes, Event, Flags, Kind, Name, Place, QueueId, Segment,
    State, Status, WorkSize,
};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The first labels, in index order. The kernels' labels follow them.
const FIXED: [(Kind, &str); 9] = [
    (Kind::HostToDevice, "upload"),
    (Kind::DeviceToHost, "download"),
    (Kind::DeviceToDevice, "copy"),
    (Kind::Fill, "fill"),
    (Kind::Queue, "event"),
    (Kind::Allocate, "allocate"),
    (Kind::Free, "free"),
    (Kind::Compile, "compile"),
    (Kind::Fill, "zero"),
];
const ALLOCATE: usize = 5;
const FREE: usize = 6;
const COMPILE: usize = 7;
const ZERO: usize = 8;
/// The maximum number of distinct refusals that a session keeps.
const MOST_REFUSALS: usize = 1000;

struct Label {
    kind: Kind,
    name: Name,
    metrics: Option<Arc<OperationMetrics>>,
    /// The label's event templates in this session: one for the device, and one for the CPU
    /// fallback.
    templates: [Option<Event>; 2],
    /// The same for the live metrics.
    live_templates: [Option<Event>; 2],
}

impl Label {
    fn new(kind: Kind, name: Name) -> Self {
        Self { kind, name, metrics: None, templates: [None; 2], live_templates: [None; 2] }
    }
}

pub(super) struct Recorder {
    session: Session,
    exporter: Option<Exporter>,
    metrics: Arc<MetricsRegistry>,
    /// The device, and the CPU fallback.
    devices: [Device; 2],
    /// Whether the device's clock stands still, so that no command can be timed.
    pub(super) is_clock_stopped: bool,
    labels: Vec<Label>,
    kernels: FxHashMap<Name, usize>,
    launches: Launches,
    /// Whether the session streams to a file. The session then gets every event immediately, and
    /// has no event limit.
    is_streaming: bool,
    seen: Instant,
    /// The time in `seen`, on the session's clock.
    seen_ns: u64,
    /// How many more events the session can keep individually.
    events_left: usize,
    /// The count and total bytes of the events over that limit, by label, device and whether they
    /// failed.
    counts: FxHashMap<(usize, usize, bool), (u64, u64)>,
    refusals: FxHashMap<(String, String), u64>,
    /// A scratch buffer for an event's attributes.
    attributes: Vec<u8>,
}

#[inline]
fn label_of(step: &Step) -> usize {
    match step {
        Step::Dispatch(dispatch) => dispatch.kernel.label,
        Step::Upload { .. } => 0,
        Step::Download { .. } => 1,
        Step::Copy { .. } => 2,
        Step::Fill { .. } => 3,
        Step::Mark(_) => 4,
        Step::Zero { .. } => ZERO,
    }
}

#[inline]
fn size_of_launch(launch: &Dispatch) -> WorkSize {
    WorkSize::new(&launch.extent.threads(), Some(&launch.extent.threadgroup))
}

fn detail_of(step: &Step) -> Detail {
    let at = |memory: &MemoryRef, offset: usize| {
        BufferId::new(memory.handle.id as u32).map(|buffer| Place { buffer, offset: offset as u64 })
    };
    let moved = |bytes: usize, from, to| Detail::Move { bytes: bytes as u64, from, to };
    match step {
        Step::Dispatch(launch) => Detail::Launch(size_of_launch(launch)),
        Step::Upload { to, offset, data, .. } => moved(data.bytes().len(), None, at(to, *offset)),
        Step::Download { from, range } => moved(range.len(), at(from, range.start), None),
        Step::Copy { from, range, to, offset } => {
            moved(range.len(), at(from, range.start), at(to, *offset))
        }
        Step::Fill { to, .. } => moved(to.layout.bytes, None, at(to, 0)),
        // Zeroing gets no buffer or offset, which would show as a jump in the access pattern of the
        // caller's own writes.
        Step::Zero { range, .. } => moved(range.len(), None, None),
        Step::Mark(_) => Detail::None,
    }
}

fn segment_of(layout: &Layout) -> Segment {
    match (layout.shape, layout.storage) {
        (Shape::Texture { .. }, _) => Segment::Image,
        (_, Storage::Shared) => Segment::Pinned,
        _ => Segment::Global,
    }
}

/// The segment that a transfer writes, or that a download reads.
fn segment_of_transfer(step: &Step) -> Option<Segment> {
    let memory = if let Step::Download { from, .. } = step { from } else { step.written()?.0 };
    Some(segment_of(&memory.layout))
}

impl Recorder {
    pub(super) fn new(
        options: &Options,
        info: &DeviceInfo,
        metrics: Arc<MetricsRegistry>,
        telemetry: Option<&Telemetry>,
    ) -> Result<Self> {
        let DeviceInfo { name, backend, vendor, driver, identity, .. } = info.clone();
        let fallback =
            Device { name: "CPU fallback".into(), api: "cpu".into(), ..Device::default() };
        let label = |(kind, text): (Kind, &str)| {
            Label::new(kind, Name { text: text.into(), ..Name::default() })
        };
        let exporter = telemetry.map(|it| Exporter::open(it, &options.name)).transpose()?;
        let session = Session::begin(&options.name).map_err(Error::profiler)?;
        exporter.iter().try_for_each(|exporter| exporter.watch(&session))?;
        let device =
            Device { name, api: backend.into(), vendor, driver, identity, ..Device::default() };
        Ok(Self {
            session,
            exporter,
            metrics,
            is_clock_stopped: feed::is_clock_stopped(&device),
            devices: [device, fallback],
            labels: FIXED.map(label).into(),
            kernels: FxHashMap::default(),
            launches: Launches::default(),
            is_streaming: false,
            seen: Instant::now(),
            seen_ns: 0,
            events_left: options.session_events,
            counts: FxHashMap::default(),
            refusals: FxHashMap::default(),
            attributes: Vec::new(),
        })
    }

    pub(super) fn kernel_label(&mut self, name: Name) -> usize {
        *self.kernels.entry(name).or_insert_with_key(|name| {
            self.labels.push(Label::new(Kind::Kernel, name.clone()));
            self.labels.len() - 1
        })
    }

    /// Returns `None` only if a caller has ended the session, which then accepts no more events.
    #[inline]
    fn template(&mut self, label: usize, device: usize) -> Option<Event> {
        let Label { kind, name, templates, .. } = &mut self.labels[label];
        if templates[device].is_none() {
            templates[device] = template(&self.session, (*kind, name), &self.devices[device]);
        }
        templates[device]
    }

    /// Sends an event to the live metrics. `complete` fills in everything except the name, device
    /// and detail.
    fn publish(
        &mut self,
        (label, device): (usize, usize),
        detail: Detail,
        complete: impl Fn(Event, &Session) -> Event,
    ) {
        let Some(Exporter(session)) = &self.exporter else { return };
        let Label { kind, name, live_templates, .. } = &mut self.labels[label];
        let known = &mut live_templates[device];
        *known = known.or_else(|| template(session, (*kind, name), &self.devices[device]));
        known
            .inspect(|event| feed::publish(session, &complete(event.with_detail(detail), session)));
    }

    /// Stops sending events to the live metrics.
    pub(super) fn stop_publishing(&mut self) {
        self.exporter = None;
    }

    /// Adds an event. `complete` fills in everything except the name, device and detail.
    ///
    /// A transfer states its `segment`, because its buffer's allocation event may be missing: the
    /// memory may be reused from the pool, or allocated in an earlier session.
    #[inline]
    fn add(
        &mut self,
        (label, device, has_failed): (usize, usize, bool),
        (detail, segment): (Detail, Option<Segment>),
        complete: impl Fn(Event, &Session) -> Event,
    ) {
        self.publish((label, device), detail, &complete);
        if self.events_left == 0 {
            let (count, bytes) = self.counts.entry((label, device, has_failed)).or_default();
            (*count, *bytes) = (*count + 1, bytes.saturating_add(detail.bytes().unwrap_or(0)));
        } else if let Some(event) = self.template(label, device) {
            self.events_left -= 1;
            self.attributes.clear();
            Access { segment, ..Access::default() }.put(&mut self.attributes, false);
            let event = complete(event.with_detail(detail), &self.session);
            feed::add_with(&self.session, &event, &self.attributes);
        }
    }

    /// Notes the time by which the commands that are recorded next had ended.
    pub(super) fn note_poll_time(&mut self) {
        self.seen = Instant::now();
        self.seen_ns = feed::host_time(&self.session, self.seen);
        self.flush_if_streaming();
    }

    /// Gives a streaming session what would otherwise be held until its end, and lost in a crash.
    #[inline]
    fn flush_if_streaming(&mut self) {
        if feed::is_streaming(&self.session) {
            (self.is_streaming, self.events_left) = (true, usize::MAX);
            add_launches(&self.session, &std::mem::take(&mut self.launches));
            self.add_counts();
        }
    }

    fn on_device(
        &mut self,
        step: &Step,
        from: (u64, u32),
        status: Status,
        times: Option<&DeviceTimes>,
    ) {
        let (has_failed, seen) = (status.state() == Some(State::Failed), self.seen);
        let what = (detail_of(step), segment_of_transfer(step));
        self.add((label_of(step), 0, has_failed), what, |event, session| {
            with_seen_time(
                with_origin(event, from).with_status(status),
                times,
                feed::host_time(session, seen),
            )
        });
    }

    #[inline]
    fn pack(&mut self, launch: &Dispatch, from: (u64, u32), times: &DeviceTimes) -> Option<()> {
        let shape = (launch.kernel.label, from, launch.extent);
        let events_left = self.events_left.checked_sub(1).filter(|_| !self.is_streaming)?;
        let event = self.launches.find(&shape).or_else(|| {
            let detail = Detail::Launch(size_of_launch(launch));
            let event = with_origin(self.template(shape.0, 0)?, from).with_detail(detail);
            self.launches.define(shape, event.with_status(Status::new(State::Done)))
        });
        self.launches.push(event?, times, self.seen_ns)?;
        self.events_left = events_left;
        if self.exporter.is_some() {
            let (done, seen) = (Status::new(State::Done), self.seen);
            self.publish((shape.0, 0), Detail::None, |event, session| {
                with_seen_time(event.with_status(done), Some(times), feed::host_time(session, seen))
            });
        }
        Some(())
    }

    /// Reads how a command ended. Its submitted time costs a driver call, which is made only if the
    /// session will keep the command's event.
    #[inline]
    pub(super) fn read_ending(&self, fence: &mut dyn Fence) -> Result<Ended, DriverError> {
        let mut ended = fence.ending()?;
        if self.events_left != 0 && ended.times.submitted.is_none() {
            ended.times.submitted = fence.submitted_ns();
        }
        Ok(ended)
    }

    /// Records a command that has ended. `from` is its stream and thread.
    #[inline]
    pub(super) fn command(
        &mut self,
        step: &Step,
        from: (u64, u32),
        ending: Result<&DeviceTimes, &DriverError>,
    ) {
        match (step, ending) {
            (Step::Dispatch(launch), Ok(times)) if self.pack(launch, from, times).is_some() => {}
            // A marker has a time, but no duration.
            (Step::Mark(_), Ok(_)) => self.on_device(step, from, Status::new(State::Untimed), None),
            (_, Ok(times)) => self.on_device(step, from, Status::new(State::Done), Some(times)),
            (_, Err(error)) => {
                let status = Status::new(State::Failed).with_code(error.code().unwrap_or(0));
                self.on_device(step, from, status, None);
            }
        }
    }

    /// Records a command that was abandoned.
    pub(super) fn unfinished(&mut self, step: &Step, from: (u64, u32)) {
        self.on_device(step, from, Status::new(State::Queued), None);
    }

    /// Records a step of a CPU fallback.
    pub(super) fn on_host(&mut self, step: &Step, thread: u32, span: (Instant, Instant)) {
        self.add((label_of(step), 1, false), (detail_of(step), None), |event, session| {
            let event = spanning(event, session, span).with_thread(thread);
            event.with_times(&DeviceTimes {
                start: Some(event.host_begin_ns()),
                end: event.host_end_ns(),
                ..DeviceTimes::default()
            })
        });
    }

    pub(super) fn compilation(&mut self, span: (Instant, Instant)) {
        self.add((COMPILE, 0, false), (Detail::None, None), |event, session| {
            spanning(event, session, span)
        });
    }

    fn memory(&mut self, label: usize, layout: &Layout, began: Option<Instant>) {
        let (now, detail) = (
            Instant::now(),
            Detail::Memory {
                bytes: layout.bytes as u64,
                buffer: None,
                segment: Some(segment_of(layout)),
                flags: 0,
            },
        );
        self.add((label, 0, false), (detail, None), |event, session| {
            let event = spanning(event, session, (began.unwrap_or(now), now));
            if began.is_some() { event } else { event.with_status(Status::new(State::Untimed)) }
        });
    }

    pub(super) fn allocation(&mut self, layout: &Layout, began: Instant) {
        self.memory(ALLOCATE, layout, Some(began));
    }

    pub(super) fn release(&mut self, layout: &Layout, began: Option<Instant>) {
        self.memory(FREE, layout, began);
    }

    #[cold]
    pub(super) fn refusal(&mut self, error: &DriverError) {
        if let Some(Exporter(session)) = &self.exporter {
            feed::refusals(session, error.call(), 1).inspect(|it| feed::publish(session, it));
        }
        let key = (error.call().to_owned(), error.text().chars().take(16 << 10).collect());
        if self.refusals.len() < MOST_REFUSALS || self.refusals.contains_key(&key) {
            *self.refusals.entry(key).or_default() += 1;
        }
        self.flush_if_streaming();
    }

    #[inline]
    pub(super) fn operation(&mut self, job: &Job, time: Duration, succeeded: bool) {
        match (&job.name, job.steps.first()) {
            (None, Some(step)) => {
                let Label { name, metrics, .. } = &mut self.labels[label_of(step)];
                metrics.get_or_insert_with(|| self.metrics.get(&name.text)).record(time, succeeded);
            }
            _ => self.metrics.record(job.label(), time, succeeded),
        }
    }

    /// Adds the events that were only counted.
    fn add_counts(&mut self) {
        let now = Instant::now();
        for ((label, device, has_failed), (count, bytes)) in std::mem::take(&mut self.counts) {
            let Some(event) = self.template(label, device) else { continue };
            let detail = match label {
                // Recorded as one event, their total bytes would show a memory peak that never
                // happened.
                _ if bytes == 0 || [ALLOCATE, FREE].contains(&label) => Detail::None,
                _ => Detail::Move { bytes, from: None, to: None },
            };
            let status = Status::new(if has_failed { State::Failed } else { State::Untimed });
            let event =
                spanning(event, &self.session, (now, now)).with_detail(detail).with_status(status);
            feed::add(&self.session, &event.with_count(count));
        }
        for ((call, text), count) in std::mem::take(&mut self.refusals) {
            let (code, log) = text.split_once('\n').unwrap_or((&text, ""));
            feed::add_refusals(&self.session, &call, (code, log), count);
        }
    }
}

#[cold]
fn template(session: &Session, (kind, name): (Kind, &Name), device: &Device) -> Option<Event> {
    let is_call = matches!(kind, Kind::Allocate | Kind::Free | Kind::Compile);
    let flags = Flags::NONE.with(Flags::COMMAND, !is_call);
    feed::template(session, (kind, flags), name.clone(), device).ok()
}

fn add_launches(session: &Session, launches: &Launches) {
    for (event, times, seen_ns) in launches.unpack() {
        feed::add(session, &with_seen_time(event, Some(&times), seen_ns));
    }
}

/// Sets the stream and the thread of `event`.
fn with_origin(event: Event, (stream, thread): (u64, u32)) -> Event {
    event.with_queue(QueueId::new(stream as u32)).with_thread(thread)
}

/// Sets the host time at which `event` was seen to have ended. The time of submission is not used
/// as a bound, because a driver may take the queued timestamp much later.
fn with_seen_time(event: Event, times: Option<&DeviceTimes>, seen_ns: u64) -> Event {
    let event = event.with_host_begin(seen_ns).with_host_end(seen_ns);
    times.map_or(event, |times| event.with_times(times).with_seen(seen_ns))
}

/// Makes `event` a host call that ran over `span`.
fn spanning(event: Event, session: &Session, span: (Instant, Instant)) -> Event {
    let event = event
        .with_host_begin(feed::host_time(session, span.0))
        .with_host_end(feed::host_time(session, span.1));
    event.with_status(Status::new(State::Done)).with_thread(feed::thread_number())
}

impl Shared {
    pub(crate) fn session(&self) -> Session {
        self.lock().recorder.session.clone()
    }

    /// Begins a new session, and returns the previous one for the caller to end.
    pub(crate) fn next_session(&self) -> Result<Session> {
        let next = Session::begin(&self.options.name).map_err(Error::profiler)?;
        let mut core = self.lock();
        core.step(self);
        let recorder = &mut core.recorder;
        recorder.exporter.iter().try_for_each(|exporter| exporter.watch(&next))?;
        recorder.add_counts();
        recorder.labels.iter_mut().for_each(|label| label.templates = [None; 2]);
        (recorder.is_streaming, recorder.events_left) = (false, self.options.session_events);
        let (last, mut launches) = (
            std::mem::replace(&mut recorder.session, next),
            std::mem::take(&mut recorder.launches),
        );
        drop(core);
        add_launches(&last, &launches);
        self.lock().recorder.launches.inherit(&mut launches);
        Ok(last)
    }
}
