//! Each operation's call and latency, and its first launches.

use crate::support::*;
use kernelscope_analysis::report::Operation;
use kernelscope_trace::{Abilities, Device, DeviceTimes, Event, Kind, State, Status, TimeBase};

fn launch(at: u64, call_ns: u64, latency_ns: u64) -> Event {
    command(Kind::Kernel, (at, at + call_ns), (at + latency_ns, at + latency_ns + 7))
}

fn row(events: &[Event]) -> Operation {
    report(events, MS).operations.remove(0)
}

type Figures = (Option<f64>, Option<u64>);

fn call_and_latency(row: &Operation) -> [Figures; 2] {
    [(row.call_mean_ns, row.call_max_ns), (row.latency_mean_ns, row.latency_max_ns)]
}

fn firsts(row: &Operation) -> Option<(u64, [Option<u64>; 3])> {
    row.first_launches.map(|it| (it.count, [it.call_ns, it.latency_ns, it.total_ns]))
}

#[test]
fn first_launches_are_apart() {
    let row = row(&[
        launch(0, 500, 900),
        launch(1000, 10, 30),
        sized(launch(2000, 300, 400), 64, 16),
        // Another global size alone is no first launch.
        sized(launch(3000, 20, 60), 128, 8),
    ]);
    assert_eq!(call_and_latency(&row), [(Some(15.0), Some(20)), (Some(45.0), Some(60))]);
    assert_eq!(firsts(&row), Some((2, [Some(800), Some(1300), Some(14)])));
}

#[test]
fn the_first_is_the_first_called_in_each_process() {
    let (late, early) = ([launch(5000, 10, 20)], [launch(0, 500, 900).with_thread(2)]);
    let processes = [[plain(&late), plain(&early)].concat(), plain(&late)];
    let mut traces = [trace(0, &processes, &ending(MS))];
    let row = kernelscope_analysis::summarize(&mut traces).unwrap().operations.remove(0);
    assert_eq!(firsts(&row), Some((2, [Some(510), Some(920), Some(14)])));
    assert_eq!(row.call_mean_ns, Some(10.0));
}

#[test]
fn a_drawn_launch_counts_for_its_weight() {
    let drawn = launch(2000, 50, 100);
    let drawn = drawn.with_status(drawn.status().with_weight(3));
    let row = row(&[launch(0, 1, 1), launch(1000, 10, 20), drawn]);
    assert_eq!(call_and_latency(&row), [(Some(40.0), Some(50)), (Some(80.0), Some(100))]);
}

#[test]
fn a_transfer_has_no_first_launch() {
    let row = row(&[command(Kind::HostToDevice, (0, 10), (25, 40))]);
    assert_eq!(call_and_latency(&row), [(Some(10.0), Some(10)), (Some(25.0), Some(25))]);
    assert_eq!(firsts(&row), None);
}

#[test]
fn what_was_not_measured_is_absent() {
    const ABSENT: Figures = (None, None);
    let both = |change: &dyn Fn(Event) -> Event| {
        row(&[launch(0, 10, 20), launch(1000, 10, 20)].map(change))
    };
    assert_eq!(call_and_latency(&row(&[launch(0, 10, 20)])), [ABSENT; 2]);
    assert_eq!(call_and_latency(&row(&[call(Kind::Compile, (0, 10))])), [ABSENT; 2]);

    let session = both(&without_call);
    assert_eq!(call_and_latency(&session), [ABSENT, (Some(20.0), Some(20))]);
    assert_eq!(firsts(&session), Some((1, [None, Some(20), Some(7)])));

    // No queued time, a zero, one from long before the call, and one after the start.
    for queued in [None, Some(0), Some(1), Some(2 * START)] {
        let seen = |it: Event| it.with_seen(it.host_begin_ns() + 100);
        let row = both(&|it| seen(it.with_times(&DeviceTimes { queued, ..it.times() })));
        assert_eq!(call_and_latency(&row), [(Some(10.0), Some(10)), ABSENT], "{queued:?}");
        assert_eq!(firsts(&row), Some((1, [Some(10), None, Some(7)])));
    }

    let unqueued = |it: Event| it.with_times(&DeviceTimes { queued: None, ..it.times() });
    assert_eq!(call_and_latency(&both(&unqueued))[1], ABSENT);
    // The device's clock decides whether latency counts from the call, whatever the call's name.
    assert_eq!(call_and_latency(&both(&|it| unqueued(it).with_call(CUDA_LAUNCH)))[1], ABSENT);
    let stated_abilities = Some(Abilities { clock: TimeBase::Host, ..Abilities::default() });
    let cuda = Device { api: "cuda".into(), ..Device::default() };
    for device in [cuda, Device { stated_abilities, ..Device::default() }] {
        let events = [launch(0, 10, 20), launch(100, 10, 20)].map(unqueued);
        let trace = trace_on(&device, 1 << 60, &[plain(&events)], &ending(MS));
        let row = kernelscope_analysis::summarize(&mut [trace]).unwrap().operations.remove(0);
        assert_eq!(call_and_latency(&row), [(Some(10.0), Some(10)), (Some(20.0), Some(20))]);
    }

    let failed = both(&|it| it.with_status(Status::new(State::Failed)));
    assert_eq!(call_and_latency(&failed)[1], ABSENT);
    assert_eq!(firsts(&failed), Some((1, [Some(10), None, None])));
}
