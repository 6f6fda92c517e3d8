//! What all the holders of one session share, from its beginning to its profile.

use super::lane::Lane;
use super::pending::Pending;
use super::publisher::Publisher;
use super::work::{Ending, Kernels, pause_after};
use super::{Catalog, DeviceWork, Draft, ORIGIN_NS, SessionId, Subject, align, encode};
use crate::counters::Sampling;
use crate::error::{require, require_name};
use crate::profiler::Roster;
use crate::striped::{Striped, lock, thread_number};
use crate::telemetry::Hub;
use crate::{Error, Outcome, Profile, ProfiledEvent, Result};
use kernelscope_trace::{Device, Recording};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

#[derive(Debug)]
pub(crate) struct State {
    pub(super) recording: Recording,
    pub(super) start_time: SystemTime,
    start: Instant,
    /// Read under a lane's lock, and set before any lane is emptied, so no event is accepted and lost.
    ended: AtomicBool,
    lanes: Striped<Lane>,
    catalog: Mutex<Option<Catalog>>,
    kernels: Kernels,
    sampling: Mutex<Sampling>,
    /// Locked before any lane, and for as long as events are on their way to the metrics.
    pub(super) publisher: Mutex<Option<Publisher>>,
    profile: Mutex<Option<Profile>>,
    roster: Weak<Mutex<Roster>>,
}

