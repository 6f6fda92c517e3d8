//! Each kind of wrong clock and wrong timestamp, beyond the cases that the null driver has.

use crate::support::*;
use kernelscope_analysis::clock::{Anchor, Clock, DeviceNs, Fit};
use kernelscope_analysis::report::Report;
use kernelscope_trace::{DeviceTimes, Event, Kind};
use proptest::prelude::Rng;

const COUNT: u64 = 20_000;
const DURATION_NS: u64 = 50_000;
const FIRST_NS: u64 = 100_000_000_000;
const HOUR_NS: u64 = 3_600_000_000_000;

/// Two seconds of launches, each changed by its number.
fn launches(mut change: impl FnMut(u64, Event) -> Event) -> Vec<Event> {
    (0..COUNT)
        .map(|number| change(number, launch(FIRST_NS + number * 100_000, DURATION_NS)))
        .collect()
}

fn run(change: impl FnMut(u64, Event) -> Event) -> Report {
    report(&[&launches(change)])
}

fn stretched(time: u64, rate: f64) -> u64 {
    HOUR_NS + ((time - FIRST_NS) as f64 * rate) as u64
}

#[track_caller]
fn expect(report: &Report, invalid: u64, wanted: &[&str]) {
    let row = &report.operations[0];
    assert_eq!((row.timed, row.invalid, &warnings(report)[..]), (COUNT - invalid, invalid, wanted));
    let near = |ns: Option<u64>| ns.unwrap().abs_diff(DURATION_NS) < 100;
    assert!(near(row.min_ns) && near(row.max_ns), "{row:?}");
}

#[test]
fn any_offset_and_drift_is_recovered_within_the_stated_bound() {
    for ppm in [-900.0, -100.0, 0.0, 3.0, 500.0] {
        let events = launches(|_, event| retimed(event, |time| stretched(time, 1.0 + ppm / 1e6)));
        let report = report(&[&events]);
        expect(&report, 0, &[]);
        assert!(
            (report.devices[0].clock_drift_ppm.unwrap_or(0.0) - ppm).abs() < 0.1,
            "{:?}",
            report.devices
        );
        assert!(report.devices[0].clock_error_ns.unwrap() < 1500, "{:?}", report.devices);

        let clock = Clock::new(Fit::new(events.iter().filter_map(Anchor::of).collect()).unwrap());
        for event in &events {
            let aligned = clock.to_host(DeviceNs(event.times().start.unwrap())).0;
            assert!(aligned.abs_diff(event.host_begin_ns() + 3000) <= clock.error_ns());
            assert!(aligned >= event.host_begin_ns());
        }
    }
}

#[test]
fn impossible_times_of_any_sort_are_invalid() {
    let mut random = random(1);
    let with_end = |event: Event, end| event.with_times(&DeviceTimes { end, ..event.times() });
    let faults: [(&str, &mut dyn FnMut(Event) -> Event); 7] = [
        ("garbage", &mut |event| retimed(event, |_| random.next_u64())),
        ("all ones", &mut |event| retimed(event, |_| u64::MAX)),
        ("stale", &mut |event| retimed(event, |time| time - 1_000_000_000)),
        ("from the future", &mut |event| retimed(event, |time| time + HOUR_NS)),
        ("too long", &mut |event| with_end(event, event.times().end.map(|end| end + 20_000_000))),
        ("no end", &mut |event| with_end(event, None)),
        ("zero start", &mut |event| {
            event.with_times(&DeviceTimes { start: Some(0), ..event.times() })
        }),
    ];
    for (name, fault) in faults {
        println!("{name}");
        for (every, first) in [(10, 9), (4, 0)] {
            let report =
                run(|number, event| if number % every == first { fault(event) } else { event });
            expect(&report, COUNT / every, &["invalid_timestamps"]);
            assert_eq!(report.devices[0].busy_ns, report.operations[0].total_ns);
        }
    }
}

#[test]
fn a_clock_that_is_set_or_wraps_loses_nothing() {
    for step in [HOUR_NS, (1u64 << 32).wrapping_neg(), 5_000_000] {
        for at in [100, 9000, COUNT - 100] {
            let report = run(|number, event| {
                retimed(event, |time| time.wrapping_add(if number < at { 0 } else { step }))
            });
            expect(&report, 0, &[]);
        }
    }
}

#[test]
fn a_clock_that_wanders_raises_no_warning() {
    let slewed = |time: u64| time + (time - FIRST_NS).abs_diff(1_000_000_000) / 2000;
    expect(&run(|_, event| retimed(event, slewed)), 0, &[]);
}

#[test]
fn a_wrong_unit_is_named_with_its_factor() {
    for (rate, factor) in [(0.024, "41.7"), (0.001, "1000"), (0.95, "1.05"), (12.0, "0.083")] {
        let report = run(|_, event| retimed(event, |time| stretched(time, rate)));
        assert_eq!(
            (report.operations[0].timed, warnings(&report)),
            (COUNT, vec!["clock_scale"]),
            "{rate}"
        );
        assert!(
            report.warnings[0].message.contains(&format!("by {factor}.")),
            "{:?}",
            report.warnings
        );
    }
}

#[test]
fn a_clock_that_stands_still_gives_no_statistic() {
    let report = run(|_, event| retimed(event, |_| 12345));
    assert_eq!((report.operations[0].invalid, report.operations[0].total_ns), (COUNT, None));
    assert_eq!(warnings(&report), ["invalid_timestamps", "clock_scale"]);
}

/// NVIDIA's driver stamps commands behind a user event only once that completes.
#[test]
fn commands_that_are_stamped_late_do_not_look_like_a_wrong_unit() {
    for call_every_ns in [2000, 30_000, 200_000] {
        let opened_ns = FIRST_NS + COUNT * call_every_ns;
        let report = run(|number, _| {
            let called_ns = FIRST_NS + number * call_every_ns;
            let event = launch(opened_ns + number * 60_000, DURATION_NS)
                .with_seen(opened_ns + COUNT * 60_000);
            event.with_host_begin(called_ns).with_host_end(called_ns + 1000)
        });
        expect(&report, 0, &[]);
        assert_eq!(report.devices[0].busy_ns, Some(COUNT * DURATION_NS));
    }
}

#[test]
fn a_queued_time_from_another_clock_does_not_spoil_the_durations() {
    for queued in [Some(0), Some(5), None] {
        expect(&run(|_, event| event.with_times(&DeviceTimes { queued, ..event.times() })), 0, &[]);
    }
}

#[test]
fn a_barrier_with_zeros_or_an_earlier_commands_times_is_only_counted() {
    let events = launches(|number, event| {
        let mut barrier = event;
        barrier.0[0] = barrier.0[0] & !0xff | Kind::Queue as u64;
        match number % 10 {
            0 => retimed(barrier, |_| 0),
            1 => retimed(barrier, |time| time - 100_000),
            2 => barrier,
            _ => event,
        }
    });
    let report = report(&[&events]);
    let barriers = report.operations.iter().find(|row| row.kind == Kind::Queue).unwrap();
    assert_eq!(
        (barriers.timed, barriers.untimed, warnings(&report)),
        (COUNT / 10, COUNT / 5, vec![])
    );
}
