//! One profiled event, as a caller reads or builds it.

use crate::{Kind, MemoryAccess, Metadata, Outcome, Stack, Value};
use kernelscope_analysis::timeline::Entry;
use kernelscope_analysis::units;
use kernelscope_export::text::printable;
use kernelscope_trace::DeviceTimes;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// A device command or a host call, with its measurements.
///
/// Times are nanoseconds on the host's clock, from the session's start. They are negative for work
/// that began earlier. What was not measured is `None`.
///
/// ```
/// use kernelscope::{Kind, ProfiledEvent};
///
/// let mut upload = ProfiledEvent::new(Kind::HostToDevice, "weights", 5_000, 2_005_000).with("layer", 3);
/// (upload.queued_ns, upload.bytes) = (Some(1_000), Some(16_000_000));
/// assert_eq!((upload.duration_ms(), upload.gb_per_s()), (Some(2.0), Some(8.0)));
/// assert_eq!(upload.to_string(), "host_to_device weights: 2.00 ms, queued for 4.00 µs, 16.0 MB, 8.00 GB/s");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProfiledEvent {
    /// The kind of event.
    pub kind: Kind,
    /// The kernel's name, the API call's name, or a name that the caller gave.
    pub name: String,
    /// Whether the event was timed, and if not, why.
    pub outcome: Outcome,
    /// When the host enqueued the command.
    pub queued_ns: Option<i64>,
    /// When the driver submitted the command to the device.
    pub submitted_ns: Option<i64>,
    /// When execution started.
    pub start_ns: Option<i64>,
    /// When execution ended.
    pub end_ns: Option<i64>,
    /// The number of bytes that the event moved, mapped, allocated or freed.
    pub bytes: Option<u64>,
    /// A launch's work-items along each dimension.
    pub global_size: Option<Vec<u64>>,
    /// A launch's work-group size, unless that was left to the driver.
    pub local_size: Option<Vec<u64>>,
    /// The caller's metadata or, in a recorded program, the recorder's metadata.
    pub metadata: Metadata,
    /// Whether the event ran on a device, and so counts towards that device's utilisation.
    pub on_device: bool,
    /// The device's name.
    pub device: Option<String>,
    /// The device's id, which is the same in every run on the machine: its UUID, or else its position.
    pub device_id: Option<String>,
    /// The index of the event's trace in [`Report::recordings`](crate::Report::recordings), which
    /// has the host and the rank. A session ignores this field.
    pub recording: usize,
    /// The id of the process.
    pub process: Option<u32>,
    /// The thread: the system's id in a recorded program, and a number from 1 in a session.
    pub thread: Option<u32>,
    /// The queue, numbered from 1 within its process.
    pub queue: Option<u32>,
    /// The API call that made the event, in a program recorded by `kernelscope run`.
    pub call: Option<Call>,
    /// CUPTI's correlation id for that call, which all commands of the call share.
    pub correlation: Option<u64>,
    /// The XXH64 hash of the program's source, which distinguishes kernels of the same name.
    pub program_hash: Option<u64>,
    /// The program's build options.
    pub build_options: Option<String>,
    /// How many commands this event's duration represents. It is 1 except under sampling, where a
    /// skipped command has weight 0.
    pub weight: u32,
    /// How many events this entry counts. It is above 1 only if the recorder kept just a count, or
    /// for a batch of transfers that were timed together. Every other timed event has a count of 1.
    pub count: u64,
    /// The driver's error code for a failed command or a refused call.
    pub error_code: Option<i32>,
    /// How the event accessed memory. If a caller leaves this out, the session derives what it can.
    pub memory: Option<MemoryAccess>,
    /// In a recorded program, where the work was asked for. For a graph's node, that is its capture. A session
    /// ignores this field and the next.
    pub stack: Option<Stack>,
    /// For a graph's node, where the graph was launched.
    pub replay_stack: Option<Stack>,
    pub(crate) raw: Option<DeviceTimes>,
    /// Whether the trace's reader counted the latency from the start of the call.
    pub(crate) waits_from_call: bool,
}

/// A command's timestamps as its driver gave them: on the device's clock, and unchecked.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct RawTimestamps {
    /// `CL_PROFILING_COMMAND_QUEUED`. Metal has none.
    pub queued_ns: Option<u64>,
    /// `CL_PROFILING_COMMAND_SUBMIT`, or the time at which Metal scheduled the command buffer.
    pub submitted_ns: Option<u64>,
    /// `CL_PROFILING_COMMAND_START`, or Metal's `GPUStartTime`.
    pub start_ns: Option<u64>,
    /// `CL_PROFILING_COMMAND_END`, or Metal's `GPUEndTime`.
    pub end_ns: Option<u64>,
}

/// The API call that made an event in a recorded program.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// The call's name, such as `clEnqueueNDRangeKernel`.
    pub name: String,
    /// When the call began.
    pub begin_ns: i64,
    /// When the call returned, if it did.
    pub end_ns: Option<i64>,
}

