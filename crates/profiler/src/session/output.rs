//! Where a session's events go: to the live metrics and a trace file while it is open, and into a profile at its end.

use super::State;
use super::align::Aligner;
use super::lane::Lane;
use super::publisher::Publisher;
use super::stream::Stream;
use super::work::pause_after;
use crate::error::require;
use crate::event::milliseconds;
use crate::profile::{Parts, ProcessEvents};
use crate::striped::lock;
use crate::telemetry::Hub;
use crate::{Error, Profile, Result, Summary, background, log};
use kernelscope_trace::{Dictionary, Ending, Measurement};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How often a streaming session writes its new events.
const WRITE_EVERY: Duration = Duration::from_millis(100);
/// After this many events, a lane of a streaming session wakes the thread that writes.
pub(super) const BACKLOG_CHECK_EVERY: u64 = 8192;
/// A lane that holds this many events has outrun the writing thread, so the recording thread writes instead.
const MAX_BACKLOG: usize = 4 * BACKLOG_CHECK_EVERY as usize;

/// Where a session keeps the events of its profile.
#[derive(Debug, Default)]
pub(super) enum Output {
    #[default]
    Memory,
    Streaming(Box<Stream>),
    /// A trace file that is finished.
    Streamed(PathBuf),
}

impl State {
    pub(super) fn begin_publishing(&self, hub: &Arc<Hub>, keeps: bool) -> Result<()> {
        let mut publisher = lock(&self.publisher);
        self.require_open()?;
        require(publisher.is_none(), "the session is published already; watch it only once")?;
        *publisher = Some(Publisher::new(hub.clone(), keeps));
        Ok(())
    }

    /// Sends the new events to the live metrics, including the commands that have just ended.
    pub(crate) fn publish(&self) {
        let Some(publisher) = &mut *lock(&self.publisher) else { return };
        for mut lane in self.lanes.each() {
            lane.sweep(self);
            let unpublished = lane.unpublished(publisher.keeps);
            drop(lane);
            publisher.publish(self, unpublished);
        }
    }

    /// Publishes all that is left in `lanes`, and empties them unless the session keeps its events.
    fn stop_publishing(&self, publisher: Option<Publisher>, mut lanes: Vec<Lane>) -> Vec<Lane> {
        if let Some(mut publisher) = publisher {
            lanes
                .iter_mut()
                .for_each(|it| publisher.publish(self, it.final_unpublished(publisher.keeps)));
            lanes.retain(|_| publisher.keeps);
            publisher.retire(self);
        }
        lanes
    }

    pub(super) fn begin_streaming(self: &Arc<Self>, path: &Path) -> Result<()> {
        let (mut publisher, mut output) = (lock(&self.publisher), lock(&self.output));
        self.require_open()?;
        let message = "the session streams to a file already; call stream_to only once";
        require(matches!(*output, Output::Memory), message)?;
        // The thread is started first, so that no file is replaced if starting fails. The thread
        // waits for the locks held here.
        let state = Arc::downgrade(self);
        let thread = background::spawn("kernelscope-trace", move || {
            while state.upgrade().is_some_and(|state| state.write_stream()) {
                std::thread::park_timeout(WRITE_EVERY);
            }
        })?;
        let stream = Stream::create(path, &self.recording)?;
        log::streaming_began(Some(self.id()), &stream.path.to_string_lossy());
        *output = Output::Streaming(Box::new(stream));
        publisher.iter_mut().for_each(|publisher| publisher.keeps = true);
        _ = self.stream_thread.set(thread);
        Ok(())
    }

    /// Moves the events that have ended to the trace file, and tells whether the session still streams.
    fn write_stream(&self) -> bool {
        let (mut publisher, mut output) = (lock(&self.publisher), lock(&self.output));
        let Output::Streaming(stream) = &mut *output else { return false };
        let take = |lane: &mut Lane| {
            lane.sweep(self);
            lane.take_held()
        };
        let mut lanes: Vec<_> = self.lanes.each().map(|mut lane| take(&mut lane)).collect();
        if let Some(publisher) = &mut *publisher {
            lanes.iter_mut().for_each(|lane| publisher.publish(self, lane.unpublished(true)));
        }
        // Starting a sampler holds this lock for a long time. The samples can wait for the next
        // round.
        let measured = self.sampling.try_lock().map(|it| it.take()).unwrap_or_default();
        stream.write(self, &lanes, &measured);
        true
    }

    /// Keeps a streaming session's memory bounded. `held` is the number of events in the caller's
    /// lane.
    #[cold]
    pub(super) fn limit_backlog(&self, held: usize) {
        match self.stream_thread.get() {
            Some(_) if held >= MAX_BACKLOG => _ = self.write_stream(),
            Some(thread) => thread.unpark(),
            None => {}
        }
    }

