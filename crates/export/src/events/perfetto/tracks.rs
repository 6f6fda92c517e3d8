//! The tree of tracks: each process, with its threads, and its devices with their queues and memory.

use super::lanes::{Lanes, SliceStack};
use super::packets::{Packets, Span};
use super::proto::{self, CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use crate::text::listed;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::timeline::{Entry, Level, Origin};
use kernelscope_analysis::{DriverActivity, Outcome};
use kernelscope_trace::{Api, DeviceId, ProcessId, QueueId};
use rustc_hash::FxHashMap;

/// Linux gives no process or thread an id as high as this.
const FIRST_SPARE_ID: i32 = 1 << 22;

type Key = (usize, Option<ProcessId>);

/// Whether an event is drawn under its device, on its queue or the driver's own track, and not on its thread.
#[inline]
pub(super) fn is_on_queue(entry: &Entry<'_>) -> bool {
    (entry.on_device() || DriverActivity::of(entry.event).is_some())
        && entry.outcome != Outcome::Refused
}

/// Perfetto merges processes or threads that have equal ids, but hosts, containers and `exec` can repeat an id.
#[derive(Default)]
struct Ids {
    owners: FxHashMap<i32, Key>,
    spares: FxHashMap<(Key, Option<u32>), i32>,
}

impl Ids {
    /// The system's id, or a spare id if another process already has the system's.
    fn get(&mut self, key: Key, real: Option<u32>) -> i32 {
        let usable = real.and_then(|id| i32::try_from(id).ok());
        match usable.filter(|id| (1..FIRST_SPARE_ID).contains(id)) {
            Some(id) if *self.owners.entry(id).or_insert(key) == key => id,
            _ => {
                let next = FIRST_SPARE_ID.saturating_add_unsigned(self.spares.len() as u32);
                *self.spares.entry((key, real)).or_insert(next)
            }
        }
    }
}

/// The tracks that group others.
#[derive(Default)]
struct Parents {
    /// Whether processes are from several hosts, so that their names must say which.
    names_hosts: bool,
    ids: Ids,
    /// Each process's track and pid.
    processes: FxHashMap<Key, (u64, i32)>,
    devices: FxHashMap<(Key, Option<String>), u64>,
}

impl Parents {
    fn process(&mut self, out: &mut Packets, origin: Origin<'_>) -> (u64, i32) {
        let Origin { key, process, source } = origin;
        *self.processes.entry(key).or_insert_with(|| {
            let real = process.map(|it| it.pid);
            let pid = self.ids.get(key, real);
            let parts = listed([
                source.rank.map(|rank| format!("rank {rank}")),
                source.host.clone().filter(|_| self.names_hosts),
                real.filter(|&real| real != pid as u32).map(|real| format!("pid {real}")),
            ]);
            let name = process.map_or("unknown process", |it| &it.name);
            let process_name =
                if parts.is_empty() { name.into() } else { format!("{name} ({parts})") };
            let process = Some(ProcessDescriptor { pid, process_name });
            (out.track(TrackDescriptor { process, ..Default::default() }), pid)
        })
    }

    fn device(&mut self, out: &mut Packets, origin: Origin<'_>, name: Option<&str>) -> u64 {
        let parent = Some(self.process(out, origin).0);
        *self.devices.entry((origin.key, name.map(Into::into))).or_insert_with(|| {
            out.track(TrackDescriptor::named(name.unwrap_or("device not known"), parent, 0))
        })
    }
}

pub(super) struct Thread {
    pub(super) track: u64,
    name: String,
    stack: SliceStack,
    overlapping: Lanes,
}

impl Thread {
    /// The track for something that the thread spent its time in.
    #[inline]
    pub(super) fn place(&mut self, out: &mut Packets, span: Span) -> u64 {
        if self.stack.try_push(span) { self.track } else { self.place_overlapping(out, span) }
    }

    /// The track for something that went on while the thread did other things.
    pub(super) fn place_overlapping(&mut self, out: &mut Packets, span: Span) -> u64 {
        let name = || format!("{}, overlapping", self.name);
        self.overlapping
            .place(span, || out.track(TrackDescriptor::named(name(), Some(self.track), 0)))
    }
}

/// What a track under a device holds.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Content {
    Commands(Option<QueueId>),
    Driver(DriverActivity),
}

