//! Makes traces of launches, and reports on them.

use kernelscope_analysis::report::Report;
use kernelscope_trace::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub(crate) fn random(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

/// A launch that is called at `at_ns` and starts 3 µs later. The device's clock is the host's.
pub(crate) fn launch(at_ns: u64, duration_ns: u64) -> Event {
    let [queued, submitted, start, end] =
        [500, 2000, 3000, 3000 + duration_ns].map(|after| Some(at_ns + after));
    Event::new(Kind::Kernel, Flags::COMMAND, NameId::new(1), at_ns)
        .with_device(DeviceId::new(1))
        .with_host_end(at_ns + 1000)
        .with_seen(at_ns + duration_ns + 8000)
        .with_status(Status::new(State::Done))
        .with_times(&DeviceTimes { queued, submitted, start, end })
}

/// The event with each of its device times changed.
pub(crate) fn retimed(event: Event, mut change: impl FnMut(u64) -> u64) -> Event {
    let DeviceTimes { queued, submitted, start, end } = event.times();
    let [queued, submitted, start, end] =
        [queued, submitted, start, end].map(|time| time.map(&mut change));
    event.with_times(&DeviceTimes { queued, submitted, start, end })
}

/// Defines the first name and the first device.
pub(crate) fn dictionary() -> Dictionary {
    let mut dictionary = Dictionary::default();
    dictionary
        .define_name(NameId::new(1).unwrap(), &Name { text: "kernel".into(), ..Name::default() });
    let stated_abilities = Some(Abilities { stale_times: true, ..Abilities::default() });
    let device = Device { name: "device".into(), stated_abilities, ..Device::default() };
    dictionary.define_device(DeviceId::new(1).unwrap(), &device);
    dictionary
}

/// A trace with one process for each list of events, all on one device.
pub(crate) fn trace(processes: &[&[Event]]) -> Trace {
    let dictionary = dictionary();
    let mut writer = Writer::new(Vec::new(), &Recording::default()).unwrap();
    for (process, events) in (1..).zip(processes) {
        writer
            .write(ProcessId::new(process), &dictionary, events.iter().map(Record::plain))
            .unwrap();
    }
    Trace::from_bytes(writer.finish(&Ending::default()).unwrap()).unwrap()
}

pub(crate) fn report(processes: &[&[Event]]) -> Report {
    kernelscope_analysis::summarize(&mut [trace(processes)]).unwrap()
}

pub(crate) fn warnings(report: &Report) -> Vec<&str> {
    report.warnings.iter().map(|warning| warning.id).collect()
}
