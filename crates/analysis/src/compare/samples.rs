//! Reduces a run's report to a count and a time for each operation.

use super::Side;
use crate::report::{Operation, Report, Variant};
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

/// What makes an operation the same one in another run.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct Key {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) on_device: bool,
    pub(super) model: Option<String>,
    pub(super) variant: Option<Variant>,
    /// A CUDA variant's. Its registers and shared memory change with an edit, so they are no part of it.
    pub(super) grid_and_block: Option<([u64; 3], [u64; 3])>,
    pub(super) remainder: bool,
}

/// Each key's number, and which sides have it.
pub(super) type Keys = FxHashMap<Key, (usize, [bool; 2])>;

/// One operation in one run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) count: u64,
    pub(super) ns: Option<u64>,
    pub(super) estimated: bool,
}

impl Sample {
    fn of(row: &Operation) -> Self {
        // These are untimed when they have nothing to do, or when one call released several blocks.
        let takes_no_time = matches!(row.kind, Kind::Queue | Kind::Migrate | Kind::Free);
        let idle = if takes_no_time { row.untimed } else { 0 };
        let ran =
            [row.failed, row.unfinished, idle].into_iter().fold(row.count, u64::saturating_sub);
        // Left at the timed ones' sum, a side that lost more timestamps would look faster.
        let mean_ns = match row.batches {
            0 => row.mean_ns,
            _ => row.total_ns.map(|ns| ns as f64 / row.timed as f64),
        };
        let scaled = mean_ns.filter(|_| ran > row.timed).map(|ns| (ns * ran as f64).round());
        // The kernels' time includes the migrations that serve page faults.
        let in_kernels_ns = row.page_fault_ns.filter(|_| row.kind == Kind::Migrate).unwrap_or(0);
        Self {
            count: row.count,
            ns: scaled
                .map(|ns| ns as u64)
                .or(row.total_ns)
                .map(|ns| ns.saturating_sub(in_kernels_ns)),
            estimated: scaled.is_some() || row.estimated,
        }
    }

    /// Both together. A time with a part missing is no time.
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            ns: self.ns.zip(other.ns).map(|(one, other)| one.saturating_add(other)),
            estimated: self.estimated || other.estimated,
        }
    }
}

#[derive(Debug)]
pub(super) struct Run {
    /// With their keys' numbers. Devices of one model repeat a key.
    pub(super) samples: Vec<(usize, Sample)>,
    pub(super) wall_ns: Option<u64>,
}

impl Run {
    pub(super) fn of(report: &Report, side: Side, keys: &mut Keys) -> Self {
        let sample = |row: &Operation| {
            let launch = row.launch.filter(|_| row.variant.is_some() && !row.remainder);
            let key = Key {
                grid_and_block: launch.and_then(|it| it.grid.zip(it.block)),
                kind: row.kind,
                name: row.name.clone(),
                on_device: row.on_device,
                model: row.device.as_deref().map(|label| model(label, report).into()),
                variant: row.variant.clone(),
                remainder: row.remainder,
            };
            let next = keys.len();
            let (number, sides) = keys.entry(key).or_insert((next, [false; 2]));
            sides[side as usize] = true;
            (*number, Sample::of(row))
        };
        Self { samples: report.operations.iter().map(sample).collect(), wall_ns: report.wall_ns }
    }
}

/// A device's name without the host and the number that a report adds, which change from run to run.
pub(super) fn model<'a>(label: &'a str, report: &Report) -> &'a str {
    let mut hosts = report.recordings.iter().filter_map(|it| it.host.as_deref());
    let name = hosts.find_map(|host| label.strip_suffix(host)?.strip_suffix(" on "));
    let name = name.unwrap_or(label);
    match name.rsplit_once(" #") {
        Some((model, number)) if number.parse::<usize>().is_ok() => model,
        _ => name,
    }
}
