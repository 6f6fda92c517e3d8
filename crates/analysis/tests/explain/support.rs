//! Makes events with exact times, and a program that runs them on one in-order queue.

use kernelscope_analysis::live::{Meter, Origin, Snapshot};
use kernelscope_analysis::report::{Finding, Focus, Report};
use kernelscope_trace::*;

pub(crate) const US: u64 = 1000;
pub(crate) const MS: u64 = 1000 * US;
/// The host time at which a recording starts.
pub(crate) const START: u64 = 1000 * MS;

/// By id, from 1.
const NAMES: [&str; 5] = ["call", "first", "second", "clLinkProgram", "cudaLaunchKernel"];
pub(crate) const FIRST: Option<NameId> = NameId::new(2);
pub(crate) const SECOND: Option<NameId> = NameId::new(3);
pub(crate) const LINK: Option<NameId> = NameId::new(4);
pub(crate) const CUDA_LAUNCH: Option<NameId> = NameId::new(5);

fn event(kind: Kind, flags: Flags, call: Option<NameId>, (at, returned): (u64, u64)) -> Event {
    Event::new(kind, flags, call, START + at)
        .with_device(DeviceId::new(1))
        .with_host_end(START + returned)
        .with_status(Status::new(State::Done))
}

/// A call that is no command. All times are since the recording's start.
pub(crate) fn call(kind: Kind, span: (u64, u64)) -> Event {
    event(kind, Flags::NONE.with(Flags::BLOCKING, kind == Kind::Wait), NameId::new(1), span)
}

/// A command that is queued as its call begins. With no time at which it was seen, its times are the host's.
pub(crate) fn command(kind: Kind, call: (u64, u64), ran: (u64, u64)) -> Event {
    let [queued, start, end] = [call.0, ran.0, ran.1].map(|ns| Some(START + ns));
    let event = event(kind, Flags::COMMAND, NameId::new(1), call).with_times(&DeviceTimes {
        queued,
        submitted: queued,
        start,
        end,
    });
    if kind == Kind::Kernel { sized(event.with_name(FIRST), 64, 8) } else { event }
}

pub(crate) fn sized(launch: Event, global: usize, local: usize) -> Event {
    launch.with_detail(Detail::Launch(WorkSize::new(&[global], Some(&[local]))))
}

pub(crate) fn flagged(mut event: Event, flags: u64) -> Event {
    event.0[word::HEAD] |= flags << 8;
    event
}
pub(crate) const BLOCKING: u64 = 2;
pub(crate) const SKIPPED: u64 = 8;

/// The event as a library session has it.
pub(crate) fn without_call(mut event: Event) -> Event {
    let name = event.name();
    event.0[word::HEAD] &= u64::from(u32::MAX);
    event.with_name(name)
}

/// The live totals of one process's events.
pub(crate) fn live(events: &[Event]) -> Snapshot {
    let (mut dictionary, mut meter) = (Dictionary::default(), Meter::default());
    dictionary.define_device(DeviceId::new(1).unwrap(), &Device::default());
    meter.add(Origin { source: 1, dictionary: &dictionary, to_common_ns: 0 }, events);
    meter.snapshot()
}

