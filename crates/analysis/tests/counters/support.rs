//! A GPU that does each command's work at a steady rate, and the samples that it would give.

use kernelscope_analysis::report::{Counters, Limit, Report};
use kernelscope_analysis::window::{Edge, Request, Window};
use kernelscope_analysis::{By, summarize, summarize_part};
use kernelscope_trace::Counter::*;
use kernelscope_trace::*;

pub(crate) const US: u64 = 1000;
pub(crate) const MS: u64 = 1000 * US;
pub(crate) const INTERVAL: u64 = 250 * US;
pub(crate) const GPU: &str = "gpu";
/// The host time at which a recording starts. All other times here are since then.
pub(crate) const START: u64 = 1000 * MS;
const NAMES: [&str; 4] = ["a", "b", "c", "call"];

/// Counts for each nanosecond. The last for a counter holds, and the rest are 0 but for [`ActiveNs`].
pub(crate) type Rates = Vec<(Counter, f64)>;

pub(crate) fn reading(bytes_per_ns: f64) -> Rates {
    vec![(DramReadBytes, bytes_per_ns)]
}

#[derive(Clone, Default)]
pub(crate) struct Run {
    pub(crate) api: &'static str,
    pub(crate) now: u64,
    pub(crate) events: Vec<Event>,
    pub(crate) activity: Vec<(u64, u64, Rates)>,
    pub(crate) measurements: Vec<Measurement>,
}

impl Run {
    pub(crate) fn of(rounds: u64, mut round: impl FnMut(&mut Self)) -> Self {
        let mut run = Self { now: MS + 37 * US, ..Self::default() };
        (0..rounds).for_each(|_| round(&mut run));
        run.now += MS;
        run
    }

    pub(crate) fn idle(&mut self, ns: u64) -> &mut Self {
        self.now += ns;
        self
    }

    /// Makes what follows start earlier.
    pub(crate) fn back(&mut self, ns: u64) -> &mut Self {
        self.now -= ns;
        self
    }

    /// Work that only the counters see.
    pub(crate) fn foreign(&mut self, ns: u64, rates: &Rates) -> &mut Self {
        self.activity.push((self.now, self.now + ns, rates.clone()));
        self.idle(ns)
    }

    pub(crate) fn switch(&mut self) -> &mut Self {
        self.foreign(US, &vec![(ActiveNs, 0.0), (SwitchCycles, 1.0)])
    }

    /// A command that only the driver sees. With no time at which it was seen, its times are the host's.
    pub(crate) fn command(&mut self, kind: Kind, ns: u64) -> &mut Self {
        let at = START + self.now;
        let [queued, start, end] = [at - 5 * US, at, at + ns].map(Some);
        let event = Event::new(kind, Flags::COMMAND, NameId::new(4), at - 5 * US)
            .with_device(DeviceId::new(1))
            .with_host_end(at - 3 * US)
            .with_status(Status::new(State::Done))
            .with_times(&DeviceTimes { queued, submitted: queued, start, end });
        self.events.push(event);
        self
    }

    pub(crate) fn launch(&mut self, name: &str, ns: u64) -> &mut Self {
        let id = NameId::new(1 + NAMES.iter().position(|&it| it == name).unwrap() as u32);
        self.command(Kind::Kernel, ns).with(|it| it.with_name(id)).sized(64)
    }

    pub(crate) fn kernel(&mut self, name: &str, ns: u64, rates: &Rates) -> &mut Self {
        self.launch(name, ns).foreign(ns, rates)
    }

    /// Changes the last event.
    pub(crate) fn with(&mut self, change: impl FnOnce(Event) -> Event) -> &mut Self {
        let last = self.events.last_mut().unwrap();
        *last = change(*last);
        self
    }

    pub(crate) fn sized(&mut self, items: usize) -> &mut Self {
        self.with(|it| it.with_detail(Detail::Launch(WorkSize::new(&[items], Some(&[8])))))
    }

    /// Takes the last command's times away, and leaves only that it had ended by now.
    pub(crate) fn untimed(&mut self) -> &mut Self {
        let (seen, none) = (START + self.now, DeviceTimes::default());
        self.with(|it| {
            it.with_status(Status::new(State::Untimed)).with_times(&none).with_seen(seen)
        })
    }

    fn count(&self, counter: Counter, from: u64, to: u64) -> u64 {
        let part = |(start, end, rates): &(u64, u64, Rates)| {
            let rate = rates.iter().rfind(|it| it.0 == counter).map(|it| it.1);
            let rate = rate.unwrap_or(f64::from(counter == ActiveNs));
            rate * to.min(*end).saturating_sub(from.max(*start)) as f64
        };
        let near = self.activity.iter().filter(|it| it.0 < to && it.1 > from);
        let sum = near.map(part).sum::<f64>().round() as u64;
        if counter == ActiveNs { sum.min(to - from) } else { sum }
    }

