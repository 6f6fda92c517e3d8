//! What a session needs from a GPU API: a description of each command, and a way to learn when it
//! ends.
#![allow(unreachable_pub, reason = "a sealed trait's parts must be public, and are not exported")]

use super::Subject;
use super::checks::Verdict;
use crate::striped::lock;
use crate::{Error, Metadata, Result};
use kernelscope_trace::{DeviceTimes, Name};
use rustc_hash::FxHashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A command that a device runs and times: an `opencl::Command` or a `metal::Command`. This trait is sealed.
///
/// ```compile_fail,E0277
/// fn look_inside(work: impl kernelscope::DeviceWork) {
///     drop(work.describe(&Default::default()));
/// }
/// ```
pub trait DeviceWork: Describe {}

/// Keeps other crates from implementing [`DeviceWork`].
pub trait Describe {
    /// Returns the command's description, and a reference that keeps the command alive.
    fn describe(self, kernels: &Kernels) -> Result<(Subject, Box<dyn Running>)>;
}

/// A driver's reason for a command's failure.
#[derive(Debug)]
pub struct Failure {
    pub(crate) code: i32,
    pub(crate) name: String,
}

/// How a command ended.
pub(super) type Ending = Result<DeviceTimes, Failure>;

/// A reference to a command. Dropping it releases the command.
pub trait Running: Debug + Send + Sync {
    /// Whether the driver has certainly taken the command's queued timestamp by now.
    fn has_queued_time(&self) -> bool;
    /// The command's result, if it has ended. This must not block.
    fn poll(&self) -> Option<Ending>;
    /// Waits for the command, and returns its result.
    fn wait(&self) -> Ending;
    /// Makes sure that the command will start.
    fn flush(&self);
    /// Whether the command's owner has committed it, so that it can start.
    fn is_committed(&self) -> bool {
        true
    }
    /// Extra information that is available once the command has ended. Called once.
    fn completion(&mut self, _: &Ending) -> Completion {
        Completion::default()
    }
    /// A way to measure the device's clock. Metal needs none, since its times are on the host's
    /// clock.
    fn markers(&self) -> Option<Arc<dyn Markers>> {
        None
    }
}

/// A queue on which a session can run commands that do no work, to measure the device's clock.
pub trait Markers: Debug + Send + Sync {
    /// Runs the markers on a new queue of the same device, so that the caller's commands cannot
    /// delay them.
    fn measure_clock(&self) -> Measured;
}

/// The result of an attempt to measure a clock.
#[derive(Debug)]
#[allow(dead_code, reason = "only OpenCL measures clocks, and it is not in every build")]
pub enum Measured {
    /// `None` if the markers had no usable times.
    Verdict(Option<Verdict<Instant>>),
    /// This marker did not end in time.
    Overdue(Box<dyn Running>),
    /// The driver refused a call.
    Refused,
}

/// What became of one of a [`Subject`]'s parts.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(dead_code, reason = "only Metal has parts, and it is not in every build")]
pub(crate) enum Part {
    Timed(DeviceTimes),
    Untimed,
    Invalid,
}

/// What a driver adds to a command's ending.
#[derive(Debug, Default)]
pub struct Completion {
    /// A moment by which it had ended, where the driver's times are on the host's clock.
    pub(crate) ended: Option<Instant>,
    /// In the subject's order. A part that is left out is untimed.
    pub(crate) parts: Vec<Part>,
    /// More metadata, for the command and its parts.
    pub(crate) notes: Metadata,
}

impl Completion {
    /// Whether the parts' times replace the whole command's time.
    pub(crate) fn is_split(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Timed(_)))
    }
}

/// How long to sleep before the next poll, so that a command's end is seen late by at most a
/// sixteenth of the time waited.
pub(super) fn pause_after(waited: Duration) -> Duration {
    (waited / 16).clamp(Duration::from_micros(20), Duration::from_millis(20))
}

/// How long a wait allows for another thread to commit the command.
pub(super) const COMMIT_GRACE: Duration = Duration::from_secs(2);

/// Waits until a command has been committed, since until then a wait for its end may never return.
pub(super) fn await_commit(running: &dyn Running) -> Result<()> {
    let mut began = None;
    while !running.is_committed() {
        let waited = began.get_or_insert_with(Instant::now).elapsed();
        if waited >= COMMIT_GRACE && !running.is_committed() {
            return Err(Error::NotCommitted);
        }
        std::thread::sleep(pause_after(waited));
    }
    Ok(())
}

/// Kernel properties that are too slow to query at each launch.
#[derive(Debug)]
pub(crate) struct KnownKernel {
    pub(crate) name: Name,
    pub(crate) required_local_size: Option<[usize; 3]>,
    /// Keeps the kernel alive, so that no other kernel can reuse its address.
    pub(crate) _hold: Box<dyn Debug + Send + Sync>,
}