/// A trace that starts at `unix_ns`, with one process for each list.
pub(crate) fn trace(unix_ns: u64, processes: &[Vec<Record<'_>>], ending: &Ending) -> Trace {
    let device = Device { name: "device".into(), api: "opencl".into(), ..Device::default() };
    trace_on(&device, unix_ns, processes, ending)
}

pub(crate) fn trace_on(
    device: &Device,
    unix_ns: u64,
    processes: &[Vec<Record<'_>>],
    ending: &Ending,
) -> Trace {
    let mut dictionary = Dictionary::default();
    for (id, name) in (1..).zip(NAMES) {
        let name = Name { text: name.into(), ..Name::default() };
        dictionary.define_name(NameId::new(id).unwrap(), &name);
    }
    dictionary.define_device(DeviceId::new(1).unwrap(), device);
    let recording = Recording { start_ns: START, start_unix_ns: unix_ns, ..Recording::default() };
    let mut writer = Writer::new(Vec::new(), &recording).unwrap();
    for (process, records) in (1..).zip(processes) {
        // Small chunks make the analysis settle the past many times.
        for chunk in records.chunks(50) {
            writer.write(ProcessId::new(process), &dictionary, chunk.iter().copied()).unwrap();
        }
    }
    Trace::from_bytes(writer.finish(ending).unwrap()).unwrap()
}

pub(crate) fn ending(wall_ns: u64) -> Ending {
    Ending { end_ns: Some(START + wall_ns), ..Ending::default() }
}

pub(crate) fn plain(events: &[Event]) -> Vec<Record<'_>> {
    events.iter().map(Record::plain).collect()
}

pub(crate) fn report_of(records: Vec<Record<'_>>, ending: &Ending) -> Report {
    kernelscope_analysis::summarize(&mut [trace(1 << 60, &[records], ending)]).unwrap()
}

pub(crate) fn report(events: &[Event], wall_ns: u64) -> Report {
    report_of(plain(events), &ending(wall_ns))
}

/// One thread and one in-order queue. An enqueue takes 2 µs, and its command can start as it returns.
#[derive(Clone, Default)]
pub(crate) struct Program {
    pub(crate) events: Vec<Event>,
    pub(crate) now: u64,
    device_free: u64,
}

impl Program {
    pub(crate) fn of(rounds: u64, mut round: impl FnMut(&mut Self, u64)) -> Self {
        let mut program = Self::default();
        (0..rounds).for_each(|number| round(&mut program, number));
        program.wait(0);
        program
    }

    pub(crate) fn work(&mut self, ns: u64) -> &mut Self {
        self.now += ns;
        self
    }

    pub(crate) fn call(&mut self, kind: Kind, ns: u64) -> &mut Self {
        self.events.push(call(kind, (self.now, self.now + ns)));
        self.work(ns)
    }

    /// Waits, and wakes `late_ns` after the queue is empty.
    pub(crate) fn wait(&mut self, late_ns: u64) -> &mut Self {
        self.call(Kind::Wait, self.device_free.saturating_sub(self.now) + late_ns)
    }

    /// Enqueues a command that starts `delay_ns` later than it could.
    pub(crate) fn enqueue(&mut self, kind: Kind, delay_ns: u64, ns: u64) -> &mut Self {
        let start = self.device_free.max(self.now + 2 * US) + delay_ns;
        self.device_free = start + ns;
        self.events.push(command(kind, (self.now, self.now + 2 * US), (start, start + ns)));
        self.work(2 * US)
    }

    pub(crate) fn kernel(&mut self, ns: u64) -> &mut Self {
        self.enqueue(Kind::Kernel, 0, ns)
    }

    /// Changes the last event.
    pub(crate) fn with(&mut self, change: impl FnOnce(Event) -> Event) -> &mut Self {
        let last = self.events.last_mut().unwrap();
        *last = change(*last);
        self
    }

    pub(crate) fn copy(&mut self, kind: Kind, bytes: u64, ns: u64) -> &mut Self {
        let detail = Detail::Move { bytes, from: None, to: None };
        self.enqueue(kind, 0, ns).with(|it| it.with_detail(detail))
    }

    pub(crate) fn memory(&mut self, kind: Kind, bytes: u64, ns: u64) -> &mut Self {
        let detail = Detail::Memory { bytes, buffer: None, segment: None, flags: 0 };
        self.call(kind, ns).with(|it| it.with_detail(detail))
    }

    pub(crate) fn map(&mut self, id: u64) -> &mut Self {
        self.enqueue(Kind::Map, 0, 0).with(|it| it.with_id(EventId::new(id)))
    }

    pub(crate) fn unmap(&mut self, id: u64) -> &mut Self {
        let detail = Detail::Unmap { bytes: 1, place: None, map: EventId::new(id) };
        self.enqueue(Kind::Unmap, 0, 0).with(|it| it.with_detail(detail))
    }

    pub(crate) fn report(&self) -> Report {
        report(&self.events, self.now)
    }

    /// The report, when the profiler's cost was between these.
    pub(crate) fn costing(&self, low_ns: u64, high_ns: u64) -> Report {
        let cost = Some(Cost { low_ns, high_ns, optional_ns: 0 });
        report_of(plain(&self.events), &Ending { cost, ..ending(self.now) })
    }
}

pub(crate) fn finding<'a>(report: &'a Report, id: &str) -> Option<&'a Finding> {
    let found = report.findings.iter().find(|finding| finding.id == id)?;
    let Focus { rows, causes, has_refusals, .. } = &found.focus;
    assert!(!rows.is_empty() || !causes.is_empty() || *has_refusals, "{id} is about nothing");
    Some(found)
}