fn between(from: Option<i64>, to: Option<i64>) -> Option<Duration> {
    let (from, to) = from.zip(to).filter(|(from, to)| from <= to)?;
    Some(Duration::from_nanos(to.abs_diff(from)))
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

pub(crate) fn gb_per_s(kind: Kind, bytes: Option<u64>, duration: Option<Duration>) -> Option<f64> {
    kernelscope_analysis::gb_per_s(kind.stored(), bytes?, duration?.as_nanos().try_into().ok()?)
}

impl ProfiledEvent {
    /// An event that the caller measured, for [`Session::record_event`](crate::Session::record_event).
    ///
    /// [`Session::now_ns`](crate::Session::now_ns) gives times on the right clock. Kernels, transfers
    /// and other work of a queue start with [`on_device`](Self::on_device) set.
    pub fn new(kind: Kind, name: impl Into<String>, start_ns: i64, end_ns: i64) -> Self {
        use Kind::{Allocate, Compile, Free, Other, Range, UserEvent, Wait};
        Self {
            outcome: Outcome::Timed,
            start_ns: Some(start_ns),
            end_ns: Some(end_ns),
            on_device: !matches!(
                kind,
                Compile | Allocate | Free | Wait | UserEvent | Other | Range
            ),
            ..Self::unfinished(kind, name.into())
        }
    }

    pub(crate) fn unfinished(kind: Kind, name: String) -> Self {
        Self {
            kind,
            name,
            outcome: Outcome::Unfinished,
            queued_ns: None,
            submitted_ns: None,
            start_ns: None,
            end_ns: None,
            bytes: None,
            global_size: None,
            local_size: None,
            metadata: Metadata::new(),
            on_device: true,
            device: None,
            device_id: None,
            recording: 0,
            process: None,
            thread: None,
            queue: None,
            call: None,
            correlation: None,
            program_hash: None,
            build_options: None,
            weight: 1,
            count: 1,
            error_code: None,
            memory: None,
            stack: None,
            replay_stack: None,
            raw: None,
            waits_from_call: false,
        }
    }

    /// `device_ids` maps each device's name to its id.
    pub(crate) fn of(entry: &Entry<'_>, device_ids: &BTreeMap<String, String>) -> Self {
        let (times, size) = (entry.times, entry.work_size());
        Self {
            kind: Kind::of(entry.kind),
            name: entry.name.text.clone(),
            outcome: Outcome::named(entry.outcome_name()).unwrap_or(Outcome::Invalid),
            queued_ns: times.and_then(|it| it.queued_ns),
            submitted_ns: times.and_then(|it| it.submitted_ns),
            start_ns: times.map(|it| it.start_ns),
            end_ns: times.map(|it| it.end_ns),
            bytes: entry.bytes(),
            global_size: size.map(|it| it.global().into()),
            local_size: size.and_then(|it| it.local()),
            metadata: entry.metadata().map(|(key, it)| (key.into(), Value::of(it))).collect(),
            on_device: entry.on_device(),
            device: entry.device.map(String::from),
            device_id: entry.device.and_then(|name| device_ids.get(name)).cloned(),
            recording: entry.origin().key.0,
            process: entry.pid,
            thread: entry.thread(),
            queue: entry.event.queue().map(|it| it.get()),
            call: entry.call.map(|it| Call {
                name: it.name.into(),
                begin_ns: it.begin_ns,
                end_ns: it.end_ns,
            }),
            correlation: entry.correlation(),
            program_hash: entry.program_hash(),
            build_options: entry.build_options().map(Cow::into_owned),
            weight: entry.weight(),
            count: entry.event.count(),
            error_code: entry.error_code(),
            memory: entry.access.map(MemoryAccess::of),
            stack: Stack::of(entry.stacks, entry.callers().stack),
            replay_stack: Stack::of(entry.stacks, entry.callers().replay()),
            raw: entry.raw_times(),
            waits_from_call: entry.latency_ns().is_some() && entry.event.times().queued.is_none(),
        }
    }

    /// Adds one item of metadata.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The driver's raw timestamps, before alignment to the host's clock. An
    /// [invalid](Outcome::Invalid) command has raw timestamps too. Host work, a caller's own
    /// measurements and CUDA commands have none.
    pub fn raw_timestamps(&self) -> Option<RawTimestamps> {
        let DeviceTimes { queued, submitted, start, end } = self.raw?;
        Some(RawTimestamps {
            queued_ns: queued,
            submitted_ns: submitted,
            start_ns: start,
            end_ns: end,
        })
    }

    /// The time from start to end.
    pub fn duration(&self) -> Option<Duration> {
        between(self.start_ns, self.end_ns)
    }

    /// The [duration](Self::duration) in milliseconds.
    pub fn duration_ms(&self) -> Option<f64> {
        self.duration().map(milliseconds)
    }

    /// The time from being queued to starting. CUDA gives no queued time, so a CUDA command's
    /// latency counts from the start of its API call.
    pub fn latency(&self) -> Option<Duration> {
        let call = self.call.as_ref().filter(|_| self.waits_from_call);
        between(self.queued_ns.or(call.map(|call| call.begin_ns)), self.start_ns)
    }

    /// The [latency](Self::latency) in milliseconds.
    pub fn latency_ms(&self) -> Option<f64> {
        self.latency().map(milliseconds)
    }

    /// A transfer's or a fill's bandwidth, in 10⁹ bytes a second. `None` if the duration is zero.
    pub fn gb_per_s(&self) -> Option<f64> {
        gb_per_s(self.kind, self.bytes, self.duration())
    }
}

/// Prints one line, even if the name contains line breaks.
impl fmt::Display for ProfiledEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |duration: Duration| units::duration(duration.as_nanos() as f64);
        let parts = [
            Some(self.duration().map_or_else(|| self.outcome.to_string(), time)),
            self.latency().map(|latency| format!("queued for {}", time(latency))),
            self.bytes.map(units::bytes),
            self.gb_per_s().map(|rate| format!("{} GB/s", units::significant(rate))),
            self.error_code.map(|code| format!("code {code}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        write!(f, "{} {}: {}", self.kind, printable(&self.name), parts.join(", "))
    }
}