/// A cache of recently seen kernels, by address. It is kept until the session ends.
#[derive(Debug)]
pub struct Kernels(Mutex<Option<FxHashMap<usize, Arc<KnownKernel>>>>);

impl Kernels {
    /// A program that makes a kernel for each launch must not have them all kept alive.
    const MOST: usize = 256;

    /// Not `Default`, with which any crate could make one and call [`Describe::describe`].
    pub(super) fn new() -> Self {
        Self(Mutex::new(Some(FxHashMap::default())))
    }

    pub(crate) fn get(
        &self,
        address: usize,
        ask: impl FnOnce() -> Result<KnownKernel>,
    ) -> Result<Arc<KnownKernel>> {
        if let Some(known) = lock(&self.0).as_ref().and_then(|all| all.get(&address)) {
            return Ok(known.clone());
        }
        let known = Arc::new(ask()?);
        if let Some(all) = lock(&self.0).as_mut() {
            if all.len() >= Self::MOST {
                all.clear();
            }
            all.insert(address, known.clone());
        }
        Ok(known)
    }

    pub(super) fn close(&self) {
        lock(&self.0).take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Outcome, ProfiledEvent, Session};

    /// The device's time at the session's start, which is near the wall clock's on NVIDIA's driver.
    const EPOCH: u64 = 1_800_000_000_000_000_000;

    /// A command whose driver gives `times`.
    #[derive(Clone, Copy, Debug)]
    struct Scripted {
        kind: Kind,
        times: [u64; 4],
        has_queued_time: bool,
    }

    impl DeviceWork for Scripted {}

    impl Describe for Scripted {
        fn describe(self, _: &Kernels) -> Result<(Subject, Box<dyn Running>)> {
            let mut event = ProfiledEvent::unfinished(self.kind, "scripted".into());
            (event.device, event.queue) = (Some("device".into()), Some(1));
            Ok((Subject::new(event), Box::new(self)))
        }
    }

    impl Running for Scripted {
        fn has_queued_time(&self) -> bool {
            self.has_queued_time
        }

        fn poll(&self) -> Option<Ending> {
            Some(self.wait())
        }

        fn wait(&self) -> Ending {
            let [queued, submitted, start, end] = self.times.map(Some);
            Ok(DeviceTimes { queued, submitted, start, end })
        }

        fn flush(&self) {}
    }

    #[test]
    fn a_queued_time_that_was_taken_late_moves_no_command_early() {
        let session = Session::begin("gated").unwrap();
        let starts = [session.now_ns(), session.now_ns() + 50_000_000];
        for (start, has_queued_time) in starts.into_iter().zip([true, false]) {
            let times = [0, 0, 0, 1000].map(|ns| EPOCH + start as u64 + ns);
            session.track(Scripted { kind: Kind::Kernel, times, has_queued_time }).unwrap();
        }
        std::thread::sleep(Duration::from_millis(51));
        let found = session.end().unwrap().events().map(|it| it.unwrap().start_ns.unwrap());
        let found: Vec<_> = found.collect();
        assert!(found[0] >= starts[0] && found[1] >= starts[1], "{found:?} before {starts:?}");
    }

    #[test]
    fn zeros_are_no_fault_in_a_command_that_had_nothing_to_do() {
        let session = Session::begin("zeros").unwrap();
        let command = |kind, times| Scripted { kind, times, has_queued_time: true };
        for kind in [Kind::Queue, Kind::Migrate] {
            let event = session.wait(command(kind, [0; 4])).unwrap();
            assert_eq!((event.outcome, event.start_ns), (Outcome::Untimed, None));
        }
        session.wait(command(Kind::Fill, [EPOCH; 4])).unwrap();
        let marker =
            session.wait(command(Kind::Queue, [EPOCH, EPOCH, EPOCH, EPOCH + 700])).unwrap();
        assert_eq!(marker.duration_ms(), Some(0.0007));
        let profile = session.end().unwrap();
        assert_eq!(profile.warnings(), []);
        assert_eq!(profile.statistics().kind(Kind::Queue).unwrap().timed, 1);
        assert_eq!(profile.statistics().kind(Kind::Migrate).unwrap().untimed, 1);
        let fill = profile.memory_operations().map(Result::unwrap).find(|it| it.kind == Kind::Fill);
        assert_eq!(fill.unwrap().access.queue_depth, Some(0));

        let session = Session::begin("faults").unwrap();
        let kernel = session.wait(command(Kind::Kernel, [0; 4]));
        assert!(matches!(kernel, Err(Error::InvalidTimestamps(_))));
        let unstamped = session.wait(command(Kind::Kernel, [0, 0, 500, 900])).unwrap();
        assert_eq!((unstamped.duration_ms(), unstamped.latency()), (Some(0.0004), None));
    }
}