pub(super) struct Queue {
    device: u64,
    noun: &'static str,
    content: Content,
    lanes: Lanes,
    untimed: Option<u64>,
}

impl Queue {
    fn describe(device: u64, noun: &str, content: Content, is_timed: bool) -> TrackDescriptor {
        let (name, rank) = match content {
            Content::Commands(None) => ("commands".into(), 0),
            Content::Commands(Some(it)) => {
                (format!("{noun} {}", it.get()), it.get().min(1 << 29) as i32 * 2)
            }
            Content::Driver(it) => (String::from(it.name()), (1 << 30) + 2 + 2 * it as i32),
        };
        // A change in a pool's size is an instant, so its track is not labelled "not timed".
        match is_timed || content == Content::Driver(DriverActivity::Pools) {
            true => TrackDescriptor::named(name, Some(device), rank),
            false => TrackDescriptor::named(name + ", not timed", Some(device), rank + 1),
        }
    }

    /// The track for a command that ran.
    #[inline]
    pub(super) fn place(&mut self, out: &mut Packets, span: Span) -> u64 {
        let Self { device, noun, content, .. } = *self;
        self.lanes.place(span, || out.track(Self::describe(device, noun, content, true)))
    }

    /// The track for commands that have no device times.
    pub(super) fn untimed(&mut self, out: &mut Packets) -> u64 {
        let Self { device, noun, content, .. } = *self;
        *self.untimed.get_or_insert_with(|| out.track(Self::describe(device, noun, content, false)))
    }
}

#[derive(Default)]
pub(super) struct Tracks {
    parents: Parents,
    threads: FxHashMap<(Key, Option<u32>), Thread>,
    queues: FxHashMap<(Key, Option<DeviceId>, Content), Queue>,
    /// By the track of their device.
    memories: FxHashMap<u64, u64>,
    /// What each device's API calls a queue.
    nouns: FxHashMap<String, &'static str>,
}

impl Tracks {
    pub(super) fn new(names_hosts: bool, report: &Report) -> Self {
        let nouns =
            report.devices.iter().map(|it| (it.name.clone(), Api::named(&it.api).queue)).collect();
        Self { parents: Parents { names_hosts, ..Parents::default() }, nouns, ..Self::default() }
    }

    #[inline]
    pub(super) fn thread(&mut self, out: &mut Packets, entry: &Entry<'_>) -> &mut Thread {
        let (origin, real) = (entry.origin(), entry.thread());
        self.threads.entry((origin.key, real)).or_insert_with(|| {
            let (_, pid) = self.parents.process(out, origin);
            let tid = self.parents.ids.get(origin.key, real);
            let name = real.map_or("unknown thread".into(), |id| format!("thread {id}"));
            // The viewer puts the id after the name.
            let thread_name = if real == Some(tid as u32) { "thread".into() } else { name.clone() };
            let thread = Some(ThreadDescriptor { pid, tid, thread_name });
            let track = out.track(TrackDescriptor { thread, ..Default::default() });
            Thread { track, name, stack: SliceStack::default(), overlapping: Lanes::default() }
        })
    }

    #[inline]
    pub(super) fn queue(&mut self, out: &mut Packets, entry: &Entry<'_>) -> &mut Queue {
        let (origin, activity) = (entry.origin(), DriverActivity::of(entry.event));
        let content = activity.map_or(Content::Commands(entry.event.queue()), Content::Driver);
        self.queues.entry((origin.key, entry.event.device(), content)).or_insert_with(|| {
            let device = self.parents.device(out, origin, entry.device);
            let noun = entry.device.and_then(|it| self.nouns.get(it)).unwrap_or(&"queue");
            Queue { device, noun, content, lanes: Lanes::default(), untimed: None }
        })
    }

    pub(super) fn memory(&mut self, out: &mut Packets, level: &Level<'_>) -> u64 {
        let device = self.parents.device(out, level.origin, level.device);
        *self.memories.entry(device).or_insert_with(|| {
            let unit = Some(proto::UNIT_SIZE_BYTES);
            out.track(TrackDescriptor {
                counter: Some(CounterDescriptor { unit, unit_name: None }),
                ..TrackDescriptor::named("memory in use", Some(device), i32::MAX)
            })
        })
    }
}
