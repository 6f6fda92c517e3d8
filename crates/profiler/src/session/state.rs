//! The state that all handles of one session share, and the functions that add events to it.

use super::align::{Aligner, Rejections};
use super::checks::{self, Verdicts};
use super::clocks::Clocks;
use super::lane::Lane;
use super::output::{BACKLOG_CHECK_EVERY, Output};
use super::pending::Pending;
use super::publisher::Publisher;
use super::work::{Ending, Kernels};
use super::{Catalog, DeviceWork, Draft, ORIGIN_NS, SessionId, Subject, encode};
use crate::counters::Sampling;
use crate::error::require_name;
use crate::profiler::SessionList;
use crate::striped::{Striped, lock, thread_number};
use crate::{Error, Outcome, Profile, ProfiledEvent, Result, log};
use kernelscope_trace::{Device, Dictionary, Event, Recording};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// Locks are taken in the order `profile`, `publisher`, `output`, a lane, `catalog`.
#[derive(Debug)]
pub(crate) struct State {
    pub(super) recording: Recording,
    pub(super) start_time: SystemTime,
    start: Instant,
    /// Read under a lane's lock, and set before any lane is emptied, so no event is accepted and lost.
    ended: AtomicBool,
    pub(super) lanes: Striped<Lane>,
    pub(super) catalog: Mutex<Option<Catalog>>,
    pub(super) kernels: Kernels,
    pub(super) clocks: Clocks,
    pub(super) sampling: Mutex<Sampling>,
    /// Locked while events are being sent to the metrics.
    pub(super) publisher: Mutex<Option<Publisher>>,
    pub(super) output: Mutex<Output>,
    /// The thread that writes the trace file, if there is one.
    pub(super) stream_thread: OnceLock<Thread>,
    pub(super) profile: Mutex<Option<Profile>>,
    session_list: Weak<Mutex<SessionList>>,
}

impl State {
    pub(crate) fn new(name: &str, session_list: Weak<Mutex<SessionList>>) -> Result<Self> {
        require_name(name)?;
        super::catalog::require_short(name.len())?;
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let (start, start_time) = (Instant::now(), SystemTime::now());
        let since_epoch = start_time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let recording = Recording {
            // The process id is hashed too for the child of a fork, which inherits its parent's
            // random keys.
            id: RandomState::new().hash_one((start_time, std::process::id())),
            name: name.into(),
            host,
            start_ns: ORIGIN_NS,
            start_unix_ns: since_epoch.as_nanos() as u64,
            ..Recording::default()
        };
        let id = SessionId(recording.id);
        log::session_began(Some(id), name);
        let (ended, lanes, sampling, publisher, output, stream_thread, profile) =
            Default::default();
        let (catalog, kernels) = (Mutex::new(Some(Catalog::default())), Kernels::new());
        Ok(Self {
            recording,
            start_time,
            start,
            ended,
            lanes,
            catalog,
            kernels,
            clocks: Clocks::new(id, start),
            sampling,
            publisher,
            output,
            stream_thread,
            profile,
            session_list,
        })
    }

    pub(crate) fn id(&self) -> SessionId {
        SessionId(self.recording.id)
    }

