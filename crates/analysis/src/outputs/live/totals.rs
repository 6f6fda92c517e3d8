//! The series and the devices of a meter, and the limits on their number.

use super::{BOUNDS_NS, Backlog, DeviceLabel, DeviceTotals, OTHER, Series, Snapshot};
use crate::base::{Busy, WallNs};
use crate::rules::{LOST_NAME, row_name};
use crate::{Outcome, names};
use kernelscope_trace::{Device, Event, Flags, Kind, Name};
use rustc_hash::{FxHashMap, FxHashSet};

/// The names of each sort on each device, and of all together. Further ones are counted under one.
const MOST_COMMANDS: usize = 256;
const MOST_CALLS: usize = 32;
const MOST_RANGES: usize = 64;
const MOST_SERIES: usize = 1200;
/// Further devices are counted under one name too.
const MOST_DEVICES: usize = 64;
/// A longer name is shortened, since each line of a scrape repeats it.
const LONGEST_NAME: usize = 120;
/// The latest commands of a device among which a late command is still counted exactly.
const OPEN_INTERVALS: usize = 1 << 16;

#[derive(Debug, Default)]
struct Used {
    label: DeviceLabel,
    busy: Option<Busy>,
    /// The time of the commands that the sampled commands stand for.
    skipped_ns: u64,
    is_clock_wrong: bool,
    backlog: Option<Backlog>,
}

#[derive(Debug, Default)]
pub(super) struct Totals {
    series: Vec<Series>,
    positions: FxHashMap<(Kind, String, Option<usize>), usize>,
    /// How many series there are on each device, of ranges, of commands and of calls.
    named: FxHashMap<Option<usize>, [usize; 3]>,
    devices: Vec<Used>,
    with_memory: FxHashSet<Option<usize>>,
}

/// `whole` if it is short. Otherwise the start of `short`, with a checksum that is the same in every run.
fn label(whole: &str, short: Option<String>) -> String {
    if whole.chars().nth(LONGEST_NAME).is_none() {
        return whole.into();
    }
    let start: String = short.as_deref().unwrap_or(whole).chars().take(LONGEST_NAME - 10).collect();
    format!("{start} #{:08x}", crc32fast::hash(whole.as_bytes()))
}

pub(super) fn label_of(name: Option<Name>) -> String {
    name.map_or(LOST_NAME.into(), |it| label(&it.text, names::short(&it)))
}

impl Totals {
    pub(super) fn device(&mut self, device: Device) -> usize {
        let find = |all: &[Used], label: &DeviceLabel| all.iter().position(|it| it.label == *label);
        let identity = device.identity.filter(|it| !it.is_empty());
        let mut label = DeviceLabel { name: label(&device.name, None), identity };
        if self.devices.len() >= MOST_DEVICES && find(&self.devices, &label).is_none() {
            label = DeviceLabel { name: OTHER.into(), identity: None };
        }
        find(&self.devices, &label).unwrap_or_else(|| {
            self.devices.push(Used { label, ..Used::default() });
            self.devices.len() - 1
        })
    }

    #[cold]
    pub(super) fn series(
        &mut self,
        (kind, is_command): (Kind, bool),
        name: Option<Name>,
        on: Option<usize>,
    ) -> usize {
        let name = name.map(|it| Name { text: row_name(kind, &it.text).into_owned(), ..it });
        let mut key = (kind, label_of(name), on);
        if !self.positions.contains_key(&key) {
            let (sort, most) = match kind {
                Kind::Range => (0, MOST_RANGES),
                _ if is_command => (1, MOST_COMMANDS),
                _ => (2, MOST_CALLS),
            };
            match &mut self.named.entry(on).or_default()[sort] {
                named if *named < most && self.series.len() < MOST_SERIES => *named += 1,
                _ => key.1 = OTHER.into(),
            }
        }
        *self.positions.entry(key).or_insert_with_key(|(_, name, _)| {
            let (kind, name) = (kind.name().into(), name.clone());
            self.series.push(Series { kind, name, device: on, ..Series::default() });
            self.series.len() - 1
        })
    }

    #[inline]
    pub(super) fn add(&mut self, at: usize, event: &Event, outcome: Outcome, bytes: Option<u64>) {
        let series = &mut self.series[at];
        series.on_device |= event.flags().has(Flags::COMMAND);
        if let Some(bytes) = bytes.filter(|_| outcome != Outcome::Refused) {
            series.bytes = Some(series.bytes.unwrap_or(0).saturating_add(bytes));
        }
        let tally = match outcome {
            Outcome::Timed(timing) => {
                let (ns, weight) = (timing.duration_ns, event.status().weight());
                // An operation's durations are alike, so a scan's branches are predicted better than a binary search's.
                let at = BOUNDS_NS.iter().position(|&bound| ns <= bound).unwrap_or(BOUNDS_NS.len());
                let bucket = &mut series.buckets[at];
                bucket.count += u64::from(weight);
                bucket.total_ns += u128::from(ns) * u128::from(weight);
                series.max_ns = series.max_ns.max(Some(ns));
                &mut series.timed
            }
            Outcome::Untimed => &mut series.untimed,
            Outcome::Failed => &mut series.failed,
            Outcome::Unfinished => &mut series.unfinished,
            Outcome::Invalid => &mut series.invalid,
            Outcome::Refused => &mut series.refused,
        };
        *tally = tally.saturating_add(event.count());
    }

    #[inline]
    pub(super) fn occupy(&mut self, device: usize, (start, end): (WallNs, WallNs), weight: u32) {
        let Used { busy, skipped_ns, .. } = &mut self.devices[device];
        let busy = busy.get_or_insert_default();
        busy.add(start, end);
        busy.keep_latest(OPEN_INTERVALS);
        // Whether the skipped commands overlapped others is not known.
        *skipped_ns =
            skipped_ns.saturating_add(end.wrapping_sub(start).saturating_mul((weight - 1).into()));
    }

    /// Counts a command that was enqueued `age_ns` ago, and has not been seen to end.
    pub(super) fn note_open(&mut self, device: usize, age_ns: u64, name: impl FnOnce() -> String) {
        let backlog = self.devices[device].backlog.get_or_insert_default();
        if backlog.commands == 0 || age_ns > backlog.oldest_ns {
            (backlog.oldest, backlog.oldest_ns) = (name(), age_ns);
        }
        backlog.commands += 1;
    }

    pub(super) fn note_clock(&mut self, device: usize, is_wrong: bool) {
        self.devices[device].is_clock_wrong = is_wrong;
    }

    pub(super) fn forget_open(&mut self) {
        self.devices.iter_mut().for_each(|device| device.backlog = None);
    }

    pub(super) fn note_memory(&mut self, device: Option<usize>) {
        self.with_memory.insert(device);
    }

    pub(super) fn snapshot(&mut self, held: impl Fn(Option<usize>) -> u64) -> Snapshot {
        let memory = |device| self.with_memory.contains(&device).then(|| held(device));
        let devices = self.devices.iter_mut().enumerate().map(|(at, it)| DeviceTotals {
            label: it.label.clone(),
            busy_ns: it.busy.as_mut().map(|busy| busy.total_ns().saturating_add(it.skipped_ns)),
            memory_bytes: memory(Some(at)),
            is_clock_wrong: it.is_clock_wrong,
            backlog: it.backlog.clone(),
        });
        Snapshot {
            series: self.series.clone(),
            devices: devices.collect(),
            shared_memory_bytes: memory(None),
            ..Snapshot::default()
        }
    }
}