impl State {
    pub(crate) fn new(name: &str, roster: Weak<Mutex<Roster>>) -> Result<Self> {
        require_name(name)?;
        super::catalog::require_short(name.len())?;
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let (start, start_time) = (Instant::now(), SystemTime::now());
        let since_epoch = start_time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let recording = Recording {
            // The process id is there for the child of a fork, which has its parent's random keys.
            id: RandomState::new().hash_one((start_time, std::process::id())),
            name: name.into(),
            host,
            start_ns: ORIGIN_NS,
            start_unix_ns: since_epoch.as_nanos() as u64,
            ..Recording::default()
        };
        let (ended, lanes, sampling, publisher, profile) = Default::default();
        let (catalog, kernels) = (Mutex::new(Some(Catalog::default())), Kernels::new());
        Ok(Self {
            recording,
            start_time,
            start,
            ended,
            lanes,
            catalog,
            kernels,
            sampling,
            publisher,
            profile,
            roster,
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

    /// A moment before the session's start counts as that.
    #[inline]
    pub(super) fn host_time(&self, moment: Instant) -> u64 {
        ORIGIN_NS + moment.saturating_duration_since(self.start).as_nanos() as u64
    }

    /// How many events it has taken in.
    pub(crate) fn events(&self) -> u64 {
        self.lanes.each().map(|lane| lane.accepted).sum()
    }

    #[inline]
    pub(crate) fn require_open(&self) -> Result<()> {
        if self.ended.load(Ordering::Relaxed) { Err(Error::Ended) } else { Ok(()) }
    }

    /// Lets `add` put one event in this thread's lane.
    #[inline]
    pub(super) fn with_lane(&self, add: impl FnOnce(&mut Lane) -> Result<()>) -> Result<()> {
        let mut lane = self.lanes.mine();
        self.require_open()?;
        add(&mut lane)?;
        lane.accepted += 1;
        Ok(())
    }

    pub(super) fn with_catalog<T>(&self, act: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        act(lock(&self.catalog).as_mut().ok_or(Error::Ended)?)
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

    /// Takes hold of a command, and gives what is known of its event so far.
    pub(super) fn take_in(&self, work: impl DeviceWork) -> Result<(Pending, ProfiledEvent)> {
        let (subject, running) = work.describe(&self.kernels)?;
        // Asked before the draft reads the clock.
        let had_queued_time = running.has_queued_time();
        let draft = self.draft(&subject)?;
        let parts = subject.parts.iter().map(|part| self.draft(part)).collect::<Result<_>>()?;
        Ok((Pending { draft, parts, is_split: false, running, had_queued_time }, subject.event))
    }

    /// Records a command that has just ended, and completes its event for the caller who waited.
    pub(super) fn deliver(
        &self,
        mut pending: Pending,
        ending: Ending,
        mut event: ProfiledEvent,
    ) -> Result<ProfiledEvent> {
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
            ..event
        };
        if align::had_nothing_to_do(&stored) {
            return Ok(ProfiledEvent { outcome: Outcome::Untimed, ..event });
        }
        align::place(vec![&mut stored]);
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
            ..event
        })
    }

    /// Samples a device's counters until the session ends.
    pub(crate) fn sample(&self, device: &Device) -> Result<()> {
        let (mut sampling, start) = (lock(&self.sampling), self.start);
        self.require_open()?;
        sampling.start(device, move || ORIGIN_NS + start.elapsed().as_nanos() as u64)
    }

    pub(super) fn begin_publishing(&self, hub: &Arc<Hub>, keeps: bool) -> Result<()> {
        let mut publisher = lock(&self.publisher);
        self.require_open()?;
        require(publisher.is_none(), "the session is published already; watch it only once")?;
        *publisher = Some(Publisher::new(hub.clone(), keeps));
        Ok(())
    }

    /// Takes what is new to the live metrics, the commands that have ended included.
    pub(crate) fn publish(&self) {
        let Some(publisher) = &mut *lock(&self.publisher) else { return };
        for mut lane in self.lanes.each() {
            lane.sweep(self);
            let news = lane.news(publisher.keeps);
            drop(lane);
            publisher.publish(self, news);
        }
    }

    /// Publishes all that is left in `lanes`, and empties them unless the session keeps its events.
    fn stop_publishing(&self, mut lanes: Vec<Lane>) -> Vec<Lane> {
        if let Some(mut publisher) = lock(&self.publisher).take() {
            lanes.iter_mut().for_each(|it| publisher.publish(self, it.last_news(publisher.keeps)));
            lanes.retain(|_| publisher.keeps);
            publisher.retire(self);
        }
        lanes
    }

    fn take_lanes(&self) -> Vec<Lane> {
        self.lanes.each().map(|mut lane| lane.take()).collect()
    }

    /// Lets the metrics have the last events of a session that is dropped without an end.
    pub(super) fn abandon(&self) {
        if lock(&self.publisher).is_some() {
            // A profiler that is closing can be ending it on another thread.
            let _no_end = lock(&self.profile);
            self.publish();
            self.stop_publishing(self.take_lanes());
        }
    }

    /// Tells the profiler, if there is one, that this session records no more.
    pub(super) fn retire(&self) {
        if let Some(roster) = self.roster.upgrade() {
            lock(&roster).retire(self.id());
        }
    }

    pub(crate) fn end(&self, timeout: Duration) -> Result<Profile> {
        let mut profile = lock(&self.profile);
        if let Some(profile) = &*profile {
            return Ok(profile.clone());
        }
        self.ended.store(true, Ordering::Relaxed);
        let mut lanes = self.take_lanes();
        self.retire();
        self.kernels.close();

        let began = Instant::now();
        lanes.iter().for_each(Lane::flush);
        while lanes.iter_mut().map(|lane| lane.sweep(self)).sum::<usize>() != 0 {
            let waited = began.elapsed();
            let Some(left) = timeout.checked_sub(waited) else { break };
            std::thread::sleep(pause_after(waited).min(left));
        }
        let end_ns = Some(self.now());
        let measured = lock(&self.sampling).finish();
        let lanes = self.stop_publishing(lanes);

        let mut records: Vec<_> = lanes.iter().flat_map(Lane::records).collect();
        align::place(
            records.iter_mut().map(|it| &mut it.0).filter(|it| it.seen_ns().is_some()).collect(),
        );
        let catalog = lock(&self.catalog).take().unwrap_or_default();
        let ending = kernelscope_trace::Ending { end_ns, ..Default::default() };
        let processes = vec![(Some(std::process::id()), records)];
        let finished =
            Profile::assemble(&self.recording, &ending, catalog, (processes, &measured), None)?;
        Ok(profile.insert(finished).clone())
    }
}
