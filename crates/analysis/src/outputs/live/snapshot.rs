//! The totals at one moment. Only held memory and unfinished work can decrease.

use crate::rules::is_device_command;
use kernelscope_trace::Kind;
use serde::{Deserialize, Serialize};

/// The name under which operations and devices past the limits are counted.
pub const OTHER: &str = "other";

/// The upper bounds of the buckets of durations, but for the last, which has none.
pub const BOUNDS_NS: [u64; 22] = {
    let (mut bounds, mut at) = ([0; 22], 0);
    while at < bounds.len() {
        bounds[at] = [1, 2, 5][at % 3] * 10_u64.pow(3 + at as u32 / 3);
        at += 1;
    }
    bounds
};

/// The durations above one bound and up to the next. A sampled duration counts as often as its weight.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Bucket {
    /// How many there are.
    pub count: u64,
    /// Their sum.
    pub total_ns: u128,
}

impl Bucket {
    /// What has been added since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            total_ns: self.total_ns.saturating_sub(earlier.total_ns),
        }
    }

    /// The mean, unless there are none.
    pub fn mean_ns(self) -> Option<f64> {
        (self.count != 0).then(|| self.total_ns as f64 / self.count as f64)
    }
}

/// What tells a device from the others.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct DeviceLabel {
    /// The device's model.
    pub name: String,
    /// The device's UUID, or else its position.
    pub identity: Option<String>,
}

/// One kind and name on one device.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[allow(missing_docs, reason = "these are the fields of a report's row")]
pub struct Series {
    pub kind: String,
    pub name: String,
    /// The position of its device in the snapshot.
    pub device: Option<usize>,
    pub on_device: bool,
    pub timed: u64,
    pub untimed: u64,
    pub failed: u64,
    pub unfinished: u64,
    pub invalid: u64,
    /// Calls that the driver refused, which are no part of the count.
    pub refused: u64,
    pub bytes: Option<u64>,
    pub max_ns: Option<u64>,
    pub buckets: [Bucket; BOUNDS_NS.len() + 1],
}

impl Series {
    /// The counts by outcome, with the report's names for them.
    pub fn outcomes(&self) -> [(&'static str, u64); 5] {
        [
            ("timed", self.timed),
            ("untimed", self.untimed),
            ("failed", self.failed),
            ("unfinished", self.unfinished),
            ("invalid", self.invalid),
        ]
    }

    /// Whether the series is listed under the device. All commands are, except host-to-host copies.
    pub fn is_device_command(&self) -> bool {
        let kind = Kind::ALL.iter().find(|kind| kind.name() == self.kind);
        kind.map_or(self.on_device, |&kind| is_device_command(kind, self.on_device))
    }

    /// All that the driver accepted.
    pub fn count(&self) -> u64 {
        self.outcomes().iter().fold(0, |sum, it| sum.saturating_add(it.1))
    }

    /// All its durations.
    pub fn durations(&self) -> Bucket {
        self.buckets.iter().fold(Bucket::default(), |sum, it| Bucket {
            count: sum.count.saturating_add(it.count),
            total_ns: sum.total_ns.saturating_add(it.total_ns),
        })
    }
}

/// One device.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct DeviceTotals {
    /// Which it is.
    pub label: DeviceLabel,
    /// The time during which it ran a command, unless none has been timed.
    pub busy_ns: Option<u64>,
    /// What is allocated on it, unless nothing ever was.
    pub memory_bytes: Option<u64>,
    /// Whether its clock was found to stand still, or not to count nanoseconds.
    #[serde(default)]
    pub is_clock_wrong: bool,
    /// What the device had yet to finish at the last poll, if anything.
    pub backlog: Option<Backlog>,
}

/// A device's commands that have not been seen to end.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Backlog {
    /// How many there are.
    pub commands: u64,
    /// The name of the command that was enqueued first.
    pub oldest: String,
    /// How long ago that was.
    pub oldest_ns: u64,
}

/// A thread's open call, or a queue's oldest unfinished command.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Unfinished {
    /// The process.
    pub pid: Option<u32>,
    /// The thread that made the call.
    pub thread: u32,
    /// The position of its device in the snapshot.
    pub device: Option<usize>,
    /// The queue.
    pub queue: Option<u32>,
    /// Whether that queue is a stream.
    pub stream: bool,
    /// The call's name, or the command's short name.
    pub name: String,
    /// How long ago the call began.
    pub age_ns: u64,
}

/// All the totals. Series and devices keep their positions from one snapshot to the next.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Snapshot {
    /// The operations.
    pub series: Vec<Series>,
    /// The devices.
    pub devices: Vec<DeviceTotals>,
    /// The calls that were open at the last poll, oldest first.
    pub open_calls: Vec<Unfinished>,
    /// The oldest unfinished command of each queue at the last poll, oldest first.
    pub oldest_commands: Vec<Unfinished>,
    /// What contexts with several devices have allocated, unless they never did.
    pub shared_memory_bytes: Option<u64>,
    /// Whether a budget has only some launches timed, so that all times are estimates.
    pub estimated: bool,
    /// Events that were lost.
    pub dropped: u64,
    /// Why recording was turned off.
    pub failure: Option<String>,
}

impl Snapshot {
    /// These totals, of a recording that has lost events or stopped. One lost release would leave the
    /// memory in use wrong for good, so it is then absent.
    pub fn with_losses(mut self, dropped: u64, failure: Option<String>) -> Self {
        if dropped != 0 || failure.is_some() {
            self.shared_memory_bytes = None;
            self.devices.iter_mut().for_each(|device| device.memory_bytes = None);
        }
        Self { dropped, failure, ..self }
    }
}