    /// Waits for the commands that have not ended. A wait that is cancelled leaves them in their lanes.
    fn await_commands(&self, timeout: Duration, cancel: &AtomicBool) -> Result<()> {
        let began = Instant::now();
        self.lanes.each().for_each(|lane| lane.flush());
        while self.lanes.each().map(|mut lane| lane.sweep(self)).sum::<usize>() != 0 {
            if cancel.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            let waited = began.elapsed();
            let Some(left) = timeout.checked_sub(waited) else { break };
            std::thread::sleep(pause_after(waited).min(left));
        }
        Ok(())
    }

    /// Gives the last events to the metrics and to the trace file, and returns those that stay in memory.
    fn close_outputs(&self, end_ns: u64) -> Result<(Vec<Lane>, Vec<Measurement>)> {
        let measured = lock(&self.sampling).finish();
        self.clocks.close();
        let (mut publisher, mut output) = (lock(&self.publisher), lock(&self.output));
        let lanes = self.lanes.each().map(|mut lane| lane.take()).collect();
        let lanes = self.stop_publishing(publisher.take(), lanes);
        match std::mem::take(&mut *output) {
            Output::Streaming(mut stream) => {
                *output = Output::Streamed(stream.path.clone());
                self.stream_thread.get().inspect(|thread| thread.unpark());
                stream.write(self, &lanes, &measured);
                stream.finish(self, end_ns).map(|()| Default::default())
            }
            other => {
                *output = other;
                Ok((lanes, measured))
            }
        }
    }

    /// Gives the metrics and the trace file the last events of a session that is dropped without
    /// being ended.
    pub(super) fn abandon(&self) {
        let has_outputs = || lock(&self.publisher).is_some() || self.stream_thread.get().is_some();
        if !self.is_being_closed() && has_outputs() {
            self.lanes.each().for_each(|mut lane| _ = lane.sweep(self));
            // The stream has logged a failure, and there is no caller to tell.
            drop(self.close_outputs(self.now()));
        }
    }

    /// Ends the session. If `cancel` stops the wait for its commands, a later call goes on from there.
    pub(crate) fn end(&self, timeout: Duration, cancel: &AtomicBool) -> Result<Profile> {
        let mut profile = lock(&self.profile);
        if let Some(profile) = &*profile {
            return Ok(profile.clone());
        }
        self.stop_recording();
        self.retire();
        self.kernels.close();
        self.await_commands(timeout, cancel)?;

        let end_ns = self.now();
        let (lanes, measured) = self.close_outputs(end_ns)?;
        let streamed = match &*lock(&self.output) {
            Output::Streamed(path) => Some(path.clone()),
            _ => None,
        };
        let finished = match streamed {
            Some(path) => self.open_streamed(path)?,
            None => self.assemble(&lanes, &measured, end_ns)?,
        };
        self.log_end(&finished);
        Ok(profile.insert(finished).clone())
    }

    fn open_streamed(&self, path: PathBuf) -> Result<Profile> {
        let profile = Profile::open(&path)?;
        if profile.id() == Some(self.id()) {
            return Ok(profile);
        }
        let message = "another trace replaced it while the session was writing it";
        Err(Error::Read {
            path: Some(path),
            reason: io::Error::new(io::ErrorKind::InvalidData, message),
        })
    }

    fn assemble(&self, lanes: &[Lane], measured: &[Measurement], end_ns: u64) -> Result<Profile> {
        let (mut attributes, verdicts) = (Vec::new(), self.clocks.verdicts());
        let mut records: Vec<_> = lanes.iter().flat_map(Lane::records).collect();
        let rejections =
            Aligner::default().place_keeping_raw(&mut records, &verdicts, &mut attributes);
        if !rejections.is_empty() {
            let mut dictionary = Dictionary::default();
            self.define_after(&mut [0; 2], &mut dictionary);
            self.log_objections(&rejections, &dictionary);
        }
        let mut catalog = lock(&self.catalog).take().unwrap_or_default();
        catalog.verdicts = verdicts;
        let ending = Ending { end_ns: Some(end_ns), ..Ending::default() };
        let processes = vec![ProcessEvents { pid: Some(std::process::id()), events: records }];
        let recording = &self.recording;
        Profile::assemble(
            Parts { recording, ending, catalog, processes, measurements: measured },
            None,
        )
    }

    fn log_end(&self, profile: &Profile) {
        let (id, statistics) = (Some(self.id()), profile.statistics());
        // A session with only host work needs no warning.
        for warning in profile.warnings().iter().filter(|it| it.id != "no_gpu_work") {
            log::session_warning(id, &warning.id, &warning.message);
        }
        let sum = |count: fn(&Summary) -> u64| {
            statistics.by_kind.iter().map(count).fold(0, u64::saturating_add)
        };
        let (failed, invalid, unfinished) =
            (sum(|it| it.failed), sum(|it| it.invalid), sum(|it| it.unfinished));
        let (name, wall_ms) = (&self.recording.name, statistics.wall_time.map(milliseconds));
        log::session_ended(id, name, statistics.event_count, failed, invalid, unfinished, wall_ms);
    }
}