    /// The host time.
    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.host_time(Instant::now())
    }

    /// A moment before the session's start is clamped to the start.
    #[inline]
    pub(super) fn host_time(&self, moment: Instant) -> u64 {
        ORIGIN_NS + moment.saturating_duration_since(self.start).as_nanos() as u64
    }

    /// How many events the session has accepted.
    pub(crate) fn events(&self) -> u64 {
        self.lanes.each().map(|lane| lane.accepted).sum()
    }

    #[inline]
    pub(crate) fn require_open(&self) -> Result<()> {
        if self.ended.load(Ordering::Relaxed) { Err(Error::Ended) } else { Ok(()) }
    }

    pub(super) fn stop_recording(&self) {
        self.ended.store(true, Ordering::Relaxed);
    }

    /// Lets `add` put one event in this thread's lane.
    #[inline]
    pub(super) fn with_lane(&self, add: impl FnOnce(&mut Lane) -> Result<()>) -> Result<()> {
        let mut lane = self.lanes.mine();
        self.require_open()?;
        add(&mut lane)?;
        lane.accepted += 1;
        if lane.accepted.is_multiple_of(BACKLOG_CHECK_EVERY) {
            let held = lane.held();
            drop(lane);
            self.limit_backlog(held);
        }
        Ok(())
    }

    pub(super) fn with_catalog<T>(&self, act: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        act(lock(&self.catalog).as_mut().ok_or(Error::Ended)?)
    }

    /// Adds to `dictionary` the names and the devices beyond the counts in `defined`.
    pub(super) fn define_after(&self, defined: &mut [usize; 2], dictionary: &mut Dictionary) {
        // The catalog is removed only after the last call of this function.
        if let Some(catalog) = &*lock(&self.catalog) {
            *defined = catalog.define_after(*defined, dictionary);
        }
    }

    /// The verdicts on the clocks. If `events` has a command to place, unknown clocks are measured first.
    pub(super) fn verdicts_for<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Verdicts {
        match events.into_iter().any(checks::needs_placing) {
            true => self.clocks.probe(),
            false => self.clocks.verdicts(),
        }
    }

    pub(super) fn log_objections(&self, rejections: &Rejections, dictionary: &Dictionary) {
        for &(name, reason) in rejections {
            let name = dictionary.name(name).unwrap_or_default();
            log::command_distrusted(Some(self.id()), &name.text, reason);
        }
    }

    /// Checks and encodes what a caller has described.
    pub(super) fn draft(&self, subject: &Subject) -> Result<Draft> {
        require_name(&subject.event.name)?;
        let now = self.now();
        let mut draft = self.with_catalog(|catalog| encode(subject, now, catalog))?;
        draft.event = draft.event.with_thread(subject.event.thread.unwrap_or_else(thread_number));
        Ok(draft)
    }

    pub(super) fn add(&self, draft: &Draft) -> Result<()> {
        self.with_lane(|lane| {
            lane.add(draft.record());
            Ok(())
        })
    }

    /// Retains a command, and returns what is known of its event so far.
    pub(super) fn take_in(&self, work: impl DeviceWork) -> Result<(Pending, Subject)> {
        let (subject, running) = work.describe(&self.kernels)?;
        // Queried before `draft` reads the clock.
        let had_queued_time = running.has_queued_time();
        let draft = self.draft(&subject)?;
        let parts = subject.parts.iter().map(|part| self.draft(part)).collect::<Result<_>>()?;
        if let Some((id, device)) = draft.event.device().zip(subject.device.as_deref()) {
            self.clocks.register(id, device, || running.markers());
        }
        let name = String::new();
        Ok((Pending { draft, name, parts, is_split: false, running, had_queued_time }, subject))
    }

    /// Records a command that has just ended, and completes its event for the caller who waited.
    pub(super) fn deliver(
        &self,
        mut pending: Pending,
        ending: Ending,
        Subject { mut event, device, .. }: Subject,
        verdicts: fn(&Clocks) -> Verdicts,
    ) -> Result<ProfiledEvent> {
        pending.name.clone_from(&event.name);
        event.metadata.extend(pending.settle(&ending, self));
        self.with_lane(|lane| {
            pending.records().for_each(|record| lane.add(record));
            Ok(())
        })?;
        if let Err(failure) = ending {
            let (name, code, code_name) = (event.name, failure.code, failure.name);
            return Err(Error::CommandFailed { name, code, code_name });
        }
        let mut stored = pending.draft.event;
        let event = ProfiledEvent {
            process: Some(std::process::id()),
            thread: Some(stored.thread()),
            queue: stored.queue().map(|queue| queue.get()),
            device_id: device.and_then(|it| it.identity.clone()),
            ..event
        };
        if checks::had_nothing_to_do(&stored) {
            return Ok(ProfiledEvent { outcome: Outcome::Untimed, ..event });
        }
        let (raw, verdicts) = (stored.times(), verdicts(&self.clocks));
        Aligner::default().place([&mut stored], &verdicts);
        let times = stored.times();
        if times.start.is_none() {
            return Err(Error::InvalidTimestamps(event.name));
        }
        let in_order = times.queued.max(times.submitted) <= times.start;
        Ok(ProfiledEvent {
            outcome: Outcome::Timed,
            queued_ns: times.queued.filter(|_| in_order).map(encode::relative),
            submitted_ns: times.submitted.filter(|_| in_order).map(encode::relative),
            start_ns: times.start.map(encode::relative),
            end_ns: times.end.map(encode::relative),
            raw: Some(raw),
            ..event
        })
    }

    /// Samples a device's counters until the session ends.
    pub(crate) fn sample(&self, device: &Device) -> Result<()> {
        let (mut sampling, start) = (lock(&self.sampling), self.start);
        self.require_open()?;
        sampling.start(device, move || ORIGIN_NS + start.elapsed().as_nanos() as u64)
    }

    /// Tells the profiler, if there is one, that this session records no more.
    pub(super) fn retire(&self) {
        if let Some(session_list) = self.session_list.upgrade() {
            lock(&session_list).retire(self.id());
        }
    }

    /// Whether the profiler has begun to close this session, and so will end it.
    pub(super) fn is_being_closed(&self) -> bool {
        self.session_list
            .upgrade()
            .is_some_and(|session_list| lock(&session_list).is_closing(self.id()))
    }
}