    /// Samples in tables of 5 ms, each with the counters that `pass` gives for its start, if any.
    pub(crate) fn sampled_by(mut self, pass: impl Fn(u64) -> Vec<Counter>) -> Self {
        // A pass that is given only for the run's end is one whose turn never came.
        let starts = (0..self.now).step_by(5 * MS as usize);
        let planned: Vec<_> = starts.clone().chain([self.now]).flat_map(&pass).collect();
        for start in starts {
            let counters = pass(start);
            let names: Vec<_> = counters.iter().map(|it| it.name()).collect();
            let mut table = Samples::new(GPU, INTERVAL, &names);
            let others = Counter::ALL
                .into_iter()
                .filter(|it| planned.contains(it) && !counters.contains(it));
            table.other_columns = others.map(|it| it.name().into()).collect();
            for from in (start..start + 5 * MS).step_by(INTERVAL as usize) {
                let count = |&it: &Counter| self.count(it, from, from + INTERVAL);
                let values: Vec<_> = counters.iter().map(count).collect();
                let from_ns = START + from;
                table.push(Sample { from_ns, to_ns: from_ns + INTERVAL, values: &values });
            }
            self.measurements.extend((!names.is_empty()).then_some(Measurement::Counters(table)));
        }
        self
    }

    pub(crate) fn sampled(self) -> Self {
        self.sampled_by(|_| Counter::ALL.into())
    }

    /// Takes a reading every 100 ms, of what `state` gives for that time.
    pub(crate) fn read_by(mut self, state: impl Fn(u64) -> Vec<(Reading, u64)>) -> Self {
        for time in (0..=self.now).step_by(100 * MS as usize) {
            let (names, values): (Vec<_>, Vec<_>) =
                state(time).into_iter().map(|it| (it.0.name(), it.1)).unzip();
            let mut table = Samples::new(GPU, 100 * MS, &names);
            table.push(Sample { from_ns: START + time, to_ns: START + time, values: &values });
            self.measurements.extend((!names.is_empty()).then_some(Measurement::Readings(table)));
        }
        self
    }

    pub(crate) fn trace_on(&self, host: &str, dropped: u64) -> Trace {
        let mut dictionary = Dictionary::default();
        for (id, name) in (1..).zip(NAMES) {
            let name = Name { text: name.into(), ..Name::default() };
            dictionary.define_name(NameId::new(id).unwrap(), &name);
        }
        let (api, identity) = (self.api.into(), Some(GPU.into()));
        let device = Device { name: "H".into(), api, identity, ..Device::default() };
        dictionary.define_device(DeviceId::new(1).unwrap(), &device);
        let (host, start_unix_ns) = (host.into(), 1 << 60);
        let recording = Recording { host, start_ns: START, start_unix_ns, ..Recording::default() };
        let mut writer = Writer::new(Vec::new(), &recording).unwrap();
        // Small chunks make the analysis settle the past many times.
        for chunk in self.events.chunks(7) {
            writer.write(ProcessId::new(1), &dictionary, chunk.iter().map(Record::plain)).unwrap();
        }
        self.measurements.iter().for_each(|it| writer.measurement(it).unwrap());
        let ending = Ending { end_ns: Some(START + self.now), dropped, ..Ending::default() };
        Trace::from_bytes(writer.finish(&ending).unwrap()).unwrap()
    }

    pub(crate) fn trace(&self) -> Trace {
        self.trace_on("host", 0)
    }

    pub(crate) fn report(&self) -> Report {
        summarize(&mut [self.trace()]).unwrap()
    }

    pub(crate) fn report_between(&self, from: u64, to: u64) -> Report {
        let (mut traces, [from, to]) = ([self.trace()], [from, to].map(|ns| Edge::Time { ns }));
        let window = Window::find(&mut traces, &Request::Between(Some(from), Some(to))).unwrap();
        summarize_part(&mut traces, Some(&window), By::Name).unwrap()
    }
}

#[track_caller]
pub(crate) fn counters<'a>(report: &'a Report, name: &str) -> &'a Counters {
    report.operations.iter().find(|it| it.name == name).unwrap().counters.as_ref().unwrap()
}

#[track_caller]
pub(crate) fn expect_near(found: Option<f64>, truth: f64) {
    let is_near = |it: f64| (it - truth).abs() <= 1e-3 * truth;
    assert!(found.is_some_and(is_near), "{found:?} is not {truth}");
}

/// Expects that a kernel read at this rate, for this long.
#[track_caller]
pub(crate) fn expect_read(counters: &Counters, bytes_per_ns: f64, ns: u64) {
    expect_near(counters.dram_gb_per_s, bytes_per_ns);
    expect_near(counters.dram_read_bytes.map(|it| it as f64), bytes_per_ns * ns as f64);
}

#[track_caller]
pub(crate) fn expect_none(report: &Report, name: &str, why: Limit) {
    let found = counters(report, name);
    let (cache, interval_ns, coalescing_estimated) = ("l2", INTERVAL, true);
    let limited_by = vec![why];
    let none =
        Counters { cache, interval_ns, coalescing_estimated, limited_by, ..Default::default() };
    assert_eq!(found, &none);
}
