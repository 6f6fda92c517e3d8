//! Reduces a run's report to a count and a time for each operation.

use super::Side;
use super::places::{Place, Places};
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
    pub(super) place: Option<Place>,
    pub(super) remainder: bool,
}

/// Each key's number, and which sides have it.
pub(super) type Keys = FxHashMap<Key, (usize, [bool; 2])>;

/// One operation in one run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub(super) count: u64,
    pub(super) ns: Option<u64>,
    pub(super) estimated: bool,
    /// The commands whose times are missing. Those that a budget skipped at random are not.
    pub(super) missing_times: u64,
    /// Whether it has no time of its own: `ns` is then zero for the total's sake, and is not shown.
    pub(super) is_timeless: bool,
    /// A range's two parts: the time of its commands, and its time on the host less waiting.
    pub(super) device_ns: Option<u64>,
    pub(super) host_ns: Option<u64>,
}

impl Sample {
    fn of(row: &Operation) -> Self {
        // These are untimed when they have nothing to do, or when one call released several blocks.
        let takes_no_time = matches!(row.kind, Kind::Queue | Kind::Migrate | Kind::Free);
        let idle = if takes_no_time { row.untimed } else { 0 };
        // A slower kernel leaves more launches unfinished at the exit. A last unmap is often left so.
        let abandoned = if row.kind == Kind::Kernel { 0 } else { row.unfinished };
        let ran = [row.failed, abandoned, idle].into_iter().fold(row.count, u64::saturating_sub);
        let skipped = if row.estimated { row.untimed - idle } else { 0 };
        // Left at the timed ones' sum, a side that lost more timestamps would look faster.
        let mean_ns = match row.batches {
            0 => row.mean_ns,
            _ => row.total_ns.map(|ns| ns as f64 / row.timed as f64),
        };
        let scaled = mean_ns.filter(|_| ran > row.timed).map(|ns| (ns * ran as f64).round());
        let ns = scaled.map(|ns| ns as u64).or(row.total_ns);
        // The kernels' time includes the migrations that serve page faults.
        let in_kernels_ns = row.page_fault_ns.filter(|_| row.kind == Kind::Migrate);
        let is_timeless = row.kind == Kind::Migrate
            && (idle == row.count || in_kernels_ns.is_some() && in_kernels_ns >= ns);
        Self {
            count: row.count,
            ns: if is_timeless { Some(0) } else { ns.map(|ns| ns - in_kernels_ns.unwrap_or(0)) },
            estimated: scaled.is_some() || row.estimated,
            missing_times: ran.saturating_sub(row.timed).saturating_sub(skipped),
            is_timeless,
            device_ns: row.device_ns,
            host_ns: row.host_ns.or(ns),
        }
    }

    /// Both together. A time with a part missing is no time.
    pub(super) fn plus(self, other: Self) -> Self {
        let sum = |one: Option<u64>, other: Option<u64>| Some(one?.saturating_add(other?));
        Self {
            count: self.count.saturating_add(other.count),
            ns: sum(self.ns, other.ns),
            estimated: self.estimated || other.estimated,
            missing_times: self.missing_times.saturating_add(other.missing_times),
            is_timeless: self.is_timeless && other.is_timeless,
            device_ns: sum(self.device_ns, other.device_ns),
            host_ns: sum(self.host_ns, other.host_ns),
        }
    }
}

#[derive(Debug)]
pub(super) struct Run {
    /// With their keys' numbers. Devices of one model repeat a key.
    pub(super) samples: Vec<(usize, Sample)>,
    pub(super) wall_ns: Option<u64>,
    /// The profiler's measured cost in the whole run, even with a window.
    pub(super) cost_ns: Option<u64>,
}

impl Run {
    pub(super) fn of(report: &Report, side: Side, keys: &mut Keys, places: &mut Places) -> Self {
        let sample = |(row, place): (&Operation, Option<Place>)| {
            let launch = row.launch.filter(|_| row.variant.is_some() && !row.remainder);
            let key = Key {
                grid_and_block: launch.and_then(|it| it.grid.zip(it.block)),
                kind: row.kind,
                name: row.name.clone(),
                on_device: row.on_device,
                model: row
                    .device
                    .as_deref()
                    .and_then(|name| report.device(name))
                    .map(|it| it.model.clone()),
                variant: row.variant.clone(),
                place,
                remainder: row.remainder,
            };
            let next = keys.len();
            let (number, sides) = keys.entry(key).or_insert((next, [false; 2]));
            sides[side as usize] = true;
            (*number, Sample::of(row))
        };
        Self {
            samples: report.operations.iter().zip(places.add(side, report)).map(sample).collect(),
            wall_ns: report.wall_ns,
            cost_ns: report
                .recordings
                .iter()
                .filter_map(|it| it.cost_ns)
                .reduce(u64::saturating_add),
        }
    }
}

/// The profiler's mean cost in a run, as far as it was measured.
pub(super) fn mean_cost_ns(runs: &[Run]) -> f64 {
    runs.iter().filter_map(|run| run.cost_ns).map(|ns| ns as f64 / runs.len() as f64).sum()
}
