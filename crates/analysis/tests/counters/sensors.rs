//! Power, energy, clocks and throttling, over a run and within a window.

use crate::support::*;
use kernelscope_analysis::report::{Report, Sensors};
use kernelscope_analysis::summarize;
use kernelscope_trace::Reading::{self, *};

/// For a second 100 W at 2000 MHz, and then 300 W at 1000 MHz, held down by power and temperature.
fn state(time: u64) -> Vec<(Reading, u64)> {
    let (ms, hot) = (time / MS, u64::from(time > 1000 * MS));
    vec![
        (PowerMw, 100_000 + 200_000 * hot),
        (EnergyMj, 5_000_000 + 100 * ms + 200 * ms.saturating_sub(1000)),
        (ClockMhz, 2000 - 1000 * hot),
        (MaxClockMhz, 2000),
        (TemperatureC, 50 + 35 * hot),
        (Throttling, 3 * hot),
    ]
}

fn two_seconds() -> Run {
    Run { now: 2000 * MS, ..Run::of(19, |it| _ = it.launch("a", 99 * MS).idle(100 * MS)) }
}

fn sensors(report: Report) -> Sensors {
    report.devices[0].sensors.clone().unwrap()
}

#[test]
fn a_whole_run_and_two_ranks_that_both_read_it() {
    let truth = Sensors {
        read_ns: 2000 * MS,
        power_mean_w: Some(200.0),
        power_max_w: Some(300.0),
        energy_j: Some(400.0),
        clock_mean_mhz: Some(1500.0),
        max_clock_mhz: Some(2000),
        temperature_max_c: Some(85),
        throttled_ns: Some(1000 * MS),
        throttled_clock_mean_mhz: Some(1000.0),
        throttled_by: vec!["power", "temperature"],
        ..Sensors::default()
    };
    let run = two_seconds().read_by(state);
    assert_eq!(sensors(run.report()), truth);
    assert_eq!(sensors(summarize(&mut [run.trace(), run.trace()]).unwrap()), truth);
}

#[test]
fn a_window_takes_its_share_of_the_readings_that_it_cuts() {
    let run = two_seconds().read_by(state);
    let found = sensors(run.report_between(850 * MS, 1050 * MS));
    expect_near(found.energy_j, 15.0 + 15.0);
    expect_near(found.power_mean_w, 150.0);
    assert_eq!(found.throttled_ns, Some(50 * MS));
    let cool = sensors(run.report_between(0, 900 * MS));
    assert_eq!((cool.throttled_ns, cool.temperature_max_c), (Some(0), Some(50)));
}

#[test]
fn nothing_is_known_of_a_long_gap() {
    let broken = |at| if (300 * MS..1800 * MS).contains(&at) { Vec::new() } else { state(at) };
    let found = sensors(two_seconds().read_by(broken).report());
    assert_eq!((found.read_ns, found.energy_j), (400 * MS, Some(20.0 + 60.0)));
}

#[test]
fn energy_is_whole_though_its_sensor_misses_a_turn() {
    let flaky =
        |at| state(at).into_iter().filter(|it| it.0 != EnergyMj || at != 500 * MS).collect();
    expect_near(sensors(two_seconds().read_by(flaky).report()).energy_j, 400.0);
}

#[test]
fn a_reading_from_after_a_window_is_not_its_greatest() {
    let run = two_seconds().read_by(state);
    let found = sensors(run.report_between(850 * MS, 1050 * MS));
    assert_eq!((found.temperature_max_c, found.power_max_w), (Some(50), Some(100.0)));
    let between = sensors(run.report_between(1010 * MS, 1050 * MS));
    assert_eq!((between.temperature_max_c, between.max_clock_mhz), (None, Some(2000)));
}

#[test]
fn mean_power_agrees_with_energy_though_the_drivers_figure_lags() {
    let lagging = |at| [&[(PowerMw, 100_000)], &state(at)[1..]].concat();
    expect_near(sensors(two_seconds().read_by(lagging).report()).power_mean_w, 200.0);
    let found = sensors(two_seconds().read_by(|at| state(at)[..1].into()).report());
    assert_eq!((found.power_mean_w, found.energy_j), (Some(200.0), None));
}

#[test]
fn an_energy_counter_that_stands_still_or_starts_anew_gives_no_zero() {
    let slow = |at| vec![(EnergyMj, at / (200 * MS) * 20_000)];
    let found = sensors(two_seconds().read_by(slow).report_between(10 * MS, 90 * MS));
    expect_near(found.energy_j, 8.0);
    let reset = |at| vec![(EnergyMj, at % (1000 * MS) / MS * 100)];
    expect_near(sensors(two_seconds().read_by(reset).report()).power_mean_w, 100.0);
}
